"""Choosing the settings that a recipe leaves as "auto", to suit the dataset."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nose_core.base.console import logger
from nose_core.base.files import read_ahead
from nose_core.base.rng import Stream, permutation
from nose_core.base.sample import Size
from nose_core.data.images import resize
from nose_core.data.labelled import LabelledImages
from nose_core.plan.findings import Findings
from nose_core.plan.schedule import Stage
from nose_core.recipe.augment_table import Fit
from nose_core.recipe.pool import build_pool, ops_for_stage, shorter_side_for
from nose_core.settings import AUTO

from .data.splits import Splits
from .frequencies import count_classes, is_unbalanced
from .models import BUILT_IN_MODELS, is_transformer, published_config
from .ops.crop import CropOptions
from .recipe import SMALL_IMAGE_SIDE, ClassificationAugment, ClassificationRecipe, nominal_side

if TYPE_CHECKING:
    from timm.models import PretrainedCfg

_PHOTOGRAPH_ARCHITECTURE = "mobilenetv4_conv_small"
PHOTOGRAPH_MODEL = f"{_PHOTOGRAPH_ARCHITECTURE}.e2400_r224_in1k"

_DEFAULT_SIDE = 224  # for a model that has no published input size
# On held-out images, the lower rate lost 3 points in runs of 3 epochs, and gained 5 in runs of 7.
_MIN_EPOCHS_FOR_A_LOW_RATE = 5
_MIN_SIDE = 16
_SAMPLED_IMAGES = 256
_THUMBNAIL_SIZE = Size(32, 32)
_MIN_STD = 0.01
_SAME_ASPECT_RATIO = 1.1  # Aspect ratios within this factor count as one shape.
_TEST_CROP_KEY = "augment.test_crop"
_CENTRE_CROP = 0.875  # of each side: the usual 224 px of 256


class _ImageStatistics(NamedTuple):
    """Measurements of a sample of the training images."""

    sizes: np.ndarray  # N×2, as (height, width)
    mean: list[float]  # of each channel, from 0 to 1
    std: list[float]


def with_shorter_side(recipe: ClassificationRecipe) -> ClassificationRecipe:
    """Fill in `data.shorter_side`, which limits how far photographs are shrunk as they are read.

    The network's input size may not be chosen yet, so this allows for the largest that could be.
    """
    config = None if recipe.model.name == AUTO else published_config(recipe.model.name)
    side = max(recipe.augment.size) if recipe.augment.size else _native_side(config)
    return recipe.with_auto_values({"data.shorter_side": shorter_side_for(side, recipe.augment)})


def with_defaults_from(splits: Splits, recipe: ClassificationRecipe) -> ClassificationRecipe:
    """Return the recipe (the run's settings) with those left as "auto" chosen to suit the training images.

    They include the model, the image size, the normalisation, the epochs and the learning rate.
    """
    train = splits.train
    class_counts = count_classes(train)
    statistics = _measure_images(train)
    model_name = _choose_model(recipe, statistics.sizes)
    config = published_config(model_name)
    size = _choose_size(statistics.sizes, config, recipe.augment.effective_fit)
    _warn_if_blurred(recipe, recipe.augment.size or size)

    pretrained = recipe.model.pretrained
    if pretrained is None:
        pretrained = config is not None and bool(config.has_weights)  # timm may return a URL here.
    # Pretrained weights expect the normalisation that they were trained with.
    normalisation = config if config is not None and pretrained else statistics

    defaults: dict[str, object] = {
        "model.pretrained": pretrained,
        "augment.size": size,
        "augment.fit": recipe.augment.effective_fit,
        "data.range": splits.settings.range,
    }
    if splits.official_name == "svhn":
        defaults["augment.flip"] = False  # A mirrored digit is no longer that digit.
        defaults["augment.autoaugment"] = "svhn"
    epochs = recipe.train.epochs or (30 if pretrained else 150)
    defaults |= {
        "augment.mean": normalisation.mean,
        "augment.std": normalisation.std,
        "train.epochs": epochs,
        "train.batch_size": 32 if pretrained else 64,
        "train.learning_rate": _choose_learning_rate(
            recipe.train.optimizer, model_name, epochs, pretrained=pretrained
        ),
        "train.balance": is_unbalanced(class_counts),
    }
    fixed = {
        "model.name": model_name,
        "data.classes": train.classes,
        "augment.num_classes": len(train.classes),
    }
    if not recipe.data.legacy:  # A run of an older format goes on predicting without them.
        fixed["data.class_counts"] = class_counts
    return recipe.with_auto_values(defaults).changed(fixed)


def with_centre_crop(recipe: ClassificationRecipe) -> ClassificationRecipe:
    """Set `augment.test_crop` to the usual centre crop, if the recipe leaves it as "auto"."""
    if _TEST_CROP_KEY not in recipe.auto_keys():
        return recipe
    return recipe.changed({_TEST_CROP_KEY: _CENTRE_CROP})


def with_test_crop(recipe: ClassificationRecipe, findings: Findings | None) -> ClassificationRecipe:
    """Fill in `augment.test_crop`, so that testing sees objects at the scale that training ends on.

    Zoomed crops show objects larger than the whole image does. So a network that can end on them is tested
    on a centre crop, as is usual, and any other on the whole image.

    Args:
        recipe: The run's settings. If its schedule is `auto`, the stages will depend on the test crop.
        findings: The flips and magnitudes that `auto` found to be safe on the data.
    """
    if _TEST_CROP_KEY not in recipe.auto_keys():
        return recipe
    centred = with_centre_crop(recipe).augment
    *_, last = centred.stages(recipe.train.epochs, pretrained=recipe.model.pretrained, findings=findings)
    test_crop = 1.0
    if _zooms_in_full(last, recipe.augment):
        test_crop = _CENTRE_CROP
        logger.info(f"The stage {last.name} zooms in, so tests see the central {test_crop:.1%} of each side.")
    return recipe.changed({_TEST_CROP_KEY: test_crop}).with_inferred_keys([_TEST_CROP_KEY])


def _zooms_in_full(stage: Stage, settings: ClassificationAugment) -> bool:
    """Return whether a stage zooms into every image at least as far as the default crop does."""
    if settings.size is None or settings.effective_fit not in ("whole", "crop"):
        return False
    for op in ops_for_stage(stage, build_pool(settings), settings):
        if not isinstance(op.options, CropOptions) or not stage.draws(op.name, op.category):
            continue
        is_in_full = op.probability == 1 and stage.highest_magnitude(op) == 1
        zooms_far = min(op.options.area) <= min(CropOptions().area)
        return is_in_full and zooms_far and op.options.zooms(settings.size)
    return False


def _measure_images(train: LabelledImages) -> _ImageStatistics:
    """Measure the sizes and colours of a fixed random sample of the images."""
    indices = permutation(len(train), Stream.SUBSET)[:_SAMPLED_IMAGES].tolist()
    sizes = []
    thumbnails = []
    for image in read_ahead(train.image, indices):
        sizes.append(image.shape[:2])
        thumbnails.append(resize(image, _THUMBNAIL_SIZE) / 255)
    pixels = np.reshape(thumbnails, (-1, 3))
    mean = pixels.mean(axis=0)
    std = pixels.std(axis=0).clip(min=_MIN_STD)
    return _ImageStatistics(np.array(sizes), mean.round(3).tolist(), std.round(3).tolist())


def _choose_model(recipe: ClassificationRecipe, sizes: np.ndarray) -> str:
    """Return the model that the recipe names, or else one that suits these N×2 image heights and widths."""
    if recipe.model.name != AUTO:
        return recipe.model.name
    fit = recipe.augment.effective_fit
    size = recipe.augment.size or _typical_size(sizes, _DEFAULT_SIDE, fit)
    if nominal_side(size, fit) <= SMALL_IMAGE_SIDE and not recipe.model.pretrained:
        return "small"
    return PHOTOGRAPH_MODEL


def _choose_size(sizes: np.ndarray, config: PretrainedCfg | None, fit: Fit) -> tuple[int, int]:
    """Return the height and width to train at: the model's own if that is fixed, or else the images'.

    Args:
        sizes: The heights and widths of a sample of the training images, as N×2.
        config: timm's description of the model, or None for a built-in one.
        fit: How images are brought to size: "crop" cuts a part out, and the others keep all of the image.
    """
    if config is not None and config.fixed_input_size:
        _, height, width = config.input_size
        return height, width
    return _typical_size(sizes, _native_side(config), fit)


def _native_side(config: PretrainedCfg | None) -> int:
    """Return the longer side of the images that the model was designed for."""
    return _DEFAULT_SIDE if config is None else max(config.input_size)


def _typical_size(sizes: np.ndarray, max_side: int, fit: Fit) -> tuple[int, int]:
    """Return the images' typical height and width, scaled down to an area of at most `max_side`².

    Args:
        sizes: The images' heights and widths, as N×2.
        max_side: The side of a square with the largest area allowed, in pixels.
        fit: How images are brought to size: "crop" cuts a part out, and the others keep all of the image.
    """
    shape = _typical_shape(sizes, fit)
    scale = min(1, max_side / math.sqrt(shape.prod()))
    height, width = (shape * scale).round().clip(min=_MIN_SIDE).astype(int).tolist()
    return height, width


def _typical_shape(sizes: np.ndarray, fit: Fit) -> np.ndarray:
    """Return one (height, width) that represents N×2 image heights and widths.

    It is their median if all have about one aspect ratio. Otherwise, if images will be cropped to size (`fit`
    is "crop"), it is a square; if they will be resized whole, it has their median area.
    """
    aspects = sizes[:, 0] / sizes[:, 1]
    if aspects.max() < _SAME_ASPECT_RATIO * aspects.min():
        return np.median(sizes, axis=0)
    if fit == "crop":
        shorter_side = np.median(sizes.min(axis=1))
        return np.array([shorter_side, shorter_side])

    # Where wide and tall images both are common, a square distorts them least.
    widest, tallest = np.quantile(aspects, (0.15, 0.85))
    aspect = 1 if widest <= 1 <= tallest else np.median(aspects)
    area = np.median(sizes.prod(axis=1))
    return np.sqrt(area * np.array([aspect, 1 / aspect]))


def _choose_learning_rate(optimizer: str, model_name: str, epochs: int, *, pretrained: bool) -> float:
    """Return the default learning rate for this optimiser, model and length of run."""
    if optimizer == "sgd":
        return 0.01 if pretrained else 0.1
    if model_name in BUILT_IN_MODELS:
        return 4e-3
    if pretrained and is_transformer(model_name):  # It would lose its pretraining at a higher rate.
        return 1e-4
    architecture, _, _weights_tag = model_name.partition(".")
    fine_tunes_default_model = pretrained and architecture == _PHOTOGRAPH_ARCHITECTURE
    if fine_tunes_default_model and epochs >= _MIN_EPOCHS_FOR_A_LOW_RATE:
        return 3e-4
    return 1e-3


def _warn_if_blurred(recipe: ClassificationRecipe, size: tuple[int, int]) -> None:
    """Warn if photographs are shrunk so far on reading that crops of this size would have to enlarge them."""
    side = recipe.data.shorter_side
    needed = shorter_side_for(min(size), recipe.augment)
    if side and side < needed:
        logger.info(
            f"warning: data.shorter_side = {side} would blur photographs, as the crops need {needed} px"
        )
