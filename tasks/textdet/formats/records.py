"""Validating JSON label files against pydantic models, so that a fault is named by its path in the file."""

from collections.abc import Iterable
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from nose_core.base.errors import NoseError

from .lines import MAX_COORDINATE, MAX_POINTS

T = TypeVar("T")
Many = Annotated[list[T], Field(fail_fast=True)]  # A list whose validation stops at the first bad item.
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
FlatPoints = Annotated[list[Coordinate], Field(max_length=2 * MAX_POINTS, fail_fast=True)]  # x1, y1, x2, ...
Points = Annotated[list[tuple[Coordinate, Coordinate]], Field(max_length=MAX_POINTS, fail_fast=True)]
Polygon = Annotated[Points, Field(min_length=3)]


class Record(BaseModel):
    """The base class of a label file's JSON objects. Numbers must be finite, and ids may be numbers."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


def parse_json(schema: TypeAdapter[T], text: str, place: str) -> T:
    """Parse and validate the text, or raise a `NoseError` that names `place` and the faulty key."""
    try:
        return schema.validate_json(text)
    except ValidationError as error:
        # A union gives a fault for each of its members, and the deepest is that of the nearest match.
        fault = max(error.errors(include_input=False), key=lambda fault: len(fault["loc"]))
        parts = (place, _json_path(fault["loc"]), fault["msg"])
        raise NoseError(": ".join(part for part in parts if part)) from None


def _json_path(location: Iterable[int | str]) -> str:
    """Format pydantic's location of a fault, as in annotations[3].bbox."""
    path = ""
    for step in location:
        if isinstance(step, int):
            path += f"[{step}]"
        elif step.isidentifier():  # Any other step is no key, but names a member of a union.
            path += f".{step}"
    return path.lstrip(".")
