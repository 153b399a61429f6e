"""Finishing a batch for the network: resizing, mixing and normalising it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from ..backends import dispatch
from ..base.devices import Batch, upload
from ..base.errors import NoseError
from ..base.sample import Size, size_of
from ..plan.windows import crop_windows, letterbox
from ..primitives.geometry import Crop
from ..primitives.mix import Mixing
from ..primitives.program import Program
from ..primitives.trace import Trace
from ..recipe import AugmentSettings, LabelledAugmentSettings
from ..recipe.augment_table import IMAGENET_MEAN, IMAGENET_STD
from ..targets import Borders, Value
from .executor import Executor, sizes_of

_LUMA = (0.299, 0.587, 0.114)
_FITS_THAT_PAD = ("pad", "patch")

Padding = Literal["black", "reflected", "stretched"]


class NetworkInput:
    """Brings images to the size and the values that a recipe's network takes."""

    def __init__(self, settings: AugmentSettings, *, padding: Padding = "black") -> None:
        """Take the input size, and the mean and deviation for normalising, from a recipe's settings.

        `padding` is what training fills padding with, which is black unless a mask or a map has no ignore
        index. Images that are tested without their targets are treated alike.
        """
        self.padding = padding
        self._has_size_setting = isinstance(settings, LabelledAugmentSettings)
        if not isinstance(settings, LabelledAugmentSettings):  # its own crops size the images, if any do
            mean = getattr(settings, "mean", None)
            std = getattr(settings, "std", None)
            settings = LabelledAugmentSettings(mean=mean, std=std)
        self.settings = settings
        self.size = Size(*reversed(settings.size)) if settings.size else None
        self._coefficients: dict[tuple[int, int], np.ndarray] = {}

    def central(self, images: Batch, trace: Trace | None = None) -> Tensor:
        """Bring images to the size at which validation sees them, as the recipe's fit says.

        `trace`, if given, records the change so that targets can follow it.
        """
        if self.size is None:
            return self.resize(images)
        sizes = _sizes_in(images)
        if isinstance(images, list):
            program = _crop_program(images, self.test_crop(sizes))
        else:
            program = _test_program(self, sizes[0], images.shape[0])
        [new_size] = program.sizes
        is_whole = self.settings.effective_test_crop == 1 or self.settings.fit in _FITS_THAT_PAD
        if not isinstance(images, list) and sizes[0] == new_size and is_whole:
            return images
        if trace or self.padding == "black" or self.settings.fit not in _FITS_THAT_PAD:
            return Executor(trace=trace).run(images, program)

        each_size = sizes if isinstance(images, list) else sizes * len(images)
        own_trace = Trace.start(each_size)
        results = Executor(trace=own_trace).run(images, program).contiguous()
        no_boxes = [np.zeros((0, 4))] * len(each_size)
        objects = no_boxes if self.padding == "stretched" else None
        Borders.of(own_trace, each_size, new_size, objects).fill(results)
        return results

    def test_crop(self, sizes: Sequence[Size]) -> Crop:
        """Return the crop by which validation sees images of these sizes. It needs an input size."""
        size = cast(Size, self.size)
        if self.settings.fit != "patch":
            return self._central_crop(sizes, self.settings.effective_test_crop)
        # Padding on the right and at the bottom leaves every coordinate as it is.
        width, height = np.max([size, *sizes], axis=0).tolist()
        padded = Size(width, height)
        return crop_windows(np.zeros((2, 1), int), padded.column(), padded, count=len(sizes))

    def resize(self, images: Batch, trace: Trace | None = None) -> Tensor:
        """Bring training images to the network's input size, unless a crop has already done so.

        Args:
            images: An N×C×H×W tensor, or a list of images of different sizes.
            trace: Where to record the change, if targets are to follow it.

        Returns:
            One N×C×H×W tensor.
        """
        if not isinstance(images, list) and (self.size is None or size_of(images) == self.size):
            return images
        sizes = _sizes_in(images)
        if self.size is None:
            shapes = [(size.height, size.width) for size in sizes]
            advice = "pass size=N to Augment" if self._has_size_setting else "pass them one at a time"
            raise NoseError(f"the images differ in size, from {min(shapes)} to {max(shapes)}; {advice}")
        return Executor(trace=trace).run(images, _crop_program(images, self._central_crop(sizes, share=1)))

    def _central_crop(self, sizes: Sequence[Size], share: float) -> Crop:
        """Return the crop that brings the centres of images of these sizes to the network's input size.

        `share` is the part of each side that the fits "whole" and "crop" keep.
        """
        size = cast(Size, self.size)
        fit = self.settings.effective_fit
        if fit == "pad":
            return crop_windows(*letterbox(joined_sizes(sizes), size), size, count=len(sizes))
        if fit == "patch":
            corners = (joined_sizes(sizes).column() - size.column()) // 2
            return crop_windows(corners, size.column(), size, count=len(sizes))
        windows = []
        for source in sizes:
            window = Crop.central(source, size if fit == "crop" else source, share)
            windows.append((window.left, window.top, window.width, window.height))
        return Crop.of(np.array(windows).T, size)

    def normalise(self, images: Tensor, white: int = 255) -> Tensor:
        """Normalise N×C×H×W images of any type by the mean and deviation. `white` is their full scale."""
        channels = int(images.shape[1])  # which is a tensor while an export is traced
        scale, shift = upload(self._scale_and_shift(channels, white)[..., None, None], images.device)
        return torch.addcmul(shift, images, scale)

    def finish(self, images: Tensor, mixing: Mixing | None = None) -> Tensor:
        """Mix and normalise uint8 images, or floats with white at 1: in one pass, if a kernel can.

        `mixing` says how the batch's images are combined, as by Mixup or CutMix.
        """
        white = 1 if images.is_floating_point() else 255
        return dispatch.normalise(images, self._scale_and_shift(images.shape[1], white), mixing)

    def _scale_and_shift(self, channels: int, white: int) -> np.ndarray:
        """Return a 2×C array of scales and shifts, which normalise pixels that run from 0 to `white`."""
        key = channels, white
        if key not in self._coefficients:
            mean = _for_channels("mean", self.settings.mean, IMAGENET_MEAN, channels)
            std = _for_channels("std", self.settings.std, IMAGENET_STD, channels)
            self._coefficients[key] = np.array([1 / (white * std), -mean / std], np.float32)
        return self._coefficients[key]


def joined_sizes(sizes: Sequence[Size]) -> Size:
    """Return several images' sizes as an array of widths and one of heights, which crops take."""
    widths, heights = np.array(sizes).T
    return Size(widths, heights)


def _sizes_in(images: Batch) -> list[Size]:
    """Return the size of each image in a list, or the one size that a tensor's images share."""
    return [size_of(image) for image in images] if isinstance(images, list) else [size_of(images)]


def _crop_program(images: Batch, crop: Crop) -> Program:
    """Return the program that crops and resizes a batch into one tensor."""
    source = sizes_of(images) if isinstance(images, list) else size_of(images)
    return Program.of(crop, source, "bilinear", len(images))


@lru_cache(maxsize=256)
def _test_program(network_input: NetworkInput, source: Size, count: int) -> Program:
    """Return the shared program that brings `count` images of one size to the size that validation sees."""
    return Program.of(network_input.test_crop([source]), source, "bilinear", count)


def _for_channels(
    name: str, given: tuple[float, ...] | None, default: tuple[float, ...], channels: int
) -> np.ndarray:
    """Return a normalising mean or standard deviation with one value for each channel.

    The values are `given`, or else `default`. If RGB values must serve another number of channels, each
    channel gets their luma. `name` is what an error calls them.
    """
    values = given or default
    if len(values) == channels:
        return np.array(values)
    suits_any_channel = not given or len(set(values)) == 1
    if len(values) == 3 and (channels == 1 or suits_any_channel):
        return np.dot([values] * channels, _LUMA)
    raise NoseError(f"{name} has {len(values)} values, but the images have {channels} channels")


class Partners(NamedTuple):
    """Whom each image was mixed with, for a loss of your own.

    Attributes:
        partner: For each image, a row of the batch: its own, if it was not mixed. N×3 with mosaics.
        weight: That partner's share of the image, in the same shape.
    """

    partner: Tensor
    weight: Tensor

    @classmethod
    def of(cls, mixing: Mixing | None, images: Tensor, most: int) -> Self:
        """List, for each image of a batch, the rows that it was mixed with and their weights.

        Args:
            mixing: How the batch is mixed, or None.
            images: The batch, which gives the length and the device.
            most: The most partners that an image can have, and so the width of the result. Spare columns have
                the image's own row and a weight of 0. With 1, the tensors are flat.
        """
        rows = np.arange(len(images))[:, None].repeat(most, axis=1)
        weights = np.zeros(rows.shape, np.float32)
        if mixing:
            count = len(mixing.weights)
            rows[:, :count] = mixing.rows[1:].T  # the first layer is the image itself
            weights[:, :count] = mixing.weights
        return cls(upload(rows, images.device).squeeze(1), upload(weights, images.device).squeeze(1))


class Unfinished(NamedTuple):
    """A batch whose images are yet to be mixed and normalised, which makes them four times as large."""

    images: Tensor
    mixing: Mixing | None
    targets: Value
    partners: Partners | None
    network_input: NetworkInput

    def finish(self) -> tuple[Value, ...]:
        """Mix and normalise the images, and return `(inputs, targets)`.

        If they were asked for, the partners (which images each was mixed with) come third.
        """
        inputs = self.network_input.finish(self.images, self.mixing)
        if self.partners is None:
            return inputs, self.targets
        return inputs, self.targets, self.partners
