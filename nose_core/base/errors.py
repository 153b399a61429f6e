"""`NoseError`, for mistakes that a user can fix, and helpers for its messages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from traceback import extract_tb

MOST_LISTED = 20


class NoseError(ValueError):
    """A mistake in a file, an option or an argument. The command line prints it without a traceback."""


class RowError(NoseError):
    """A mistake that concerns the image in this row of its batch, which may have a plan."""

    def __init__(self, cause: str, row: int = 0, plan: object = None) -> None:
        super().__init__(f"image {row} of the batch{f' ({plan})' if plan else ''}: {cause}")
        self.cause, self.row = cause, row

    def __reduce__(self) -> tuple[object, ...]:
        return NoseError, self.args


@contextmanager
def in_row(row: int) -> Iterator[None]:
    try:
        yield
    except NoseError as cause:
        raise RowError(str(cause), int(row)) from cause.__cause__


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around imports that only an optional extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NoseError(f"this needs {error.name}; run: pip install 'nose-augment[{extra}]'") from None


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, or else all of them."""
    choices = sorted(known)
    if close := get_close_matches(name.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {some_of(choices, most=30)}" if choices else "there are none to choose from"


def unknown(kind: str, name: str, known: Iterable[str]) -> NoseError:
    return NoseError(f"unknown {kind} {name!r}; {suggest(name, known)}")


def some_of(names: Sequence[str], most: int = 3) -> str:
    """The first few of a list that may be long."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """A mistake inside goes to `problems`, for `raise_problems`, and the work goes on."""
    try:
        yield
    except NoseError as error:
        problems.append(str(error))


def raise_problems(problems: Sequence[str]) -> None:
    """Report every problem at once, so that the user fixes them in one pass."""
    if len(problems) == 1:
        raise NoseError(problems[0])
    if problems:
        lines = [f"{len(problems)} problems:", *problems[:MOST_LISTED]]
        if len(problems) > MOST_LISTED:
            lines.append(f"and {len(problems) - MOST_LISTED} more")
        raise NoseError("\n  ".join(lines))


def explain(error: BaseException, file: str | None) -> str:
    """An exception from a user's code in one line, with the last line of `file` that it passed through."""
    cause = str(error) if isinstance(error, NoseError) else f"{type(error).__name__}: {error}"
    lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == file]
    return f"{cause} ({file}, line {lines[-1]})" if lines else cause
