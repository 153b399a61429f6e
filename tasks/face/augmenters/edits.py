"""The three edits, on batches of aligned N×3×112×112 uint8 faces."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nose_core.base.devices import upload

from ..recipe import SIDE
from .conditions import CONDITIONS, Attribute
from .head import Head, render
from .stored import load_generator, load_landmarks


def turn(faces: Tensor, degrees: Tensor) -> Tensor:
    with torch.autocast(faces.device.type, enabled=False):
        head = _head(faces)
        return render(faces, head, head.turned(degrees.deg2rad()[:, None, None]))


def generate(
    faces: Tensor, attribute: Attribute, targets: Sequence[str], strengths: Tensor, weights: Path | None
) -> Tensor:
    generator = load_generator(attribute, weights, faces.device)
    conditions = upload(np.stack([CONDITIONS[attribute][name] for name in targets]), faces.device)
    with torch.autocast(faces.device.type, enabled=False):
        # The generators know only faces that look more or less ahead, and would paint a profile wrongly.
        strength = strengths[:, None, None] * _head(faces).frontality
        # Contempt is one-sided, which action units cannot say.
        one_side = torch.linspace(-10, 10, SIDE, device=faces.device).sigmoid()
        one_sided = upload(np.array(targets) == "contemptuous", faces.device)
        strength = torch.where(one_sided[:, None, None], strength * one_side, strength)
        return generator.edited(faces, conditions, strength[:, None])


def _head(faces: Tensor) -> Head:
    return Head.fit(*load_landmarks(faces.device)(faces))
