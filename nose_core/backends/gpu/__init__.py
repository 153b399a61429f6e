"""The CUDA back end: one Triton kernel for a whole batch, as there the reference is all launch overhead."""

from .interpreter import run
from .opcodes import OPCODES

__all__ = ["OPCODES", "run"]
