"""Ops: their classes, the registry, and the built-in ops, which importing this package registers."""

from . import builtin  # noqa: F401
