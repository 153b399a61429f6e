"""The op registry. Registering an op makes it known by name; only a recipe puts it in a pool."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal, TypeVar

from ..base.console import logger
from ..base.entry_points import ours_first, passing_over_if_broken
from ..base.errors import NoseError, unknown
from ..settings import Settings
from .forms import BatchOp, GeometricOp, ImageOp, SampleOp
from .op import PAPER_OPS, TRANSFORM, Op

F = TypeVar("F", bound=Callable[..., Any])

_FORMS: dict[str, type[Op]] = {kind.form: kind for kind in (ImageOp, GeometricOp, SampleOp, BatchOp)}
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
    """Register the decorated function as an op. By `form`, it is one of:

    - "image": `(image, magnitude, rng)` returns the new H×W×3 uint8 RGB array.
    - "geometric": `(size, magnitude, rng)` returns the map from output to source points, as a matrix or a
      function of N×2 points. Pixels and all targets follow it.
    - "sample": `(sample, magnitude, rng)` returns the new `Sample`, polygons included.
    - "batch": `(images, magnitudes, seeds)` returns the new N×3×H×W uint8 tensor.

    The magnitude runs from 0 to `limit` (None if the op has none), with a random sign if `signed`.
    With `takes_floats`, an image op or a batch op gets deep images as floats, with all their channels.
    """
    if not isinstance(name, str):
        raise NoseError('register_op needs a name: write @register_op("my_op")')
    if form not in _FORMS:
        raise unknown("form", form, _FORMS)

    def decorate(function: F) -> F:
        op = _FORMS[form](name, function, category, limit, signed, options, takes_floats=takes_floats)
        register(op)
        return function

    return decorate


def register(op: Op) -> None:
    """Add a user's op, which takes the place of an everyday op of the same name."""
    _load_installed_ops()  # first, so that a clash is blamed on the newcomer
    if op.name in _ops and _is_everyday(_ops[op.name]):
        logger.info(f"Your op {op.name!r} takes the place of the built-in one, wherever that is drawn.")
        del _ops[op.name]
    add(op)


def add(op: Op) -> None:
    """Add an op whose name is free."""
    known = _ops.get(op.name, op)
    # The same definition may run twice, as when a notebook cell is run again.
    if _origin(known) != _origin(op):
        raise NoseError(f"op {op.name!r} is already registered, by {_origin(known)}; choose another name")
    _ops[op.name] = op


def _is_everyday(op: Op) -> bool:
    """Return whether the op is a built-in transform that no published schedule relies on."""
    is_built_in = op.function.__module__.startswith("nose_core.ops.builtin.")
    return is_built_in and op.category == TRANSFORM and op.name not in PAPER_OPS


def all_ops() -> dict[str, Op]:
    _load_installed_ops()
    return dict(_ops)


def find_op(name: str) -> Op:
    _load_installed_ops()
    if name not in _ops:
        raise unknown("op", name, _ops)
    return _ops[name]


def registered(names: Iterable[str]) -> list[Op]:
    """The ops of these names, passing over unknown ones."""
    if names := list(names):  # a task's own recipe asks for none as it is imported, when its ops cannot be
        _load_installed_ops()
    return [_ops[name] for name in names if name in _ops]


def _origin(op: Op) -> str:
    return f"{op.function.__module__}.{getattr(op.function, '__qualname__', op.function)}"


@cache
def _load_installed_ops() -> None:
    for entry in ours_first("nose.ops"):
        known = dict(_ops)
        with passing_over_if_broken(entry):
            entry.load()
            taken = [name for name, op in known.items() if _ops[name] is not op]
            if taken:  # installing a package must never change what a recipe draws
                _ops.update(known)
                raise NoseError(
                    f"op {taken[0]!r} is already registered; the package must choose another name"
                )
