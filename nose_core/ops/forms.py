"""The forms that an op's function can take: what it is given, and what it returns.

Each form calls its function and checks the result. `pipeline/executor.py` does the rest.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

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
        """Return the primitives (basic pixel operations, such as a warp) that carry out this op, in order.

        `transform` holds the magnitude, sign and seed that were drawn for one image, and `size` is its size.
        """


class FixedOp(PrimitiveOp):
    """`function(amount, size)` returns a primitive, or two to apply in turn."""

    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]:
        """Return the one or two basic pixel operations that this op's function gives for an image of `size`.

        They depend only on the drawn `transform`'s amount, which is its magnitude in the op's own units.
        """
        chosen = self._call(transform.amount, size)
        return chosen if isinstance(chosen, tuple) else (chosen,)


class SeededOp(PrimitiveOp):
    """`function(params, size)` returns one primitive for many images, with arrays as its parameters."""

    @cached_property
    def new_size(self) -> Size | None:
        """The size that this op resizes every image to, from its option `size`; None if it has none."""
        size = getattr(self.options, "size", None)
        if not size:
            return None
        height, width = size
        return Size(width, height)

    def choose(self, params: Params, size: Size) -> Primitive:
        """Call the op's function, and return one pixel operation with parameters for each of N images.

        `params` holds the amounts and seeds of the images that drew this op, and `size` is their size.
        """
        return self._call(params, size)

    def primitives(self, transform: Transform, size: Size) -> tuple[Primitive, ...]:
        """Return, as a tuple of one, the basic pixel operation that this op gives one image of `size`.

        `transform` holds the magnitude, sign and seed that were drawn for that image.
        """
        return (self.choose(Params.of(transform), size),)


class GuidedOp(Op):
    """`function(sample, magnitude, rng)` looks at where the objects are, and returns a primitive or two."""

    form = "primitive"

    def choose(self, sample: Sample, transform: Transform) -> tuple[Primitive, ...]:
        """Return the pixel operations, such as a crop, that the op picks for an image and its polygons.

        `transform` holds the magnitude, sign and seed that were drawn for that sample.
        """
        chosen = self._call(sample, transform.amount, transform.rng())
        return chosen if isinstance(chosen, tuple) else (chosen,)


class ImageOp(Op):
    """`function(image, magnitude, rng)` returns the new image. Targets stay where they are."""

    form = "image"

    def edit(self, image: np.ndarray, transform: Transform) -> np.ndarray:
        """Return the H×W×C image as the op's function edits it, with the drawn magnitude and seed."""
        result = self._call(image, transform.amount, transform.rng())
        return self._checked_image(result, image)

    def edit_with_map(
        self, image: np.ndarray, transform: Transform
    ) -> tuple[np.ndarray, Matrix | Bend | None]:
        """Edit an H×W×C image whose masks, boxes or keypoints must stay aligned with it.

        Returns:
            The new image, and the map from its points to the old one's. Here that is None, since no pixel
            moves; a subclass that warps returns a matrix, or a `Bend` if no matrix fits.

        Raises:
            NoseError: If the op changed the image's size.
        """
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
        """Call the op's function, and return its warp as a map from output points to source points.

        Args:
            transform: The magnitude, sign and seed that were drawn for the image.
            size: The image's size.

        Returns:
            An invertible 3×3 matrix whose last entry is 1, or a function of N×2 points.
        """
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
        """Return a sample (an image and its polygons) as the op's function edits it, keeping every polygon.

        `transform` holds the magnitude, sign and seed that were drawn for that sample.
        """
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
        """Call the op's function on N×C×H×W images at once, and return new ones of the same shape and dtype.

        `transforms` holds each image's drawn magnitude and seed. An op with named variants (`choices`) is
        given the name of the one drawn in place of each seed.
        """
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
        """Return how to mix a batch of `count` images of this size: the boxes, opacities and partner images.

        The op's function turns the drawn `transform` into one box with an opacity, as Mixup and CutMix do, or
        into all the tiles of a mosaic.
        """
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
        """Return a sample (an image and its polygons) with parts of other samples added by the op's function.

        The function takes as many of those from `partners` as it needs.
        """
        return self._call(sample, partners, rng)

    def choose(self, transform: Transform, size: Size, count: int) -> Mixing:
        """Refuse to mix a whole batch of images at once: this kind of op mixes one sample at a time."""
        raise NoseError(f"op {self.name!r} mixes polygons, so it is for text detection only")
