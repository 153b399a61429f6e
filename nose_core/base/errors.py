"""`NoseError`, for mistakes that a user can fix, and helpers for its messages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from traceback import extract_tb

MAX_LISTED_PROBLEMS = 20  # problems in one message
_MAX_CHOICES_LISTED = 30


class NoseError(ValueError):
    """A mistake in a file, an option or an argument, which the user can fix.

    The message names the file, line or option, and the fix. The command line prints it without a traceback.

    Examples:
        >>> try:
        ...     Augment("cifar10", extra_ops=["rotat"])
        ... except NoseError as error:
        ...     print(error)
        unknown op 'rotat'; did you mean 'rotate'?
    """


class RowError(NoseError):
    """A mistake that concerns one image of a batch.

    Args:
        cause: What went wrong.
        row: The image's position in its batch.
        plan: The image's plan, if it is known, to show in the message.
    """

    def __init__(self, cause: str, row: int = 0, plan: object = None) -> None:
        image = f"image {row} of the batch"
        if plan:
            image += f" ({plan})"
        super().__init__(f"{image}: {cause}")
        self.cause = cause
        self.row = row

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle this error as a plain `NoseError` with the same message."""
        # Unpickling passes the whole message to the class, and this one would prefix it a second time.
        return NoseError, self.args


@contextmanager
def blame_row(row: int) -> Iterator[None]:
    """Turn a `NoseError` inside the block into a `RowError` for this row of the batch."""
    try:
        yield
    except NoseError as error:
        raise RowError(str(error), int(row)) from error.__cause__


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into a `NoseError` that says to install this optional extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NoseError(f"this needs {error.name}; run: pip install 'nose-augment[{extra}]'") from None


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name: the closest known name, or else a list of them."""
    choices = sorted(known)
    if not choices:
        return "there are none to choose from"
    closest = get_close_matches(name.lower(), choices, n=1)
    if closest:
        return f"did you mean {closest[0]!r}?"
    return f"choose from {join_first_few(choices, most=_MAX_CHOICES_LISTED)}"


def unknown_name_error(kind: str, name: str, known: Iterable[str]) -> NoseError:
    """Return the error for an unknown name, such as "unknown op 'rotat'; did you mean 'rotate'?"."""
    return NoseError(f"unknown {kind} {name!r}; {suggest(name, known)}")


def join_first_few(names: Sequence[str], most: int = 3) -> str:
    """Join the first few names and count the rest, as in "a, b, c and 4 more"."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most} more"
    return listed


@contextmanager
def collect_problems(problems: list[str]) -> Iterator[None]:
    """Catch a `NoseError` inside the block, and append its message to `problems` for `raise_problems`."""
    try:
        yield
    except NoseError as error:
        problems.append(str(error))


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one `NoseError` that lists the problems, if there are any, so that all are fixed in one pass."""
    if not problems:
        return
    if len(problems) == 1:
        raise NoseError(problems[0])
    lines = [f"{len(problems)} problems:", *problems[:MAX_LISTED_PROBLEMS]]
    if len(problems) > MAX_LISTED_PROBLEMS:
        lines.append(f"and {len(problems) - MAX_LISTED_PROBLEMS} more")
    raise NoseError("\n  ".join(lines))


def first_line(error: Exception) -> str:
    """Return the first line of the error's message."""
    return str(error).strip().split("\n")[0]


def is_out_of_memory(error: Exception) -> bool:
    """Return whether PyTorch raised this for want of GPU memory. On MPS it has no class of its own."""
    return isinstance(error, RuntimeError) and "out of memory" in str(error)


@contextmanager
def reporting_out_of_memory() -> Iterator[None]:
    """Turn running out of GPU memory inside the block into a `NoseError` that says what to do."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise NoseError(
            "the GPU ran out of memory. Stop other programs that use it, or pass --device cpu; a run then "
            "goes on with --resume. Or start a new run with a smaller --model or --image-size\n"
            f"  {first_line(error)}"
        ) from None


def summarise_exception(error: BaseException, file: str | None) -> str:
    """Summarise an exception from a user's code, naming the last line of `file` in its traceback."""
    cause = str(error) if isinstance(error, NoseError) else f"{type(error).__name__}: {error}"
    line_numbers = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == file]
    if not line_numbers:
        return cause
    return f"{cause} ({file}, line {line_numbers[-1]})"
