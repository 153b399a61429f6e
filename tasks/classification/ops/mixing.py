"""Mixup and CutMix, which mix a batch's images and labels, and AugMix, which mixes one image with itself."""

import math
from functools import cache

import numpy as np
from pydantic import Field

from nose_core.base.compiled import compiled
from nose_core.base.sample import Size
from nose_core.ops.define import mix_op, seeded_op
from nose_core.ops.op import MIX, Params, Transform
from nose_core.ops.registry import find_op
from nose_core.ops.table import TransformTable
from nose_core.primitives.chains import Chains
from nose_core.primitives.mix import Mix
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
    from_recipe = ("exclude_ops",)
    severity: float = Field(default=3, ge=0.1, le=10)
    exclude_ops: tuple[str, ...] = ()


@mix_op(options=MixOptions())
def mixup(transform: Transform, size: Size, options: MixOptions) -> Mix:
    """Blend each image of a batch with another."""
    return Mix(_share_and_point(transform, options)[0], (0, 0, *size))


@mix_op(options=MixOptions(), effect="paste")
def cutmix(transform: Transform, size: Size, options: MixOptions) -> Mix:
    """Paste a box from another image of the batch."""
    share, x, y = _share_and_point(transform, options)
    x, y = int(x * size.width), int(y * size.height)
    across, down = (int(side * math.sqrt(share) // 2) for side in size)
    box = max(x - across, 0), max(y - down, 0), min(x + across, size.width), min(y + down, size.height)
    return Mix(1, box)


def _share_and_point(transform: Transform, options: MixOptions) -> tuple[float, float, float]:
    """The partner's share, and a point. Beta(1, 1) is uniform, which saves making a generator."""
    share, x, y = Params.of(transform).uniform(3)[:, 0].tolist()
    return share if options.alpha == 1 else transform.rng().beta(options.alpha, options.alpha), x, y


@seeded_op(category=MIX, options=AugMixOptions())
def augmix(params: Params, size: Size, options: AugMixOptions) -> Chains:
    """Blend the image with three mildly augmented copies of itself."""
    table = _links(options)
    ids, weights = _chains(params.uniform(16), len(table.transforms))
    return Chains(table.fixed_program(ids.reshape(-1, 3), size, "bilinear"), weights)


@compiled
def _chains(uniform: np.ndarray, links: int) -> tuple[np.ndarray, np.ndarray]:
    """Each copy takes four random numbers for its length and its links, and one for its weight."""
    ids, weights = np.zeros((uniform.shape[1], 3, 3), np.int64), np.empty((uniform.shape[1], 4))
    for row in range(uniform.shape[1]):
        total, share = 0.0, uniform[15, row]
        for copy in range(3):
            for link in range(1 + int(3 * uniform[5 * copy, row]) if links else 0):
                ids[row, copy, link] = 1 + int(links * uniform[5 * copy + 1 + link, row])
            weights[row, 1 + copy] = -math.log1p(-uniform[5 * copy + 4, row])  # shares of these are Dirichlet
            total += weights[row, 1 + copy]
        weights[row, 0] = 1 - share
        for copy in range(3):
            weights[row, 1 + copy] *= share / total
    return ids, weights


@cache
def _links(options: AugMixOptions) -> TransformTable:
    levels = (0.1 + (np.arange(_LEVELS) + 0.5) / _LEVELS * (options.severity - 0.1)) / 10
    return TransformTable(
        Transform(find_op(name), magnitude(level), sign, seed=0)
        for name, magnitude in _AUGMIX.items()
        if name not in options.exclude_ops
        for level in levels.tolist()
        for sign in (-1, 1)
    )
