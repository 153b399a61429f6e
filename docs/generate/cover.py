"""The README's picture: the same images, as each stage of training augments them."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scenes import SIDE, all_scenes

from nose_core import Augment

_EPOCHS = 600  # long enough for the default schedule to have all three stages
_SEED = 0
_TITLES = {
    "super": ("Most of training", "Random ops, and mixed images"),
    "advanced": ("Near the end", "Crops, and mixed images"),
    "base": ("The last epochs", "Clean images"),
}
_COLUMNS = {"super": 3, "advanced": 2, "base": 1}

# The layout, in pixels.
_GAP = 6
_GROUP_GAP = 30
_HEADER = 84
_INK = (40, 44, 52)
_BARS = {"super": (214, 84, 52), "advanced": (232, 170, 60), "base": (86, 160, 110)}


def picture() -> Image.Image:
    """Draw two rows of images, with a group of columns for each stage."""
    images = [scene.image for scene in all_scenes()]
    augment = Augment("classification", epochs=_EPOCHS, num_classes=4, flip=False, mean=0, std=1, seed=_SEED)
    step = SIDE + _GAP
    width = sum(_COLUMNS.values()) * step + (len(_COLUMNS) + 1) * _GROUP_GAP - len(_COLUMNS) * _GAP
    page = Image.new("RGB", (width, _HEADER + 2 * step + _GAP), "white")
    draw = ImageDraw.Draw(page)

    left = _GROUP_GAP
    for stage, first_epoch, _ in augment.timeline.spans():
        title, subtitle = _TITLES[stage.name]
        right = left + _COLUMNS[stage.name] * step - _GAP
        draw.text((left, 8), title, _INK, ImageFont.load_default(26))
        draw.text((left, 42), subtitle, _INK, ImageFont.load_default(19))
        draw.rectangle((left, _HEADER - 14, right - 1, _HEADER - 7), _BARS[stage.name])
        for column in range(_COLUMNS[stage.name]):
            inputs, _ = augment(images, [0, 1, 2, 3], epoch=int(first_epoch), step=column)
            pixels = np.uint8(np.round(255 * inputs.permute(0, 2, 3, 1).numpy()))
            for row in range(2):
                page.paste(Image.fromarray(pixels[row]), (left + column * step, _HEADER + row * step))
        left = right + _GROUP_GAP
    return page
