"""Files that a run or an evaluation does not use. Each is announced, and listed with the results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ..base.console import logger
from ..base.errors import join_first_few

_MAX_EXAMPLES = 20


class LeftOut(NamedTuple):
    """A file that is not used, and why."""

    file: str
    reason: str  # follows "Left out 3 ", as in "image(s) in no class folder"
    match: str = ""  # the training image or the group that it leaks from


_recorded: ContextVar[list[LeftOut] | None] = ContextVar("left_out", default=None)


@contextmanager
def recording_left_out() -> Iterator[list[LeftOut]]:
    """Yield a list that collects each unused file that is reported to `leave_out` inside the block."""
    recorded: list[LeftOut] = []
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)


def leave_out(files: Iterable[object], reason: str, matches: Iterable[str] | None = None) -> None:
    """Tell the user that these files are not used, and add them to the list of any `recording_left_out`.

    Args:
        files: The files, or their names.
        reason: The words that follow "Left out 3 ", such as "image(s) in no class folder".
        matches: For test images that leak from training, the training image or group that each one matches.
    """
    if matches:
        entries = [LeftOut(str(file), reason, match) for file, match in zip(files, matches, strict=False)]
    else:
        entries = [LeftOut(str(file), reason) for file in files]
    if not entries:
        return
    logger.info(f"Left out {len(entries):,} {reason}: {join_first_few([entry.file for entry in entries])}.")
    recorded = _recorded.get()
    if recorded is not None:
        recorded.extend(entries)


def summarise(entries: Sequence[LeftOut]) -> list[dict[str, object]]:
    """Group the unused files by the reason why they were left out, as plain data.

    Each dict has a "reason", the "count" of its files, and the names of the first few as "examples".
    """
    files_by_reason = defaultdict(list)
    for entry in entries:
        files_by_reason[entry.reason].append(entry.file)
    return [
        {"reason": reason, "count": len(names), "examples": names[:_MAX_EXAMPLES]}
        for reason, names in files_by_reason.items()
    ]
