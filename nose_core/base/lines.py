"""Reading text files line by line, keeping each line's file and number for error messages."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .errors import NoseError
from .files import File

_NON_BLANK_LINE = re.compile(r"^[^\S\n]*+\S.*", re.MULTILINE)
_MAX_QUOTED_LENGTH = 80


class Line(NamedTuple):
    """A line of a text file. Its `number` counts from 1."""

    file: File
    number: int
    text: str

    @property
    def location(self) -> str:
        """The file and line number, as a message gives them."""
        return f"{self.file}, line {self.number}"

    def error(self, cause: str) -> NoseError:
        """Return an error that names this line and quotes it."""
        quoted = self.text
        if len(quoted) > _MAX_QUOTED_LENGTH:
            quoted = quoted[: _MAX_QUOTED_LENGTH - len("...")] + "..."
        return NoseError(f"{self.location}: {cause}: {quoted!r}")


def read_text(file: File, limit: int) -> str:
    """Read a UTF-8 file of at most `limit` bytes. Invalid bytes are replaced, as in ICDAR's script."""
    text = file.read(limit).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise NoseError(f"{file}: not UTF-8 text (UTF-16, perhaps); save it as UTF-8")
    return text


def read_lines(file: File, limit: int) -> Iterator[Line]:
    """Yield a text file's non-blank lines with their numbers, one at a time, so that a caller can stop early.

    A file of more than `limit` bytes is refused.
    """
    text = _normalise_newlines(read_text(file, limit))
    number = 1
    previous_start = 0
    for match in _NON_BLANK_LINE.finditer(text):
        number += text.count("\n", previous_start, match.start())
        previous_start = match.start()
        yield Line(file, number, match[0])


def _normalise_newlines(text: str) -> str:
    """Remove carriage returns. They count as line ends only in a file that has no line feeds."""
    if "\n" in text:
        return text.replace("\r", "")
    return text.replace("\r", "\n")


def read_at_most(count: int, what: str, file: File, limit: int) -> list[Line]:
    """Return a text file's non-blank lines, or raise a `NoseError` if there are too many.

    Args:
        count: The most lines to accept.
        what: What the error calls the lines, such as "boxes in one image".
        file: The file to read.
        limit: The largest file to accept, in bytes.
    """
    lines = list(islice(read_lines(file, limit), count + 1))
    if len(lines) > count:
        raise NoseError(f"{file}: over the limit of {count:,} {what}")
    return lines
