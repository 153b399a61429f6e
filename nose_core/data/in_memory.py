"""Images as users hold them: PIL images, arrays and tensors, of any depth and with any channels."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base.devices import Batch, from_numpy
from ..base.errors import NoseError, in_row
from ..base.sample import Size, describe, size_of
from .decoding import exif_orientation
from .images import halved, halvings, scaled_to_8_bits
from .pixels import Range, flatten, turn_upright
from .settings import DEFAULTS, TOP_BITS, ImageSettings

_OVERSHOOT = 0.25  # bicubic resizing leaves 0..1 by a little, and normalising by far more
_NOT_NORMALISED = "Normalising comes after augmenting, so leave out Normalize()"
_MOSTLY_UNUSED = (
    "these uint16 images stay far below 65535, so white is unknown. Pass it to Augment, "
    "as value_range=(0, 4095) for 12 bits, or value_range=(0, 65535) if they are just dark"
)
_WHITES = {torch.uint8: 255, torch.uint16: 65535}


class Images(NamedTuple):
    """A batch in the form that ops take, and what is needed to hand it back as it came.

    That form is uint8 RGB where it loses nothing. Any other batch is deep: floats, with white at 1.
    """

    batch: Batch
    grey: bool = False  # though `batch` is RGB
    dtype: torch.dtype = torch.uint8
    value_range: Range = (0, 255)
    turned: bool = False  # some were turned upright, as their EXIF data asks

    @classmethod
    def of(cls, images: Any, value_range: Range | None = None) -> Self:
        """From an N×C×H×W tensor, or a list of single images of any sizes."""
        if isinstance(images, cls):
            return images
        listed = isinstance(images, list | tuple) and bool(images)
        parts = [as_tensor(image) for image in images] if listed else [_checked_batch(images)]
        channels, dtype = {part.shape[-3] for part in parts}, parts[0].dtype
        if len(channels) > 1 and channels != {1, 3}:
            raise NoseError(
                f"the images have from {min(channels)} to {max(channels)} channels; make them alike"
            )
        ranges = []
        for row, part in enumerate(parts):
            with in_row(row) if len(parts) > 1 else nullcontext():
                ranges.append(_range_of(part, value_range))
        if (
            dtype == torch.uint16
            and not value_range
            and 0 < max(part.int().max() for part in parts) < 1 << 14
        ):
            raise NoseError(_MOSTLY_UNUSED)
        in_bytes = channels <= {1, 3} and all(map(_holds_bytes, parts, ranges))
        parts = list(map(_in_bytes if in_bytes else _in_floats, parts, ranges))
        if channels == {1, 3} or (in_bytes and channels == {1}):
            parts = [part.expand(*part.shape[:-3], 3, -1, -1) for part in parts]
        batch = stack_if_alike(parts) if listed else parts[0]
        turned = listed and any(map(is_turned, images))
        return cls(batch, in_bytes and channels == {1}, dtype, ranges[0], turned)

    @classmethod
    def in_8_bits(cls, images: Sequence[Any], settings: ImageSettings, *, upright: bool = True) -> Self:
        """Convert images as a run with these settings reads its files."""
        return cls.of(
            [
                image
                if getattr(image, "dtype", None) is torch.uint8
                else as_array(image, settings, upright=upright)
                for image in images
            ]
        )

    @property
    def sizes(self) -> list[Size]:
        if isinstance(self.batch, list):
            return list(map(size_of, self.batch))
        return [size_of(self.batch)] * len(self.batch)

    @property
    def deep_channels(self) -> int:
        """0 unless it is deep."""
        first = self.batch[0] if isinstance(self.batch, list) else self.batch
        return first.shape[-3] if first.is_floating_point() else 0

    def as_given(self, results: Tensor) -> Tensor:
        """In the type and range that the images came in."""
        if results.dtype == self.dtype == torch.uint8:
            return results
        black, white = self.value_range
        values = (results if results.is_floating_point() else results / 255) * (white - black) + black
        if not self.dtype.is_floating_point:
            values = values.round().clamp(torch.iinfo(self.dtype).min, torch.iinfo(self.dtype).max)
        return values.to(self.dtype)


def _range_of(images: Tensor, given: Range | None) -> Range:
    """The values of black and white. For floats, this waits for their device."""
    if images.dtype in _WHITES and not given:
        return 0, _WHITES[images.dtype]
    if given and not images.is_floating_point():
        return given
    least, most = torch.stack(images.float().aminmax()).tolist()
    if not np.isfinite(least + most):
        raise NoseError("an image holds NaN or infinity, which would spread; fill those values in first")
    if given or (images.is_floating_point() and -_OVERSHOOT <= least <= most <= 1 + _OVERSHOOT):
        return given or (0, 1)
    raise NoseError(
        f"an image must be uint8, uint16, or floats from 0 to 1, not {describe(images)} with values from "
        f"{least:.3g} to {most:.3g}. {_NOT_NORMALISED}; for other units, pass value_range=(black, white)"
    )


def _holds_bytes(images: Tensor, value_range: Range) -> bool:
    """As those do that come from `ToTensor()`."""
    if not images.is_floating_point() or value_range != (0, 1):
        return images.dtype == torch.uint8 and tuple(value_range) == (0, 255)
    levels = 255 * images.float()
    return bool((levels - levels.round().clamp(0, 255)).abs().max() < 1e-4)


def _in_bytes(images: Tensor, value_range: Range) -> Tensor:
    return images if images.dtype == torch.uint8 else (255 * images).round().byte()


def _in_floats(images: Tensor, value_range: Range) -> Tensor:
    black, white = value_range
    return ((images if images.dtype == torch.float64 else images.float()) - black) / (white - black)


def stack_if_alike(images: Sequence[Tensor]) -> Batch:
    if len({image.shape for image in images}) > 1:
        return list(images)
    if images[0].stride(0) == 1:  # the channels stay last, so that this is a plain copy
        return torch.stack([image.permute(1, 2, 0) for image in images]).permute(0, 3, 1, 2)
    return torch.stack(list(images))


def is_one_image(value: Any) -> bool:
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) in (2, 3)


def as_tensor(image: Any) -> Tensor:
    """C×H×W, from a PIL image, an H×W×C array or a C×H×W tensor, in its own type and on its own device."""
    values: Any = _from_pil(image, drop_alpha=False) if isinstance(image, Image.Image) else image
    if (
        isinstance(values, np.ndarray)
        and values.ndim in (2, 3)
        and values.size
        and values.dtype.kind in "uif"
    ):
        native = values.astype(values.dtype.newbyteorder("="), copy=False)
        values = from_numpy(np.atleast_3d(native)).permute(2, 0, 1)
        swapped = values.shape[1] in (1, 3, 4) and len(values) > 4
    elif torch.is_tensor(values) and values.ndim in (2, 3) and values.numel():
        values = values.as_subclass(Tensor).detach().reshape(-1, *values.shape[-2:])
        swapped = values.shape[2] in (1, 3, 4) and len(values) > 4
    else:
        swapped = True
    if swapped:
        raise NoseError(
            f"an image must be a PIL image, an H×W×C array or a C×H×W tensor, not {describe(image)}"
        )
    return values


def like(original: Any, result: Tensor) -> Any:
    """A C×H×W result as the kind of image that `as_tensor` was given."""
    if torch.is_tensor(original):
        result = result[0] if original.ndim == 2 else result
        return result.contiguous().as_subclass(type(original))  # torchvision's v2 transforms go by it
    array = np.ascontiguousarray(result.permute(1, 2, 0).numpy())
    if isinstance(original, Image.Image):
        return Image.fromarray(array[..., 0] if len(result) == 1 else array)
    return array[..., 0] if original.ndim == 2 else array


def as_array(image: Any, settings: ImageSettings = DEFAULTS, *, upright: bool = True) -> np.ndarray:
    """H×W×1 or H×W×3 uint8, as a run with these settings reads its files. Floats run from 0 to 1."""
    is_pil, span = isinstance(image, Image.Image), settings.range
    array = (
        as_tensor(_from_pil(image, settings.drop_alpha, upright=upright) if is_pil else image)
        .permute(1, 2, 0)
        .numpy(force=True)
    )
    if array.shape[2] not in (1, 3):
        raise NoseError(f"an image must have 1 or 3 channels, not {describe(image)}")
    from_0_to_1 = array.dtype.kind == "f" and -_OVERSHOOT <= array.min() <= array.max() <= 1 + _OVERSHOOT
    # A run's own range holds, but not for floats that were plainly scaled down from it.
    if array.dtype != np.uint8 and isinstance(span, tuple) and not (from_0_to_1 and span[1] > 2):
        array = scaled_to_8_bits(array, settings, "")
    elif from_0_to_1:
        array = (array.clip(0, 1) * 255).round().astype(np.uint8)
    elif is_pil and array.dtype == np.uint16 and span == TOP_BITS:
        array = (array >> 8).astype(np.uint8)
    elif is_pil and array.dtype == np.uint16:
        array = scaled_to_8_bits(array, settings, "pass floats from 0 to 1, scaled alike for the whole set")
    if array.dtype != np.uint8:
        raise NoseError(
            f"an image must be uint8, or floats from 0 to 1, not {describe(image)} with values from "
            f"{array.min():.3g} to {array.max():.3g}. {_NOT_NORMALISED}"
        )
    return np.ascontiguousarray(array)


def as_rgb(image: Image.Image, settings: ImageSettings, *, upright: bool = True) -> np.ndarray:
    """Return H×W×3 uint8, as a run with these settings would read the image's file."""
    array = as_array(image, settings, upright=upright)
    return array if array.shape[2] == 3 else array.repeat(3, axis=2)


def shrunk(image: Tensor, shorter_side: int) -> Tensor:
    """A C×H×W image of 8 bits on the host, halved for as long as it keeps this side. Any other as it is."""
    times = halvings(min(image.shape[1:]), shorter_side)
    if not (times and image.dtype == torch.uint8 and image.is_cpu and len(image) <= 3):
        return image
    return as_tensor(halved(image.permute(1, 2, 0).contiguous().numpy(), times))


def as_grey(image: Tensor) -> Tensor:
    """1×H×W, from 3×H×W on the host."""
    image = image if image.dtype in _WHITES else image.float()
    return as_tensor(cv2.cvtColor(image.permute(1, 2, 0).contiguous().numpy(), cv2.COLOR_RGB2GRAY))


def is_turned(image: object) -> bool:
    """Return whether it is a PIL image that its EXIF data asks to turn."""
    return isinstance(image, Image.Image) and exif_orientation(image) != 1


def _from_pil(image: Image.Image, drop_alpha: bool | None, *, upright: bool = True) -> np.ndarray:
    stored = _stored_pixels(image, drop_alpha)
    return turn_upright(stored, exif_orientation(image)) if upright else stored


def _stored_pixels(image: Image.Image, drop_alpha: bool | None) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # `convert` would clip it to white
        return np.array(image)
    grey = image.mode in ("1", "L", "LA")
    if not image.has_transparency_data or drop_alpha:
        return np.array(image.convert("L" if grey else "RGB"))
    values = np.array(image.convert("LA" if grey else "RGBA"))
    return flatten(values[..., :-1], values[..., -1])


def _checked_batch(images: Any) -> Tensor:
    shape, hint = tuple(getattr(images, "shape", ())), ""
    channels_last = len(shape) == 4 and shape[3] in (1, 3, 4) and shape[1] > 4
    if isinstance(images, np.ndarray):
        hint = "Use torch.from_numpy(images)" + ".permute(0, 3, 1, 2)" * channels_last
    elif not torch.is_tensor(images) or 0 in shape:
        pass
    elif len(shape) == 3:
        hint = "Use images[:, None] for grey images, or images[None] for one image"
    elif channels_last:
        hint = "Use images.permute(0, 3, 1, 2)"
    elif len(shape) == 4:
        return images.as_subclass(Tensor).detach()
    message = f"images must be an N×C×H×W tensor, or a list of images, not {describe(images)}. {hint}"
    raise NoseError(message.removesuffix(". "))
