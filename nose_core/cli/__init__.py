"""The `nose` command. Each command imports what it needs when it runs, so that the rest start quickly."""

import io
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer

from ..base.console import complain
from ..base.entry_points import installed_tasks, ours_first, passing_over_if_broken
from ..base.errors import NoseError
from . import catalogue, check, compare, models, training
from .options import SETTINGS, joined, with_options


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("nose-augment"))
        raise typer.Exit


_Version = Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")]


def _nose(version: _Version = False) -> None:
    """Strong data augmentation with no policy search, in stages from hard to easy."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_nose)
    evaluate = typer.Typer(no_args_is_help=True, help="Score a run, or any model's results, on a benchmark.")
    app.add_typer(evaluate, name="eval")
    entries = {entry.name: entry for entry in reversed(ours_first("nose.tasks"))}
    for_training, for_predict = {name: option for name, (_, option) in SETTINGS.items()}, dict[str, Any]()
    for task in installed_tasks().values():
        with passing_over_if_broken(entries[task.name]):
            own = {name: option for name, (_, option) in task.recipe_options().items()}
            for_training = joined(for_training, own, training.run, compare.compare, catalogue.preview)
            for_predict = joined(for_predict, task.predict_options(), models.predict)
            task.add_commands(app, evaluate)
    app.command()(with_options(training.run, for_training))
    app.command()(training.finish)
    app.command()(with_options(compare.compare, for_training))
    app.command()(with_options(models.predict, for_predict))
    app.command()(models.export)
    app.command()(with_options(catalogue.preview, for_training))
    app.command()(catalogue.ops)
    app.command()(catalogue.recipes)
    app.command()(check.check)
    return app


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a recipe sent to a file must be UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        build_app()(arguments, prog_name="nose")
    except NoseError as error:
        complain(str(error))
        sys.exit(1)
    except OSError as error:
        if error.filename is None:
            raise
        complain(f"{error.filename}: {error.strerror}")
        sys.exit(1)
