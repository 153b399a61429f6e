"""The forms that an op's function can take: what it is given, and what it returns.

Each form calls its function and checks the result. `pipeline/executor.py` does the rest.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..base.errors import NoseError
from ..base.sample import Sample, Size, describe, size_of
from ..primitives.geometry import Matrix
from ..primitives.mix import Effect, Mixing
from ..primitives.primitive import Primitive, Tensor
from ..primitives.trace import Bend, PointMap
from .op import Op, Params, Transform


class PrimitiveOp(Op, ABC):
    """An op that only chooses primitives. It never sees a pixel, so it runs on any back end."""

    form = "primitive"

    @abstractmethod
    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]:
        """Return the primitives to apply, in order, to one image of this size."""


class FixedOp(PrimitiveOp):
    """`function(amount, size)` returns a primitive, or two to apply in turn."""

    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]:
        chosen = self._call(transform.amount, size)
        return chosen if isinstance(chosen, tuple) else (chosen,)


class SeededOp(PrimitiveOp):
    """`function(params, size)` returns one primitive for many images, with arrays as its parameters."""

    @property
    def new_size(self) -> Size | None:
        """The option `size`, if the op has it. Such an op takes images of mixed sizes to that one."""
        size = getattr(self.options, "size", None)
        if not size:
            return None
        height, width = size
        return Size(width, height)

    def choose(self, params: Params, size: Size) -> Primitive:
        """Return the primitive for all the images that drew this op."""
        return self._call(params, size)

    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]:
        return (self.choose(Params.of(transform), size),)


class GuidedOp(Op):
    """`function(sample, magnitude, rng)` looks at where the objects are, and returns a primitive."""

    form = "primitive"

    def choose(self, sample: Sample, transform: Transform) -> Primitive:
        """Return the primitive for this sample."""
        return self._call(sample, transform.amount, transform.rng())


class ImageOp(Op):
    """`function(image, magnitude, rng)` returns the new image. Targets stay where they are."""

    form = "image"

    def edit(self, image: np.ndarray, transform: Transform) -> np.ndarray:
        """Return the new H×W×C image."""
        result = self._call(image, transform.amount, transform.rng())
        return self._checked_image(result, image)

    def edit_with_map(
        self, image: np.ndarray, transform: Transform
    ) -> tuple[np.ndarray, Matrix | Bend | None]:
        """Return the new image, and the map from its points to the old one's if any pixel has moved."""
        result = self.edit(image, transform)
        if result.shape != image.shape:
            raise NoseError(
                'it changed the size but cannot move targets; for polygons or boxes, use form="sample"'
            )
        return result, None


class GeometricOp(Op):
    """`function(size, magnitude, rng)` returns the map from output points to source points."""

    form = "geometric"

    def source(self, transform: Transform, size: Size) -> Matrix | PointMap:
        """Return the map, as an invertible 3×3 matrix or a function of N×2 points."""
        source = self._call(size, transform.amount, transform.rng())
        if callable(source):
            return lambda points: np.asarray(source(points.copy()), np.float64).reshape(points.shape)
        if np.shape(source) not in ((2, 3), (3, 3)):
            raise NoseError(
                f"it must return a 2×3 or 3×3 matrix or a function of points, not {describe(source)}"
            )
        square = np.eye(3)
        square[: len(source)] = source
        if not np.isfinite(square).all() or np.linalg.det(square) == 0 or square[2, 2] == 0:
            raise NoseError(f"its matrix cannot be inverted: {square.tolist()}")
        return square / square[2, 2]


class SampleOp(Op):
    """`function(sample, magnitude, rng)` returns the new sample, and so answers for its polygons."""

    form = "sample"

    def edit(self, sample: Sample, transform: Transform) -> Sample:
        """Return the new sample, which has as many polygons."""
        result = self._call(sample, transform.amount, transform.rng())
        if not isinstance(result, Sample):
            raise NoseError(f"it must return a Sample, not {describe(result)}")
        if len(result.polygons) != len(sample.polygons):
            raise NoseError("it must keep every polygon; set the `ignore` flag of those that are lost")
        image = self._checked_image(result.image, sample.image)
        return Sample.of(image, result.polygons, result.ignore)


@dataclass(frozen=True)
class BatchOp(Op):
    """`function(images, magnitudes, seeds)` maps an N×3×H×W uint8 tensor to another, on its device."""

    seed_bits: int = 31  # which every generator takes, and which leaves room for sums and products in int64

    form = "batch"

    def apply_batch(self, images: Tensor, transforms: Sequence[Transform]) -> Tensor:
        """Return the new images, given a transform for each."""
        import torch

        from ..base.devices import upload

        size = size_of(images)
        if self.image_size and size != self.image_size:
            raise NoseError(
                f"it takes only images of {self.image_size.width}×{self.image_size.height}, "
                f"not {size.width}×{size.height}; bring those, or add it to exclude_ops"
            )
        amounts = np.array([transform.amount for transform in transforms], np.float32)
        seeds = [transform.choice or transform.seed % 2**self.seed_bits for transform in transforms]
        with torch.no_grad():
            result = self._call(images, upload(amounts, images.device), seeds)
        if not torch.is_tensor(result) or result.shape != images.shape or result.dtype != images.dtype:
            raise NoseError(f"it must return a {describe(images)}, not {describe(result)}")
        return result


@dataclass(frozen=True)
class MixOp(Op):
    """`function(transform, size)` returns the `Mix` of each image with its partner, or a mosaic's tiles."""

    effect: Effect = "blend"

    form = "mix"

    def choose(self, transform: Transform, size: Size, count: int) -> Mixing:
        """Return how to mix a batch of `count` images."""
        chosen = self._call(transform, size)
        layers = chosen if self.effect == "tile" else [chosen]
        return Mixing.of(self.effect, layers, size, count, transform.seed)


@dataclass(frozen=True)
class NumberedSample(Sample):
    """A sample whose polygons keep their numbers in the batch, so that their fields can follow mixing."""

    numbers: np.ndarray


class SampleMixOp(MixOp):
    """`function(sample, partners, rng)` adds parts of some partners to a sample, with their polygons."""

    def mix(
        self, sample: NumberedSample, partners: Iterator[NumberedSample], rng: np.random.Generator
    ) -> NumberedSample:
        """Return the mixed sample. The op takes as many partners as it needs."""
        return self._call(sample, partners, rng)

    def choose(self, transform: Transform, size: Size, count: int) -> Mixing:
        raise NoseError(f"op {self.name!r} mixes polygons, so it is for text detection only")
