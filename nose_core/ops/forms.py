"""The forms that an op's function can take: what it is given, and what it returns."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..backends.one_image import apply_primitive, apply_warp, with_pytorch
from ..base.errors import NoseError
from ..base.polygons import bounds, homographies, project, rectangle, share_inside
from ..base.sample import Sample, Size, describe, size_of
from ..primitives.geometry import Matrix
from ..primitives.mix import Effect, Mixing
from ..primitives.primitive import Primitive, Resample, Tensor
from ..primitives.targets import MOST_CUT, PointMap, solve
from ..primitives.trace import Bend, Move
from .op import Op, Params, Transform

_MARKERS_WITHIN = 0.25  # pixels of where one matrix would put them


class PrimitiveOp(Op):
    """An op that only chooses primitives. It never sees a pixel, so it runs on any back end."""

    form = "primitive"

    @abstractmethod
    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]: ...

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        for primitive in self.primitives(transform, sample.size):
            sample = apply_primitive(sample, primitive, resample)
        return sample


class FixedOp(PrimitiveOp):
    """`function(amount, size)` returns a primitive, or two to apply in turn."""

    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]:
        chosen = self._call(transform.amount, size)
        return chosen if isinstance(chosen, tuple) else (chosen,)


class SeededOp(PrimitiveOp):
    """`function(params, size)` returns one primitive for many images, with arrays as its parameters."""

    @property
    def new_size(self) -> Size | None:
        """One with the option `size` brings images to it, and may be given arrays of widths and heights."""
        size = self.options and vars(self.options).get("size")
        return Size(*reversed(size)) if size else None

    def choose(self, params: Params, size: Size) -> Primitive:
        return self._call(params, size)

    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]:
        return (self.choose(Params.of(transform), size),)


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
        return apply_warp(sample, self._source(transform, sample.size), resample)

    def traced(self, sample: Sample, transform: Transform, resample: Resample) -> tuple[np.ndarray, Move]:
        source = self._source(transform, sample.size)
        move = Move(Bend(source, partial(solve, source)) if callable(source) else source)
        return apply_warp(sample, source, resample).image, move

    def _source(self, transform: Transform, size: Size) -> Matrix | PointMap:
        return _checked_map(self._call(size, transform.amount, transform.rng()))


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

    def traced(self, sample: Sample, transform: Transform, resample: Resample) -> tuple[np.ndarray, Move]:
        """It does not say how it moves pixels, so that is read off a grid of don't-care polygons."""
        count, size = len(sample.polygons), np.array(sample.size)
        markers = (np.mgrid[:5, :5].T.reshape(-1, 1, 2) + rectangle(0.3, 0.3, 0.7, 0.7)) * size / 5
        flags = np.arange(count + len(markers)) >= count
        marked = Sample(sample.image, np.concatenate([sample.polygons, markers]), flags)
        result = self.apply(marked.copy(), transform, resample)
        before, after = marked.polygons.reshape(-1, 2), result.polygons.reshape(-1, 2)
        forward = np.diag([*size, 1]) @ homographies(before / size, after / size) @ np.diag([*1 / size, 1])
        if not np.abs(project(forward, before) - after).max() < _MARKERS_WITHIN:
            return result.image, Move(self._bend(sample, transform))
        uncut = share_inside(result.polygons, rectangle(0, 0, *result.size)) > 1 - MOST_CUT
        erased = result.polygons[result.ignore & ~flags & uncut]
        return result.image, Move(np.linalg.inv(forward), [bounds(polygon) for polygon in erased])

    def _bend(self, sample: Sample, transform: Transform) -> Bend:
        raise NoseError('it bends the image without saying how; register it with form="geometric"')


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


@dataclass(frozen=True)
class MixOp(Op):
    """`function(transform, size)` returns the `Mix` of each image with its partner, or a mosaic's tiles."""

    effect: Effect = "blend"

    form = "mix"

    def choose(self, transform: Transform, size: Size, count: int) -> Mixing:
        chosen = self._call(transform, size)
        return Mixing.of(
            self.effect, chosen if self.effect == "tile" else [chosen], size, count, transform.seed
        )

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        raise NoseError("it mixes the images and labels of a batch, so call an Augment on a batch")


class SampleMixOp(MixOp):
    """`function(sample, partners, rng)` returns a sample with parts of as many partners as it takes, and
    with their polygons. It is for a task that augments one image at a time."""

    def mixed(self, sample: Sample, partners: Iterator[Sample], rng: np.random.Generator) -> Sample:
        return self._call(sample, partners, rng)

    def choose(self, transform: Transform, size: Size, count: int) -> Mixing:
        raise NoseError(f"op {self.name!r} mixes polygons, so it is for text detection only")

    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample:
        raise NoseError("it mixes several images, so pass them to an Augment's `each`")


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
