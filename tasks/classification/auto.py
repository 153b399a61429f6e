"""The stages of the `auto` schedule, whose strength grows with the length of the run.

The core later weakens or removes the ops that the dataset does not tolerate.
"""

import math
from typing import NamedTuple

import numpy as np

from nose_core.ops.op import BASELINE, MIX, TRANSFORM
from nose_core.plan.schedule import Budget, Stage

from .schedules import AUGMIX_PROBABILITY


class _Strength(NamedTuple):
    """The strength of augmentation for a run of some length."""

    ops_per_image: float  # on average
    magnitude: float
    mix_probability: float  # the share of batches that are mixed
    min_motion: float  # the lowest result of `_motion`, however small the dataset
    mixing_stage_percent: float  # the part of the run that only mixes
    clean_stage_percent: float  # the part of the run, at its end, that is hardly augmented


# The more often an image is seen, the more it is changed. The columns are the fields above, in order.
_STRENGTH_BY_EPOCHS = {
    10: _Strength(0.5, 0.3, 0, 0.1, 0, 30),
    30: _Strength(1, 0.5, 0, 0.25, 0, 30),
    60: _Strength(1.5, 0.5, 1 / 3, 0.35, 0, 15),
    150: _Strength(2, 0.5, 1 / 3, 0.35, 0, 15),
    600: _Strength(2, 0.8, 2 / 3, 0.35, 10, 5),
}
_WARP_OPS = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_IMAGES_SEEN_FOR_FULL_MOTION = 120_000  # over the whole run
_ASSUMED_DATASET_SIZE = 2_000
_MIN_PRETRAINED_CROP = 0.6


def auto_stages(budget: Budget) -> tuple[Stage, ...]:
    """Return the stages of the `auto` augmentation schedule, from strongest to mildest.

    A main stage comes first, then in long runs a stage that only mixes images, and last one that hardly
    augments. Each stage's share is its percentage of the run.

    Args:
        budget: The run's epochs, its number of training images, and whether its network is pretrained.
    """
    strength = _interpolate_strength(budget.epochs)
    mixing_share = round(strength.mixing_stage_percent)
    clean_share = round(strength.clean_stage_percent)

    stages = [_main_stage(budget, strength, share=100 - mixing_share - clean_share)]
    if mixing_share:
        stages.append(_mixing_stage(budget, strength, share=mixing_share))
    stages.append(
        Stage(name="base", share=clean_share, categories=(BASELINE,), exclude_ops=("crop", "mean_cutout"))
    )
    return tuple(stages)


def zoomed_auto_stage(budget: Budget, extra_ops: tuple[str, ...]) -> Stage:
    """Return the only stage of `auto` for a pretrained network that will be tested on a centre crop.

    Such a network need not get used to whole images, so it keeps the full crop. On held-out images, a milder
    last stage gained nothing.

    Args:
        budget: The run's epochs, its number of training images, and whether its network is pretrained.
        extra_ops: The names of ops to draw besides the recipe's.
    """
    stage = _main_stage(budget, _interpolate_strength(budget.epochs), share=100)
    return stage.model_copy(update={"magnitudes": (), "extra_ops": extra_ops})


def _interpolate_strength(epochs: float) -> _Strength:
    """Return how strongly to augment a run of this many epochs.

    Each field is interpolated between the rows of `_STRENGTH_BY_EPOCHS`, linearly in log(epochs).
    """
    table_log_epochs = np.log(list(_STRENGTH_BY_EPOCHS))
    values = []
    for column in zip(*_STRENGTH_BY_EPOCHS.values(), strict=True):
        value = np.interp(np.log(epochs), table_log_epochs, column)
        values.append(round(float(value), 2))
    return _Strength(*values)


def _main_stage(budget: Budget, strength: _Strength, share: int) -> Stage:
    """Return the first stage of training, which draws random ops and, in a long enough run, mixes images.

    Args:
        budget: The run's epochs, its number of training images, and whether its network is pretrained.
        strength: How strongly to augment a run of that length.
        share: The percentage of the run that the stage lasts.
    """
    name = _main_stage_name(budget.epochs)
    # These ops have no magnitude, so they are never mild.
    harsh_ops = ("auto_contrast", "invert", "equalize") if name == "light" else ("invert",)

    magnitude = strength.magnitude
    if budget.pretrained:
        magnitude = min(2 * magnitude, 1)
    magnitudes = _crop_magnitudes(budget, strength) | _warp_magnitudes(budget, strength)

    # An average of 1.5 ops becomes two draws, each applied with a probability of 0.75.
    draws = math.ceil(strength.ops_per_image)
    stage = Stage(
        name=name,
        share=share,
        categories=(BASELINE, TRANSFORM),
        exclude_ops=(*harsh_ops, "mean_cutout"),
        ops_per_image=draws,
        probability=strength.ops_per_image / draws,
        magnitude=magnitude,
        magnitudes=tuple(magnitudes.items()),
    )
    if not strength.mix_probability:
        return stage
    mixing = {"categories": (*stage.categories, MIX), "mix_probability": strength.mix_probability}
    return stage.model_copy(update=mixing)


def _main_stage_name(epochs: float) -> str:
    """Return the first stage's name for logs and reports. A longer run augments more strongly."""
    if epochs < 20:
        return "light"
    if epochs < 80:
        return "moderate"
    if epochs < 200:
        return "strong"
    return "super"


def _mixing_stage(budget: Budget, strength: _Strength, share: int) -> Stage:
    """Return the middle stage, which adds only Mixup, CutMix and AugMix to the baseline crop and flip.

    Args:
        budget: The run's epochs, its number of training images, and whether its network is pretrained.
        strength: How strongly to augment a run of that length.
        share: The percentage of the run that the stage lasts.
    """
    return Stage(
        name="advanced",
        share=share,
        categories=(BASELINE, MIX),
        exclude_ops=("mean_cutout",),
        ops_per_image=1,
        probability=AUGMIX_PROBABILITY,
        mix_probability=strength.mix_probability,
        magnitudes=tuple(_crop_magnitudes(budget, strength).items()),
    )


def _motion(budget: Budget, strength: _Strength) -> float:
    """Return how far crops and warps may move an image, as a share (up to 1) of their usual range.

    A new network needs many steps before it gains from images that move, so the share grows with the number
    of images that the run sees. `budget.images` is the size of the training set, if that is known.
    """
    images_seen = budget.epochs * (budget.images or _ASSUMED_DATASET_SIZE)
    motion = (images_seen / _IMAGES_SEEN_FOR_FULL_MOTION) ** 2
    return float(np.clip(motion, strength.min_motion, 1))


def _crop_magnitudes(budget: Budget, strength: _Strength) -> dict[str, float]:
    """Return `{"crop": magnitude}` to weaken the random crop in a short run, or else an empty dict.

    The magnitude is the share of its usual shift or zoom that the crop keeps.
    """
    motion = _motion(budget, strength)
    if budget.pretrained:
        motion = max(motion, _MIN_PRETRAINED_CROP)
    if motion >= 1:
        return {}
    return {"crop": round(motion, 2)}


def _warp_magnitudes(budget: Budget, strength: _Strength) -> dict[str, float]:
    """Return, by op name, lower magnitudes for the shears, translations and rotation of a short run.

    The dict is empty if those ops may be as strong as the stage's other ops.
    """
    motion = _motion(budget, strength)
    # A pretrained network has already had the steps that a new one needs.
    if budget.pretrained or motion >= 1:
        return {}
    return dict.fromkeys(_WARP_OPS, round(motion * strength.magnitude, 2))
