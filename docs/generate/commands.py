"""The page of the commands, from their help."""

import inspect
from typing import Any

import typer
from blocks import table

from nose_core.cli import build_app


def page() -> list[str]:
    """Return the page's blocks."""
    introduction = (
        "`nose COMMAND --help` prints the same, and `nose --version` prints the version. Messages and "
        "progress go to standard error, and results to standard output."
    )
    return ["# Commands", introduction, *_describe(typer.main.get_command(build_app()), "nose")]


def _describe(command: Any, name: str) -> list[str]:
    """Describe a command, or each command of a group."""
    if hasattr(command, "commands"):
        blocks = []
        for word, subcommand in command.commands.items():
            blocks += _describe(subcommand, f"{name} {word}")
        return blocks
    rows = [_row(parameter) for parameter in command.params if not parameter.hidden]
    return [f"## `{name}`", inspect.cleandoc(command.help), table(["Argument or option", "Meaning"], rows)]


def _row(parameter: Any) -> tuple[str, str]:
    """Return how to type an argument or an option, and what it means."""
    if parameter.param_type_name == "argument":
        return f"`{parameter.metavar}`", parameter.help

    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    usage = flags if parameter.is_flag else f"{flags} {parameter.metavar}"
    meaning = parameter.help
    if parameter.required:
        meaning += " Required."
    elif parameter.default:
        meaning += f" By default, `{parameter.default}`."
    return f"`{usage}`", meaning
