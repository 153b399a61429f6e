"""Targets' values as users hold them: tensors, torchvision's tv_tensors, arrays, PIL images and lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...base.errors import NoseError
from ...base.sample import Size, describe

MOST_NORMALIZED = 2  # coordinates from 0 to 1 may overhang their image
TINY_IMAGE = 8  # pixels on a side, at which small coordinates are no sign of normalised ones


def numbers(value: Any, name: str) -> np.ndarray:
    try:
        return np.array(
            value.as_subclass(Tensor).numpy(force=True) if torch.is_tensor(value) else value, np.float64
        )
    except (TypeError, ValueError):
        raise NoseError(f"{name} must be an array of numbers, not this {describe(value)}") from None


def require_pixels(coordinates: np.ndarray, name: str, size: Size) -> None:
    values = np.abs(coordinates)
    if (
        not (values > MOST_NORMALIZED).any()
        and ((values > 0) & (values < 1)).any()
        and min(size) > TINY_IMAGE
    ):
        raise NoseError(f"{name} must be in pixels, but all lie from 0 to 1; multiply by the image's size")


def coordinates_like(original: Any, values: np.ndarray, size: Size, as_tensor: bool) -> Any:
    """Whole numbers come back as float32, since a warp leaves them between pixels."""
    if not torch.is_tensor(original):
        is_float = isinstance(original, np.ndarray) and original.dtype.kind == "f" and not as_tensor
        values = values.astype(original.dtype if is_float else np.float32)
        return torch.from_numpy(values) if as_tensor else values
    tensor = torch.from_numpy(values if original.dtype == torch.float64 else values.astype(np.float32))
    return _same_type(original, tensor.to(original.device), size)


def mask_like(original: Any, mask: Tensor, as_tensor: bool) -> Any:
    if torch.is_tensor(original):
        return mask.as_subclass(type(original))
    if as_tensor:
        return mask
    if not isinstance(original, Image.Image):
        return mask.numpy()
    picture = Image.fromarray((mask.int() if mask.dtype == torch.int64 else mask).numpy())
    if original.mode == "P" and picture.mode == "L":
        picture.putpalette(original.getpalette() or [])
    return picture


def _same_type(original: Tensor, tensor: Tensor, size: Size) -> Tensor:
    if type(original) is Tensor:
        return tensor
    wrapped = tensor.as_subclass(type(original))
    vars(wrapped).update(vars(original), canvas_size=(size.height, size.width))
    return wrapped


def take(values: Sequence[Any], chosen: np.ndarray, counts: Sequence[int], as_tensor: bool) -> list[Any]:
    """Of all images' objects' values, those chosen, shared out among the images by these counts."""
    filled = [value for value in values if len(value)] or values[:1]  # an empty one may be of any type
    if any(map(torch.is_tensor, filled)):
        joined = torch.cat(list(map(torch.as_tensor, filled))).as_subclass(Tensor)
        return list(joined[torch.from_numpy(chosen).to(joined.device)].split(list(counts)))
    flat, ends = [each for value in filled for each in value], np.cumsum(counts)
    are_numbers = all(isinstance(each, int | float | np.number | np.bool_) for each in flat)
    if not isinstance(filled[0], np.ndarray) and not (as_tensor and are_numbers):
        return [[flat[n] for n in part] for part in np.split(chosen, ends[:-1])]
    array = np.concatenate(filled)[chosen] if flat or isinstance(filled[0], np.ndarray) else chosen
    if as_tensor and array.dtype.kind in "biuf":
        return list(torch.from_numpy(array).split(list(counts)))
    return np.split(array, ends[:-1])
