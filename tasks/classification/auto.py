"""How strong `auto` is. What the data allows is taken out of these stages afterwards."""

import math
from typing import Any, NamedTuple

import numpy as np

from nose_core.ops.op import BASELINE, MIX, TRANSFORM
from nose_core.plan.schedule import Budget, Stage

from .schedules import AUGMIX_RATE


class _Strength(NamedTuple):
    ops: float  # for each image
    magnitude: float
    mixing: float  # the share of batches
    least_motion: float  # of the crop and the warps, as a share, however small the set
    easing: float  # the share of the run in %, with mixing alone
    clean: float  # the same, for the last stage


# The more often an image is seen, the more it is changed. Between two rows, by the epochs' logarithm.
_BY_EPOCHS = {
    10: _Strength(0.5, 0.3, 0, 0.1, 0, 30),
    30: _Strength(1, 0.5, 0, 0.25, 0, 30),
    60: _Strength(1.5, 0.5, 1 / 3, 0.35, 0, 15),
    150: _Strength(2, 0.5, 1 / 3, 0.35, 0, 15),
    600: _Strength(2, 0.8, 2 / 3, 0.35, 10, 5),
}
_NAMES = {20: "light", 80: "moderate", 200: "strong", math.inf: "super"}  # below these epochs
_WARPS = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_SEEN_FOR_FULL_WARPS = 120_000  # images, over the whole run
_IMAGES_IF_UNKNOWN = 2_000
_PRETRAINED_CROP = 0.6


def auto_stages(budget: Budget) -> tuple[Stage, ...]:
    ops, magnitude, mixing, least_motion, easing, clean = (
        round(float(np.interp(np.log(budget.epochs), np.log([*_BY_EPOCHS]), column)), 2)
        for column in zip(*_BY_EPOCHS.values(), strict=True)
    )
    # A new network needs many steps before it gains from images that move. A pretrained one has had them.
    seen = budget.epochs * (budget.images or _IMAGES_IF_UNKNOWN)
    warps = crop = float(np.clip((seen / _SEEN_FOR_FULL_WARPS) ** 2, least_motion, 1))
    if budget.pretrained:
        magnitude, warps, crop = min(2 * magnitude, 1), 1, max(crop, _PRETRAINED_CROP)
    cropping = {"crop": round(crop, 2)} if crop < 1 else {}
    warping = dict.fromkeys(_WARPS, round(warps * magnitude, 2)) if warps < 1 else {}

    name = next(name for epochs, name in _NAMES.items() if budget.epochs < epochs)
    easing, clean, mixed = round(easing), round(clean), {"mix_probability": mixing} if mixing else {}
    first = _stage(
        name,
        100 - easing - clean,
        (TRANSFORM, MIX) if mixing else (TRANSFORM,),
        ("auto_contrast", "invert", "equalize") if name == "light" else ("invert",),  # never mild
        ops_per_image=math.ceil(ops),
        probability=ops / math.ceil(ops),
        magnitude=magnitude,
        magnitudes=cropping | warping,
        **mixed,
    )
    last = _stage("base", clean, (), ("crop",))
    if not easing:
        return first, last
    only_mixing = {"ops_per_image": 1, "probability": AUGMIX_RATE, "magnitudes": cropping, **mixed}
    return first, _stage("advanced", easing, (MIX,), (), **only_mixing), last


def _stage(
    name: str, share: int, categories: tuple[str, ...], without: tuple[str, ...], **more: Any
) -> Stage:
    return Stage(
        name=name,
        share=share,
        categories=(BASELINE, *categories),
        exclude_ops=(*without, "mean_cutout"),
        **more,
    )
