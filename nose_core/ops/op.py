"""`Op`: a named augmentation with a magnitude range. `Transform`: an op with its random parameters drawn."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..base.errors import NoseError, unknown
from ..base.rng import uniform_table
from ..base.sample import Sample, Size, describe, is_rgb
from ..primitives.primitive import Resample
from ..primitives.trace import Move
from ..settings import Settings

BASELINE, TRANSFORM, MIX = "baseline", "transform", "mix"  # the categories that every task knows
LEVELS = 11  # of magnitude, from 0 to 1
PAPER_OPS = (
    *("shear_x", "shear_y", "translate_x", "translate_y", "rotate"),
    *("auto_contrast", "invert", "equalize", "solarize", "posterize"),
    *("contrast", "color", "brightness", "sharpness", "cutout"),
)


@dataclass(frozen=True)
class Transform:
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

    def choosing(self, choice: str) -> "Transform":
        if choice not in self.op.choices:
            raise unknown(f"choice of {self.op.name}", choice, self.op.choices)
        return replace(self, seed=self.op.choices.index(choice))

    def __str__(self) -> str:
        name = f"{self.op.name} {self.choice}" if self.choice else self.op.name
        if self.op.limit is None:
            return name
        sign = ("+" if self.sign > 0 else "-") if self.op.signed else ""
        return f"{name} {sign}{self.magnitude:.2g}"


class Params(NamedTuple):
    """One op's drawn parameters for N images."""

    amounts: np.ndarray
    seeds: np.ndarray

    @classmethod
    def of(cls, transform: Transform) -> "Params":
        return cls(np.array([transform.amount]), np.array([transform.seed], np.uint64))

    def uniform(self, count: int) -> np.ndarray:
        """count×N random numbers in [0, 1), in far less time than it takes to make one generator."""
        return uniform_table(self.seeds, 4, count)  # numbers 0 to 3 chose the op itself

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
    mirrors: bool = False  # so that keypoints must swap left for right
    takes_floats: bool = False  # of an image op or a batch op: deep images as they are, with white at 1

    form: ClassVar[str]

    @abstractmethod
    def apply(self, sample: Sample, transform: Transform, resample: Resample) -> Sample: ...

    def traced(
        self, sample: Sample, transform: Transform, resample: Resample
    ) -> tuple[np.ndarray, Move | None]:
        """The new image, and how its pixels moved, for targets that will follow later."""
        image = self.apply(sample, transform, resample).image
        if image.shape != sample.image.shape:
            raise NoseError('it changed the size but cannot move targets; register it with form="sample"')
        return image, None

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").strip().split("\n")[0]

    @property
    def file(self) -> str | None:
        return getattr(getattr(self.function, "__code__", None), "co_filename", None)

    def with_options(
        self, changes: dict[str, Any], source: str, from_recipe: dict[str, Any] | None = None
    ) -> "Op":
        """With these over its own. An option named `choices` replaces the op's."""
        if self.options is None:
            if changes:
                raise NoseError(f"{source}: this op has no options")
            return self
        for key in changes.keys() & self.options.from_recipe:
            raise NoseError(f"{source}: set the {key} as augment.{key}")
        options = self.options.checked(self.options.model_dump() | (from_recipe or {}) | changes, source)
        return replace(
            self, options=options, choices=self.choices and vars(options).get("choices", self.choices)
        )

    def without(self, names: tuple[str, ...]) -> "Op":
        """An op that is made of others, and so takes the recipe's `exclude_ops`, must not use these."""
        if not names or self.options is None or "exclude_ops" not in self.options.from_recipe:
            return self
        excluded = (*vars(self.options)["exclude_ops"], *names)
        return replace(self, options=self.options.model_copy(update={"exclude_ops": excluded}))

    def _call(self, *arguments: Any) -> Any:
        return self.function(*arguments, *([] if self.options is None else [self.options]))

    def _checked_image(self, image: Any, original: np.ndarray) -> np.ndarray:
        if original.dtype != np.uint8 and describe(image) != describe(original):
            raise NoseError(f"it must return an {describe(original)}, not {describe(image)}")
        if original.dtype == np.uint8 and not is_rgb(image):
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
