"""The ops that edit a face itself. Every use of the registry loads this, so PyTorch waits until one runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from nose_core.base.errors import suggest
from nose_core.base.sample import Size
from nose_core.ops.define import batch_op
from nose_core.settings import Settings

from .augmenters.conditions import AGE_GROUPS, EXPRESSIONS
from .augmenters.drawn_face import drawn_face
from .recipe import FACE, SIDE

if TYPE_CHECKING:
    from torch import Tensor

face_op = partial(batch_op, category=FACE, image_size=Size(SIDE, SIDE), probe=drawn_face)
_ADULTS = tuple(AGE_GROUPS)[1:]
_CONVINCING = ("disgusted", "happy", "neutral", "surprised")  # of the generator that ships
_STRONGEST = 0.8  # of a generator's edit: all of it changes too many faces into someone else


class GeneratorOptions(Settings):
    weights: Path | None = None  # in place of those that ship


class ExpressionOptions(GeneratorOptions):
    choices: tuple[str, ...] = Field(default=_CONVINCING, min_length=1)

    @field_validator("choices")
    @classmethod
    def _known(cls, choices: tuple[str, ...]) -> tuple[str, ...]:
        for name in set(choices) - set(EXPRESSIONS):
            raise ValueError(f"unknown expression {name!r}; {suggest(name, EXPRESSIONS)}")
        return choices


@face_op(limit=None, choices=_ADULTS, options=GeneratorOptions())
def age(faces: Tensor, strengths: Tensor, groups: Sequence[str], options: GeneratorOptions) -> Tensor:
    """Move an aligned face to another age group."""
    from .augmenters.edits import generate

    return generate(faces, "age", groups, _STRONGEST * strengths, options.weights)


@face_op(limit=_STRONGEST, choices=_CONVINCING, options=ExpressionOptions())
def expression(faces: Tensor, strengths: Tensor, names: Sequence[str], options: ExpressionOptions) -> Tensor:
    """Give an aligned face another expression."""
    from .augmenters.edits import generate

    return generate(faces, "expression", names, strengths, options.weights)


@face_op(limit=33, signed=True)
def pose(faces: Tensor, degrees: Tensor, seeds: Sequence[int]) -> Tensor:
    """Turn an aligned face to the left or right."""
    from .augmenters.edits import turn

    return turn(faces, degrees)
