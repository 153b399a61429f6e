"""Finishing a batch for the network: resizing, mixing and normalising it."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..backends import dispatch
from ..base.devices import Batch, upload
from ..base.errors import NoseError
from ..base.sample import Size, size_of
from ..primitives.colour import Saturation
from ..primitives.geometry import Crop
from ..primitives.mix import Mixing
from ..primitives.program import Program
from ..primitives.trace import Trace
from ..recipe import AugmentSettings, LabelledAugmentSettings
from ..recipe.tables import IMAGENET_MEAN, IMAGENET_STD
from ..targets import Value
from .executor import Executor, sizes_of

_LUMA = (0.299, 0.587, 0.114)


class NetworkInput:
    """Brings images to the size and the values that a recipe's network takes."""

    def __init__(self, settings: AugmentSettings) -> None:
        """Take the input size, and the mean and deviation for normalising, from a recipe's settings."""
        self._has_size_setting = isinstance(settings, LabelledAugmentSettings)
        if not isinstance(settings, LabelledAugmentSettings):  # its own crops size the images, if any do
            mean = getattr(settings, "mean", None)
            std = getattr(settings, "std", None)
            settings = LabelledAugmentSettings(mean=mean, std=std)
        self.settings = settings
        self.size = Size(*reversed(settings.size)) if settings.size else None
        self._coefficients: dict[tuple[int, int], np.ndarray] = {}

    def central(self, images: Batch, trace: Trace | None = None) -> Tensor:
        """Resize images as validation sees them: whole, unless the recipe asks for their centres.

        `trace`, if given, records the change so that targets can follow it.
        """
        return self.resize(images, trace, self.settings.test_crop)

    def resize(self, images: Batch, trace: Trace | None = None, share: float = 1) -> Tensor:
        """Crop or stretch images to the network's input size, unless they already have it.

        Args:
            images: An N×C×H×W tensor, or a list of images of different sizes.
            trace: Where to record the change, if targets are to follow it.
            share: The central fraction of each side to keep.

        Returns:
            One N×C×H×W tensor.
        """
        if not isinstance(images, list):
            if self.size is None or (size_of(images) == self.size and share == 1):
                return images
            sizes = [size_of(images)]
        else:
            sizes = [size_of(image) for image in images]
        if self.size is None:
            shapes = [(size.height, size.width) for size in sizes]
            advice = "pass size=N to Augment" if self._has_size_setting else "pass them one at a time"
            raise NoseError(f"the images differ in size, from {min(shapes)} to {max(shapes)}; {advice}")

        windows = []
        for size in sizes:
            shape = self.size if self.settings.effective_fit == "crop" else size
            window = Crop.central(size, shape, share)
            windows.append((window.left, window.top, window.width, window.height))
        left, top, width, height = np.array(windows).T
        source = sizes_of(images) if isinstance(images, list) else sizes[0]
        program = Program.of(Crop(left, top, width, height, self.size), source, "bilinear", len(images))
        return Executor(trace=trace).run(images, program)

    def normalise(self, images: Tensor, white: int = 255) -> Tensor:
        """Normalise N×C×H×W images of any type by the mean and deviation. `white` is their full scale."""
        channels = int(images.shape[1])  # which is a tensor while an export is traced
        scale, shift = upload(self._scale_and_shift(channels, white)[..., None, None], images.device)
        return torch.addcmul(shift, images, scale)

    def in_floats(self, images: Tensor) -> Tensor:
        """Normalise uint8 images, or floats with white at 1, into contiguous float32."""
        white = 1 if images.is_floating_point() else 255
        return self.normalise(images, white).float().contiguous()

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


def to_grey(images: Tensor) -> Tensor:
    """Convert N×3×H×W images to N×1×H×W."""
    program = Program.of(Saturation(0), size_of(images), "bilinear", len(images))
    return dispatch.run_program(images, program)[:, :1]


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
