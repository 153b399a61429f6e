"""Decorators for the built-in ops, each of which is named after its function."""

from collections.abc import Callable
from typing import Any

from ..settings import Settings
from .forms import AffineOp, BatchOp, ColourOp, MixOp, SeededOp
from .op import MIX, Op
from .registry import F, add


def affine_op(limit: float | None, signed: bool = False, **more: Any) -> Callable[[F], F]:
    return _define(AffineOp, limit=limit, signed=signed, **more)


def colour_op(limit: float | None = None, signed: bool = False) -> Callable[[F], F]:
    return _define(ColourOp, limit=limit, signed=signed)


def seeded_op(limit: float | None = None, **more: Any) -> Callable[[F], F]:
    return _define(SeededOp, limit=limit, **more)


def batch_op(**more: Any) -> Callable[[F], F]:
    return _define(BatchOp, **more)


def mix_op(options: Settings) -> Callable[[F], F]:
    return _define(MixOp, category=MIX, limit=None, options=options)


def _define(form: type[Op], **fields: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        add(form(function.__name__, function, **fields))
        return function

    return register
