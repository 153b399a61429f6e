"""Turning Ctrl-C into a request to stop, which the training loop honours once it has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# SIGINT is Ctrl-C. A cluster sends SIGTERM before it takes the machine away.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(Exception):
    """The error raised when a run has stopped on request, with its checkpoint up to date."""


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that the stop signals set instead of ending the process.

    A second Ctrl-C does not wait: it raises `KeyboardInterrupt` at once.
    """
    stop_requested = threading.Event()
    ctrl_c_pressed = threading.Event()

    def request_stop(signal_number: int, frame: object) -> None:
        """Handle a signal by setting the event that asks training to stop. A second Ctrl-C raises at once."""
        if signal_number == signal.SIGINT:
            if ctrl_c_pressed.is_set():
                raise KeyboardInterrupt
            ctrl_c_pressed.set()
        stop_requested.set()

    previous_handlers = {}
    for signal_number in STOP_SIGNALS:
        previous_handlers[signal_number] = signal.signal(signal_number, request_stop)
    try:
        yield stop_requested
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
