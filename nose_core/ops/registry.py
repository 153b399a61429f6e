"""The op registry. Registering an op makes it known by name; only a recipe puts it in a pool."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Literal, TypeVar

from ..base.console import logger
from ..base.entry_points import skip_if_broken, sorted_entry_points
from ..base.errors import NoseError, unknown_name_error
from ..settings import Settings
from .forms import BatchOp, GeometricOp, ImageOp, SampleOp
from .op import PAPER_OPS, TRANSFORM, Op

F = TypeVar("F", bound=Callable[..., object])

_CLASS_BY_FORM: dict[str, type[Op]] = {
    op_class.form: op_class for op_class in (ImageOp, GeometricOp, SampleOp, BatchOp)
}
_ops: dict[str, Op] = {}


def register_op(
    name: str,
    *,
    category: str = TRANSFORM,
    form: Literal["image", "geometric", "sample", "batch"] = "image",
    limit: float | None = 1.0,
    signed: bool = False,
    options: Settings | None = None,
    takes_floats: bool = False,
) -> Callable[[F], F]:
    """Register the decorated function as an op.

    Registering only makes the op known by name. To have it drawn, ask for it with `extra_ops`, `--add-op` or
    a recipe, or pass its file to `--plugin`. The first line of its docstring is its summary in `nose ops`.

    Args:
        name: The op's name. If an everyday built-in op such as `blur` has it, yours replaces that one. The
            names of the paper's ops, and of the baseline and mixing ops, cannot be taken.
        category: The category by which stages draw it. A "baseline" op applies to every image.
        form: What the function takes and returns:

            - "image": `(image, magnitude, rng)` returns the new H×W×3 uint8 RGB array.
            - "geometric": `(size, magnitude, rng)` returns the map from output points to source points, as
              a 2×3 or 3×3 matrix, or as a function of N×2 points. Pixels and all targets follow it.
            - "sample": `(sample, magnitude, rng)` returns the new `Sample`, polygons included.
            - "batch": `(images, magnitudes, seeds)` returns the new N×3×H×W uint8 tensor.
        limit: The largest magnitude that the function receives, or None if the op has no magnitude.
        signed: Whether the magnitude gets a random sign.
        options: Default options, passed to the function as an extra last argument. A recipe can change them
            in `[augment.options.NAME]`.
        takes_floats: Whether an image op or a batch op also takes high-bit-depth images, as floats with
            white at 1 and with all their channels.

    Returns:
        A decorator that registers the function and returns it unchanged.

    Raises:
        NoseError: If the name is missing or taken, or the form is unknown.

    Examples:
        >>> import numpy as np
        >>> from nose_core import Augment, register_op
        >>> @register_op("darken", limit=0.5)
        ... def darken(image, magnitude, rng):
        ...     return (image * (1 - magnitude)).astype(np.uint8)
        >>> augment = Augment("cifar10", extra_ops=["darken"])
    """
    if not isinstance(name, str):
        raise NoseError('register_op needs a name: write @register_op("my_op")')
    if form not in _CLASS_BY_FORM:
        raise unknown_name_error("form", form, _CLASS_BY_FORM)
    op_class = _CLASS_BY_FORM[form]

    def decorate(function: F) -> F:
        """Register the function as an op, with the arguments of `register_op`, and return it unchanged."""
        op = op_class(
            name,
            function,
            category=category,
            limit=limit,
            signed=signed,
            options=options,
            takes_floats=takes_floats,
        )
        register(op)
        return function

    return decorate


def register(op: Op) -> None:
    """Add a user's op to the registry. It may replace a built-in op that no published schedule needs."""
    # Installed ops are loaded first, so that a clash of names is blamed on this op.
    _load_installed_ops()
    if op.name in _ops and _is_replaceable(_ops[op.name]):
        logger.info(f"Your op {op.name!r} takes the place of the built-in one, wherever that is drawn.")
        del _ops[op.name]
    add(op)


def add(op: Op) -> None:
    """Add an op to the registry, or raise a `NoseError` if an op made from another function has its name."""
    existing = _ops.get(op.name)
    # The same definition may run twice, as when a notebook cell is run again.
    if existing is not None and _origin(existing) != _origin(op):
        raise NoseError(f"op {op.name!r} is already registered, by {_origin(existing)}; choose another name")
    _ops[op.name] = op


def all_ops() -> dict[str, Op]:
    """Return a copy of the registry: every op, by name."""
    _load_installed_ops()
    return dict(_ops)


def find_op(name: str) -> Op:
    """Return the op of this name, or raise a `NoseError` that suggests one."""
    _load_installed_ops()
    if name not in _ops:
        raise unknown_name_error("op", name, _ops)
    return _ops[name]


def find_known_ops(names: Iterable[str]) -> list[Op]:
    """Return the ops of these names, skipping any name that is not registered."""
    names = list(names)
    if not names:
        # A task's recipe asks for none while it is being imported, when the task's ops cannot be loaded yet.
        return []
    _load_installed_ops()
    return [_ops[name] for name in names if name in _ops]


def _is_replaceable(op: Op) -> bool:
    """Return whether a user's op may take this op's name: it is built in, and no published schedule needs it.

    That rules out the ops of other categories, such as flips, and `PAPER_OPS`, which those schedules draw.
    """
    is_built_in = op.function.__module__.startswith("nose_core.ops.builtin.")
    return is_built_in and op.category == TRANSFORM and op.name not in PAPER_OPS


def _origin(op: Op) -> str:
    """Return the full dotted name of the op's function."""
    name = getattr(op.function, "__qualname__", op.function)
    return f"{op.function.__module__}.{name}"


@cache
def _load_installed_ops() -> None:
    """Import, once, the modules in the entry-point group `nose.ops`, which register their ops."""
    for entry in sorted_entry_points("nose.ops"):
        before = dict(_ops)
        with skip_if_broken(entry):
            entry.load()
            replaced = [name for name, op in before.items() if _ops[name] is not op]
            if replaced:
                # Installing a package must never change what a recipe draws.
                _ops.update(before)
                raise NoseError(
                    f"op {replaced[0]!r} is already registered; the package must choose another name"
                )
