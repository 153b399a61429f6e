"""A generated dataset and a tiny model for the examples, so that they run in seconds with no download."""

import numpy as np
from PIL import Image, ImageDraw
from torch import nn

IMAGE_SIDE = 32
SHAPE_SIDE = 22


class Shapes:
    """Discs (class 0) and crosses (class 1), as `(PIL image, label)` like any torchvision dataset."""

    def __init__(self, count: int, seed: int = 0) -> None:
        self.count = count
        self.seed = seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        rng = np.random.default_rng([self.seed, index])  # An index always gives the same image.
        dark_noise = rng.integers(0, 80, size=(IMAGE_SIDE, IMAGE_SIDE, 3), dtype=np.uint8)
        bright_colour = tuple(rng.integers(150, 256, size=3))
        left, top = rng.integers(0, IMAGE_SIDE - SHAPE_SIDE, size=2)
        right = left + SHAPE_SIDE
        bottom = top + SHAPE_SIDE

        image = Image.fromarray(dark_noise)
        draw = ImageDraw.Draw(image)
        label = index % 2
        if label == 0:
            draw.ellipse([left, top, right, bottom], fill=bright_colour)
        else:
            draw.line([left, top, right, bottom], fill=bright_colour, width=2)
            draw.line([left, bottom, right, top], fill=bright_colour, width=2)
        return image, label


def tiny_model() -> nn.Module:
    """Return a small convolutional network that tells the two shapes apart."""
    return nn.Sequential(
        nn.Conv2d(3, 16, kernel_size=5, stride=2),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, kernel_size=3, stride=2),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 2),
    )
