"""Applying ops to one image and its polygons."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import numpy as np

from ..base.errors import NoseError, explain, unknown
from ..base.polygons import rectangle
from ..base.rng import random_bits, uniform
from ..base.sample import Sample
from ..primitives.primitive import Resample
from .op import Op, Transform
from .registry import find_op


def apply_transforms(sample: Sample, transforms: Iterable[Transform], resample: Resample) -> Sample:
    sample = sample.copy()  # so that an op which edits in place cannot spoil the caller's data
    for transform in transforms:
        with blaming(transform.op):
            sample = transform.op.apply(sample, transform, resample)
    return sample


@contextmanager
def blaming(op: Op) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NoseError(f"op {op.name!r} failed: {explain(error, op.file)}") from error


def apply_op(
    name: str,
    image: np.ndarray,
    magnitude: float = 0.5,
    seed: int = 0,
    *,
    sign: int | None = None,
    choice: str | None = None,
    polygons: Any = None,
    ignore: Any = None,
    resample: Resample = "nearest",
) -> Any:
    """Apply any registered op to one image. The seed settles the sign and the choice, unless they are given.

    Returns the new image or, given `polygons`, a `Sample` with the new image, polygons and flags.
    """
    if not 0 <= magnitude <= 1:
        raise NoseError(f"magnitude must be from 0 to 1, not {magnitude}")
    if sign not in (None, -1, 1):
        raise NoseError(f"sign must be -1 or 1, not {sign}")
    if resample not in get_args(Resample):
        raise unknown("resample", resample, get_args(Resample))
    sign = sign or (-1 if uniform(seed)[0] < 0.5 else 1)
    transform = Transform(find_op(name), magnitude, sign, int(random_bits(seed)[0]))
    if choice is not None:
        transform = transform.choosing(choice)
    sample = Sample.of(image, polygons, ignore)
    if polygons is not None:
        return apply_transforms(sample, [transform], resample)
    if transform.op.form == "sample":  # an op that works inside boxes takes the whole image as one
        sample = Sample.of(image, [rectangle(0, 0, *sample.size)])
    return apply_transforms(sample, [transform], resample).image
