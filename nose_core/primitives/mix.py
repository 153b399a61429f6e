"""What the mixing ops reduce to. They act on a whole batch, after its program."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from ..base.rng import Stream, permutation
from ..base.sample import Size
from .primitive import Tensor
from .trace import Trace

# A partner shows through (Mixup), is pasted in (CutMix), fills one of a mosaic's tiles, or only hides a part.
Effect = Literal["blend", "paste", "tile", "hide"]


class Mix(NamedTuple):
    """An image shows with this `opacity` inside a box of whole pixels, which lies within the result."""

    opacity: float
    box: tuple[int, int, int, int]  # left, top, right and bottom
    shift: tuple[int, int] = (0, 0)  # from the box to the part of that image which it shows

    def share(self, size: Size) -> float:
        """That image's label weight, which follows the pixels that really change."""
        left, top, right, bottom = self.box
        return self.opacity * (right - left) * (bottom - top) / (size.width * size.height)

    def window(self, images: Tensor, shifted: bool = False) -> Tensor:
        (left, top, right, bottom), (x, y) = self.box, self.shift if shifted else (0, 0)
        return images[..., top + y : bottom + y, left + x : right + x]


NO_MIX = Mix(0, (0, 0, 0, 0))


class Mixing(NamedTuple):
    """How one batch is mixed. Each result is painted in layers: its own image, and then its partners."""

    effect: Effect
    layers: tuple[Mix, ...]
    rows: np.ndarray  # layers×N: the image that each shows
    size: Size

    @classmethod
    def of(cls, effect: Effect, chosen: Sequence[Mix], size: Size, count: int, seed: int) -> Self:
        """Partners come from a random ring, so that no image is its own first one, even in a batch of two."""
        layers = tuple(chosen) if effect == "tile" else (Mix(1, (0, 0, *size)), *chosen)
        ring, rows = permutation(count, seed, Stream.MIXING), np.empty((len(layers), count), int)
        rows[:, ring] = ring[(np.arange(count) - np.arange(len(layers))[:, None]) % count]
        return cls(effect, layers, rows, size)

    @property
    def weights(self) -> list[float]:
        """Of each partner's label."""
        return [layer.share(self.size) * (self.effect != "hide") for layer in self.layers[1:]]

    def apply(self, images: Tensor) -> Tensor:
        """To N×C×H×W images, which must be floats to be blended."""
        from ..base.devices import upload

        results = images.new_empty(images.shape)
        for layer, rows in zip(self.layers, upload(self.rows, images.device), strict=True):
            shown, place = layer.window(images, shifted=True).index_select(0, rows), layer.window(results)
            place.copy_(shown) if layer.opacity == 1 else place.lerp_(shown, layer.opacity)
        return results

    def labels(self, labels: Tensor) -> Tensor:
        from ..base.devices import upload

        mixed, total = labels, 1 - sum(self.weights)
        for weight, rows in zip(self.weights, upload(self.rows[1:], labels.device), strict=True):
            total += weight
            mixed = mixed.lerp(labels.index_select(0, rows), weight / total if weight else 0)
        return mixed

    def pieces(self, trace: Trace) -> tuple[Trace, np.ndarray]:
        """The trace of each layer that brings targets, image after image; and whose targets those are."""
        layers, hidden = (
            (self.layers[:1], self.layers[1].box) if self.effect == "hide" else (self.layers, NO_MIX.box)
        )
        rows, count = self.rows[: len(layers)].T.ravel(), self.rows.shape[1]
        shifts, frames = (
            np.tile([getattr(layer, part) for layer in layers], (count, 1)) for part in ("shift", "box")
        )
        return trace.rearranged(rows, shifts, frames, hidden), rows
