"""What every generator has in common: it looks at a small view of a face, and its edit fits any size."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import grid_sample

from ..recipe import SIDE


def grey(images: Tensor) -> Tensor:
    return (images * images.new_tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)


def resized(images: Tensor, side: int) -> Tensor:
    if images.shape[-1] == side:
        return images
    if images.shape[-1] > side:
        return F.interpolate(images, side, mode="bilinear", antialias=True)
    return F.interpolate(images, side, mode="bicubic")


def pixel_centres(images: Tensor) -> Tensor:
    """1×H×W×2, in `grid_sample`'s coordinates, for square images."""
    side = images.shape[-1]
    along = (2 * torch.arange(side, device=images.device) + 1) / side - 1
    return torch.stack(torch.meshgrid(along, along, indexing="xy"), -1)[None]


class Edit(NamedTuple):
    """Move the pixels, then add to them. Both keep whatever detail is finer than the generator's view."""

    change: Tensor  # N×C×S×S, for images in −1..1
    flow: Tensor | None = None  # N×2×S×S, in `grid_sample`'s units

    def apply(self, images: Tensor, strength: Tensor | float = 1, mode: str = "bilinear") -> Tensor:
        side = images.shape[-1]
        if self.flow is not None:
            shift = (strength * resized(self.flow, side)).permute(0, 2, 3, 1)
            images = grid_sample(images, pixel_centres(images) + shift, mode)
        change = strength * resized(self.change, side)
        if change.shape[1] < images.shape[1]:
            # In proportion to each channel, as light acts. The same amount would redden skin to a bruise.
            light = (images + 1).clamp(min=0.02)
            change = change * light / grey(light)
        return images + change


class Generator(nn.Module):
    """`forward(views, conditions)` returns an `Edit`."""

    conditions: int
    channels = 3
    side = 128
    window = (..., slice(0, SIDE), slice(0, SIDE))  # the square that it sees and edits

    def view(self, faces: Tensor) -> Tensor:
        """From aligned N×3×112×112 uint8 faces."""
        images = faces[self.window] / 127.5 - 1
        return resized(grey(images) if self.channels == 1 else images, self.side)

    def edited(self, faces: Tensor, conditions: Tensor, strength: Tensor) -> Tensor:
        """The faces, as uint8. `strength` is N×1×1×1, or N×1×1×112 to vary from left to right."""
        edit = self(self.view(faces), conditions)
        strength = strength.expand(-1, 1, SIDE, SIDE)[self.window]
        result = faces.clone()
        inside = edit.apply(faces[self.window] / 127.5 - 1, strength, "bicubic")
        result[self.window] = (127.5 * (inside + 1)).round().clamp(0, 255)
        return result
