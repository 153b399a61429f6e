"""What all generators share.

A generator looks at a view of a face, which is a small square crop in −1..1. It returns an edit, which can be
applied at any size.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import grid_sample, upload

from ..recipe import FACE_SIZE

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def to_signed_unit(pixels: Tensor) -> Tensor:
    """Map pixel values from 0..255 to −1..1."""
    return pixels / 127.5 - 1


def to_grey(images: Tensor) -> Tensor:
    """Return the N×1×H×W luma of N×3×H×W RGB images."""
    weights = upload(torch.tensor(_LUMA_WEIGHTS, dtype=images.dtype), images.device)
    return (images * weights[:, None, None]).sum(1, keepdim=True)


def resize(images: Tensor, side: int) -> Tensor:
    """Resize square images, with antialiasing to shrink them and bicubically to enlarge them."""
    if images.shape[-1] == side:
        return images
    if images.shape[-1] > side:
        return F.interpolate(images, side, mode="bilinear", antialias=True)
    return F.interpolate(images, side, mode="bicubic")


def pixel_centres(images: Tensor) -> Tensor:
    """Return the (x, y) of each pixel of square images as 1×S×S×2, in `grid_sample`'s coordinates."""
    side = images.shape[-1]
    centres = (2 * torch.arange(side, device=images.device) + 1) / side - 1
    x, y = torch.meshgrid(centres, centres, indexing="xy")
    return torch.stack([x, y], dim=-1)[None]


class Edit(NamedTuple):
    """A warp of the pixels, followed by an addition to them.

    Both keep whatever detail is finer than the generator's view.
    """

    change: Tensor  # N×C×S×S, to add to images in −1..1
    flow: Tensor | None = None  # N×2×S×S, in `grid_sample`'s units

    def apply(self, images: Tensor, strength: Tensor | float = 1, mode: str = "bilinear") -> Tensor:
        """Warp square images in −1..1 by the edit's flow field, if any, and then add its change of colour.

        Args:
            images: N×C×S×S images, of any side. The edit is resized to fit.
            strength: The share of the edit to apply, from 0 to 1. A tensor may vary it by image and by pixel.
            mode: The interpolation of the warp.
        """
        side = images.shape[-1]
        if self.flow is not None:
            flow = strength * resize(self.flow, side)
            sources = pixel_centres(images) + flow.permute(0, 2, 3, 1)
            images = grid_sample(images, sources, mode)

        change = strength * resize(self.change, side)
        is_grey_change_to_colour = change.shape[1] < images.shape[1]
        if is_grey_change_to_colour:
            # Change each channel in proportion, as light does. Equal amounts would redden skin to a bruise.
            light = (images + 1).clamp(min=0.02)
            change = change * light / to_grey(light)
        return images + change


class Generator(nn.Module):
    """The base class of generators, whose `forward(views, conditions)` returns an `Edit`.

    Attributes:
        condition_size: The length of a condition vector.
        channels: The channels of a view: 3 for colour, or 1 for grey.
        side: The width and height of a view.
        window: The index of the square of an aligned face that the generator sees and edits.
    """

    condition_size: int
    channels = 3
    side = 128
    window = (..., slice(0, FACE_SIZE), slice(0, FACE_SIZE))

    def make_views(self, faces: Tensor) -> Tensor:
        """Return the generator's input, or views: aligned N×3×112×112 uint8 faces, cropped and in −1..1.

        They are cropped to `window`, made grey if the generator takes one channel, and resized to `side`.
        """
        images = to_signed_unit(faces[self.window])
        if self.channels == 1:
            images = to_grey(images)
        return resize(images, self.side)

    def edit_faces(self, faces: Tensor, conditions: Tensor, strength: Tensor) -> Tensor:
        """Return edited copies of aligned N×3×112×112 uint8 faces. Only the crop `window` of each changes.

        Args:
            faces: The faces to edit.
            conditions: A vector for each face that encodes its target age group or expression.
            strength: The share of each edit to apply, as N×1×1×1, or as N×1×1×112 to vary from left to right.
        """
        edit = self(self.make_views(faces), conditions)
        strength = strength.expand(-1, 1, FACE_SIZE, FACE_SIZE)[self.window]
        edited = edit.apply(to_signed_unit(faces[self.window]), strength, mode="bicubic")
        result = faces.clone()
        result[self.window] = (127.5 * (edited + 1)).round().clamp(0, 255)
        return result
