"""Files that a run or an evaluation does not use. Each is announced, and listed with the results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import repeat
from typing import NamedTuple

from ..base.console import logger
from ..base.errors import some_of

_MOST_EXAMPLES = 20


class LeftOut(NamedTuple):
    file: str
    reason: str  # follows "Left out 3 ", as in "image(s) in no class folder"
    match: str = ""  # the training image or the group that it leaks from


_recorded: ContextVar[list[LeftOut] | None] = ContextVar("left_out", default=None)


@contextmanager
def recording_left_out() -> Iterator[list[LeftOut]]:
    """Collect whatever `leave_out` is given inside, however deep in a task's readers that happens."""
    recorded: list[LeftOut] = []
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)


def leave_out(files: Iterable[object], reason: str, matches: Iterable[str] | None = None) -> None:
    """Tell the user that these files are not used, and record them."""
    entries = list(map(LeftOut, map(str, files), repeat(reason), matches or repeat("")))
    if not entries:
        return
    logger.info(f"Left out {len(entries):,} {reason}: {some_of([entry.file for entry in entries])}.")
    recorded = _recorded.get()
    if recorded is not None:
        recorded += entries


def summarise(entries: Sequence[LeftOut]) -> list[dict[str, object]]:
    """Return each reason with its count and its first few files, as plain data."""
    files = defaultdict(list)
    for entry in entries:
        files[entry.reason].append(entry.file)
    return [
        {"reason": reason, "count": len(names), "examples": names[:_MOST_EXAMPLES]}
        for reason, names in files.items()
    ]
