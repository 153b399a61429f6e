"""An op, the forms that it can take, and a step: one op with everything random about it settled."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from .draws import uniform_table
from .errors import NoseError, explain, unknown
from .mixing import Mix
from .primitives import Matrix, PointMap, Primitive, Resample, Warp
from .sample import Sample, Size, describe, is_rgb
from .schedule import BASELINE, TRANSFORM, Stage
from .settings import Settings
from .single import apply_primitive

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Step:
    op: "Op"
    magnitude: float  # 0..1
    sign: int
    seed: int  # of any further choice that the op makes, such as where to erase

    @property
    def amount(self) -> float:
        """The magnitude in the op's own units."""
        if self.op.limit is None:
            return 1.0
        return self.magnitude * self.op.limit * (self.sign if self.op.signed else 1)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def choice(self) -> str | None:
        return self.op.choices[self.seed % len(self.op.choices)] if self.op.choices else None

    def choosing(self, choice: str) -> "Step":
        if choice not in self.op.choices:
            raise unknown(f"choice of {self.op.name}", choice, self.op.choices)
        return replace(self, seed=self.op.choices.index(choice))

    def __str__(self) -> str:
        name = f"{self.op.name} {self.choice}" if self.choice else self.op.name
        if self.op.limit is None:
            return name
        sign = ("+" if self.sign > 0 else "-") if self.op.signed else ""
        return f"{name} {sign}{self.magnitude:.2g}"


class Steps(NamedTuple):
    """One op's steps on N images."""

    amounts: np.ndarray
    seeds: np.ndarray

    @classmethod
    def of(cls, step: Step) -> "Steps":
        return cls(np.array([step.amount]), np.array([step.seed], np.uint64))

    def uniform(self, count: int) -> np.ndarray:
        """count×N numbers in [0, 1), for far less time than it takes to make one generator."""
        return uniform_table(self.seeds, 4, count)  # draws 0 to 3 chose the op itself

    def points(self, size: Size) -> np.ndarray:
        """2×N: the x and y of a pixel for each."""
        return (self.uniform(2) * size.column()).astype(int)


@dataclass(frozen=True)
class Op(ABC):
    name: str
    function: Callable[..., Any]
    category: str = TRANSFORM
    limit: float | None = 1.0  # the amount at magnitude 1; None for an op without magnitude
    signed: bool = False
    options: Settings | None = None  # passed as the function's last argument; a recipe may change them
    probability: float = 1  # that an image gets it, if it is a baseline op
    choices: tuple[str, ...] = ()  # of a batch op, which is given the one drawn in place of each seed
    image_size: Size | None = None  # of a batch op that takes no other
    probe: Callable[[], np.ndarray] | None = None  # for the contract, if it edits only some subjects
    stand_in: Callable[..., Any] | None = None  # the function that does its job in a stage that excludes it

    form: ClassVar[str]

    @abstractmethod
    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample: ...

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").strip().split("\n")[0]

    @property
    def file(self) -> str | None:
        return getattr(getattr(self.function, "__code__", None), "co_filename", None)

    def in_stage(self, stage: Stage) -> "Op | None":
        if stage.draws(self.name, self.category):
            return self.without(stage.exclude_ops)
        if self.stand_in and self.category in stage.categories:
            return replace(self, name=self.stand_in.__name__, function=self.stand_in)
        return None

    def without(self, names: tuple[str, ...]) -> "Op":
        """An op that is made of others, and so takes the recipe's `exclude_ops`, must not use these."""
        if not names or self.options is None or "exclude_ops" not in self.options.from_recipe:
            return self
        excluded = (*vars(self.options)["exclude_ops"], *names)
        return replace(self, options=self.options.model_copy(update={"exclude_ops": excluded}))

    def _call(self, *arguments: Any) -> Any:
        return self.function(*arguments, *([] if self.options is None else [self.options]))

    def _checked_image(self, image: Any, original: np.ndarray) -> np.ndarray:
        if not is_rgb(image):
            raise NoseError(f"it must return an H×W×3 uint8 array, not {describe(image)}")
        if image.shape != original.shape and self.category != BASELINE:
            raise NoseError(f"it must keep the shape {original.shape}, but returned {image.shape}")
        return np.ascontiguousarray(image)

    def __getstate__(self) -> dict[str, Any]:
        try:
            pickle.dumps(self.function)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise NoseError(
                f"op {self.name!r} cannot be pickled, so it cannot reach a worker process; "
                f"define it with `def` at the top level of a file ({error})"
            ) from None
        return self.__dict__


class PrimitiveOp(Op):
    """It only chooses a primitive and never sees a pixel, so it runs compiled, and on any device."""

    form = "primitive"


class FixedOp(PrimitiveOp):
    """Its primitive follows from the amount and the image's size."""

    @abstractmethod
    def choose(self, amount: float, size: Size) -> Primitive: ...

    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample:
        return apply_primitive(sample, self.choose(step.amount, sample.size), resample)


class ColourOp(FixedOp):
    """`function(amount)` returns a primitive."""

    def choose(self, amount: float, size: Size) -> Primitive:
        return self._call(amount)


class AffineOp(FixedOp):
    """`function(amount, size)` returns a matrix."""

    form = "geometric"

    def choose(self, amount: float, size: Size) -> Primitive:
        return Warp(self._call(amount, size))


class SeededOp(PrimitiveOp):
    """`function(steps, size)` draws for many images at once, and returns a primitive that holds arrays."""

    @property
    def new_size(self) -> Size | None:
        """One with the option `size` brings images to it, and may be given arrays of widths and heights."""
        size = self.options and vars(self.options).get("size")
        return Size(*reversed(size)) if size else None

    def choose(self, steps: Steps, size: Size) -> Primitive:
        return self._call(steps, size)

    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample:
        return apply_primitive(sample, self.choose(Steps.of(step), sample.size), resample)


class ImageOp(Op):
    """`function(image, magnitude, rng)` returns the new image. Polygons stay where they are."""

    form = "image"

    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample:
        image = self._checked_image(self._call(sample.image, step.amount, step.rng()), sample.image)
        if image.shape != sample.image.shape and len(sample.polygons):
            raise NoseError('it changed the size but cannot move polygons; register it with form="sample"')
        return replace(sample, image=image)


class GeometricOp(Op):
    """`function(size, magnitude, rng)` returns the map from output points to source points."""

    form = "geometric"

    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample:
        source = _checked_map(self._call(sample.size, step.amount, step.rng()))
        return apply_primitive(sample, Warp(source), resample)


class SampleOp(Op):
    """`function(sample, magnitude, rng)` returns the new sample, and so answers for its polygons."""

    form = "sample"

    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample:
        result = self._call(sample, step.amount, step.rng())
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

    def apply_batch(self, images: "Tensor", steps: Sequence[Step]) -> "Tensor":
        import torch

        from .backends.tensors import upload

        if self.image_size and (size := Size(images.shape[3], images.shape[2])) != self.image_size:
            raise NoseError(
                f"it takes only images of {self.image_size.width}×{self.image_size.height}, "
                f"not {size.width}×{size.height}; bring those, or add it to exclude_ops"
            )
        amounts = upload(np.array([step.amount for step in steps], np.float32), images.device)
        seeds = [step.choice or step.seed % 2**self.seed_bits for step in steps]
        with torch.no_grad():
            result = self._call(images, amounts, seeds)
        if not isinstance(result, torch.Tensor) or (result.shape, result.dtype) != (
            images.shape,
            images.dtype,
        ):
            raise NoseError(f"it must return a {describe(images)}, not {describe(result)}")
        return result

    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample:
        import torch

        [image] = self.apply_batch(torch.tensor(sample.image[None]).permute(0, 3, 1, 2), [step])
        return replace(sample, image=image.permute(1, 2, 0).contiguous().numpy())


class MixOp(Op):
    """`function(step, size)` says how each image of a batch is to be mixed with another."""

    form = "mix"

    def choose(self, step: Step, size: Size) -> Mix:
        return self._call(step, size)

    def apply(self, sample: Sample, step: Step, resample: Resample) -> Sample:
        raise NoseError("it mixes the images and labels of a batch, so call an Augment on a batch")


def apply_steps(sample: Sample, steps: Iterable[Step], resample: Resample) -> Sample:
    sample = sample.copy()  # so that an op which edits in place cannot spoil the caller's data
    for step in steps:
        with blaming(step.op):
            sample = step.op.apply(sample, step, resample)
    return sample


@contextmanager
def blaming(op: Op) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NoseError(f"op {op.name!r} failed: {explain(error, op.file)}") from error


def _checked_map(source: Any) -> Matrix | PointMap:
    if callable(source):
        return lambda points: np.asarray(source(points.copy()), np.float64).reshape(points.shape)
    if np.shape(source) not in ((2, 3), (3, 3)):
        raise NoseError(
            f"it must return a 2×3 or 3×3 matrix, or a function of points, not {describe(source)}"
        )
    square = np.eye(3)
    square[: len(source)] = source
    if not np.isfinite(square).all() or np.linalg.det(square) == 0 or square[2, 2] == 0:
        raise NoseError(f"its matrix cannot be inverted: {square.tolist()}")
    return square / square[2, 2]
