"""The forms that an op's function can take: what it is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..backends.one_image import apply_primitive, apply_warp, with_pytorch
from ..base.errors import NoseError
from ..base.sample import Sample, Size, describe, size_of
from ..primitives.geometry import Matrix
from ..primitives.mix import Mix
from ..primitives.primitive import Primitive, Resample, Tensor
from ..primitives.targets import PointMap
from .op import Op, Params, Transform


class FixedOp(Op):
    """`function(amount, size)` returns a primitive. It never sees a pixel, so it runs on any back end."""

    form = "primitive"

    def choose(self, amount: float, size: Size) -> Primitive:
        return self._call(amount, size)

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        return apply_primitive(sample, self.choose(transform.amount, sample.size), resample)


class SeededOp(Op):
    """`function(params, size)` returns one primitive for many images, with arrays as its parameters."""

    form = "primitive"

    @property
    def new_size(self) -> Size | None:
        """One with the option `size` brings images to it, and may be given arrays of widths and heights."""
        size = self.options and vars(self.options).get("size")
        return Size(*reversed(size)) if size else None

    def choose(self, params: Params, size: Size) -> Primitive:
        return self._call(params, size)

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        return apply_primitive(sample, self.choose(Params.of(transform), sample.size), resample)


class ImageOp(Op):
    """`function(image, magnitude, rng)` returns the new image. Polygons stay where they are."""

    form = "image"

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        image = self._checked_image(self._call(sample.image, transform.amount, transform.rng()), sample.image)
        if image.shape != sample.image.shape and len(sample.polygons):
            raise NoseError('it changed the size but cannot move polygons; register it with form="sample"')
        return replace(sample, image=image)


class GeometricOp(Op):
    """`function(size, magnitude, rng)` returns the map from output points to source points."""

    form = "geometric"

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        source = _checked_map(self._call(sample.size, transform.amount, transform.rng()))
        return apply_warp(sample, source, resample)


class SampleOp(Op):
    """`function(sample, magnitude, rng)` returns the new sample, and so answers for its polygons."""

    form = "sample"

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        result = self._call(sample, transform.amount, transform.rng())
        if not isinstance(result, Sample):
            raise NoseError(f"it must return a Sample, not {describe(result)}")
        if len(result.polygons) != len(sample.polygons):
            raise NoseError("it must keep every polygon; set the `ignore` flag of those that are lost")
        return Sample.of(self._checked_image(result.image, sample.image), result.polygons, result.ignore)


@dataclass(frozen=True)
class BatchOp(Op):
    """`function(images, magnitudes, seeds)` maps an N×3×H×W uint8 tensor to another, on its device."""

    seed_bits: int = 31  # which every generator takes, and which leaves room for sums and products in int64

    form = "batch"

    def apply_batch(self, images: Tensor, transforms: Sequence[Transform]) -> Tensor:
        import torch

        from ..base.devices import upload

        if self.image_size and (size := size_of(images)) != self.image_size:
            raise NoseError(
                f"it takes only images of {self.image_size.width}×{self.image_size.height}, "
                f"not {size.width}×{size.height}; bring those, or add it to exclude_ops"
            )
        amounts = upload(np.array([transform.amount for transform in transforms], np.float32), images.device)
        seeds = [transform.choice or transform.seed % 2**self.seed_bits for transform in transforms]
        with torch.no_grad():
            result = self._call(images, amounts, seeds)
        if not torch.is_tensor(result) or (result.shape, result.dtype) != (images.shape, images.dtype):
            raise NoseError(f"it must return a {describe(images)}, not {describe(result)}")
        return result

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        image = with_pytorch(partial(self.apply_batch, transforms=[transform]), sample.image)
        return replace(sample, image=image)


class MixOp(Op):
    """`function(transform, size)` says how each image of a batch is to be mixed with another."""

    form = "mix"

    def choose(self, transform: Transform, size: Size) -> Mix:
        return self._call(transform, size)

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        raise NoseError("it mixes the images and labels of a batch, so call an Augment on a batch")


def _checked_map(source: Any) -> Matrix | PointMap:
    if callable(source):
        return lambda points: np.asarray(source(points.copy()), np.float64).reshape(points.shape)
    if np.shape(source) not in ((2, 3), (3, 3)):
        raise NoseError(f"it must return a 2×3 or 3×3 matrix or a function of points, not {describe(source)}")
    square = np.eye(3)
    square[: len(source)] = source
    if not np.isfinite(square).all() or np.linalg.det(square) == 0 or square[2, 2] == 0:
        raise NoseError(f"its matrix cannot be inverted: {square.tolist()}")
    return square / square[2, 2]
