"""What installed packages offer through entry points. None can replace one of ours, or break the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from .console import say
from .errors import explain

DISTRIBUTION = "nose-augment"


@cache
def ours_first(group: str) -> tuple[EntryPoint, ...]:
    """So that where two claim a name, the newcomer gives way."""
    return tuple(sorted(entry_points(group=group), key=lambda entry: not _is_ours(entry)))


@contextmanager
def passing_over_if_broken(entry: EntryPoint) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _is_ours(entry):
            raise
        package = entry.dist.name if entry.dist else entry.module
        cause = explain(error, None)
        say(f"warning: passing over {entry.name!r} in {entry.group}, from the package {package}: {cause}")


def _is_ours(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == DISTRIBUTION
