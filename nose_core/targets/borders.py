"""Filling what a warp uncovers with pixels that it kept, so that a mask needs no value for "nothing".

The image and its masks copy the same pixels, so what a mask says stays true of the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from ..base import devices
from ..base.devices import upload
from ..base.sample import Size
from ..primitives.trace import Trace
from .border_kernels import copy_pixels, find_origins

_MARGIN = np.array([-1, -1, 2, 2])  # round a box, for its blurred edge and for rounding down
_EDGE = np.ones((5, 5), np.uint8)  # each warp may blend one more pixel with the blank
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass(frozen=True)
class Borders:
    """A plan for filling the blank borders of a batch.

    Attributes:
        copies: By row of the batch, the flat indices of the blank pixels and of the pixels that fill them.
    """

    copies: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, trace: Trace, sizes: Sequence[Size], result: Size, objects: Sequence[np.ndarray] | None
    ) -> Self:
        """Choose the pixels that will fill the blank borders which warps left in a batch.

        Args:
            trace: How each image was moved.
            sizes: The images' sizes before they were moved.
            result: Their size afterwards.
            objects: Each result's M×4 boxes, or None if there are no objects or keypoints. A reflection
                would show those a second time with no label, so the background is stretched instead.
        """
        copies = {}
        [rows] = trace.may_uncover(result).nonzero()
        for row in rows.tolist():
            kept = cv2.erode(trace.covered(row, sizes[row], result), _EDGE)
            if cv2.countNonZero(kept) in (0, kept.size):
                continue
            usable = kept if objects is None else _background(kept, objects[row])
            copies[row] = find_origins(kept, usable, objects is None)
        return cls(copies)

    def fill(self, batch: Tensor) -> None:
        """Fill the blank borders that warps left in contiguous N×…×H×W images or masks, in place.

        In each row of the batch, the pixels at the flat indices `origins` are copied to those at `places`.
        """
        if not self.copies:
            return
        planes = as_bits(batch).view(batch.shape[0], -1, batch.shape[-2] * batch.shape[-1])
        for row, (places, origins) in self.copies.items():
            if devices.on_host(batch):
                copy_pixels(planes.numpy()[row], places, origins)
            else:
                values = planes[row].index_select(1, upload(origins, batch.device))
                planes[row].index_copy_(1, upload(places, batch.device), values)

    def mark(self, masks: Tensor, ignore_index: int) -> None:
        """Write the ignore index into contiguous N×…×H×W masks, wherever `fill` writes into their images."""
        planes = as_bits(masks).view(masks.shape[0], -1, masks.shape[-2] * masks.shape[-1])
        value = bits_of(ignore_index, masks.dtype)
        for row, (places, _) in self.copies.items():
            planes[row].index_fill_(1, upload(places.astype(np.int64), masks.device), value)


def as_bits(values: Tensor) -> Tensor:
    """View values as integers of the same width, since PyTorch cannot index some types, such as uint16."""
    return values.view(_BITS[values.element_size()])


def bits_of(value: int, dtype: torch.dtype) -> int:
    """Return what `as_bits` makes of this value in a tensor of this type."""
    return int(as_bits(torch.tensor([value], dtype=dtype)))


def _background(kept: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return a copy of the H×W flags `kept`, cleared inside the boxes; or `kept`, if that would clear all."""
    background = kept.copy()
    for left, top, right, bottom in (np.nan_to_num(boxes) + _MARGIN).clip(0).astype(int):
        background[top:bottom, left:right] = 0
    return background if background.any() else kept
