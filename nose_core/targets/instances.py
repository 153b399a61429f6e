"""Measuring objects by their instance masks, which say more exactly than a box what is left of each."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor

from ..base import devices
from ..primitives.trace import Outlines

_WHOLE = 1 - 1e-6


class Extents(NamedTuple):
    """The tight boxes and the areas, in pixels, of M masks."""

    boxes: np.ndarray
    areas: np.ndarray

    @classmethod
    def of(cls, stacks: Sequence[Tensor]) -> Self:
        """Measure the box (left, top, right, bottom) and the area of every mask in these M×H×W stacks."""
        filled = [stack for stack in stacks if len(stack)]
        if filled and not devices.on_host(filled[0]):
            measures = torch.cat([_measure_on_device(stack) for stack in filled]).cpu().numpy().astype(float)
            return cls(measures[:, :4], measures[:, 4])
        boxes = []
        areas = []
        for stack in filled:
            flags = stack if stack.element_size() == 1 else stack.bool()
            for mask in np.ascontiguousarray(flags.numpy(force=True)).view(np.uint8):
                left, top, width, height = cv2.boundingRect(mask)
                boxes.append((left, top, left + width, top + height))
                areas.append(cv2.countNonZero(mask))
        return cls(np.array(boxes, float).reshape(-1, 4), np.array(areas, float))


def _measure_on_device(masks: Tensor) -> Tensor:
    """Return M×5: the left, top, right, bottom and area of M×H×W masks. An empty one has zeros."""
    flags = masks.bool()
    left, right = _first_and_end(flags.any(dim=1))
    top, bottom = _first_and_end(flags.any(dim=2))
    areas = flags.sum(dim=(1, 2))
    return torch.stack([left, top, right, bottom, areas], dim=1) * (areas > 0)[:, None]


def _first_and_end(flags: Tensor) -> tuple[Tensor, Tensor]:
    """Return the index of the first true flag in each row, and the index after the last."""
    numbers = flags.byte()  # argmax takes no booleans
    return numbers.argmax(dim=1), flags.shape[1] - numbers.flip(1).argmax(dim=1)


def measure_by_masks(outlines: Outlines, first_areas: np.ndarray, moved: Extents) -> Outlines:
    """Correct each augmented object's box, and the share of it that was not cut off, by its instance mask.

    An object that came with an empty mask is still judged by its box.

    Args:
        outlines: What moving the objects' boxes gave: the new `boxes`, the `uncut` shares, and the `growth`,
            which is the area that is left over the original area.
        first_areas: The masks' areas in pixels, before they were moved.
        moved: The masks' boxes and areas afterwards.
    """
    has_mask = first_areas > 0
    zoom = outlines.growth / outlines.uncut.clip(1e-9)
    uncut = (moved.areas / (first_areas * zoom).clip(1e-9)).clip(max=1)
    # Resampling changes a mask's area a little, even if none of it is cut off.
    uncut = np.where(outlines.uncut > _WHOLE, moved.areas > 0, uncut)
    return outlines._replace(
        boxes=np.where(has_mask[:, None], moved.boxes, outlines.boxes),
        uncut=np.where(has_mask, uncut, outlines.uncut),
    )
