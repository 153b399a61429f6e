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
    """Redraw aligned N×3×112×112 uint8 faces with each head turned sideways by its angle in `degrees`.

    A positive angle turns it towards the picture's right.
    """
    with torch.autocast(faces.device.type, enabled=False):
        head = _fit_head(faces)
        radians = degrees.deg2rad()[:, None, None]
        return render(faces, before=head, after=head.turn(radians))


def edit_attribute(
    faces: Tensor, attribute: Attribute, targets: Sequence[str], strengths: Tensor, weights: Path | None
) -> Tensor:
    """Return the faces, each edited by a GAN's generator towards its target age group or expression.

    Args:
        faces: Aligned N×3×112×112 uint8 faces.
        attribute: What to edit: "age" or "expression".
        targets: Each face's target, such as "30-39" or "happy".
        strengths: The share of each face's edit to apply, from 0 to 1.
        weights: The file or run folder of a generator, or None for the shipped one.
    """
    device = faces.device
    generator = load_generator(attribute, weights, device)
    vectors = np.stack([CONDITIONS[attribute][name] for name in targets])
    conditions = upload(vectors, device)
    with torch.autocast(device.type, enabled=False):
        # The generators know only faces that look more or less ahead, and would paint a profile wrongly.
        strength = strengths[:, None, None] * _fit_head(faces).frontality
        # Contempt is one-sided, which a condition vector cannot say, so fade that edit out to the left.
        right_half = torch.linspace(-10, 10, FACE_SIZE, device=device).sigmoid()
        is_contempt = upload(np.array(targets) == "contemptuous", device)
        strength = torch.where(is_contempt[:, None, None], strength * right_half, strength)
        return generator.edit_faces(faces, conditions, strength[:, None])


def _fit_head(faces: Tensor) -> Head:
    """Find the landmarks of aligned faces, and return the pose of a 3D head fitted to each."""
    landmark_network = load_landmarks(faces.device)
    landmarks, profile_log_odds = landmark_network(faces)
    return Head.fit(landmarks, profile_log_odds)
