"""Messages and progress bars, on standard error. Users' text is never read as markup."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

T = TypeVar("T")

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out what a terminal would otherwise obey."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


@cache
def console() -> "Console":
    from rich.console import Console

    first_process = os.environ.get("RANK", "0") == "0"
    return Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=not first_process)


class _ConsoleHandler(logging.Handler):
    """Prints log records above any progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        console().print(printable(self.format(record)), soft_wrap=True)


logger = logging.getLogger("nose")
logger.addHandler(_ConsoleHandler())
logger.propagate = False  # or a program that configures the root logger would print each message twice
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


@contextmanager
def silence() -> Iterator[None]:
    """Drop what is said inside."""
    was_quiet = console().quiet
    console().quiet = True
    try:
        yield
    finally:
        console().quiet = was_quiet


def complain(message: str) -> None:
    """Unlike the log, this is heard from every process of a distributed run."""
    print(f"error: {printable(message)}", file=sys.stderr)


def as_cell(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Aligned columns on standard output."""
    texts = [[printable(as_cell(cell)).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def progress_bars() -> "Progress":
    from rich import progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console(),
        transient=True,
        disable=not console().is_terminal,
        refresh_per_second=2,
        speed_estimate_period=600,  # long enough to take in the pauses for testing
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bars() as bars:
        yield from bars.track(items, total=total, description=description)
