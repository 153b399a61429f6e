"""Decorators for the built-in ops, one for each form. An op is named after its function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .forms import BatchOp, FixedOp, GuidedOp, MixOp, SampleMixOp, SeededOp
from .op import MIX, Op
from .registry import F, add


def _define(form: type[Op], limit: float | None = None, **fields: Any) -> Callable[[F], F]:
    """Return a decorator that registers its function as an augmentation op, under the function's name.

    Args:
        form: The subclass of `Op` to make, which says how the function is called.
        limit: The amount, such as degrees, at full magnitude; None for an op without a magnitude.
        **fields: Other fields of that class.
    """

    def register(function: F) -> F:
        """Add the function to the op registry, as an op of the class `form`, and return it unchanged."""
        add(form(function.__name__, function, limit=limit, **fields))
        return function

    return register


fixed_op = partial(_define, FixedOp)
seeded_op = partial(_define, SeededOp)
guided_op = partial(_define, GuidedOp, takes_floats=True)
batch_op = partial(_define, BatchOp)
mix_op = partial(_define, MixOp, category=MIX)
sample_mix_op = partial(_define, SampleMixOp, category=MIX)
