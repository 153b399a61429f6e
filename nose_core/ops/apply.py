"""Applying ops to one image and its polygons."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..base.errors import NoseError, explain
from ..base.sample import Sample
from ..primitives.primitive import Resample
from .op import Op, Transform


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
