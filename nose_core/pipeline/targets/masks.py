"""Masks follow by the nearest pixel, so they gain no values but the one that fills what is uncovered."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...base import devices
from ...base.compiled import compiled
from ...base.devices import from_numpy, upload
from ...base.errors import NoseError
from ...base.sample import Size, describe, size_of

Origins = tuple[np.ndarray, int, int]  # what `Trace.origins` gives
_SAME_WIDTH = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def read_mask(mask: Any, size: Size, name: str) -> Tensor:
    """…×H×W, on its own device."""
    if isinstance(mask, Image.Image) and len(mask.getbands()) > 1:
        raise NoseError(f"{name} is an {mask.mode} picture; turn its colours into class numbers first")
    if isinstance(mask, list | tuple) and mask and torch.is_tensor(mask[0]):
        mask = torch.stack(list(mask))
    tensor = mask.as_subclass(Tensor) if torch.is_tensor(mask) else from_numpy(np.array(mask, copy=None))
    if not tensor.numel():
        return tensor.reshape(0, *size[::-1])
    if has_channels_last(mask, size):
        tensor = tensor.permute(2, 0, 1)
    if tensor.ndim < 2 or size_of(tensor) != size:
        raise NoseError(f"{name} is {describe(mask)}, but the image is {size.height}×{size.width}")
    return tensor


def has_channels_last(mask: Any, size: Size) -> bool:
    return isinstance(mask, np.ndarray) and mask.ndim == 3 and mask.shape[:2] == size[::-1] != mask.shape[1:]


def type_and_fill(mask: Tensor, ignore_index: int, widened: bool) -> tuple[torch.dtype, int]:
    """Of a semantic mask's result. Flags and floats have no room for an ignore index, and get 0."""
    if mask.is_floating_point() or mask.dtype == torch.bool:
        return mask.dtype, 0
    fits = torch.iinfo(mask.dtype).min <= ignore_index <= torch.iinfo(mask.dtype).max
    return mask.dtype if fits and not widened else torch.int64, ignore_index


def paint(mask: Tensor, origins: Origins, fill: int, out: Tensor) -> None:
    """Into the part of a contiguous …×H×W tensor that the origins cover."""
    indices, left, top = origins
    if not out.numel():
        return
    if devices.on_host(out):
        whole = _SAME_WIDTH[out.element_size()]  # so that one kernel serves all types of a width
        results = out.view(whole).view(-1, *out.shape[-2:]).numpy()
        planes = mask.to(out.dtype).contiguous().view(whole).numpy().reshape(len(results), -1)
        _gather(planes, indices, np.array(fill).astype(results.dtype)[()], left, top, results)
    else:
        places, window = (
            upload(indices, out.device),
            out[..., top : top + len(indices), left : left + indices.shape[1]],
        )
        window.copy_(mask.flatten(-2)[..., places.clamp(min=0)]).masked_fill_(places < 0, fill)


@compiled
def _gather(planes: np.ndarray, indices: np.ndarray, fill: int, left: int, top: int, out: np.ndarray) -> None:
    for plane in range(len(out)):
        values = planes[plane]
        for y in range(len(indices)):
            places, line = indices[y], out[plane, top + y, left:]
            for x in range(len(places)):
                line[x] = values[np.uint32(places[x])] if places[x] >= 0 else fill
