"""Labels that describe a whole image, as the floats that can be mixed."""

import numpy as np
import torch
from torch import Tensor

from ..base import devices
from ..base.devices import upload
from ..base.errors import NoseError
from ..base.sample import describe
from .columns import Column

_ROUNDING = 1e-3


def soft_labels(labels: Column, count: int, classes: int | None, device: torch.device) -> Tensor:
    """Check the labels of `count` images, and return them as floats on the device.

    Class numbers become one-hot rows, `classes` wide. Any other labels keep their shape.
    """
    labels = as_one_tensor(labels)
    width = labels.shape[1] if labels.ndim == 2 else 1
    are_integers = not labels.is_floating_point() and labels.dtype != torch.bool
    are_class_numbers = are_integers and width == 1 and classes != 1
    has_width = are_class_numbers or classes in (None, width)
    if labels.ndim not in (1, 2) or len(labels) != count or not has_width:
        raise NoseError(
            f"labels must be {count} whole class numbers, or {count}×{classes or 'classes'} soft targets, "
            f"not {describe(labels)}. Values to regress are floats, with no num_classes"
        )
    if are_class_numbers:
        return _one_hot(labels, classes, device)
    if classes:
        _require_probabilities(labels.float())
    return upload(labels.float(), device)


def _one_hot(labels: Tensor, classes: int | None, device: torch.device) -> Tensor:
    """Turn N class numbers into N×classes one-hot floats on the device."""
    if classes is None:
        raise NoseError("pass num_classes=N to Augment, which sets the width of the targets; 1 for one logit")
    count = len(labels)
    # Reading labels off a GPU would wait for it. There a wrong one fails an assertion, as in any loss.
    if devices.on_host(labels):
        values = labels.numpy().ravel().astype(np.int64)
        if not 0 <= values.min() <= values.max() < classes:
            raise NoseError(
                f"labels run from {values.min()} to {values.max()}, but with num_classes={classes} "
                f"they must be from 0 to {classes - 1}"
            )
        if device.type == "cpu":
            rows = np.zeros((count, classes), np.float32)
            rows[np.arange(count), values] = 1
            return torch.from_numpy(rows)
    places = upload(labels, device).long().reshape(count, 1)
    return torch.zeros(count, classes, device=device).scatter_(1, places, 1)


def as_one_tensor(labels: Column) -> Tensor:
    """Return a batch's labels as one tensor, from a tensor, an array or a list."""
    if torch.is_tensor(labels):
        return labels
    try:
        if all(torch.is_tensor(label) for label in labels):
            return torch.stack(list(labels))
        return torch.tensor(np.array(labels))
    except (TypeError, ValueError, RuntimeError):
        raise NoseError("labels must be class numbers, counting from 0; number any names first") from None


def _require_probabilities(rows: Tensor) -> None:
    """Refuse values outside 0 to 1. This waits for a device, but no loss would object to logits."""
    least, most = torch.stack([rows.min(), rows.max()]).tolist()
    if not -_ROUNDING <= least <= most <= 1 + _ROUNDING:
        raise NoseError(
            f"soft labels must be from 0 to 1, but these run from {least:.3g} to {most:.3g}; "
            "for logits, pass logits.softmax(dim=1), and for values to regress, no num_classes"
        )
