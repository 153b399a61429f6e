"""The base of every table in a recipe, and validation that says how to fix what it refuses."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from .base.errors import raise_problems, suggest

AUTO = "auto"


class Settings(BaseModel):
    """A field whose default is None is left to be worked out. TOML has no None, so files say "auto"."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    # Of an op's options: those that take the value of the same name in the recipe's [augment] table.
    from_recipe: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        for key, value in table.items():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {suggest(str(key), cls.model_fields)}")
            kind = cls.model_fields[key].annotation
            if isinstance(value, bool) and bool not in (kind, *get_args(kind)):  # which would pass for 0 or 1
                raise ValueError(f"{key} cannot be {str(value).lower()}")
        return {
            key: value
            for key, value in table.items()
            if not (isinstance(value, str) and value == AUTO and cls.model_fields[key].default is None)
        }

    def table(self) -> dict[str, Any]:
        """As plain data, which `checked` reads back."""
        return _spell_out(self.model_dump(mode="json"))

    @classmethod
    def checked(cls, table: Mapping[str, Any], source: str) -> Self:
        """Validate a table; `source` says where it came from, for the error."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise_problems([f"{source}: {_explain(problem)}" for problem in error.errors()])
            raise


def _spell_out(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spell_out(item) for key, item in value.items()}
    return AUTO if value is None else value


def _repeated(count: int) -> BeforeValidator:
    def repeat(given: Any) -> Any:
        values = np.atleast_1d(np.asarray(given, object)).tolist()
        return values * count if len(values) == 1 else values

    return BeforeValidator(repeat)


_Side = Annotated[int, Field(ge=1, le=8192)]
_Share = Annotated[float, Field(ge=0, le=1)]
HeightWidth = Annotated[tuple[_Side, _Side], _repeated(2)]  # or one number for both
Colour = Annotated[tuple[_Share, _Share, _Share], _repeated(3)]  # or one number for all
PerChannel = Annotated[tuple[_Share, ...], Field(min_length=1), _repeated(3)]  # the same


def _explain(problem: Mapping[str, Any]) -> str:
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        cause = f"{cause[0].lower()}{cause[1:]} (got {problem['input']!r})"
    key = ".".join(map(str, problem["loc"]))
    return f"{key}: {cause}" if key else cause
