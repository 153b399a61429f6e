"""Mixup and CutMix, which mix a batch's images and labels, and AugMix, which mixes one image with itself."""

import math
from functools import cache

import numpy as np
from pydantic import Field

from nose_core.menu import Menu
from nose_core.mixing import Mix
from nose_core.op import Step, Steps
from nose_core.ops.define import mix_op, seeded_op
from nose_core.primitives import Chains
from nose_core.registry import find_op
from nose_core.sample import Size
from nose_core.schedule import MIX
from nose_core.settings import Settings

# AugMix's nine ops, each with our magnitude for its level. Its posterize starts at 4 bits.
_AUGMIX = {
    **dict.fromkeys(
        ("auto_contrast", "equalize", "rotate", "solarize", "shear_x", "shear_y"), lambda level: level
    ),
    **dict.fromkeys(("translate_x", "translate_y"), lambda level: level / 3 * 331 / 150),
    "posterize": lambda level: 1 + int(4 * level) / 4,
}
_LEVELS = 29  # at the usual severity, each stands for one hundredth of an op's range


class MixOptions(Settings):
    alpha: float = Field(default=1, gt=0)  # the share is drawn from Beta(alpha, alpha)


class AugMixOptions(Settings):
    severity: float = Field(default=3, ge=0.1, le=10)
    exclude_ops: tuple[str, ...] = ()


@mix_op(MixOptions())
def mixup(step: Step, size: Size, options: MixOptions) -> Mix:
    """Blend each image of a batch with another."""
    return Mix(step.rng().beta(options.alpha, options.alpha), 0, 0, *size)


@mix_op(MixOptions())
def cutmix(step: Step, size: Size, options: MixOptions) -> Mix:
    """Paste a box from another image of the batch."""
    rng = step.rng()
    reach = (np.multiply(size, math.sqrt(rng.beta(options.alpha, options.alpha))) // 2).astype(int)
    centre = rng.integers(size)
    return Mix(1, *np.maximum(centre - reach, 0).tolist(), *np.minimum(centre + reach, size).tolist())


@seeded_op(category=MIX, options=AugMixOptions())
def augmix(steps: Steps, size: Size, options: AugMixOptions) -> Chains:
    """Blend the image with three mildly augmented copies of itself."""
    menu, draws = _links(options), steps.uniform(16).T
    links, lengths, cuts, share = draws[:, :9], draws[:, 9:12], draws[:, 12:15], draws[:, 15:]
    picks = np.ceil(links * len(menu.steps)).astype(int).reshape(-1, 3, 3)
    picks *= np.arange(3) <= 3 * lengths[..., None]
    spans = np.log1p(-cuts)  # whose shares are Dirichlet(1, 1, 1)
    return Chains(
        menu, picks, np.concatenate([1 - share, share * spans / spans.sum(axis=1, keepdims=True)], axis=1)
    )


@cache
def _links(options: AugMixOptions) -> Menu:
    levels = (0.1 + (np.arange(_LEVELS) + 0.5) / _LEVELS * (options.severity - 0.1)) / 10
    return Menu(
        Step(find_op(name), magnitude(level), sign, seed=0)
        for name, magnitude in _AUGMIX.items()
        if name not in options.exclude_ops
        for level in levels.tolist()
        for sign in (-1, 1)
    )
