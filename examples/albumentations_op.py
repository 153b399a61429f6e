"""Use Albumentations transforms as NOSE ops, and a NOSE stage inside `A.Compose`."""

import os

# Without this, importing Albumentations goes online to look for a newer version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import numpy as np

from nose_core import Augment, apply_op, register_albumentations


def zoom(magnitude: float) -> A.Affine:
    """Zoom in, by up to half."""
    return A.Affine(scale=1 + magnitude / 2)


# Register a transform to use it as it is, or a function that makes one for a magnitude from 0 to 1.
register_albumentations("motion_blur", A.MotionBlur())
register_albumentations("zoom_in", zoom)


def main() -> None:
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, size=(100, 100, 3), dtype=np.uint8)

    # Albumentations in NOSE: apply one op, which moves the polygons with the pixels.
    square = [(40, 40), (60, 40), (60, 60), (40, 60)]
    zoomed = apply_op("zoom_in", image, magnitude=1, polygons=[square])
    print("the polygon follows:", zoomed.polygons[0].round(2).tolist())

    # NOSE in Albumentations: the stage "super" is one step of a pipeline that has its own crop.
    augment = Augment("classification", extra_ops=["motion_blur", "zoom_in"])
    pipeline = A.Compose(
        [
            A.RandomCrop(80, 80),
            augment.as_albumentations("super", baseline=False),
            A.Normalize(),
        ]
    )
    result = pipeline(image=image)
    print("composed:", result["image"].shape)


if __name__ == "__main__":
    main()
