"""Masks and maps follow by the nearest pixel, so they gain no value but an ignore index that was given."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base import devices
from ..base.devices import from_numpy, upload
from ..base.errors import NoseError
from ..base.sample import Size, describe, size_of
from ..data.in_memory import as_plain_tensor
from ..primitives.trace import Trace
from .borders import as_bits, bits_of
from .columns import Column, Path, Value, describe_key
from .kinds import Kind
from .pieces import Pieces
from .reading import Targets
from .values import mask_like

_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def dense_target(pieces: Pieces, key: Path) -> Column:
    """Warp and mix the semantic masks, or maps such as depth, under `key` as their images were.

    `pieces` has the batch's targets, and how its images were moved and mixed. The result is one stacked
    tensor if `pieces.as_tensors`, and otherwise a list of masks in their original types.
    """
    targets = pieces.targets
    given = targets.columns[key]
    sizes = targets.sizes
    stacked = torch.is_tensor(given) and len(set(sizes)) == 1  # then checking the first checks them all
    masks = [read_mask(given[0], sizes[0], describe_key(key, 0))] if stacked else read_masks(targets, key)
    if len({mask.shape[:-2] for mask in masks}) > 1:
        raise NoseError(
            f'the images differ in the planes of {describe_key(key)}; those of objects are "masks"'
        )
    channels_last = _has_channels_last(given[0], sizes[0])
    is_for_a_loss = pieces.as_tensors and targets.kinds[key] is Kind.MASK
    if is_for_a_loss and channels_last and _is_coloured(given[0]):
        raise NoseError(f"{describe_key(key)} is an RGB picture; turn its colours into class numbers first")

    fill = None if needs_borders(targets, key) else targets.rules.ignore_index
    dtype = _result_type(masks, fill, widened=is_for_a_loss and not torch.is_tensor(given[0]))
    results = masks[0].new_empty((len(sizes), *masks[0].shape[:-2], *pieces.size[::-1]), dtype=dtype)
    _paint_all(given.as_subclass(Tensor) if stacked else masks, pieces.unmixed, fill, results)
    if fill is None:
        pieces.borders.fill(results)
    elif pieces.borders.copies:  # for a map beside this mask
        pieces.borders.mark(results, fill)
    if pieces.mixing and pieces.mixing.effect != "hide":  # a patch that only hides leaves masks as they are
        results = pieces.mixing.apply(as_bits(results)).view(dtype)

    if channels_last:
        results = results.permute(0, 2, 3, 1)
    if pieces.as_tensors:
        return mask_like(given if torch.is_tensor(given) else given[0], results, as_tensor=True)
    return [mask_like(original, results[row], as_tensor=False) for row, original in enumerate(given)]


def needs_borders(targets: Targets, key: Path) -> bool:
    """Return whether the blanks that a warp leaves in the mask at `key` must be filled from nearby pixels.

    They must unless an ignore index can mark them, which needs one to be given, and a mask of integers.
    """
    if targets.rules.ignore_index is None or targets.kinds[key] is Kind.MAP:
        return True
    first = targets.columns[key][0]
    if isinstance(first, np.ndarray):  # which need not be converted to tell
        return first.dtype.kind in "fb"
    dtype = read_mask(first, targets.sizes[0], describe_key(key, 0)).dtype
    return dtype.is_floating_point or dtype == torch.bool


def read_masks(targets: Targets, key: Path) -> list[Tensor]:
    """Return each image's mask as a …×H×W tensor."""
    pairs = zip(targets.columns[key], targets.sizes, strict=True)
    return [read_mask(mask, size, describe_key(key, row)) for row, (mask, size) in enumerate(pairs)]


def read_mask(mask: Value, size: Size, name: str) -> Tensor:
    """Return a mask as a …×H×W tensor, on its own device.

    It must have its image's `size`. `name` is what an error calls it.
    """
    if isinstance(mask, Image.Image) and len(mask.getbands()) > 1:
        raise NoseError(f"{name} is an {mask.mode} picture; turn its colours into class numbers first")
    if isinstance(mask, list | tuple) and mask and torch.is_tensor(mask[0]):
        mask = torch.stack(list(mask))
    try:
        tensor = as_plain_tensor(mask) if isinstance(mask, Tensor) else from_numpy(np.asarray(mask))
    except (TypeError, ValueError):
        raise NoseError(f"{name} must be an array or a PIL image, not this {describe(mask)}") from None
    if not tensor.numel():
        return tensor.reshape(0, *size[::-1])
    if _has_channels_last(mask, size):
        tensor = tensor.permute(2, 0, 1)
    if tensor.ndim < 2 or size_of(tensor) != size:
        raise NoseError(f"{name} is {describe(mask)}, but the image is {size.height}×{size.width}")
    return tensor


def _has_channels_last(mask: Value, size: Size) -> bool:
    """Return whether a mask is an H×W×C array for an image of this size, and cannot also be C×H×W."""
    if not isinstance(mask, np.ndarray) or mask.ndim != 3:
        return False
    shape = size.height, size.width
    return mask.shape[:2] == shape and mask.shape[1:] != shape


def _is_coloured(mask: np.ndarray) -> bool:
    """Return whether an H×W×C mask looks like an RGB picture, and not like planes of zeros and ones."""
    return mask.shape[2] == 3 and mask.dtype == np.uint8 and mask.max() > 1


def _result_type(masks: list[Tensor], fill: int | None, *, widened: bool) -> torch.dtype:
    """Return a dtype that holds all these masks, and `fill`, the ignore index for blank pixels.

    With `widened`, integers always become int64, as losses need.
    """
    dtype, *others = {mask.dtype for mask in masks}
    if others:
        dtype = torch.float32 if any(mask.is_floating_point() for mask in masks) else torch.int64
    if dtype.is_floating_point or dtype == torch.bool:
        return dtype
    fits = fill is None or torch.iinfo(dtype).min <= fill <= torch.iinfo(dtype).max
    return dtype if fits and not widened else torch.int64


def _paint_all(masks: Sequence[Tensor] | Tensor, trace: Trace, fill: int | None, out: Tensor) -> None:
    """Warp each image's …×H×W mask into its row of the contiguous tensor `out`.

    `trace` records how each image was moved. Blank pixels get `fill` or, if that is None, a placeholder.
    """
    if not out.numel():
        return
    if not _suits_numpy(out):
        for row, mask in enumerate(masks):
            paint_piece(mask, trace, row, fill, out[row])
        return
    if isinstance(masks, Tensor):
        arrays = _as_integers(masks, out.dtype)
    else:
        arrays = [_as_integers(mask, out.dtype) for mask in masks]  # type: ignore[assignment]
    results = _as_integers(out, out.dtype)
    for row in range(len(results)):
        _paint_array(arrays[row], trace, row, fill, results[row])


def paint_piece(mask: Tensor, trace: Trace, piece: int, fill: int | None, out: Tensor) -> None:
    """Warp a mask as its image was warped, by the nearest pixel, into `out`, on any device.

    Args:
        mask: The …×H×W mask.
        trace: The record of how each piece (an image, or its part in a mixed image) was moved.
        piece: The row of the trace to follow. Only that piece's rectangle of `out` is written.
        fill: The value of blank pixels. With None they take the mask's first value, to be filled later.
        out: A contiguous …×H×W tensor, of the result's size.
    """
    if not out.numel():
        return
    if _suits_numpy(out):
        _paint_array(_as_integers(mask, out.dtype), trace, piece, fill, _as_integers(out, out.dtype))
        return
    # The host moves each pixel's number, and the device looks those up.
    width, height = size_of(mask)
    origins = np.empty((1, *out.shape[-2:]), np.int32)
    trace.pixels(np.arange(height * width, dtype=np.int32).reshape(1, height, width), piece, -1, origins)
    left, top, right, bottom = trace.frame(piece).astype(int)
    places = upload(origins[0, top:bottom, left:right], out.device)
    window = as_bits(out)[..., top:bottom, left:right]
    pixels = as_bits(mask.to(out.dtype)).flatten(-2)
    window.copy_(pixels[..., places.clamp(min=0)])
    if fill is not None:
        window.masked_fill_(places < 0, bits_of(fill, out.dtype))


def _paint_array(mask: np.ndarray, trace: Trace, piece: int, fill: int | None, out: np.ndarray) -> None:
    """Warp a …×H×W array into `out`, by the moves that row `piece` of the trace records for its image.

    Blank pixels get `fill` or, if that is None, the mask's first value.
    """
    trace.pixels(_planes(mask), piece, int(mask.flat[0]) if fill is None else fill, _planes(out))


def _suits_numpy(tensor: Tensor) -> bool:
    """Return whether NumPy can view this tensor: it is in host memory, and of a type that NumPy has."""
    return devices.on_host(tensor) and tensor.dtype != torch.bfloat16


def _as_integers(tensor: Tensor, dtype: torch.dtype) -> np.ndarray:
    """Convert a tensor to `dtype`, and view its bits as integers, so that one kernel serves all of a size."""
    if tensor.dtype != dtype:
        tensor = tensor.to(dtype)
    array = np.ascontiguousarray(tensor.numpy(force=True))
    return array.view(_INTEGERS[array.itemsize])


def _planes(array: np.ndarray) -> np.ndarray:
    """Reshape a …×H×W array to P×H×W."""
    return array.reshape(-1, *array.shape[-2:])
