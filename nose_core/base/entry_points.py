"""What installed packages offer through entry points. None can replace one of ours, or break the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from .console import logger
from .errors import NoseError, explain, unknown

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
        logger.info(
            f"warning: passing over {entry.name!r} in {entry.group}, from the package {package}: {cause}"
        )


def _is_ours(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == DISTRIBUTION


@cache
def installed_tasks() -> dict[str, Any]:
    """Each `Task` by name. Recipes need these, and are a layer below that class."""
    tasks: dict[str, Any] = {}
    for entry in ours_first("nose.tasks"):
        with passing_over_if_broken(entry):
            if entry.name in tasks:
                raise NoseError("another task has that name")
            task = entry.load()(entry.name)
            task.recipes()  # every command lists these, so find out now if it cannot
            tasks[entry.name] = task
    return tasks


def find_task(name: str) -> Any:
    if name not in installed_tasks():
        raise unknown("task", name, installed_tasks())
    return installed_tasks()[name]
