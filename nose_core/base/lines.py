"""Text files that people write, line by line, with each line's place for its errors."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .errors import NoseError
from .files import File

_FILLED_LINE = re.compile(r"^[^\S\n]*+\S.*", re.MULTILINE)


class Line(NamedTuple):
    file: File
    number: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.number}"

    def error(self, cause: str) -> NoseError:
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        return NoseError(f"{self.place}: {cause}: {shown!r}")


def read_text(file: File, limit: int) -> str:
    """Bad bytes are replaced, as ICDAR's script does."""
    text = file.read(limit).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise NoseError(f"{file}: not UTF-8 text (UTF-16, perhaps); save it as UTF-8")
    return text


def read_lines(file: File, limit: int) -> Iterator[Line]:
    """The lines that are not blank, one at a time, so that a reader can refuse too many."""
    text = read_text(file, limit)
    text = text.replace("\r", "" if "\n" in text else "\n")
    number, start = 1, 0
    for found in _FILLED_LINE.finditer(text):
        number, start = number + text.count("\n", start, found.start()), found.start()
        yield Line(file, number, found[0])


def read_at_most(count: int, what: str, file: File, limit: int) -> list[Line]:
    """Its lines, each of which is one of `what`."""
    lines = list(islice(read_lines(file, limit), count + 1))
    if len(lines) > count:
        raise NoseError(f"{file}: over the limit of {count:,} {what}")
    return lines
