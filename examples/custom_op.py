"""An op of your own. This file also works as `nose run --plugin custom_op.py`."""

import numpy as np
import torch

from nose_core import Augment, register_op


@register_op("vignette")
def vignette(image: np.ndarray, magnitude: float, rng: np.random.Generator) -> np.ndarray:
    """Darken the corners."""
    y, x = np.ogrid[-1 : 1 : image.shape[0] * 1j, -1 : 1 : image.shape[1] * 1j]
    return (image * (1 - magnitude * (x**2 + y**2) / 2)[..., None]).astype(np.uint8)


if __name__ == "__main__":
    augment = Augment("cifar10", epochs=200, extra_ops=["vignette"])
    images, labels = torch.randint(256, (64, 3, 32, 32), dtype=torch.uint8), torch.randint(10, (64,))
    plans = augment.draw(len(images), epoch=0, step=0)
    inputs, targets = augment(images, labels, plans=plans)
    print(f"inputs {tuple(inputs.shape)}, targets {tuple(targets.shape)}")
    print(next(plan for plan in plans if "vignette" in str(plan)))
