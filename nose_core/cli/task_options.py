"""Adding the tasks' own options to the core's commands, whose signatures cannot name them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import wraps
from typing import Annotated, get_args

from ..base.errors import NoseError
from ..task.task import OptionType

Command = Callable[..., None]


def with_options(command: Command, options: Mapping[str, OptionType]) -> Command:
    """Return a wrapper whose signature has these options in place of the command's `**option_values`.

    Typer builds a command's options from its signature. Each added option defaults to None.
    """
    *parameters, _var_keyword = inspect.signature(command).parameters.values()
    for name, option in options.items():
        if name in command.__annotations__:  # For example, `compare` has its own --augment.
            continue
        parameter = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        parameters.append(parameter)

    @wraps(command)
    def wrapper(**values: object) -> None:
        """Call the command. This exists so that a new signature can be set without changing the command's."""
        command(**values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return wrapper


def hidden(option: OptionType) -> OptionType:
    """Return a copy of an option, which is a Typer `Annotated` type, that --help does not list."""
    value_type, declaration = get_args(option)
    declaration = copy(declaration)
    declaration.hidden = True
    return Annotated[value_type, declaration]


def merge_options(
    existing: Mapping[str, OptionType], new: Mapping[str, OptionType], commands: Iterable[Command]
) -> dict[str, OptionType]:
    """Return the existing command-line options together with a task's new ones.

    Tasks may share an identical option, but none may take the name or the flag of a different one.

    Args:
        existing: The options so far, as Typer's `Annotated` types by parameter name.
        new: The task's options, in the same form.
        commands: The functions that will get the options, whose own parameters must not clash either.
    """
    taken = list(existing.items())
    for command in commands:
        taken.extend(command.__annotations__.items())
    for name, option in new.items():
        if _clashes(name, option, taken) or not name.isidentifier():
            raise NoseError(f"its option {name!r} is taken, or is not a Python name")
    return {**existing, **new}


def _clashes(name: str, option: OptionType, taken: Iterable[tuple[str, OptionType]]) -> bool:
    """Return whether a different command-line option already has this one's parameter name or flag.

    `taken` pairs each existing parameter's name with its option, which is a Typer `Annotated` type.
    """
    flag = flag_of(name, option)
    for other_name, other_option in taken:
        same_name_or_flag = other_name == name or flag_of(other_name, other_option) == flag
        if same_name_or_flag and other_option != option:
            return True
    return False


def flag_of(name: str, option: OptionType) -> str:
    """Return the flag that the option declares, or else the one that Typer derives from its name."""
    metadata = getattr(option, "__metadata__", None)  # Only an `Annotated` type has this.
    if metadata:
        # Inside `Annotated`, the flag is the first argument of `Option`, which Typer stores as `default`.
        declared_flag = getattr(metadata[0], "default", None)
        if isinstance(declared_flag, str):
            return declared_flag
    return "--" + name.replace("_", "-")
