"""The trained models that come with the tasks, whose names stand wherever a run folder does."""

from pathlib import Path

from ..base.entry_points import installed_tasks
from .folder import RunFolder


def shipped_models() -> dict[str, Path]:
    """Return the folder of each model that an installed task ships, by its name."""
    folders: dict[str, Path] = {}
    for task in installed_tasks().values():
        folders = dict(task.shipped_models()) | folders  # This package's tasks come first, and win.
    return folders


def locate(model: str | Path) -> Path:
    """Return the folder of the shipped model with this name, or else the path that it is.

    A run of the user's own that has the same name comes first.
    """
    path = Path(model)
    if RunFolder(path).started:
        return path
    return shipped_models().get(str(model), path)


def shipped_name(model: str | Path) -> str | None:
    """Return the name of the shipped model that this name or folder means, or None if it means none."""
    folder = locate(model).resolve()
    for name, shipped_folder in shipped_models().items():
        if shipped_folder.resolve() == folder:
            return name
    return None
