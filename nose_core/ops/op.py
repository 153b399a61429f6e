"""`Op`: a named augmentation with a magnitude range. `Transform`: an op with its random parameters drawn."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..base.errors import NoseError, summarise_exception, unknown_name_error
from ..base.rng import uniform_table
from ..base.sample import Size, describe, is_rgb
from ..settings import Settings

# The categories that every task knows.
BASELINE = "baseline"
TRANSFORM = "transform"
MIX = "mix"

LEVELS = 11  # of magnitude, from 0 to 1
PAPER_OPS = (
    *("shear_x", "shear_y", "translate_x", "translate_y", "rotate"),
    *("auto_contrast", "invert", "equalize", "solarize", "posterize"),
    *("contrast", "color", "brightness", "sharpness", "cutout"),
)

OpFunction = Callable[..., Any]  # whose arguments and result depend on the op's form


@dataclass(frozen=True)
class Transform:
    """An op with its random parameters drawn."""

    op: "Op"
    magnitude: float  # 0..1
    sign: int
    seed: int  # of any further choice that the op makes, such as where to erase

    @property
    def amount(self) -> float:
        """The drawn magnitude in the op's own units, such as degrees, with its sign; 1 if the op has none."""
        if self.op.limit is None:
            return 1.0
        sign = self.sign if self.op.signed else 1
        return self.magnitude * self.op.limit * sign

    def rng(self) -> np.random.Generator:
        """Return a new generator for the op's own random choices."""
        return np.random.default_rng(self.seed)

    @property
    def choice(self) -> str | None:
        """The op's variant, such as a facial expression, that the seed selects; None if it has none."""
        if not self.op.choices:
            return None
        return self.op.choices[self.seed % len(self.op.choices)]

    def choosing(self, choice: str) -> "Transform":
        """Return a copy whose seed selects the op's variant of this name, such as one facial expression."""
        if choice not in self.op.choices:
            raise unknown_name_error(f"choice of {self.op.name}", choice, self.op.choices)
        return replace(self, seed=self.op.choices.index(choice))

    def __str__(self) -> str:
        """Describe the op by its name, its variant if any, and its magnitude, as in "rotate +0.4"."""
        name = f"{self.op.name} {self.choice}" if self.choice else self.op.name
        if self.op.limit is None:
            return name
        if not self.op.signed:
            return f"{name} {self.magnitude:.2g}"
        sign = "+" if self.sign > 0 else "-"
        return f"{name} {sign}{self.magnitude:.2g}"


class Params(NamedTuple):
    """One op's drawn parameters for N images."""

    amounts: np.ndarray
    seeds: np.ndarray

    @classmethod
    def of(cls, transform: Transform) -> "Params":
        """Return the drawn amount and seed of one image's transform, as arrays of length 1."""
        return cls(np.array([transform.amount]), np.array([transform.seed], np.uint64))

    def uniform(self, count: int) -> np.ndarray:
        """Return `count` random numbers in [0, 1) for each of the N images' seeds, as count×N.

        They are hashes of the seeds, which take far less time than making even one generator.
        """
        return uniform_table(self.seeds, 4, count)  # A seed's numbers 0 to 3 were used to draw the op.


@dataclass(frozen=True)
class Op:
    """A named augmentation. Its form, a subclass in `forms.py`, says how its function is called."""

    name: str
    function: OpFunction
    category: str = TRANSFORM
    limit: float | None = 1.0  # the amount at magnitude 1; None for an op without magnitude
    signed: bool = False
    options: Settings | None = None  # passed as the function's last argument; a recipe may change them
    probability: float = 1  # that an image gets it, if it is a baseline op
    choices: tuple[str, ...] = ()  # of a batch op, which is given the one drawn in place of each seed
    image_size: Size | None = None  # of a batch op that takes no other
    probe: Callable[[], np.ndarray] | None = None  # for the contract, if it edits only some subjects
    stand_in: OpFunction | None = None  # the function that does its job in a stage that excludes it
    mirrors: bool = False  # so that keypoints must swap left for right
    takes_floats: bool = False  # of an image op or a batch op: high-bit-depth images, with white at 1

    form: ClassVar[str]

    @property
    def summary(self) -> str:
        """The first line of the function's docstring."""
        return (self.function.__doc__ or "").strip().split("\n")[0]

    @property
    def file(self) -> str | None:
        """The file that defines the function, if it is written in Python."""
        code = getattr(self.function, "__code__", None)
        return code.co_filename if code else None

    def with_options(
        self, changes: Mapping[str, object], source: str, from_recipe: Mapping[str, object] | None = None
    ) -> "Op":
        """Return a copy with changed options. An option named `choices` replaces the op's.

        Args:
            changes: The options that the user set for this op.
            source: Where they were set, for error messages.
            from_recipe: The values of the options that the op takes from the recipe.
        """
        if self.options is None:
            if changes:
                raise NoseError(f"{source}: this op has no options")
            return self
        for key in self.options.from_recipe:
            if key in changes:
                raise NoseError(f"{source}: set the {key} as augment.{key}")
        values = {**self.options.model_dump(), **(from_recipe or {}), **changes}
        options = self.options.checked(values, source)
        choices = getattr(options, "choices", self.choices) if self.choices else ()
        return replace(self, options=options, choices=choices)

    def without(self, names: tuple[str, ...]) -> "Op":
        """Return a copy that does not use the ops of these names, if this op is made of others, as AugMix is.

        Such an op has an option `exclude_ops`, which the recipe (the run's settings) fills in. Any other op
        is returned as it is.
        """
        if not names or self.options is None or "exclude_ops" not in self.options.from_recipe:
            return self
        excluded = (*dict(self.options)["exclude_ops"], *names)
        return replace(self, options=self.options.model_copy(update={"exclude_ops": excluded}))

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Turn any exception into a `NoseError` that names this op, and the line of it that failed."""
        try:
            yield
        except Exception as error:
            raise NoseError(f"op {self.name!r} failed: {summarise_exception(error, self.file)}") from error

    def _call(self, *arguments: object) -> Any:
        """Call the op's function with these arguments, followed by the op's options if it has any."""
        if self.options is None:
            return self.function(*arguments)
        return self.function(*arguments, self.options)

    def _checked_image(self, image: np.ndarray, original: np.ndarray) -> np.ndarray:
        """Return `image`, which the op made from `original`, as a contiguous array, or raise a `NoseError`.

        It must be H×W×3 uint8 if the original is uint8, and otherwise match the original's dtype and shape.
        Only a baseline op, one that every image gets, such as a crop, may change a uint8 image's size.
        """
        if original.dtype != np.uint8 and describe(image) != describe(original):
            raise NoseError(f"it must return an {describe(original)}, not {describe(image)}")
        if original.dtype == np.uint8 and not is_rgb(image):
            raise NoseError(f"it must return an H×W×3 uint8 array, not {describe(image)}")
        if image.shape != original.shape and self.category != BASELINE:
            raise NoseError(f"it must keep the shape {original.shape}, but returned {image.shape}")
        return np.ascontiguousarray(image)

    def __getstate__(self) -> dict[str, object]:
        """Return the fields to pickle, or raise a `NoseError` if the op's function cannot be pickled."""
        try:
            pickle.dumps(self.function)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise NoseError(
                f"op {self.name!r} cannot be pickled, so it cannot reach a worker process; "
                f"define it with `def` at the top level of a file ({error})"
            ) from None
        return self.__dict__
