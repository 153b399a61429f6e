"""Options that several commands share, and the parsing of their values."""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, get_type_hints

from typer import Option

from ..base.entry_points import installed_tasks
from ..base.errors import NoseError
from ..task.task import OptionType, Task
from .task_options import flag_of

_KEEP_COPIES_HELP = (
    "Also score test images that leak from training: duplicates, and known people or patients."
)

TaskName = Annotated[str, Option("--task", metavar="NAME", help="The task: classification, face or textdet.")]
OptionalTask = Annotated[
    str | None,
    Option(
        "--task",
        metavar="NAME",
        help="The task: classification, face or textdet. An earlier run supplies its own.",
    ),
]
From = Annotated[
    Path | None,
    Option(
        "--from", metavar="RUN|FILE", help="Start from the weights of a run, a shipped model or a state dict."
    ),
]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Also write the curves for TensorBoard.")]
Data = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="The dataset: a folder, zip or CSV file, or a name such as cifar10. Omit it for a demo.",
    ),
]
Val = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="The validation set, in place of a split of --data. Faces may have several."),
]
Workers = Annotated[
    int | None,
    Option(min=0, metavar="N", help="The number of processes that load data. It never changes results."),
]
CheckpointEvery = Annotated[
    float, Option(min=0, metavar="SECONDS", help="The time between checkpoints within an epoch.")
]
RecipeName = Annotated[
    str | None,
    Option(
        "--recipe",
        metavar="NAME|FILE.toml",
        help="The run's settings. `nose recipes` lists the built-in ones.",
    ),
]
Schedule = Annotated[
    str | None,
    Option(
        "--augment", metavar="NAME", help="The augmentation schedule, such as auto (the default) or nose."
    ),
]
Model = Annotated[
    str | None, Option(metavar="NAME", help="The network: one of the task's own, or a timm name.")
]
Pretrained = Annotated[
    bool | None, Option(help="Start from published weights. By default, if there are any.")
]
Epochs = Annotated[int | None, Option(metavar="N", help="The number of epochs to train for.")]
BatchSize = Annotated[int | None, Option(metavar="N", help="The images in a batch, over all processes.")]
LearningRate = Annotated[float | None, Option("--lr", metavar="RATE", help="The peak learning rate.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a recipe key, as in train.warmup=0.1. Repeatable."),
]
DataAssignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Set a key of the recipe's [data], as in data.clip=true. Repeatable.",
    ),
]
ImageSize = Annotated[int | None, Option(metavar="N", help="The side of a training image, in pixels.")]
Flip = Annotated[bool | None, Option(help="Mirror images. By default, unless that would confuse classes.")]
Seed = Annotated[int | None, Option(metavar="N", help="The seed of every random choice.")]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin", metavar="FILE.py", help="Import this file, and use the ops that it registers. Repeatable."
    ),
]
AddOps = Annotated[
    list[str] | None,
    Option("--add-op", metavar="NAME", help="Also use this op, from `nose ops`. Repeatable."),
]
Device = Annotated[str, Option(metavar="NAME", help="Where to compute: auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print the metrics as JSON.")]
KeepDuplicates = Annotated[bool, Option("--keep-copies", help=_KEEP_COPIES_HELP)]
OptionalKeepDuplicates = Annotated[bool | None, Option("--keep-copies", help=_KEEP_COPIES_HELP)]
EvalOut = Annotated[
    Path | None,
    Option(
        "--out",
        metavar="DIR",
        help="The folder for the report. By default a new one in runs/, or none with --json.",
    ),
]
Upright = Annotated[
    bool | None,
    Option(
        "--upright/--stored",
        help="Apply EXIF rotation, or use the pixels as stored. By default, as the labels expect.",
    ),
]


# The options that set a recipe key in every task: by parameter name, the key and the option.
RECIPE_OPTIONS: dict[str, tuple[str, OptionType]] = {
    "schedule": ("augment.schedule", Schedule),
    "model": ("model.name", Model),
    "pretrained": ("model.pretrained", Pretrained),
    "epochs": ("train.epochs", Epochs),
    "batch_size": ("train.batch_size", BatchSize),
    "learning_rate": ("train.learning_rate", LearningRate),
    "image_size": ("augment.size", ImageSize),
    "flip": ("augment.flip", Flip),
    "seed": ("seed", Seed),
    "keep_copies": ("data.keep_copies", OptionalKeepDuplicates),
}

IGNORED_BY_PREVIEW = ("batch_size", "learning_rate", "keep_copies")

# The recipe keys that --set refuses, and the option to use for each.
_KEYS_WITH_OWN_OPTION = {"task": "--task", "extends": "--recipe"}

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER_WITH_UNIT = re.compile(r"(\d{1,9}(?:\.\d+)?)(s|m|h|d)(?:ec|in)?")  # also takes "sec" and "min"


def given_options(task: Task, supported: Collection[str], values: Mapping[str, object]) -> dict[str, object]:
    """Return the options that the user gave, by parameter name, and refuse any that the task lacks.

    Args:
        task: The chosen task, which the error names.
        supported: The parameter names of the options that this task takes.
        values: The value of every task's options, since one command has them all. An option that the user
            did not give is None or [].
    """
    given = {name: value for name, value in values.items() if value not in (None, [])}
    for name in given:
        if name not in supported:
            raise NoseError(f"{_flag_in_any_task(name)} does not apply to {task.name}; leave it out")
    return given


def _flag_in_any_task(name: str) -> str:
    """Return the flag, such as --scale, of the task's option that has this parameter name."""
    options = {key: option for key, (_, option) in RECIPE_OPTIONS.items()}
    for task in installed_tasks().values():
        options |= {key: option for key, (_, option) in task.recipe_options().items()}
        options |= task.predict_options()
    return flag_of(name, options.get(name))


def recipe_overrides(
    task: Task, option_values: Mapping[str, object], assignments: Iterable[str] | None
) -> dict[str, object]:
    """Return the settings that the command line changes, by dotted key such as "train.epochs".

    Args:
        task: The chosen task, which may have options of its own.
        option_values: The values of options such as --epochs, by parameter name.
        assignments: The values of --set, each as KEY=VALUE.
    """
    recipe_options = {**task.recipe_options(), **_common_options_of(task)}
    overrides = {}
    for name, value in given_options(task, recipe_options, option_values).items():
        key, _ = recipe_options[name]
        overrides[key] = value
    parsed_assignments = [_parse_assignment(assignment) for assignment in assignments or ()]
    return _dict_without_conflicts([*overrides.items(), *parsed_assignments])


def _common_options_of(task: Task) -> dict[str, tuple[str, OptionType]]:
    """Return `RECIPE_OPTIONS`, without those for a key of [augment] that the task lacks, such as `flip`."""
    augment_type = get_type_hints(task.recipe_type())["augment"]
    options = {}
    for name, (key, option) in RECIPE_OPTIONS.items():
        table, _, field = key.partition(".")
        if table != "augment" or field in augment_type.model_fields:
            options[name] = (key, option)
    return options


def table_overrides(assignments: Iterable[str] | None, table: str) -> dict[str, object]:
    """Return the values of --set by dotted key, for a command that uses only one section of a recipe.

    Args:
        assignments: The values of --set, each as KEY=VALUE.
        table: The name of that section of the TOML file, such as "data". Any other key is refused.
    """
    overrides = _dict_without_conflicts(_parse_assignment(assignment) for assignment in assignments or ())
    for key in overrides:
        if not key.startswith(f"{table}."):
            raise NoseError(f"--set {key}: only the settings of [{table}] apply here")
    return overrides


def _dict_without_conflicts(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Return the pairs as a dict, refusing a key that is given two different values."""
    values: dict[str, object] = {}
    for key, value in pairs:
        if key in values and values[key] != value:
            raise NoseError(f"{key} is given twice, as {values[key]!r} and as {value!r}; leave one out")
        values[key] = value
    return values


def _parse_assignment(assignment: str) -> tuple[str, object]:
    """Split KEY=VALUE. The value is TOML, as in a recipe, but a string needs no quotes."""
    key, equals_sign, text = assignment.partition("=")
    key = key.strip()
    text = text.strip()
    if not key or not equals_sign:
        raise NoseError(f"--set {assignment}: write KEY=VALUE, as in train.warmup=0.1")
    if key in _KEYS_WITH_OWN_OPTION:
        raise NoseError(f"--set {assignment}: use {_KEYS_WITH_OWN_OPTION[key]} for that")
    try:
        [value] = tomllib.loads(f"value = {text}").values()
    except (ValueError, RecursionError):  # It is not exactly one TOML value, so it is a bare string.
        return key, text
    return key, value


def parse_duration(duration: str) -> float:
    """Return the seconds in a duration such as 40s, 1.5h or 1h30m."""
    text = "".join(duration.lower().split())
    seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in _NUMBER_WITH_UNIT.findall(text))
    unparsed = _NUMBER_WITH_UNIT.sub("", text)
    if not seconds or unparsed:
        raise NoseError(f"--time {duration}: give a length with its unit, such as 40s, 30m, 8h or 1h30m")
    return seconds
