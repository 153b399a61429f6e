"""Targets' values as users hold them: tensors, torchvision's tv_tensors, arrays, PIL images and lists."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base.devices import upload
from ..base.errors import NoseError
from ..base.sample import Size, describe
from ..data.in_memory import as_plain_tensor
from .columns import Column, Value, split

MOST_NORMALIZED = 2  # coordinates from 0 to 1 may overhang their image
TINY_IMAGE = 8  # pixels on a side, at which small coordinates are no sign of normalised ones


def to_floats(value: Value, name: str) -> np.ndarray:
    """Copy a tensor, an array or a list into a float64 array. `name` is what an error calls the value."""
    plain = as_plain_tensor(value).numpy(force=True) if isinstance(value, Tensor) else value
    try:
        return np.array(plain, np.float64)
    except (TypeError, ValueError):
        raise NoseError(f"{name} must be an array of numbers, not this {describe(value)}") from None


def require_pixels(coordinates: np.ndarray, name: str, size: Size) -> None:
    """Refuse coordinates that seem to run from 0 to 1, and not to be pixels of an image of this size."""
    values = np.abs(coordinates)
    if min(size) <= TINY_IMAGE or (values > MOST_NORMALIZED).any():
        return
    if ((values > 0) & (values < 1)).any():
        raise NoseError(f"{name} must be in pixels, but all lie from 0 to 1; multiply by the image's size")


def coordinates_like(original: Value, values: np.ndarray, size: Size, *, as_tensor: bool) -> Value:
    """Return new coordinates in the original's type, or as a tensor, for an image of this size.

    Whole numbers come back as float32, since a warp leaves them between pixels.
    """
    if torch.is_tensor(original):
        floats = values if original.dtype == torch.float64 else values.astype(np.float32)
        return _wrap_like(original, upload(floats, original.device), size)
    if as_tensor:
        return torch.from_numpy(values.astype(np.float32))
    is_float = isinstance(original, np.ndarray) and original.dtype.kind == "f"
    return values.astype(original.dtype if is_float else np.float32)


def mask_like(original: Value, mask: Tensor, *, as_tensor: bool) -> Value:
    """Return a new mask in the original's type, or as a tensor."""
    if torch.is_tensor(original):
        return mask.as_subclass(type(original))
    if as_tensor:
        return mask
    if not isinstance(original, Image.Image):
        return mask.numpy()
    if mask.dtype == torch.int64:  # which Pillow has no mode for
        mask = mask.int()
    picture = Image.fromarray(mask.numpy())
    if original.mode == "P" and picture.mode == "L":
        picture.putpalette(original.getpalette() or [])
    return picture


def _wrap_like(original: Tensor, tensor: Tensor, size: Size) -> Tensor:
    """Give a new tensor the original's tv_tensor class and format, with this canvas size."""
    if type(original) is Tensor:
        return tensor
    wrapped = with_class_of(original, tensor)
    vars(wrapped).update(canvas_size=(size.height, size.width))
    return wrapped


def with_class_of(original: Tensor, tensor: Tensor) -> Tensor:
    """Give a tensor the original's tv_tensor class and attributes, such as the format of its boxes."""
    wrapped = tensor.as_subclass(type(original))
    vars(wrapped).update(vars(original))
    return wrapped


def take(column: Column, chosen: np.ndarray, counts: Sequence[int], *, as_tensor: bool) -> list[Value]:
    """Select values of a per-object field, such as classes, and group them by augmented image.

    Args:
        column: For each original image, a value for each of its objects.
        chosen: The objects to take, by their numbers among all of the batch's.
        counts: How many of the chosen objects go to each augmented image, in order.
        as_tensor: Whether numbers become tensors. If not, values keep the type that they came in.
    """
    filled = [values for values in column if len(values)]  # an empty one may be of any type
    if not filled:  # Prefer an empty tensor to an empty list, since it has a type and a device.
        tensors = [values for values in column if torch.is_tensor(values)]
        filled = tensors[:1] if tensors else column[:1]
    if any(torch.is_tensor(values) for values in filled):
        joined = torch.cat([torch.as_tensor(values) for values in filled]).as_subclass(Tensor)
        return list(joined[upload(chosen, joined.device)].split(list(counts)))

    flat = [value for values in filled for value in values]
    is_array = isinstance(filled[0], np.ndarray)
    are_numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in flat)
    if not is_array and not (as_tensor and are_numbers):
        return [[flat[number] for number in own] for own in split(chosen, counts)]

    array = np.concatenate(filled)[chosen] if flat or is_array else chosen
    if as_tensor and array.dtype.kind in "biuf":
        return list(torch.from_numpy(array).split(list(counts)))
    return split(array, counts)
