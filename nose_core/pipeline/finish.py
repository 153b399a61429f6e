"""Finishing a batch for the network: resizing, mixing and normalising it."""

import numpy as np
import torch
from torch import Tensor

from ..backends.cpu import launch
from ..backends.dispatch import run_program
from ..base import devices
from ..base.devices import Batch, upload
from ..base.errors import NoseError
from ..base.sample import Size, size_of
from ..primitives.colour import Saturation
from ..primitives.geometry import Crop
from ..primitives.mix import Mixing
from ..primitives.program import Program
from ..primitives.trace import Trace
from ..recipe import LabelledAugmentSettings
from ..recipe.tables import IMAGENET_MEAN, IMAGENET_STD
from .apply import Applier, sizes_of

_LUMA = (0.299, 0.587, 0.114)


class NetworkInput:
    def __init__(self, settings: LabelledAugmentSettings) -> None:
        self.settings = settings
        self.size = settings.size and Size(*reversed(settings.size))
        self._known_colours: dict[tuple[int, int], np.ndarray] = {}

    def central(self, images: Batch, trace: Trace | None = None) -> Tensor:
        """Each image as validation sees it: whole, unless the recipe asks for its centre."""
        return self.resize(images, trace, self.settings.test_crop)

    def resize(self, images: Batch, trace: Trace | None = None, share: float = 1) -> Tensor:
        """Images that no crop has brought to the recipe's size are fitted to it here."""
        if not isinstance(images, list) and (self.size is None or (size_of(images), share) == (self.size, 1)):
            return images
        sizes = list(map(size_of, images)) if isinstance(images, list) else [size_of(images)]
        if self.size is None:
            shapes = [size[::-1] for size in sizes]
            raise NoseError(
                f"the images differ in size, from {min(shapes)} to {max(shapes)}; pass size=N to Augment"
            )
        crops = [
            Crop.central(size, self.size if self.settings.fitting == "crop" else size, share)
            for size in sizes
        ]
        windows = np.array([(crop.left, crop.top, crop.width, crop.height) for crop in crops]).T
        source = sizes_of(images) if isinstance(images, list) else sizes[0]
        left, top, width, height = windows
        program = Program.of(Crop(left, top, width, height, self.size), source, "bilinear", len(images))
        return Applier(trace=trace).run(images, program)

    def normalise(self, images: Tensor, white: int = 255) -> Tensor:
        """From N×C×H×W, of any type."""
        channels = int(images.shape[1])  # which is a tensor while an export is traced
        scale, shift = upload(self._colours(channels, white)[..., None, None], images.device)
        return torch.addcmul(shift, images, scale)

    def in_floats(self, images: Tensor) -> Tensor:
        """From uint8 or deep images."""
        return self.normalise(images, 1 if images.is_floating_point() else 255).float().contiguous()

    def finish(self, images: Tensor, mixing: Mixing | None = None) -> Tensor:
        """From N×C×H×W uint8 or deep images to normalised floats."""
        if images.is_floating_point() or not devices.on_host(images):
            return mixing.apply(self.in_floats(images)) if mixing else self.in_floats(images)
        colours, threads = self._colours(images.shape[1], 255), torch.get_num_threads()
        return torch.from_numpy(launch.normalise(images.numpy(), colours, mixing, threads))

    def _colours(self, channels: int, white: int) -> np.ndarray:
        """A scale and a shift for each channel."""
        if (channels, white) not in self._known_colours:
            mean = _for_channels("mean", self.settings.mean, IMAGENET_MEAN, channels)
            std = _for_channels("std", self.settings.std, IMAGENET_STD, channels)
            self._known_colours[channels, white] = np.array([1 / (white * std), -mean / std], np.float32)
        return self._known_colours[channels, white]


def _for_channels(
    name: str, given: tuple[float, ...] | None, usual: tuple[float, ...], channels: int
) -> np.ndarray:
    values = given or usual
    if len(values) == channels:
        return np.array(values)
    if len(values) == 3 and (channels == 1 or not given or len(set(values)) == 1):
        return np.dot([values] * channels, _LUMA)
    raise NoseError(f"{name} has {len(values)} values, but the images have {channels} channels")


def to_grey(images: Tensor) -> Tensor:
    return run_program(images, Program.of(Saturation(0), size_of(images), "bilinear", len(images)))[:, :1]
