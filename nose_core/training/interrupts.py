"""Turning Ctrl-C into a request to stop, which the training loop honours once it has saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# SIGINT is Ctrl-C. A cluster sends SIGTERM before it takes the machine away.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

# A wait is first given time to end by itself, since an exception at a random moment can spoil a lock.
_SECONDS_OF_GRACE = 2


class Interrupted(Exception):
    """The error raised when a run has stopped on request, with its checkpoint up to date."""


class _Abandoned(BaseException):
    """Raised inside a wait that a stop signal ends. Like `KeyboardInterrupt`, it passes ordinary handlers."""


class StopRequest:
    """Whether a signal has asked this process to stop."""

    def __init__(self) -> None:
        self.is_set = False
        self._ctrl_c_was_pressed = False
        self._is_waiting = False
        self._grace: threading.Timer | None = None

    def handle(self, signal_number: int, frame: object) -> None:
        """Note a stop signal, and soon end any wait. A second Ctrl-C raises `KeyboardInterrupt` at once."""
        if signal_number == signal.SIGINT:
            if self._ctrl_c_was_pressed:
                raise KeyboardInterrupt
            self._ctrl_c_was_pressed = True
        self.is_set = True
        if not self._is_waiting:
            return
        if self._grace is None:
            self._grace = threading.Timer(_SECONDS_OF_GRACE, _signal_main_thread)
            self._grace.start()
        else:
            self._is_waiting = False
            raise _Abandoned

    def wait_for(self, work: Callable[[], T]) -> T | None:
        """Return what `work` returns; or abandon it and return None, if it goes on after a stop request.

        It is for work that might never end, and that changes nothing which a checkpoint holds.
        """
        try:
            try:
                self._is_waiting = True
                return None if self.is_set else work()
            finally:
                self._is_waiting = False
                if self._grace is not None:
                    self._grace.cancel()
        except _Abandoned:
            return None


def _signal_main_thread() -> None:
    """Make the main thread handle a SIGTERM, and wake it for that where the system can."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Yield a request that the stop signals set, instead of ending the process."""
    request = StopRequest()
    previous_handlers = {}
    for signal_number in STOP_SIGNALS:
        previous_handlers[signal_number] = signal.signal(signal_number, request.handle)
    try:
        yield request
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
