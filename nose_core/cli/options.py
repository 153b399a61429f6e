"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from ..recipe import Recipe

TaskName = Annotated[str, Option("--task", metavar="NAME", help="Such as classification or textdet.")]
Data = Annotated[
    Path | None, Option(help="A folder or zip of data, or a public set's name. Without it, the task's demo.")
]
Val = Annotated[
    list[Path] | None, Option(help="Test on this, in place of a split of --data. Faces: repeatable.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="One of the task's networks, or timm's.")]
Pretrained = Annotated[
    bool | None,
    Option("--pretrained/--no-pretrained", help="Start from published weights (the default, if any)."),
]
Epochs = Annotated[int | None, Option(metavar="N", help="The length of training.")]
BatchSize = Annotated[int | None, Option(metavar="N", help="Images in a step, over all processes.")]
Workers = Annotated[int | None, Option(min=0, metavar="N", help="Loading processes; no effect on results.")]
CheckpointEvery = Annotated[
    float, Option(min=0, metavar="SECONDS", help="How often to save within an epoch.")
]
RecipeName = Annotated[
    str | None, Option("--recipe", metavar="NAME|FILE.toml", help="The settings; `nose recipes` lists ours.")
]
Schedule = Annotated[
    str | None, Option("--augment", metavar="NAME", help="The schedule, such as auto, nose or baseline.")
]
ImageSize = Annotated[int | None, Option(metavar="N", help="The side of a training image, in pixels.")]
Flip = Annotated[
    bool | None,
    Option("--flip/--no-flip", help="Classification: mirror images (default). Not for digits or text."),
]
Seed = Annotated[int | None, Option(metavar="N", help="Settles every random choice.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", help="Run this file, and add its ops to the pool. Repeatable."),
]
AddOps = Annotated[
    list[str] | None, Option("--add-op", metavar="NAME", help="Add an installed op. Repeatable.")
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Categories = Annotated[
    list[str] | None,
    Option(
        "--category",
        metavar="NAME",
        help="Text detection: the labels' category that is text, or all. Repeatable.",
    ),
]
KeepCopies = Annotated[
    bool, Option("--keep-copies", help="Score even the images that the run was trained on.")
]
Upright = Annotated[
    bool | None,
    Option(
        "--upright/--stored",
        help="Apply images' EXIF rotation, or take the stored pixels (the default for ICDAR's labels).",
    ),
]


def run_settings(
    model: str | None,
    pretrained: bool | None,
    epochs: int | None,
    batch_size: int | None,
    image_size: int | None,
    flip: bool | None,
    upright: bool | None,
    categories: list[str] | None,
    seed: int | None,
) -> dict[str, Any]:
    """These options under their names in a recipe."""
    return {
        "seed": seed,
        "model.name": model,
        "model.pretrained": pretrained,
        "train.epochs": epochs,
        "train.batch_size": batch_size,
        "augment.size": image_size,
        "augment.flip": flip,
        "data.upright": upright,
        "data.categories": categories or None,
    }


def adding_ops(recipe: "Recipe", plugin_ops: Sequence[str], asked: Sequence[str] | None = None) -> "Recipe":
    """A recipe may leave out some of a plugin's ops, but not one that is asked for by name."""
    wanted = recipe.with_ops(plugin_ops).changed({"augment.exclude_ops": recipe.augment.exclude_ops})
    return wanted.with_ops(asked or ())


def with_every_option(recipe: "Recipe") -> "Recipe":
    """Each op's options written out, so that a stored recipe does not depend on their defaults.

    This also checks the pool, before any slow work begins.
    """
    from ..recipe.pool import build_pool

    options = {
        op.name: {
            key: value for key, value in op.options.table().items() if key not in op.options.from_recipe
        }
        for op in build_pool(recipe.augment)
        if op.options
    }
    return recipe.changed({"augment.options": options})
