"""Images as users hold them: PIL images, arrays and tensors, of any bit depth and with any channels."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base.devices import Batch, from_numpy
from ..base.errors import NoseError
from ..base.sample import Size, describe, size_of
from .decoding import exif_orientation
from .images import halve, halvings
from .pixels import Range, composite_on_background, turn_upright
from .scaling import from_unit_floats, to_unit_floats
from .settings import DEFAULTS, ImageSettings
from .white_level import as_levels, reduce_to_8_bits, require_full_16_bits, value_ranges

# One image: a C×H×W tensor, an H×W×C array or a PIL image. A grey one may lack the channel axis.
ImageLike: TypeAlias = Tensor | np.ndarray | Image.Image
# Several images: one N×C×H×W tensor, or single images of any sizes.
ImageBatch: TypeAlias = Tensor | Sequence[ImageLike]

_MOST_MERGED = 64  # channels, well within what OpenCV allows
_MERGED_DTYPES = (np.uint8, np.uint16, np.float32)  # that `cv2.merge` is sure to keep


class Images(NamedTuple):
    """A batch in the form that ops take, with what is needed to hand it back as it came.

    That form is uint8 RGB where this loses nothing. Other batches are held as floats, with white at 1.
    """

    batch: Batch
    grey: bool = False  # the images came with one channel, though `batch` is RGB
    dtype: torch.dtype = torch.uint8  # that the images came in
    value_range: Range = (0, 255)  # that the images came in
    exif_rotated: bool = False  # some were turned upright, as their EXIF data asks

    @classmethod
    def of(cls, images: ImageBatch | Self, value_range: Range | None = None) -> Self:
        """Convert a user's N×C×H×W tensor, or list of images of any sizes, to the form for augmenting.

        That form is uint8 RGB if this loses nothing, and otherwise floats from 0 to 1. `value_range` gives
        the input's values of black and white; by default they follow from its dtype.
        """
        if isinstance(images, cls):
            return images
        if not isinstance(images, list | tuple) or not images:
            return cls._of_tensors([_require_batch_tensor(images)], value_range)
        tensors = [as_tensor(image) for image in images]
        return cls._of_tensors(tensors, value_range, exif_rotated=any(map(has_exif_rotation, images)))

    @classmethod
    def in_8_bits(cls, images: Sequence[ImageLike], settings: ImageSettings, *, upright: bool = True) -> Self:
        """Convert a user's images to a uint8 batch, in the way that training converted its image files.

        `settings` say how to treat high-bit-depth values and transparency. With `upright`, PIL images are
        turned as their EXIF data asks.
        """
        converted: list[ImageLike] = []
        for image in images:
            if isinstance(image, Tensor) and image.dtype is torch.uint8:
                converted.append(image)
            else:
                converted.append(as_array(image, settings, upright=upright))
        return cls.of(converted)

    @classmethod
    def _of_tensors(
        cls, tensors: list[Tensor], value_range: Range | None, *, exif_rotated: bool = False
    ) -> Self:
        """Convert several C×H×W tensors, or a single N×C×H×W one, to a batch that remembers their form.

        The batch is uint8 RGB if this loses nothing, and otherwise floats from 0 to 1.

        Args:
            tensors: The images, in any dtype.
            value_range: Their values of black and white, or None to go by the dtype.
            exif_rotated: Whether any was turned upright by its EXIF data, which is only recorded.
        """
        channel_counts = {tensor.shape[-3] for tensor in tensors}
        mixes_grey_and_rgb = channel_counts == {1, 3}
        if len(channel_counts) > 1 and not mixes_grey_and_rgb:
            raise NoseError(
                f"the images have from {min(channel_counts)} to {max(channel_counts)} channels; "
                "make them alike"
            )
        dtype = tensors[0].dtype
        ranges = value_ranges(tensors, value_range)
        if dtype == torch.uint16 and not value_range:
            require_full_16_bits(tensors)

        levels = as_levels(tensors, ranges) if channel_counts <= {1, 3} else None
        fits_uint8 = levels is not None
        tensors = levels or list(map(to_unit_floats, tensors, ranges))
        grey = fits_uint8 and channel_counts == {1}
        if grey or mixes_grey_and_rgb:
            tensors = [tensor.expand(*tensor.shape[:-3], 3, -1, -1) for tensor in tensors]

        is_stacked = tensors[0].ndim == 4
        batch = tensors[0] if is_stacked else stack_if_alike(tensors)
        return cls(batch, grey=grey, dtype=dtype, value_range=ranges[0], exif_rotated=exif_rotated)

    @property
    def length(self) -> int:
        """The number of images."""
        return len(self.batch) if isinstance(self.batch, list) else self.batch.shape[0]

    @property
    def sizes(self) -> list[Size]:
        """The size of each image."""
        if isinstance(self.batch, list):
            return [size_of(image) for image in self.batch]
        return [size_of(self.batch)] * self.length

    @property
    def float_channels(self) -> int:
        """The number of channels if the batch is held as floats, or 0 if it is uint8 RGB."""
        first = self.batch[0] if isinstance(self.batch, list) else self.batch
        return first.shape[-3] if first.is_floating_point() else 0

    def in_floats(self) -> Self:
        """Return the same images held as floats, with white at 1, even if uint8 would lose nothing."""
        if self.float_channels:
            return self
        channels = 1 if self.grey else 3
        if isinstance(self.batch, list):
            return self._replace(batch=[image[:channels] / 255 for image in self.batch], grey=False)
        return self._replace(batch=self.batch[:, :channels] / 255, grey=False)

    def for_a_network(self) -> Self:
        """Return float64 images in float32, which has kernels, and is what a network gets in any case."""
        if self.dtype != torch.float64 or not self.float_channels:
            return self
        if isinstance(self.batch, list):
            return self._replace(batch=[image.float() for image in self.batch])
        return self._replace(batch=self.batch.float())

    def to_original_dtype(self, results: Tensor) -> Tensor:
        """Convert augmented images back to the dtype and value range that these images came in."""
        if results.dtype == self.dtype == torch.uint8:
            return results
        if not results.is_floating_point():
            results = to_unit_floats(results, (0, 255))
        return from_unit_floats(results, self.value_range, self.dtype)


def stack_if_alike(images: Sequence[Tensor]) -> Batch:
    """Stack C×H×W images of one shape, or return others as a list. One image alone is not copied."""
    if len(images) == 1:
        return images[0].unsqueeze(0)
    if len({image.shape for image in images}) > 1:
        return list(images)
    is_channels_last = images[0].stride(0) == 1
    if is_channels_last:  # keeping that layout makes this a plain copy
        return torch.stack([image.permute(1, 2, 0) for image in images]).permute(0, 3, 1, 2)
    return torch.stack(list(images))


def is_one_image(value: object) -> bool:
    """Return whether the value looks like a single image, and not like a batch."""
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) in (2, 3)


def has_exif_rotation(image: object) -> bool:
    """Return whether this is a PIL image that its EXIF data asks to turn."""
    return isinstance(image, Image.Image) and exif_orientation(image) != 1


def as_tensor(image: ImageLike) -> Tensor:
    """Return an image as a C×H×W tensor, in its own dtype and on its own device."""
    values = _pil_to_array(image) if isinstance(image, Image.Image) else image
    if isinstance(values, np.ndarray):
        if values.ndim in (2, 3) and values.size and values.dtype.kind in "uif":
            if not values.dtype.isnative:
                values = values.astype(values.dtype.newbyteorder("="))
            array = values[None] if values.ndim == 2 else values.transpose(2, 0, 1)
            if not _axes_look_swapped(channels=array.shape[0], side=array.shape[1]):
                return from_numpy(array)
    elif isinstance(values, Tensor) and values.ndim in (2, 3) and values.numel():
        tensor = as_plain_tensor(values)
        if tensor.ndim == 2:
            tensor = tensor.unsqueeze(0)
        if not _axes_look_swapped(channels=tensor.shape[0], side=tensor.shape[2]):
            return tensor
    raise NoseError(f"an image must be a PIL image, an H×W×C array or a C×H×W tensor, not {describe(image)}")


def to_type_of(original: ImageLike, result: Tensor) -> ImageLike:
    """Convert a C×H×W result to the kind of image that `original` is. This reverses `as_tensor`."""
    if isinstance(original, Tensor):
        if original.ndim == 2:
            result = result[0]
        result = result.contiguous()
        # torchvision's v2 transforms go by the class.
        return result if type(original) is Tensor else result.as_subclass(type(original))
    array = to_array(result)
    if isinstance(original, Image.Image):
        return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    return array[..., 0] if original.ndim == 2 else array


def to_array(image: Tensor) -> np.ndarray:
    """Copy a C×H×W tensor into a contiguous H×W×C array."""
    planes = image.numpy() if image.is_cpu else image.numpy(force=True)
    if 1 < len(planes) <= _MOST_MERGED and planes.dtype in _MERGED_DTYPES and planes.flags.c_contiguous:
        return cv2.merge(tuple(planes))  # several times as fast as NumPy's transposition
    return planes.transpose(1, 2, 0).copy()


def as_array(image: ImageLike, settings: ImageSettings = DEFAULTS, *, upright: bool = True) -> np.ndarray:
    """Convert a PIL image, an array or a tensor to an H×W×1 or H×W×3 uint8 array.

    Floats are taken to run from 0 to 1. `settings` say how to treat high-bit-depth values and transparency,
    as they do for training's image files. With `upright`, a PIL image is turned as its EXIF data asks.
    """
    if isinstance(image, Image.Image):
        tensor = as_tensor(_pil_to_array(image, drop_alpha=bool(settings.drop_alpha), upright=upright))
    else:
        tensor = as_tensor(image)
    array = tensor.permute(1, 2, 0).numpy(force=True)
    if array.shape[2] not in (1, 3):
        raise NoseError(f"an image must have 1 or 3 channels, not {describe(image)}")
    if array.dtype != np.uint8:
        array = reduce_to_8_bits(array, settings, original=image)
    return np.ascontiguousarray(array)


def as_rgb(image: ImageLike, settings: ImageSettings, *, upright: bool = True) -> np.ndarray:
    """Convert an image to H×W×3 uint8 RGB, as its file would be read for training with these settings."""
    array = as_array(image, settings, upright=upright)
    return array if array.shape[2] == 3 else array.repeat(3, axis=2)


def as_grey(image: Tensor) -> Tensor:
    """Convert a 3×H×W image on the CPU to 1×H×W."""
    if image.dtype not in (torch.uint8, torch.uint16):
        image = image.float()
    array = image.permute(1, 2, 0).contiguous().numpy()
    return as_tensor(cv2.cvtColor(array, cv2.COLOR_RGB2GRAY))


def shrink(image: Tensor, shorter_side: int) -> Tensor:
    """Halve a C×H×W image for as long as its shorter side stays at least this long.

    Only a uint8 image on the CPU, of up to three channels, is halved. Others are returned as they are.
    """
    times = halvings(min(image.shape[1:]), shorter_side)
    if not times or image.dtype != torch.uint8 or not image.is_cpu or len(image) > 3:
        return image
    array = image.permute(1, 2, 0).contiguous().numpy()
    return as_tensor(halve(array, times))


def as_plain_tensor(values: Tensor) -> Tensor:
    """Return a tensor without any subclass, such as a tv_tensor's, and without gradients."""
    if type(values) is not Tensor:
        values = values.as_subclass(Tensor)
    return values.detach() if values.requires_grad else values


def _require_batch_tensor(images: object) -> Tensor:
    """Return an N×C×H×W tensor as a plain, detached one. Refuse anything else, with a hint if one helps."""
    hint = ""
    if isinstance(images, Tensor) and images.numel():
        if images.ndim == 3:
            hint = "Use images[:, None] for grey images, or images[None] for one image"
        elif _is_channels_last_batch(images.shape):
            hint = "Use images.permute(0, 3, 1, 2)"
        elif images.ndim == 4:
            return as_plain_tensor(images)
    elif isinstance(images, np.ndarray):
        hint = "Use torch.from_numpy(images)"
        if _is_channels_last_batch(images.shape):
            hint += ".permute(0, 3, 1, 2)"
    message = f"images must be an N×C×H×W tensor, or a list of images, not {describe(images)}"
    raise NoseError(f"{message}. {hint}" if hint else message)


def _is_channels_last_batch(shape: tuple[int, ...]) -> bool:
    """Return whether a shape looks like N×H×W×C, and not N×C×H×W."""
    return len(shape) == 4 and _axes_look_swapped(channels=shape[1], side=shape[3])


def _axes_look_swapped(*, channels: int, side: int) -> bool:
    """Return whether an image seems to have its channels at the wrong end, as H×W×C taken for C×H×W does.

    `channels` is the length of the axis that should hold the channels, and `side` that of the axis at the
    other end, which should be a height or a width.
    """
    return channels > 4 and side in (1, 3, 4)


def _pil_to_array(image: Image.Image, *, drop_alpha: bool = False, upright: bool = True) -> np.ndarray:
    """Return a PIL image's pixels as grey or RGB, with any transparent parts laid on a background."""
    is_grey = image.mode in ("1", "L", "LA")
    if image.mode.startswith(("I", "F")):  # `convert` would clip these high-bit-depth modes to white
        pixels = np.array(image)
    elif image.has_transparency_data and not drop_alpha:
        with_alpha = np.array(image.convert("LA" if is_grey else "RGBA"))
        pixels = composite_on_background(with_alpha[..., :-1], alpha=with_alpha[..., -1])
    else:
        mode = "L" if is_grey else "RGB"
        pixels = np.array(image if image.mode == mode else image.convert(mode))
    return turn_upright(pixels, exif_orientation(image)) if upright else pixels
