"""One image and its targets, which come back as the kinds of thing that they were, and are not normalised."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, get_args

import numpy as np
import torch

from ..base.errors import NoseError, RowError, unknown
from ..base.polygons import rectangle
from ..base.rng import random_bits, uniform
from ..base.sample import Sample, is_rgb
from ..data.in_memory import Images, as_tensor, like
from ..data.pixels import Range
from ..ops.apply import apply_transforms
from ..ops.op import Op, Transform
from ..ops.registry import find_op
from ..plan import Plan, Plans
from ..primitives.primitive import Resample
from .batch import Applied
from .targets import TargetRules, Targets


def apply_to_one(
    image: Any,
    targets: Any,
    plans: Plans,
    resample: Resample,
    rules: TargetRules,
    asked_for: Sequence[Op] = (),
    value_range: Range | None = None,
    bare: str = "label",
) -> tuple[Any, Any]:
    """`targets` is a dict, one bare target, or None."""
    images = Images.of([image], value_range)
    columns = Targets.of_images(None if targets is None else [targets], images, rules, bare)
    try:
        applied = Applied.of(images, columns, plans, resample, rules, asked_for)
    except RowError as error:
        raise NoseError(error.cause) from error.__cause__
    changed = applied.followed(as_tensors=False)
    for key, aligned in applied.aligned.items():
        changed[key] = [like(columns.columns[key][0], aligned.as_given(aligned.batch[0].clone()))]
    followed = columns.with_columns(changed)
    return like(image, images.as_given(applied.images[0].clone())), followed and followed[0]


def apply_op(
    name: str,
    image: Any,
    magnitude: float = 0.5,
    seed: int = 0,
    *,
    sign: int | None = None,
    choice: str | None = None,
    polygons: Any = None,
    ignore: Any = None,
    targets: Mapping[Hashable, Any] | None = None,
    resample: Resample = "nearest",
    **rules: Any,
) -> Any:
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
    """
    if not 0 <= magnitude <= 1:
        raise NoseError(f"magnitude must be from 0 to 1, not {magnitude}")
    if sign not in (None, -1, 1):
        raise NoseError(f"sign must be -1 or 1, not {sign}")
    if resample not in get_args(Resample):
        raise unknown("resample", resample, get_args(Resample))
    if targets is not None and (polygons is not None or ignore is not None):
        raise NoseError(
            'beside other targets, polygons go in that dict: targets={"polygons": ..., "ignore": ...}'
        )
    sign = sign or (-1 if uniform(seed)[0] < 0.5 else 1)
    transform = Transform(find_op(name), magnitude, sign, int(random_bits(seed)[0]))
    if choice is not None:
        transform = transform.choosing(choice)
    checked = TargetRules.checked(rules, "apply_op, whose targets go in targets={...}")
    if polygons is not None:
        return apply_transforms(Sample.of(image, polygons, ignore), [transform], resample)
    if targets is None and is_rgb(image):
        sample = Sample.of(image, ignore=ignore)
        if transform.op.form == "sample":  # an op that works inside boxes takes the whole image as one
            sample = Sample.of(image, [rectangle(0, 0, *sample.size)])
        return apply_transforms(sample, [transform], resample).image
    plans = Plans.of([Plan("", (transform,))])
    results = apply_to_one(image, targets, plans, resample, checked, [transform.op], _own_range(image))
    return results[0] if targets is None else results


def _own_range(image: Any) -> Range:
    """No normalising follows, so values may be in any units. Scaling by a power of 2 keeps them exact."""
    values = as_tensor(image)
    if not values.dtype.is_signed:
        return 0, torch.iinfo(values.dtype).max
    return 0, float(2 ** np.ceil(np.log2(max(1, values.double().abs().max().item()))))
