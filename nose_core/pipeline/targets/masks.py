"""Masks follow by the nearest pixel, so they gain no values but the one that fills what is uncovered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...base import devices
from ...base.devices import from_numpy, upload
from ...base.errors import NoseError
from ...base.sample import Size, describe, size_of
from ...primitives.trace import Trace
from .columns import Path, label
from .pieces import Pieces
from .reading import Targets
from .values import mask_like


def semantic_masks(pieces: Pieces, key: Path) -> Any:
    given, sizes = pieces.targets.columns[key], pieces.targets.sizes
    stacked = torch.is_tensor(given) and len(set(sizes)) == 1  # so that the first speaks for them all
    masks = [read_mask(given[0], sizes[0], label(key, 0))] if stacked else read_masks(pieces.targets, key)
    if len({mask.shape[:-2] for mask in masks}) > 1:
        raise NoseError(f'the images differ in the planes of {label(key)}; those of objects are "masks"')
    widened = pieces.as_tensors and not torch.is_tensor(given[0])  # to what losses take
    if pieces.as_tensors and _has_channels_last(given[0], sizes[0]) and _is_coloured(given[0]):
        raise NoseError(f"{label(key)} is an RGB picture; turn its colours into class numbers first")
    dtype, fill = _type_and_fill(masks, pieces.rules.ignore_index, widened)
    results = masks[0].new_empty((len(sizes), *masks[0].shape[:-2], *pieces.size[::-1]), dtype=dtype)
    paint(given.as_subclass(Tensor) if stacked else masks, pieces, fill, results)
    if _has_channels_last(given[0], sizes[0]):
        results = results.permute(0, 2, 3, 1)
    if pieces.as_tensors:
        return mask_like(given if torch.is_tensor(given) else given[0], results, True)
    return [mask_like(original, result, False) for original, result in zip(given, results, strict=True)]


def read_masks(targets: Targets, key: Path) -> list[Tensor]:
    pairs = zip(targets.columns[key], targets.sizes, strict=True)
    return [read_mask(mask, size, label(key, row)) for row, (mask, size) in enumerate(pairs)]


def read_mask(mask: Any, size: Size, name: str) -> Tensor:
    """…×H×W, on its own device."""
    if isinstance(mask, Image.Image) and len(mask.getbands()) > 1:
        raise NoseError(f"{name} is an {mask.mode} picture; turn its colours into class numbers first")
    if isinstance(mask, list | tuple) and mask and torch.is_tensor(mask[0]):
        mask = torch.stack(list(mask))
    try:
        tensor = mask.as_subclass(Tensor) if torch.is_tensor(mask) else from_numpy(np.asarray(mask))
    except (TypeError, ValueError):
        raise NoseError(f"{name} must be an array or a PIL image, not this {describe(mask)}") from None
    if not tensor.numel():
        return tensor.reshape(0, *size[::-1])
    if _has_channels_last(mask, size):
        tensor = tensor.permute(2, 0, 1)
    if tensor.ndim < 2 or size_of(tensor) != size:
        raise NoseError(f"{name} is {describe(mask)}, but the image is {size.height}×{size.width}")
    return tensor


def _has_channels_last(mask: Any, size: Size) -> bool:
    return isinstance(mask, np.ndarray) and mask.ndim == 3 and mask.shape[:2] == size[::-1] != mask.shape[1:]


def _is_coloured(mask: np.ndarray) -> bool:
    return mask.shape[2] == 3 and mask.dtype == np.uint8 and mask.max() > 1


def _type_and_fill(masks: list[Tensor], ignore_index: int, widened: bool) -> tuple[torch.dtype, int]:
    """Of semantic masks' results. Flags and floats have no room for an ignore index, and get 0."""
    dtype, *others = {mask.dtype for mask in masks}
    if others:
        dtype = torch.float32 if any(mask.is_floating_point() for mask in masks) else torch.int64
    if dtype.is_floating_point or dtype == torch.bool:
        return dtype, 0
    fits = torch.iinfo(dtype).min <= ignore_index <= torch.iinfo(dtype).max
    return dtype if fits and not widened else torch.int64, ignore_index


def paint(masks: Sequence[Tensor] | Tensor, pieces: Pieces, fill: int, out: Tensor) -> None:
    """Each image's …×H×W mask into the contiguous results that have a piece of it."""
    if not out.numel():
        return
    if not _suits_numpy(out):
        for piece, source in enumerate(pieces.sources.tolist()):
            paint_piece(masks[source], pieces.trace, piece, fill, out[piece // pieces.in_a_result])
        return
    results = _as_integers(out).reshape(len(out), -1, *out.shape[-2:])
    arrays = (
        _as_integers(masks.to(out.dtype))
        if torch.is_tensor(masks)
        else [_as_integers(mask.to(out.dtype)) for mask in masks]
    )
    for piece, source in enumerate(pieces.sources.tolist()):
        pieces.trace.pixels(_planes(arrays[source]), piece, fill, results[piece // pieces.in_a_result])


def paint_piece(mask: Tensor, trace: Trace, piece: int, fill: int, out: Tensor) -> None:
    """Into the piece's frame of a contiguous …×H×W tensor, on any device."""
    if not out.numel():
        return
    if _suits_numpy(out):
        trace.pixels(_planes(_as_integers(mask.to(out.dtype))), piece, fill, _planes(_as_integers(out)))
        return
    # The host moves each pixel's number, and the device looks those up.
    (width, height), origins = size_of(mask), np.empty((1, *out.shape[-2:]), np.int32)
    trace.pixels(np.arange(height * width, dtype=np.int32).reshape(1, height, width), piece, -1, origins)
    left, top, right, bottom = trace.frame(piece).astype(int)
    places, window = upload(origins[0, top:bottom, left:right], out.device), out[..., top:bottom, left:right]
    window.copy_(mask.flatten(-2)[..., places.clamp(min=0)]).masked_fill_(places < 0, fill)


def _suits_numpy(tensor: Tensor) -> bool:
    return devices.on_host(tensor) and tensor.dtype != torch.bfloat16


def _as_integers(tensor: Tensor) -> np.ndarray:
    """So that one kernel serves all types of a width."""
    return np.ascontiguousarray(tensor.numpy(force=True)).view(f"i{tensor.element_size()}")


def _planes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, *array.shape[-2:])
