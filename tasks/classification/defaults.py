"""Filling in whatever a recipe leaves to the data."""

import math
from typing import Any

import numpy as np

from nose_core.base.console import logger
from nose_core.base.files import read_ahead
from nose_core.base.rng import Stream, permutation
from nose_core.base.sample import Size
from nose_core.data.images import resize
from nose_core.data.labelled import Labelled
from nose_core.recipe.pool import shorter_side_for
from nose_core.recipe.tables import Fit
from nose_core.settings import AUTO

from .data.splits import Splits
from .models import published_config
from .recipe import SMALL, ClassRecipe, side_of

FOR_PHOTOGRAPHS = "mobilenetv4_conv_small.e2400_r224_in1k"
_LARGEST, _SMALLEST = 224, 16
_LOOKED_AT = 256
_UNBALANCED = 2  # the largest class's images, for each of the smallest's


def with_shorter_side(recipe: ClassRecipe) -> ClassRecipe:
    """How far photographs may be shrunk as they are read. The network's size may yet depend on them."""
    config = None if recipe.model.name == AUTO else published_config(recipe.model.name)
    size = recipe.augment.size or (config.input_size if config else [_LARGEST])
    return recipe.filled({"data.shorter_side": shorter_side_for(max(size), recipe.augment)})


def with_defaults_from(splits: Splits, recipe: ClassRecipe) -> ClassRecipe:
    train, given = splits.train, recipe.augment
    sizes, mean, std = _look_at(train)
    name, fit = recipe.model.name, given.fitting
    if name == AUTO:
        tiny = side_of(given.size or _typical_size(sizes, _LARGEST, fit), fit) <= SMALL
        name = "small" if tiny and not recipe.model.pretrained else FOR_PHOTOGRAPHS
    config = published_config(name)
    pretrained = (
        bool(config and config.has_weights) if recipe.model.pretrained is None else recipe.model.pretrained
    )
    size = _typical_size(sizes, max(config.input_size) if config else _LARGEST, fit)
    if config and config.fixed_input_size:
        size = config.input_size[1:]
    if config and pretrained:
        mean, std = config.mean, config.std

    _, counts = np.unique(train.labels, return_counts=True)
    chosen: dict[str, Any] = {
        "model.pretrained": pretrained,
        "augment.size": size,
        "augment.fit": fit,
        "data.range": splits.settings.range,
        "augment.flip": False if splits.public_set == "svhn" else None,
        "augment.autoaugment": "svhn" if splits.public_set == "svhn" else None,
        "augment.mean": mean,
        "augment.std": std,
        "train.epochs": 30 if pretrained else 150,
        "train.batch_size": 32 if pretrained else 64,
        "train.learning_rate": _learning_rate(recipe, pretrained, config),
        "train.balance": bool(counts.max() >= _UNBALANCED * counts.min()),
    }
    side, needed = recipe.data.shorter_side, shorter_side_for(min(given.size or size), given)
    if side and side < needed:
        logger.info(
            f"warning: data.shorter_side = {side} would blur photographs, as the crops need {needed} px"
        )
    return recipe.filled(chosen).changed(
        {"model.name": name, "data.classes": train.classes, "augment.num_classes": len(train.classes)}
    )


def _learning_rate(recipe: ClassRecipe, pretrained: bool, config: Any) -> float:
    if recipe.train.optimizer == "sgd":
        return 0.01 if pretrained else 0.1
    if not config:
        return 4e-3
    # Transformers, which are the models with a fixed input size, lose their pretraining at higher rates.
    return 1e-4 if pretrained and config.fixed_input_size else 1e-3


def _look_at(train: Labelled) -> tuple[np.ndarray, list[float], list[float]]:
    """The heights and widths of a sample of the images, and its channels' mean and standard deviation."""
    sizes, thumbnails = [], []
    for image in read_ahead(train.image, permutation(len(train), Stream.SUBSET)[:_LOOKED_AT].tolist()):
        sizes.append(image.shape[:2])
        thumbnails.append(resize(image, Size(32, 32)) / 255)
    pixels = np.reshape(thumbnails, (-1, 3))
    mean, std = pixels.mean(axis=0), pixels.std(axis=0).clip(0.01)
    return np.array(sizes), mean.round(3).tolist(), std.round(3).tolist()


def _typical_size(sizes: np.ndarray, largest: int, fit: Fit) -> tuple[int, int]:
    """The images' median shape, scaled down to an area of `largest`². A crop of mixed shapes is square."""
    aspects = sizes[:, 0] / sizes[:, 1]
    if aspects.max() < 1.1 * aspects.min():
        shape = np.median(sizes, axis=0)
    elif fit == "crop":
        shape = np.repeat(np.median(sizes.min(axis=1)), 2)
    else:
        # Where wide and tall images both are common, a square distorts them least.
        widest, tallest = np.quantile(aspects, (0.15, 0.85))
        aspect = 1 if widest <= 1 <= tallest else np.median(aspects)
        shape = np.sqrt(np.median(sizes.prod(axis=1)) * np.array([aspect, 1 / aspect]))
    scaled = shape * min(1, largest / math.sqrt(shape.prod()))
    height, width = scaled.round().clip(_SMALLEST).astype(int).tolist()
    return height, width
