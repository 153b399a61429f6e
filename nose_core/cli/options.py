"""Options that several commands share, ours and the tasks'."""

import inspect
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..base.errors import NoseError
from ..task import Task

_KEEP_COPIES = "Also score duplicates of training images, and people or patients that were trained on."

TaskName = Annotated[str, Option("--task", metavar="NAME", help="Such as classification or textdet.")]
OptionalTask = Annotated[
    str | None, Option("--task", metavar="NAME", help="Such as classification; by default, the run's.")
]
From = Annotated[
    Path | None,
    Option("--from", metavar="RUN|FILE", help="Start from a run's weights, or from a state dict."),
]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Also write the curves for TensorBoard.")]
Data = Annotated[
    Path | None, Option(help="A folder, zip or CSV file, or a public set. Without it, the task's demo.")
]
Val = Annotated[
    list[Path] | None,
    Option(help="The validation set, in place of a split of --data. Some tasks take several."),
]
Workers = Annotated[int | None, Option(min=0, metavar="N", help="Loading processes; no effect on results.")]
CheckpointEvery = Annotated[float, Option(min=0, metavar="SECONDS", help="Between saves in an epoch.")]
RecipeName = Annotated[
    str | None, Option("--recipe", metavar="NAME|FILE.toml", help="The settings; `nose recipes` lists ours.")
]
Schedule = Annotated[
    str | None, Option("--augment", metavar="NAME", help="The schedule, such as auto, nose or baseline.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="One of the task's networks, or timm's.")]
Pretrained = Annotated[bool | None, Option(help="Start from published weights (the default, if any).")]
Epochs = Annotated[int | None, Option(metavar="N", help="The length of training.")]
BatchSize = Annotated[int | None, Option(metavar="N", help="Images in a step, over all processes.")]
LearningRate = Annotated[float | None, Option("--lr", metavar="RATE", help="The highest learning rate.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any setting of the recipe, as train.warmup=0.1. Repeatable."),
]
ImageSize = Annotated[int | None, Option(metavar="N", help="The side of a training image, in pixels.")]
Flip = Annotated[bool | None, Option(help="Mirror images, or not. By default, as the data allows.")]
Seed = Annotated[int | None, Option(metavar="N", help="Settles every random choice.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", help="Run this file, and add its ops to the pool. Repeatable."),
]
AddOps = Annotated[list[str] | None, Option("--add-op", metavar="NAME", help="An installed op. Repeatable.")]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print the metrics as JSON.")]
KeepCopies = Annotated[bool, Option("--keep-copies", help=_KEEP_COPIES)]
KeepCopiesInARun = Annotated[bool | None, Option("--keep-copies", help=_KEEP_COPIES)]
EvalOut = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="For the mistakes and results. By default in runs/, unless --json."),
]
Upright = Annotated[
    bool | None,
    Option("--upright/--stored", help="Apply EXIF rotation, or not. The default depends on the labels."),
]


# By parameter name: the key of a recipe that each option sets, and the option. Tasks add their own.
SETTINGS: dict[str, tuple[str, Any]] = {
    "schedule": ("augment.schedule", Schedule),
    "model": ("model.name", Model),
    "pretrained": ("model.pretrained", Pretrained),
    "epochs": ("train.epochs", Epochs),
    "batch_size": ("train.batch_size", BatchSize),
    "learning_rate": ("train.learning_rate", LearningRate),
    "image_size": ("augment.size", ImageSize),
    "flip": ("augment.flip", Flip),
    "seed": ("seed", Seed),
    "keep_copies": ("data.keep_copies", KeepCopiesInARun),
}


def with_options(command: Callable[..., None], options: Mapping[str, Any]) -> Callable[..., None]:
    """The command as Typer should see it: with these options, None by default, in place of its `**given`."""
    *own, _ = inspect.signature(command).parameters.values()
    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in options.items()
        if name not in command.__annotations__  # as `compare` has its own --augment
    ]
    extended: Any = wraps(command)(lambda **values: command(**values))
    extended.__signature__ = inspect.Signature([*own, *more])
    return extended


def joined(options: dict[str, Any], more: dict[str, Any], *commands: Any) -> dict[str, Any]:
    """With a task's options too. Tasks may share one, but none may take another's name or flag."""
    taken = [*options.items(), *(pair for command in commands for pair in command.__annotations__.items())]
    for name, option in more.items():
        flag = _flag(name, option)
        clashes = [each for other, each in taken if other == name or _flag(other, each) == flag]
        if not name.isidentifier() or any(each != option for each in clashes):
            raise NoseError(f"its option {name!r} is taken, or is not a Python name")
    return options | more


def _flag(name: str, option: Any) -> str:
    given = getattr(getattr(option, "__metadata__", [None])[0], "default", None)
    return given if isinstance(given, str) else f"--{name.replace('_', '-')}"


def own_options(task: Task, known: Iterable[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given. A command has every task's options, so it must refuse the other tasks'."""
    given = {name: value for name, value in given.items() if value not in (None, [])}
    for name in given.keys() - known:
        raise NoseError(f"the task {task.name} has no option for {name!r}; leave that out")
    return given


def overrides(task: Task, given: Mapping[str, Any], assignments: Iterable[str] | None) -> dict[str, Any]:
    """These options, and those of --set, under their keys in a recipe."""
    settings = task.recipe_options() | SETTINGS
    values = {settings[name][0]: value for name, value in own_options(task, settings, given).items()}
    return _once_each([*values.items(), *map(_assigned, assignments or ())])


def assigned(assignments: Iterable[str] | None, table: str) -> dict[str, Any]:
    """--set, for a command that takes only one table of a run's recipe."""
    values = _once_each(map(_assigned, assignments or ()))
    for key in values:
        if not key.startswith(f"{table}."):
            raise NoseError(f"--set {key}: only the settings of [{table}] apply here")
    return values


def _once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values and values[key] != value:
            raise NoseError(f"{key} is given twice, as {values[key]!r} and as {value!r}; leave one out")
        values[key] = value
    return values


def _assigned(assignment: str) -> tuple[str, Any]:
    """The value is TOML, as in a recipe, but text needs no quotes."""
    key, _, text = (part.strip() for part in assignment.partition("="))
    if not key or "=" not in assignment:
        raise NoseError(f"--set {assignment}: write KEY=VALUE, as in train.warmup=0.1")
    if key in ("task", "extends"):
        raise NoseError(f"--set {assignment}: use {'--task' if key == 'task' else '--recipe'} for that")
    try:
        [value] = tomllib.loads(f"value = {text}").values()
    except (ValueError, RecursionError):
        value = text
    return key, value


def seconds_in(duration: str) -> float:
    """Such as 40s, 1.5h or 1h30m."""
    text, units = "".join(duration.lower().split()), {"s": 1, "m": 60, "h": 3600, "d": 86400}
    part = r"(\d{1,9}(?:\.\d+)?)(s|m|h|d)(?:ec|in)?"
    seconds = sum(float(count) * units[unit] for count, unit in re.findall(part, text))
    if not seconds or re.sub(part, "", text):
        raise NoseError(f"--time {duration}: give a length with its unit, such as 40s, 30m, 8h or 1h30m")
    return seconds
