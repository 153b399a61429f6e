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
from .augmenters.drawn_face import draw_face
from .recipe import FACE_CATEGORY, FACE_SIZE

if TYPE_CHECKING:
    from torch import Tensor

face_op = partial(batch_op, category=FACE_CATEGORY, image_size=Size(FACE_SIZE, FACE_SIZE), probe=draw_face)

_ADULT_AGE_GROUPS = tuple(AGE_GROUPS)[1:]
# The shipped generator draws only these expressions convincingly.
_DEFAULT_EXPRESSIONS = ("disgusted", "happy", "neutral", "surprised")
# The largest share of a generator's edit that is applied. All of it turns too many faces into someone else.
_MAX_STRENGTH = 0.8


class GeneratorOptions(Settings):
    """The options of an op that runs a generator.

    Attributes:
        weights: A run folder or a file with a generator of your own. "auto" is the shipped one.
    """

    weights: Path | None = None


class ExpressionOptions(GeneratorOptions):
    """The options of `expression`.

    Attributes:
        choices: The expressions that are drawn.
    """

    choices: tuple[str, ...] = Field(default=_DEFAULT_EXPRESSIONS, min_length=1)

    @field_validator("choices")
    @classmethod
    def _require_known_expressions(cls, choices: tuple[str, ...]) -> tuple[str, ...]:
        """Refuse any name that is not one of `EXPRESSIONS`, and suggest what may have been meant."""
        for name in choices:
            if name not in EXPRESSIONS:
                raise ValueError(f"unknown expression {name!r}; {suggest(name, EXPRESSIONS)}")
        return choices


@face_op(limit=None, choices=_ADULT_AGE_GROUPS, options=GeneratorOptions())
def age(faces: Tensor, strengths: Tensor, groups: Sequence[str], options: GeneratorOptions) -> Tensor:
    """Move an aligned face to another age group.

    Args:
        faces: N×3×112×112 uint8 faces.
        strengths: How strongly to edit each face, from 0 to 1.
        groups: Each face's target age group, such as "30-39".
        options: The weights of a generator to use in place of the shipped one, if any.
    """
    from .augmenters.edits import edit_attribute

    return edit_attribute(faces, "age", groups, _MAX_STRENGTH * strengths, options.weights)


@face_op(limit=_MAX_STRENGTH, choices=_DEFAULT_EXPRESSIONS, options=ExpressionOptions())
def expression(faces: Tensor, strengths: Tensor, names: Sequence[str], options: ExpressionOptions) -> Tensor:
    """Give an aligned face another expression.

    Args:
        faces: N×3×112×112 uint8 faces.
        strengths: The share of the generator's edit to apply to each face.
        names: Each face's target expression, such as "happy".
        options: The weights of a generator to use in place of the shipped one, if any.
    """
    from .augmenters.edits import edit_attribute

    return edit_attribute(faces, "expression", names, strengths, options.weights)


@face_op(limit=33, signed=True)
def pose(faces: Tensor, degrees: Tensor, seeds: Sequence[int]) -> Tensor:
    """Turn an aligned face to the left or right.

    Args:
        faces: N×3×112×112 uint8 faces.
        degrees: Each face's angle, which is positive towards the picture's right.
        seeds: Each face's random seed, which this op does not need.
    """
    from .augmenters.edits import turn_heads

    return turn_heads(faces, degrees)
