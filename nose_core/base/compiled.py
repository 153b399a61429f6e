"""How every Numba kernel is compiled: on first use, and once for all later runs where it can be stored."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit
from numba.core import event

from .console import say

_WITHOUT_THE_GIL = partial(njit, nogil=True)


class _Announcer(event.Listener):
    """Explains the pause, once. Numba raises no event for a kernel that it loads from its cache."""

    def __init__(self) -> None:
        self.kernels: set[Callable[..., Any]] = set()
        self.announced = False

    def on_start(self, compiling: Any) -> None:
        if not self.announced and compiling.data["dispatcher"].py_func in self.kernels:
            self.announced = True
            say("Compiling kernels for this machine, which takes some seconds. Later runs reuse them.")

    def on_end(self, compiling: Any) -> None:
        pass


_announcer = _Announcer()
event.register("numba:compile", _announcer)


def compiled(function: Callable[..., Any], compiler: Callable[..., Any] = _WITHOUT_THE_GIL) -> Any:
    _announcer.kernels.add(function)
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        return compiler()(function)
