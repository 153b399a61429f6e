"""How every Numba kernel is compiled: on first use, and once for all later runs where it can be stored."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

_WITHOUT_THE_GIL = partial(njit, nogil=True)


def compiled(function: Callable[..., Any], compiler: Callable[..., Any] = _WITHOUT_THE_GIL) -> Any:
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        return compiler()(function)
