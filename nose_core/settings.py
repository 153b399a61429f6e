"""The base class of every table in a recipe, with validation that says how to fix what it refuses."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from .base.errors import raise_problems, suggest

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

AUTO = "auto"

Table = dict[str, Any]  # a TOML table as plain data, before it is validated


class Settings(BaseModel):
    """A frozen pydantic model for a table of a recipe, or for an op's options.

    It refuses unknown keys, infinities, NaN, and a boolean where a number is expected. A field whose default
    is None is left to be worked out later. TOML has no None, so files write "auto" for it.

    Attributes:
        from_recipe: For an op's options, the fields that take the value of the same name in the recipe's
            `[augment]` table.

    Examples:
        >>> class FogOptions(Settings):
        ...     density: float = 0.5
        ...     height: int | None = None
        >>> FogOptions.checked({"density": 0.2}, "fog.toml").table()
        {'density': 0.2, 'height': 'auto'}
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    from_recipe: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def checked(cls, table: Mapping[str, object], source: str) -> Self:
        """Validate a table of plain data.

        Args:
            table: The values, by key.
            source: Where the table came from, such as a file's name. Error messages start with it.

        Returns:
            The settings, with defaults for the keys that the table leaves out.

        Raises:
            NoseError: If a key is unknown or missing, or a value is wrong.
        """
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise_problems([f"{source}: {_describe_problem(problem)}" for problem in error.errors()])
            raise

    def table(self) -> Table:
        """Convert the settings to plain data, which `checked` reads back.

        Returns:
            The values by key, with "auto" in place of None.
        """
        return _none_to_auto(self.model_dump(mode="json"))

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: object) -> object:
        """Vet raw values before pydantic parses them, and return them without each "auto" that means None.

        Unknown keys are refused, and so is a boolean for a field that takes none.
        """
        if not isinstance(table, Mapping):
            return table
        fields = cls.model_fields
        given = {}
        for key, value in table.items():
            if key not in fields:
                public = set(fields) - set(getattr(cls, "migration_only", ()))
                raise ValueError(f"unknown key {key!r}; {suggest(str(key), public)}")
            field = fields[key]
            # pydantic would take a boolean for the number 0 or 1.
            if isinstance(value, bool) and not _allows_bool(field.annotation):
                raise ValueError(f"{key} cannot be {str(value).lower()}")
            is_auto = isinstance(value, str) and value == AUTO
            if is_auto and field.default is None:
                continue
            given[key] = value
        return given


class MigratableSettings(Settings):
    """A table with fields that only `run_folder/formats.py` sets, to have an earlier run behave as it did.

    While such a field is None, it is left out of the table, and so out of every recipe that users see.
    """

    migration_only: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _hide_unset_migrations(self, serialize: SerializerFunctionWrapHandler) -> Table:
        """Serialise the settings, but omit the fields that exist only for older runs if they are None."""
        table: Table = serialize(self)
        for key in self.migration_only:
            if getattr(self, key) is None:
                table.pop(key, None)
        return table


def _allows_bool(annotation: object) -> bool:
    """Return whether a field's type annotation is `bool`, or a union that includes it."""
    return annotation is bool or bool in get_args(annotation)


def _none_to_auto(table: Table) -> Table:
    """Return a copy with "auto" in place of each None, in nested tables too."""
    converted: Table = {}
    for key, value in table.items():
        if isinstance(value, dict):
            converted[key] = _none_to_auto(value)
        elif value is None:
            converted[key] = AUTO
        else:
            converted[key] = value
    return converted


def _describe_problem(problem: "ErrorDetails") -> str:
    """Turn one of pydantic's errors into a line that starts with its dotted key."""
    cause = problem["msg"].removeprefix("Value error, ")
    # Our own validators' messages are complete already, and a missing key has no value to show.
    if problem["type"] not in ("value_error", "missing"):
        cause = f"{cause[0].lower()}{cause[1:]} (got {problem['input']!r})"
    key = ".".join(str(part) for part in problem["loc"])
    return f"{key}: {cause}" if key else cause


def _repeat_single_value(count: int) -> BeforeValidator:
    """Return a validator that lets one value stand for `count` equal ones."""

    def repeat(given: object) -> list[object]:
        """Return a setting as a list, repeating a single value `count` times: for 2, 32 becomes [32, 32]."""
        values = np.atleast_1d(np.asarray(given, object)).tolist()
        return values * count if len(values) == 1 else values

    return BeforeValidator(repeat)


def _refuse_zero(values: tuple[float, ...]) -> tuple[float, ...]:
    """Refuse a standard deviation of 0 for any channel, since normalising divides by it."""
    if 0 in values:
        raise ValueError("must be above 0")
    return values


_Side = Annotated[int, Field(ge=1, le=8192)]
_Fraction = Annotated[float, Field(ge=0, le=1)]

# Each of these may also be given as one number.
HeightWidth = Annotated[tuple[_Side, _Side], _repeat_single_value(2)]
Colour = Annotated[tuple[_Fraction, _Fraction, _Fraction], _repeat_single_value(3)]
PerChannel = Annotated[tuple[_Fraction, ...], Field(min_length=1), _repeat_single_value(3)]
PerChannelStd = Annotated[PerChannel, AfterValidator(_refuse_zero)]
