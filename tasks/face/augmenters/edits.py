"""The edits behind `pose`, `age` and `expression`, on batches of aligned N×3×112×112 uint8 faces."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nose_core.base.devices import upload

from ..recipe import FACE_SIZE
from .conditions import CONDITIONS, Attribute
from .head import Head, render
from .stored import load_generator, load_landmarks


def turn_heads(faces: Tensor, degrees: Tensor) -> Tensor:
    """Turn each face by its angle, where a positive one is towards the picture's right."""
    with torch.autocast(faces.device.type, enabled=False):
        head = _fit_head(faces)
        radians = degrees.deg2rad()[:, None, None]
        return render(faces, before=head, after=head.turn(radians))


def edit_attribute(
    faces: Tensor, attribute: Attribute, targets: Sequence[str], strengths: Tensor, weights: Path | None
) -> Tensor:
    """Move each face towards its target age group or expression.

    `strengths` is the share of each edit to apply. `weights` names a generator to replace the shipped one.
    """
    device = faces.device
    generator = load_generator(attribute, weights, device)
    vectors = np.stack([CONDITIONS[attribute][name] for name in targets])
    conditions = upload(vectors, device)
    with torch.autocast(device.type, enabled=False):
        # The generators know only faces that look more or less ahead, and would paint a profile wrongly.
        strength = strengths[:, None, None] * _fit_head(faces).frontality
        # Contempt is one-sided, which action units cannot express, so fade that edit out towards the left.
        right_half = torch.linspace(-10, 10, FACE_SIZE, device=device).sigmoid()
        is_contempt = upload(np.array(targets) == "contemptuous", device)
        strength = torch.where(is_contempt[:, None, None], strength * right_half, strength)
        return generator.edit_faces(faces, conditions, strength[:, None])


def _fit_head(faces: Tensor) -> Head:
    landmark_network = load_landmarks(faces.device)
    landmarks, profile_log_odds = landmark_network(faces)
    return Head.fit(landmarks, profile_log_odds)
