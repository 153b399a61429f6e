"""Finishing a batch for the network: resizing, mixing and normalising it, and making its soft targets."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ..backends.cpu import launch
from ..backends.dispatch import run_program
from ..base import devices
from ..base.devices import upload
from ..base.errors import NoseError
from ..base.sample import Size, describe, size_of
from ..data.in_memory import Batch
from ..ops.forms import MixOp
from ..ops.op import Transform
from ..primitives.colour import Saturation
from ..primitives.geometry import Crop
from ..primitives.mix import NO_MIX, draw_partners
from ..primitives.primitive import Primitive
from ..primitives.program import Program
from ..recipe import LabelledAugmentSettings
from ..recipe.tables import IMAGENET_MEAN, IMAGENET_STD

_LUMA = (0.299, 0.587, 0.114)
_ROUNDING = 1e-3


class NetworkInput:
    def __init__(self, settings: LabelledAugmentSettings) -> None:
        self.settings = settings
        self.size = settings.size and Size(*reversed(settings.size))
        mean, std = np.array(settings.mean or IMAGENET_MEAN), np.array(settings.std or IMAGENET_STD)
        # By the number of channels: a scale and a shift for each.
        self._colours = {
            len(mean): np.array([1 / (255 * std), -mean / std], np.float32)
            for mean, std in ((mean, std), (np.dot([mean], _LUMA), np.dot([std], _LUMA)))
        }

    def central(self, images: Batch) -> Tensor:
        """Each image as validation sees it: whole, unless the recipe asks for its centre."""
        return self.resize(images, self.settings.test_crop)

    def resize(self, images: Batch, share: float = 1) -> Tensor:
        """N×3×H×W uint8. Images that no crop has brought to the recipe's size are fitted to it here."""
        if isinstance(images, list):
            if self.size is None:
                sizes = {tuple(image.shape[1:]) for image in images}
                raise NoseError(
                    f"the images differ in size, from {min(sizes)} to {max(sizes)}; pass size=N to Augment"
                )
            return torch.cat([self.resize(image[None], share) for image in images])
        if self.size and (size_of(images), share) != (self.size, 1):
            shape = self.size if self.settings.fitting == "crop" else size_of(images)
            images = _apply(images, replace(Crop.central(size_of(images), shape, share), size=self.size))
        return images

    def normalise(self, images: Tensor) -> Tensor:
        """From N×C×H×W in 0..255, of any type."""
        channels = int(images.shape[1])  # which is a tensor while an export is traced
        scale, shift = upload(self._colours[channels][..., None, None], images.device)
        return torch.addcmul(shift, images, scale)

    def finish(self, images: Tensor, targets: Tensor | None, mixer: Transform | None) -> tuple[Tensor, Any]:
        """From N×C×H×W uint8 to normalised floats. Given soft targets, both are mixed."""
        if targets is None:
            return self.normalise(images).contiguous(), None
        size, mix, partners = size_of(images), NO_MIX, np.arange(len(images))
        if mixer:
            mix, partners = cast(MixOp, mixer.op).choose(mixer, size), draw_partners(len(images), mixer.seed)
            rows = upload(partners, images.device)
            targets = targets.lerp(targets.index_select(0, rows), mix.share(size))
        if devices.on_host(images):
            colours, threads = self._colours[images.shape[1]], torch.get_num_threads()
            floats = launch.normalise(images.numpy(), colours, mix, partners, threads)
            return torch.from_numpy(floats), targets
        inputs = self.normalise(images).contiguous()
        return mix.apply(inputs, rows) if mixer else inputs, targets

    def targets(self, labels: Any, count: int, device: torch.device) -> Tensor:
        """N×classes floats, from class numbers or from rows that are soft already."""
        classes = self.settings.num_classes
        try:
            labels = labels if torch.is_tensor(labels) else torch.from_numpy(np.array(labels))
        except (TypeError, ValueError):
            raise NoseError("labels must be class numbers, counting from 0; number any names first") from None
        if labels.ndim == 2 and len(labels) == count and 1 < labels.shape[1] == (classes or labels.shape[1]):
            _require_probabilities(labels.float())
            return upload(labels.float(), device)
        if labels.shape not in ((count,), (count, 1)) or labels.is_floating_point():
            raise NoseError(
                f"labels must be {count} whole class numbers, or {count}×{classes or 'classes'} "
                f"soft targets, not {describe(labels)}"
            )
        if classes is None:
            raise NoseError("pass num_classes=N to Augment, which sets the width of the targets")
        # Reading labels off a GPU would wait for it. There a wrong one fails an assertion, as in any loss.
        if devices.on_host(labels):
            numbers = labels.numpy().ravel().astype(np.int64)
            if not 0 <= numbers.min() <= numbers.max() < classes:
                raise NoseError(
                    f"labels run from {numbers.min()} to {numbers.max()}, but with num_classes={classes} "
                    f"they must be from 0 to {classes - 1}"
                )
            if device.type == "cpu":
                rows = np.zeros((count, classes), np.float32)
                rows[np.arange(count), numbers] = 1
                return torch.from_numpy(rows)
        places = upload(labels, device).long().reshape(count, 1)
        return torch.zeros(count, classes, device=device).scatter_(1, places, 1)


def _require_probabilities(rows: Tensor) -> None:
    """This waits for a device, since no loss would object to logits."""
    least, most = torch.stack([rows.min(), rows.max()]).tolist()
    if not -_ROUNDING <= least <= most <= 1 + _ROUNDING:
        raise NoseError(
            f"soft labels must be from 0 to 1, but these run from {least:.3g} to {most:.3g}; "
            "for logits, pass logits.softmax(dim=1)"
        )


def to_grey(images: Tensor) -> Tensor:
    return _apply(images, Saturation(0))[:, :1]


def _apply(images: Tensor, primitive: Primitive) -> Tensor:
    return run_program(images, Program.of(primitive, size_of(images), "bilinear", len(images)))
