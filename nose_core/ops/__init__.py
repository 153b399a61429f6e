"""Ops: what one is, the registry, the contract, and the built-in ones, which importing this registers."""

from . import builtin  # noqa: F401
