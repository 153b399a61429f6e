"""Ctrl-C as a request to stop, which the loop honours once it has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # Ctrl-C, and a cluster about to take the machine away


class Interrupted(Exception):
    """The run stopped on request, and its checkpoint is up to date."""


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    requested, interrupted = threading.Event(), threading.Event()

    def request(kind: int, frame: object) -> None:
        if kind == signal.SIGINT:
            if interrupted.is_set():  # a second Ctrl-C does not wait
                raise KeyboardInterrupt
            interrupted.set()
        requested.set()

    before = {kind: signal.signal(kind, request) for kind in STOP_SIGNALS}
    try:
        yield requested
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
