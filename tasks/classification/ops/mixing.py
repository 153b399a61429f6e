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

_AUGMIX_OPS = (
    "auto_contrast",
    "equalize",
    "rotate",
    "solarize",
    "shear_x",
    "shear_y",
    "translate_x",
    "translate_y",
    "posterize",
)
_AUGMIX_LEVELS = 29  # At the usual severity, each stands for one hundredth of an op's range.
_MIN_SEVERITY = 0.1
_MAX_SEVERITY = 10

# The `Chains` primitive fixes these two.
_NUM_CHAINS = 3
_MAX_CHAIN_LENGTH = 3
_DRAWS_PER_CHAIN = 1 + _MAX_CHAIN_LENGTH + 1  # its length, its transforms and its weight
_AUGMIX_DRAWS = _NUM_CHAINS * _DRAWS_PER_CHAIN + 1  # The last is the share of all the chains together.


class MixOptions(Settings):
    """The options of `mixup` and `cutmix`.

    Attributes:
        alpha: The other image's share is drawn from Beta(alpha, alpha).
    """

    alpha: float = Field(default=1, gt=0)


class AugMixOptions(Settings):
    """The options of `augmix`.

    Attributes:
        severity: The highest strength of the ops in its chains, on AugMix's scale up to 10.
        exclude_ops: The ops that its chains do not use.
    """

    from_recipe = ("exclude_ops",)
    severity: float = Field(default=3, ge=_MIN_SEVERITY, le=_MAX_SEVERITY)
    exclude_ops: tuple[str, ...] = ()


@mix_op(options=MixOptions())
def mixup(transform: Transform, size: Size, options: MixOptions) -> Mix:
    """Blend each image of a batch with another.

    `transform` holds the batch's random seed. The result describes the blend: the other image shows over the
    whole area, with an opacity drawn from Beta(alpha, alpha).
    """
    share, _, _ = _draw_share_and_point(transform, options)
    return Mix(opacity=share, box=(0, 0, size.width, size.height))


@mix_op(options=MixOptions(), effect="paste")
def cutmix(transform: Transform, size: Size, options: MixOptions) -> Mix:
    """Paste a box from another image of the batch.

    `transform` holds the batch's random seed. The result describes the box, which has a random centre and a
    share of the area drawn from Beta(alpha, alpha), and is then clipped to the image.
    """
    share, x, y = _draw_share_and_point(transform, options)
    centre_x = int(x * size.width)
    centre_y = int(y * size.height)
    half_width = int(size.width * math.sqrt(share) // 2)
    half_height = int(size.height * math.sqrt(share) // 2)
    left = max(centre_x - half_width, 0)
    top = max(centre_y - half_height, 0)
    right = min(centre_x + half_width, size.width)
    bottom = min(centre_y + half_height, size.height)
    return Mix(opacity=1, box=(left, top, right, bottom))


def _draw_share_and_point(transform: Transform, options: MixOptions) -> tuple[float, float, float]:
    """Draw, from the transform's seed, the other image's share of a mix and a point's x and y in 0..1."""
    share, x, y = Params.of(transform).uniform(3)[:, 0].tolist()
    # Beta(1, 1) is uniform, so the usual alpha saves making a generator.
    if options.alpha != 1:
        share = transform.rng().beta(options.alpha, options.alpha)
    return share, x, y


@seeded_op(category=MIX, options=AugMixOptions())
def augmix(params: Params, size: Size, options: AugMixOptions) -> Chains:
    """Blend the image with three mildly augmented copies of itself.

    Args:
        params: The random seeds of N images.
        size: The images' width and height.
        options: AugMix's severity, and the ops that it may not use.

    Returns:
        The chain of up to three transforms that makes each copy, and the blend's weights. They are applied to
        the pixels later.
    """
    table = _augmix_table(options)
    transform_ids, weights = _draw_chains(params.uniform(_AUGMIX_DRAWS), len(table.transforms))
    steps = table.fixed_program(transform_ids.reshape(-1, _MAX_CHAIN_LENGTH), size, "bilinear")
    return Chains(steps, weights)


@compiled
def _draw_chains(draws: np.ndarray, num_transforms: int) -> tuple[np.ndarray, np.ndarray]:
    """Turn uniform numbers into AugMix's chains of transforms for each image, and their blending weights.

    Args:
        draws: Numbers in [0, 1), with a column for each of N images. Each chain has a row for its length, one
            for each of its transforms, and one for its weight. The last row is the share of all the chains.
        num_transforms: How many transforms there are to choose from. Their ids count from 1.

    Returns:
        N×chains×length transform ids, in which 0 is no transform, and N×(1 + chains) weights that sum to 1,
        with the original image's first.
    """
    count = draws.shape[1]
    transform_ids = np.zeros((count, _NUM_CHAINS, _MAX_CHAIN_LENGTH), np.int64)
    weights = np.empty((count, 1 + _NUM_CHAINS))
    for image in range(count):
        total_weight = 0.0
        for chain in range(_NUM_CHAINS):
            start = _DRAWS_PER_CHAIN * chain
            if num_transforms > 0:  # The recipe may have excluded every op.
                length = 1 + int(_MAX_CHAIN_LENGTH * draws[start, image])
                for link in range(length):
                    transform_draw = draws[start + 1 + link, image]
                    transform_ids[image, chain, link] = 1 + int(num_transforms * transform_draw)
            # Exponential numbers, divided by their sum, follow the Dirichlet distribution.
            weight = -math.log1p(-draws[start + 1 + _MAX_CHAIN_LENGTH, image])
            weights[image, 1 + chain] = weight
            total_weight += weight

        augmented_share = draws[_AUGMIX_DRAWS - 1, image]
        weights[image, 0] = 1 - augmented_share
        for chain in range(_NUM_CHAINS):
            weights[image, 1 + chain] *= augmented_share / total_weight
    return transform_ids, weights


@cache
def _augmix_table(options: AugMixOptions) -> TransformTable:
    """Return every transform that AugMix may draw: each op, at each level of strength and with each sign."""
    bin_centres = (np.arange(_AUGMIX_LEVELS) + 0.5) / _AUGMIX_LEVELS
    severities = _MIN_SEVERITY + bin_centres * (options.severity - _MIN_SEVERITY)
    levels = (severities / _MAX_SEVERITY).tolist()
    transforms = []
    for name in _AUGMIX_OPS:
        if name in options.exclude_ops:
            continue
        for level in levels:
            magnitude = _augmix_magnitude(name, level)
            transforms += [Transform(find_op(name), magnitude, sign, seed=0) for sign in (-1, 1)]
    return TransformTable(transforms)


def _augmix_magnitude(op_name: str, level: float) -> float:
    """Convert AugMix's level of strength, from 0 to 1, to the magnitude at which nose's op does the same."""
    if op_name in ("translate_x", "translate_y"):
        # AugMix moves an image by up to a third of its side, and nose's op by up to 150/331.
        return level / 3 * 331 / 150
    if op_name == "posterize":
        # AugMix starts at 4 bits, which is nose's magnitude 1, and removes more from there.
        return 1 + int(4 * level) / 4
    return level
