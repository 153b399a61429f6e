"""Ops: what one is, the registry, the contract, and the built-in ones, which importing this registers."""

from . import builtin

__all__ = ["builtin"]
