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

# Control codes other than the newline, overrides of the text's direction, and lone surrogates.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the control characters that a terminal would otherwise obey."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0]).strip("'"), text)


@cache
def console() -> "Console":
    """Return the shared Rich console. In a distributed run, it is quiet in all but the first process."""
    from rich.console import Console

    is_first_process = os.environ.get("RANK", "0") == "0"
    return Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=not is_first_process)


class _ConsoleHandler(logging.Handler):
    """A handler that prints log records above any progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the log record on the shared Rich console, with its control characters escaped."""
        console().print(self.format(record), soft_wrap=True)


def _make_printable(record: logging.LogRecord) -> bool:
    """Spell out control characters and undecodable bytes in a log record, for all handlers to see."""
    record.msg = printable(record.getMessage())
    record.args = ()
    return True


logger = logging.getLogger("nose")
logger.addFilter(_make_printable)
logger.addHandler(_ConsoleHandler())
# Otherwise a program that configures the root logger would print each message twice.
logger.propagate = False
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


@contextmanager
def silence() -> Iterator[None]:
    """Suppress messages and progress bars inside the block."""
    was_quiet = console().quiet
    console().quiet = True
    try:
        yield
    finally:
        console().quiet = was_quiet


def print_error(message: str) -> None:
    """Print an error. Unlike the log, it is shown from every process of a distributed run."""
    print(f"error: {printable(message)}", file=sys.stderr)


def format_cell(value: object) -> str:
    """Format a value for a table. Floats get four decimals."""
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print the rows on standard output, in aligned columns."""
    print(format_table(rows))


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Lay the rows out as lines of text, in aligned columns."""
    text_rows = [[_format_on_one_line(cell) for cell in row] for row in rows]
    columns = zip(*text_rows, strict=True)
    widths = [max(len(cell) for cell in column) for column in columns]
    lines = []
    for row in text_rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def _format_on_one_line(value: object) -> str:
    """Format a table's cell, escaping control characters and newlines so that it takes one line."""
    return printable(format_cell(value)).replace("\n", "\\n")


def progress_bars() -> "Progress":
    """Return a Rich progress display, which shows only on a terminal and is cleared when it ends."""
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
        speed_estimate_period=600,  # in seconds: long enough to take in the pauses for testing
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items while showing a progress bar."""
    with progress_bars() as bars:
        yield from bars.track(items, total=total, description=description)
