"""How strong `auto` is. What the data allows is taken out of these stages afterwards."""

import math
from typing import Any

import numpy as np

from nose_core.ops.op import BASELINE, MIX, TRANSFORM
from nose_core.plan.schedule import Budget, Stage
from nose_core.recipe.tables import WITHOUT_MAGNITUDE

from .schedules import AUGMIX_RATE

# The more often an image is seen, the more it is changed. Between two rows, by the epochs' logarithm.
_BY_EPOCHS = {
    # epochs: ops for each image, their magnitude, the share of batches mixed, the clean last share in %
    10: (0.5, 0.3, 0, 30),
    30: (1, 0.5, 0, 30),
    60: (1.5, 0.5, 0, 20),
    150: (2, 0.5, 1 / 3, 10),
    600: (2, 0.8, 2 / 3, 5),
}
_NAMES = {20: "light", 80: "moderate", 200: "strong", math.inf: "super"}  # below these epochs
_WARPS = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_SEEN_FOR_FULL_WARPS = 120_000  # images, over the whole run
_IMAGES_IF_UNKNOWN = 2_000
_PRETRAINED_CROP = 0.6


def auto_stages(budget: Budget) -> tuple[Stage, ...]:
    ops, magnitude, mixing, clean = (
        round(float(np.interp(np.log(budget.epochs), np.log([*_BY_EPOCHS]), column)), 2)
        for column in zip(*_BY_EPOCHS.values(), strict=True)
    )
    # A new network needs many steps before it gains from images that move. A pretrained one has had them.
    seen = budget.epochs * (budget.images or _IMAGES_IF_UNKNOWN)
    warps = crop = float(np.clip((seen / _SEEN_FOR_FULL_WARPS) ** 2, 0.1, 1))
    if budget.pretrained:
        magnitude, warps, crop = min(2 * magnitude, 1), 1, max(crop, _PRETRAINED_CROP)
    cropping = {"crop": round(crop, 2)} if crop < 1 else {}
    warping = dict.fromkeys(_WARPS, round(warps * magnitude, 2)) if warps < 1 else {}

    name = next(name for epochs, name in _NAMES.items() if budget.epochs < epochs)
    easing, mixed = round(min(30 * mixing, 10)), {"mix_probability": mixing} if mixing else {}
    first = _stage(
        name,
        100 - easing - round(clean),
        (TRANSFORM, MIX) if mixing else (TRANSFORM,),
        WITHOUT_MAGNITUDE if name == "light" else ("invert",),
        ops_per_image=math.ceil(ops),
        probability=ops / math.ceil(ops),
        magnitude=magnitude,
        magnitudes=cropping | warping,
        **mixed,
    )
    last = _stage("base", round(clean), (), ("crop",))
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
