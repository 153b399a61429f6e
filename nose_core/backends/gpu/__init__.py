"""The CUDA back end: one Triton kernel for a whole batch.

On a GPU, the PyTorch references spend nearly all of their time in launching small kernels.
"""

from .interpreter import run
from .opcodes import OPCODES

__all__ = ["OPCODES", "run"]
