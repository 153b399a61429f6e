"""Decorators that compile Numba kernels on first use, and cache them on disk for later runs.

Two extras rely on Numba's internals: a message that explains the pause while kernels compile, and a cache
that notices edits in other files. If those internals change, each extra is left out, and the kernels compile
and cache as Numba's public interface has them do.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba import njit

from .console import logger

Function = Callable[..., Any]  # before or after Numba compiles it

_KERNELS: set[Function] = set()  # the Python functions behind our own kernels


def compiled(function: Function, compiler: Function = njit) -> Function:
    """Turn a function into a kernel, which is compiled on first use and cached on disk if possible.

    Args:
        function: The Python source of the kernel.
        compiler: A Numba decorator that takes options, such as `njit` or `vectorize`.
    """
    _KERNELS.add(function)
    try:
        kernel = compiler(cache=True)(function)
    except (RuntimeError, OSError):  # There is nowhere to write the cache.
        return compiler()(function)
    try:
        kernel._cache = _dependency_aware_cache(function)
    except OSError:  # There is no source to key the cache by.
        return compiler()(function)
    except Exception as error:  # Numba's internals have changed, so the kernel keeps Numba's own cache.
        logger.debug(f"{function.__name__} keeps Numba's own cache: {error!r}")
    return kernel


def compiled_without_gil(function: Function) -> Function:
    """Compile a kernel as `compiled` does, but release the GIL while it runs.

    Use it only for long kernels: a short one would lose more time in getting the GIL back.
    """
    return compiled(function, partial(njit, nogil=True, error_model="numpy"))


def compiled_inline(function: Function) -> Function:
    """Compile a kernel as `compiled` does, but into each of its callers, and with NumPy's division by zero.

    Use it for a small step of a hot loop. Calls, and the checks that may raise, each make Numba count
    references to the arrays involved, which can take longer than the step itself.
    """
    return compiled(function, partial(njit, forceinline=True, error_model="numpy"))


def _dependency_aware_cache(function: Function) -> object:
    """Return a disk cache that also notices edits to the kernels and constants that a kernel imports.

    Numba's own cache notices only edits to the kernel's own file.
    """
    from numba.core.caching import FunctionCache

    # Hash the sources now, since they may be edited between the import and the first call.
    source_digest = _source_digest(function.__module__)

    class DependencyAwareCache(FunctionCache):
        """Numba's cache, with the digest added to each key."""

        def _index_key(self, *args: object, **kwargs: object) -> tuple[object, ...]:
            """Return Numba's cache key plus the hash of the kernel's sources, so that edits recompile it."""
            return *super()._index_key(*args, **kwargs), source_digest

    return DependencyAwareCache(function)


@cache
def _source_digest(module_name: str) -> bytes:
    """Hash a module's source, its numeric constants, and the modules that it imports kernels from."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    for value in vars(module).values():
        if isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif _is_kernel(value) and value.__module__ != module_name:
            digest.update(_source_digest(value.__module__))
    return digest.digest()


def _is_kernel(value: object) -> bool:
    """Return whether the value is a function that one of Numba's decorators has wrapped."""
    return hasattr(value, "__wrapped__") and type(value).__module__.startswith("numba")


def _listen_for_compilation() -> None:
    """Log a message the first time that one of our kernels is compiled.

    Numba raises no event for a kernel that it loads from its cache.
    """
    from numba.core import event

    class Announcer(event.Listener):
        """A listener to Numba's compile events."""

        announced = False

        def on_start(self, compilation: event.Event) -> None:
            """Explain the pause, once, when Numba starts to compile one of this package's kernels."""
            try:
                is_ours = compilation.data["dispatcher"].py_func in _KERNELS
            except Exception:  # The event has changed its form. An error here would stop the compilation.
                return
            if is_ours and not self.announced:
                self.announced = True
                logger.info("Compiling kernels, which takes some seconds the first time that each is used.")

        def on_end(self, compilation: event.Event) -> None:
            """Do nothing when a compilation ends. Numba requires every listener to define this."""

    event.register("numba:compile", Announcer())


with suppress(Exception):  # If Numba's events have changed, kernels compile without the message.
    _listen_for_compilation()
