"""JSON label files are checked against a model, and a fault is named by its path in the file."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from nose_core.base.errors import NoseError

from .lines import MAX_COORDINATE, MAX_POINTS

T = TypeVar("T")
Many = Annotated[list[T], Field(fail_fast=True)]
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Outline = Annotated[list[Coordinate], Field(max_length=2 * MAX_POINTS, fail_fast=True)]
Points = Annotated[list[tuple[Coordinate, Coordinate]], Field(max_length=MAX_POINTS, fail_fast=True)]
Polygon = Annotated[Points, Field(min_length=3)]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


def validated(kind: TypeAdapter[T], text: str, place: str) -> T:
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        fault = max(error.errors(include_input=False), key=lambda fault: len(fault["loc"]))
        # A step that is no key names the member of a union that came nearest.
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{step}" * step.isidentifier()
            for step in fault["loc"]
        )
        key = "".join(steps).lstrip(".")
        raise NoseError(": ".join(filter(None, (place, key, fault["msg"])))) from None
