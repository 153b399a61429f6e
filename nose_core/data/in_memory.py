"""Images as users hold them: PIL images, arrays and tensors, grey or colour."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base.devices import from_numpy
from ..base.errors import NoseError
from ..base.sample import describe
from .pixels import evident_range, flatten, to_8_bits
from .settings import DEFAULTS, TOP_BITS, ImageSettings

_OVERSHOOT = 0.25  # bicubic resizing leaves 0..1 by a little, and normalising by far more
_NOT_FLOATS = "Normalising comes after augmenting: use PILToTensor() in place of ToTensor() and Normalize()"


Batch = Tensor | list[Tensor]  # N×3×H×W uint8, or images of 3×H×W while their sizes differ


class Images(NamedTuple):
    """A batch in the form that ops take, and what is needed to hand it back as it came."""

    batch: Batch
    grey: bool

    @classmethod
    def of(cls, images: Any, settings: ImageSettings = DEFAULTS) -> Self:
        """From an N×C×H×W uint8 tensor, or a list of single images of any sizes."""
        if isinstance(images, cls):
            return images
        if isinstance(images, list | tuple) and images:
            singles = [_as_tensor(image, settings) for image in images]
            grey = all(len(image) == 1 for image in singles)
            return cls(stack_if_alike([image.expand(3, -1, -1) for image in singles]), grey)
        _check_batch(images)
        images, grey = images.as_subclass(torch.Tensor), images.shape[1] == 1
        return cls(images.expand(-1, 3, -1, -1) if grey else images, grey)


def stack_if_alike(images: Sequence[Tensor]) -> Batch:
    if len({image.shape for image in images}) > 1:
        return list(images)
    if images[0].stride(0) == 1:  # the channels stay last, so that this is a plain copy
        return torch.stack([image.permute(1, 2, 0) for image in images]).permute(0, 3, 1, 2)
    return torch.stack(list(images))


def is_one_image(value: Any) -> bool:
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) in (2, 3)


def as_array(image: Any, settings: ImageSettings = DEFAULTS) -> np.ndarray:
    """H×W×1 or H×W×3 uint8, from a PIL image, an H×W×C array or a C×H×W tensor; floats run from 0 to 1."""
    if isinstance(image, Image.Image):
        array = _from_pil(image, settings)
    elif torch.is_tensor(image) and image.ndim in (2, 3):
        array = (image.permute(1, 2, 0) if image.ndim == 3 else image).numpy(force=True)
    else:
        array = image
    has_pixels = isinstance(array, np.ndarray) and array.size and array.ndim >= 2
    if not has_pixels or array.shape[2:] not in ((), (1,), (3,)):
        raise NoseError(
            "an image must be a PIL image, an H×W×C array or a C×H×W tensor, with 1 or 3 channels, "
            f"not {describe(image)}"
        )
    from_0_to_1 = array.dtype.kind == "f" and -_OVERSHOOT <= array.min() <= array.max() <= 1 + _OVERSHOOT
    # A run's own range holds, but not for floats that were plainly scaled down from it.
    span = settings.range
    if array.dtype != np.uint8 and isinstance(span, tuple) and not (from_0_to_1 and span[1] > 2):
        array = to_8_bits(array, span)
    elif from_0_to_1:
        array = (array.clip(0, 1) * 255).round().astype(np.uint8)
    if array.dtype != np.uint8:
        raise NoseError(
            f"an image must be uint8, or floats from 0 to 1, not {describe(image)} with values from "
            f"{array.min():.3g} to {array.max():.3g}. {_NOT_FLOATS}"
        )
    return np.ascontiguousarray(np.atleast_3d(array))


def as_rgb(array: np.ndarray) -> np.ndarray:
    return array if array.shape[2] == 3 else array.repeat(3, axis=2)


def as_grey(array: np.ndarray) -> np.ndarray:
    return array if array.shape[2] == 1 else cv2.cvtColor(array, cv2.COLOR_RGB2GRAY)[..., None]


def like(original: Any, rgb: np.ndarray, grey: bool) -> Any:
    """An op's result as the kind of image that `as_array` was given."""
    array = as_grey(rgb) if grey else rgb
    if isinstance(original, Image.Image):
        return Image.fromarray(array[..., 0] if grey else array)
    if not torch.is_tensor(original):
        array = array if original.dtype == np.uint8 else (array / 255).astype(original.dtype)
        return array[..., 0] if original.ndim == 2 else array
    tensor = torch.from_numpy(array).permute(2, 0, 1).contiguous()
    tensor = (tensor / 255 if original.is_floating_point() else tensor).to(original.device, original.dtype)
    tensor = tensor[0] if original.ndim == 2 else tensor
    return tensor.as_subclass(type(original))  # torchvision's v2 transforms go by it


def _as_tensor(image: Any, settings: ImageSettings) -> torch.Tensor:
    """C×H×W uint8, on the image's own device."""
    is_bytes = torch.is_tensor(image) and image.dtype == torch.uint8 and image.numel()
    if is_bytes and image.shape[:-2] in ((1,), (3,)):
        return image.as_subclass(torch.Tensor)
    tensor = from_numpy(as_array(image, settings)).permute(2, 0, 1)
    return tensor.to(image.device) if torch.is_tensor(image) else tensor


def _from_pil(image: Image.Image, settings: ImageSettings) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # `convert` would clip it to white
        values = np.array(image)
        if not image.mode.startswith("I;16") or isinstance(settings.range, tuple):
            return values
        if settings.range == TOP_BITS:
            return (values >> 8).astype(np.uint8)
        return to_8_bits(
            values, evident_range(values, "pass floats from 0 to 1, scaled alike for the whole set")
        )
    grey = image.mode in ("1", "L", "LA")
    if not image.has_transparency_data or settings.drop_alpha:
        return np.array(image.convert("L" if grey else "RGB"))
    values = np.array(image.convert("LA" if grey else "RGBA"))
    return flatten(values[..., :-1], values[..., -1])


def _check_batch(images: Any) -> None:
    shape, hint = tuple(getattr(images, "shape", ())), ""
    if isinstance(images, np.ndarray):
        hint = "Use torch.from_numpy(images)" + ".permute(0, 3, 1, 2)" * (shape[3:] in ((1,), (3,)))
    elif not torch.is_tensor(images) or 0 in shape:
        pass
    elif len(shape) == 3:
        hint = "Use images[:, None] for grey images, or images[None] for one image"
    elif len(shape) != 4 or shape[1] not in (1, 3):
        hint = "Use images.permute(0, 3, 1, 2)" * (shape[3:] in ((1,), (3,)))
    elif images.dtype != torch.uint8:
        hint = _NOT_FLOATS * images.is_floating_point()
    else:
        return
    raise NoseError(
        "images must be an N×3×H×W or N×1×H×W uint8 tensor, or a list of images, "
        f"not {describe(images)}. {hint}".removesuffix(". ")
    )
