"""The `nose` command. Each command imports what it needs when it runs, so that the rest start quickly."""

import io
import sys
from typing import Annotated

import typer

from .. import __version__
from ..base.console import print_error
from ..base.entry_points import installed_tasks, skip_if_broken, sorted_entry_points
from ..base.errors import NoseError, reporting_out_of_memory
from ..task.task import OptionType
from . import catalogue, check, compare, models, training
from .options import IGNORED_BY_PREVIEW, RECIPE_OPTIONS
from .task_options import hidden, merge_options, with_options

_COMMANDS_WITH_A_RECIPE = (training.run, compare.compare, catalogue.preview)


def _show_version(*, requested: bool) -> None:
    """Print the version and exit, if --version was given. Typer calls this while it parses the options."""
    if requested:
        print(__version__)
        raise typer.Exit


_Version = Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")]


def _nose(*, version: _Version = False) -> None:
    """Train, score and export models, with augmentation that needs no tuning."""
    # This is the root command. It does nothing but give Typer the help text above and the --version option.


def build_app() -> typer.Typer:
    """Build the Typer app, with the commands and options of every installed task."""
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_nose)
    evaluate = typer.Typer(no_args_is_help=True, help="Score a model, or its results, on labelled data.")
    app.add_typer(evaluate, name="eval")

    # Reversed, so that the first entry point with a name, which is the one that was loaded, is kept.
    entry_points = {entry.name: entry for entry in reversed(sorted_entry_points("nose.tasks"))}
    recipe_options = {name: option for name, (_, option) in RECIPE_OPTIONS.items()}
    predict_options: dict[str, OptionType] = {}
    ignored_by_preview = set(IGNORED_BY_PREVIEW)
    for task in installed_tasks().values():
        with skip_if_broken(entry_points[task.name]):
            task_options = {name: option for name, (_, option) in task.recipe_options().items()}
            recipe_options = merge_options(recipe_options, task_options, _COMMANDS_WITH_A_RECIPE)
            predict_options = merge_options(predict_options, task.predict_options(), [models.predict])
            task.add_commands(app, evaluate)
            ignored_by_preview.update(task.scoring_options)

    # A preview accepts them, so that a run's command line can be reused, but does not list them.
    preview_options = dict(recipe_options)
    for name in ignored_by_preview & recipe_options.keys():
        preview_options[name] = hidden(recipe_options[name])

    app.command()(with_options(training.run, recipe_options))
    app.command()(training.finish)
    app.command()(with_options(compare.compare, recipe_options))
    app.command()(with_options(models.predict, predict_options))
    app.command()(models.export)
    app.command()(with_options(catalogue.preview, preview_options))
    app.command()(catalogue.ops)
    app.command()(catalogue.recipes)
    app.command()(check.check)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. A user's mistake ends in one message and exit code 1, with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A recipe that is redirected to a file must be UTF-8, whatever the locale.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app = build_app()
        with reporting_out_of_memory():
            app(arguments, prog_name="nose")
    except NoseError as error:
        print_error(str(error))
        sys.exit(1)
    except OSError as error:
        if error.filename is None:
            raise
        print_error(f"{error.filename}: {error.strerror}")
        sys.exit(1)
