"""`apply_op`: one op on one image, whose result comes back as the kind of image that it was."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack, cast, get_args, overload

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..base.errors import NoseError, unknown_name_error
from ..base.polygons import rectangle
from ..base.rng import random_bits, uniform
from ..base.sample import Sample, is_rgb
from ..data.in_memory import ImageLike, as_tensor
from ..data.pixels import Range
from ..ops.forms import GuidedOp, SampleOp
from ..ops.op import Transform
from ..ops.registry import find_op
from ..plan import Plan, Plans
from ..primitives.primitive import Resample
from ..targets import BoxFormat, TargetRules
from ..types import ImageT, Roles, TargetDict
from .batch import Pipeline
from .samples import apply_transform


class Rules(TypedDict, total=False):
    """The arguments of `Augment` that concern targets."""

    roles: Roles
    box_format: BoxFormat
    normalized_boxes: bool
    ignore_index: int | None
    mirror_pairs: Sequence[Sequence[int]] | None
    min_visibility: float
    min_side: float
    pass_through: Sequence[str]


class Options(Rules, total=False):
    """The keywords that every form of `apply_op` takes."""

    sign: int | None
    choice: str | None
    resample: Resample


@overload
def apply_op(
    name: str, image: ImageT, magnitude: float = 0.5, seed: int = 0, **options: Unpack[Options]
) -> ImageT: ...
@overload
def apply_op(
    name: str,
    image: ImageT,
    magnitude: float = 0.5,
    seed: int = 0,
    *,
    targets: Mapping[str, object],
    **options: Unpack[Options],
) -> tuple[ImageT, TargetDict]: ...
@overload
def apply_op(
    name: str,
    image: np.ndarray,
    magnitude: float = 0.5,
    seed: int = 0,
    *,
    polygons: ArrayLike,
    ignore: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Sample: ...


def apply_op(
    name: str,
    image: ImageLike,
    magnitude: float = 0.5,
    seed: int = 0,
    *,
    sign: int | None = None,
    choice: str | None = None,
    polygons: ArrayLike | None = None,
    ignore: ArrayLike | None = None,
    targets: Mapping[str, object] | None = None,
    resample: Resample = "nearest",
    **rules: Unpack[Rules],
) -> ImageLike | tuple[ImageLike, TargetDict] | Sample:
    """Apply any registered op to one image.

    Args:
        name: The op's name.
        image: A tensor, an array or a PIL image.
        magnitude: The op's strength, from 0 to 1.
        seed: The seed of the op's own randomness, and of `sign` and `choice` unless they are given.
        sign: -1 or 1, for an op that has a direction.
        choice: The variant, for an op that has several.
        polygons: The image's N×P×2 polygons.
        ignore: A flag for each polygon that does not count.
        targets: A dict of masks, boxes, keypoints and other targets.
        resample: How warps read pixels: "nearest" or "bilinear".
        **rules: The arguments of `Augment` that concern targets, such as `ignore_index`. Its `targets` is
            called `roles` here.

    Returns:
        The new image; given `targets`, that and the new targets; or given `polygons`, a `Sample`.

    Raises:
        NoseError: If the op is unknown, or does not suit the image or its targets.

    Examples:
        >>> image = np.zeros((60, 80, 3), np.uint8)
        >>> apply_op("rotate", image, 0.5).shape
        (60, 80, 3)
        >>> _, targets = apply_op("flip", image, targets={"boxes": [(0, 0, 30, 20)]})
        >>> targets["boxes"].tolist()
        [[50.0, 0.0, 80.0, 20.0]]
    """
    if resample not in get_args(Resample):
        raise unknown_name_error("resample", resample, get_args(Resample))
    if targets is not None and (polygons is not None or ignore is not None):
        raise NoseError(
            'beside other targets, polygons go in that dict: targets={"polygons": ..., "ignore": ...}'
        )
    transform = _make_transform(name, magnitude, seed, sign, choice)
    checked_rules = TargetRules.checked(dict(rules), "apply_op, whose targets go in targets={...}")

    if polygons is not None:
        return apply_transform(Sample.of(cast(np.ndarray, image), polygons, ignore), transform, resample)
    if targets is None and is_rgb(image):
        sample = Sample.of(cast(np.ndarray, image), ignore=ignore)
        if isinstance(transform.op, SampleOp | GuidedOp):  # which take the whole image as their one object
            sample = Sample.of(sample.image, [rectangle(0, 0, *sample.size)])
        return apply_transform(sample, transform, resample).image

    pipeline = Pipeline(resample, checked_rules, [transform.op], _range_that_holds(image))
    result, moved = pipeline.apply_to_one(image, targets, Plans.of([Plan("", (transform,))]))
    return result if targets is None else (result, moved)


def _make_transform(
    name: str, magnitude: float, seed: int, sign: int | None, choice: str | None
) -> Transform:
    """Look up an op, and return it with its checked parameters, which are as for `apply_op`.

    `magnitude` is its strength, `sign` its direction and `choice` its variant. The last two are drawn from
    `seed` if they are None.
    """
    if not 0 <= magnitude <= 1:
        raise NoseError(f"magnitude must be from 0 to 1, not {magnitude}")
    if sign not in (None, -1, 1):
        raise NoseError(f"sign must be -1 or 1, not {sign}")
    if sign is None:
        sign = -1 if uniform(seed)[0] < 0.5 else 1
    transform = Transform(find_op(name), magnitude, sign, int(random_bits(seed)[0]))
    return transform if choice is None else transform.choosing(choice)


def _range_that_holds(image: ImageLike) -> Range:
    """Return (black, white) values that span an image of any units, for scaling it to floats and back.

    White is an unsigned type's maximum, or else a power of 2 that no value exceeds in size. A rough range is
    enough, since the image is not normalised.
    """
    values = as_tensor(image)
    if not values.dtype.is_signed:
        return 0, torch.iinfo(values.dtype).max
    largest = max(1, values.double().abs().max().item())
    return 0, float(2 ** np.ceil(np.log2(largest)))  # scaling by a power of 2 keeps the values exact
