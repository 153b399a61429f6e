"""The ops that edit a face itself. Every use of the registry loads this, so PyTorch waits until one runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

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
_STRONGEST = 0.75  # of a generator's edit: all of it changes too many faces into someone else


class GeneratorOptions(Settings):
    weights: Path | None = None  # in place of those that ship


@face_op(limit=None, choices=_ADULTS, options=GeneratorOptions())
def age(faces: Tensor, strengths: Tensor, groups: Sequence[str], options: GeneratorOptions) -> Tensor:
    """Move an aligned face to another age group."""
    from .augmenters.edits import generate

    return generate(faces, "age", groups, _STRONGEST * strengths, options.weights)


@face_op(limit=_STRONGEST, choices=tuple(EXPRESSIONS), options=GeneratorOptions())
def expression(faces: Tensor, strengths: Tensor, names: Sequence[str], options: GeneratorOptions) -> Tensor:
    """Give an aligned face one of eight expressions."""
    from .augmenters.edits import generate

    return generate(faces, "expression", names, strengths, options.weights)


@face_op(limit=45, signed=True)
def pose(faces: Tensor, degrees: Tensor, seeds: Sequence[int]) -> Tensor:
    """Turn an aligned face to the left or right."""
    from .augmenters.edits import turn

    return turn(faces, degrees)
