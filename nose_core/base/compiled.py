"""How every Numba kernel is compiled: on first use, and once for all later runs where it can be stored."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache

from .console import logger


class _Announcer(event.Listener):
    """Explains the pause, once. Numba raises no event for a kernel that it loads from its cache."""

    def __init__(self) -> None:
        self.kernels: set[Callable[..., Any]] = set()
        self.announced = False

    def on_start(self, compiling: Any) -> None:
        if not self.announced and compiling.data["dispatcher"].py_func in self.kernels:
            self.announced = True
            logger.info(
                "Compiling kernels for this machine, which takes some seconds. Later runs reuse them."
            )

    def on_end(self, compiling: Any) -> None:
        pass


_announcer = _Announcer()
event.register("numba:compile", _announcer)


class _Cache(FunctionCache):
    """Numba's own notices an edit only in a kernel's own file, and not in those that it takes from."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._sources = _digest(function.__module__)  # now, as they may be edited before the first call

    def _index_key(self, *arguments: Any) -> tuple[Any, ...]:
        return *super()._index_key(*arguments), self._sources


@cache
def _digest(name: str) -> bytes:
    """Of a module's source, its numeric constants, and the modules that it imports kernels from."""
    module = sys.modules[name]
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    for value in vars(module).values():
        if isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif hasattr(value, "__wrapped__") and type(value).__module__.startswith("numba"):
            digest.update(b"" if value.__module__ == name else _digest(value.__module__))
    return digest.digest()


def compiled(function: Callable[..., Any], compiler: Callable[..., Any] = njit) -> Any:
    _announcer.kernels.add(function)
    try:
        kernel = compiler(cache=True)(function)
        kernel._cache = _Cache(function)
    except (RuntimeError, OSError):  # there is nowhere to write the cache, or no source to key it by
        return compiler()(function)
    return kernel


def in_parallel(function: Callable[..., Any]) -> Any:
    """For a long kernel, which lets other threads run. A short one would wait longer to get the GIL back."""
    return compiled(function, partial(njit, nogil=True))
