"""Register an op of your own. This file also works as `nose run --plugin custom_op.py`."""

import numpy as np
import torch

from nose_core import Augment, register_op

BATCH_SIZE = 64


# An op takes an H×W×3 uint8 image and a magnitude from 0 to 1, and returns a new image.
# If it needs random numbers, it must draw them from `rng`, so that runs repeat exactly.
@register_op("vignette")
def vignette(image: np.ndarray, magnitude: float, rng: np.random.Generator) -> np.ndarray:
    """Darken the corners."""
    height, width = image.shape[:2]
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    darkness = (x**2 + y**2) / 2  # 0 at the centre, and 1 in the corners
    brightness = 1 - magnitude * darkness
    return (image * brightness[:, :, np.newaxis]).astype(np.uint8)


def main() -> None:
    augment = Augment("cifar10", epochs=200, extra_ops=["vignette"])
    images = torch.randint(256, size=(BATCH_SIZE, 3, 32, 32), dtype=torch.uint8)
    labels = torch.randint(10, size=(BATCH_SIZE,))

    # A plan lists the ops that one image gets. Drawing the plans first lets us print one.
    plans = augment.draw(BATCH_SIZE, epoch=0, step=0)
    inputs, targets = augment(images, labels, plans=plans)
    print(f"inputs {tuple(inputs.shape)}, targets {tuple(targets.shape)}")

    plans_with_vignette = [plan for plan in plans if "vignette" in str(plan)]
    print(plans_with_vignette[0])


if __name__ == "__main__":
    main()
