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
    """One layer of a mixed image: a box of whole pixels, within the result, in which some image shows."""

    opacity: float
    box: tuple[int, int, int, int]  # left, top, right and bottom
    shift: tuple[int, int] = (0, 0)  # from the box to the part of that image which it shows

    def share(self, size: Size) -> float:
        """Return the label weight of the image that this layer mixes in, for a result of this size.

        As in Mixup and CutMix, it is the layer's opacity times its box's share of the result's area.
        """
        left, top, right, bottom = self.box
        return self.opacity * (right - left) * (bottom - top) / (size.width * size.height)

    def destination(self, results: Tensor) -> Tensor:
        """Return a view of the box that this layer paints, in the …×H×W mixed images `results`."""
        left, top, right, bottom = self.box
        return results[..., top:bottom, left:right]

    def source(self, images: Tensor) -> Tensor:
        """Return a view of the part of the …×H×W images that this layer copies: its box, moved by `shift`."""
        left, top, right, bottom = self.box
        dx, dy = self.shift
        return images[..., top + dy : bottom + dy, left + dx : right + dx]


NO_MIX = Mix(0, (0, 0, 0, 0))


class Mixing(NamedTuple):
    """How one batch is mixed. Each result is painted in layers: its own image, and then its partners."""

    effect: Effect
    layers: tuple[Mix, ...]
    rows: np.ndarray  # layers×N: the image that each layer of each result shows
    size: Size

    @classmethod
    def of(cls, effect: Effect, chosen: Sequence[Mix], size: Size, count: int, seed: int) -> Self:
        """Choose each image's partners: the other images of its batch that it is mixed with.

        Args:
            effect: What the partners do: "blend" (Mixup), "paste" (CutMix), "tile" (a mosaic) or "hide".
            chosen: For each partner, the layer that it paints: a box and an opacity. For a mosaic, all of the
                tiles, with the image's own first.
            size: The size of the images.
            count: The number of images.
            seed: The seed of the choice.

        Returns:
            The mixing, whose `rows[k, i]` is the index of the image that layer k of result i shows.
        """
        whole_image = Mix(1, (0, 0, size.width, size.height))
        layers = tuple(chosen) if effect == "tile" else (whole_image, *chosen)
        # The images stand in a random ring, and layer k shows the one that is k places back. So no image is
        # its own first partner, even in a batch of two.
        ring = permutation(count, seed, Stream.MIXING)
        ring_positions = np.arange(count) - np.arange(len(layers))[:, None]
        rows = np.empty((len(layers), count), int)
        rows[:, ring] = ring[ring_positions % count]
        return cls(effect, layers, rows, size)

    @property
    def weights(self) -> list[float]:
        """The label weight of each partner, or image mixed in. It is 0 if the partner only hides a part."""
        partners = self.layers[1:]
        if self.effect == "hide":
            return [0.0] * len(partners)
        return [layer.share(self.size) for layer in partners]

    def apply(self, images: Tensor) -> Tensor:
        """Mix N×C×H×W images with each other, by painting each layer's box in turn, and return the results.

        Layer k of result i shows image `self.rows[k, i]`. The images must be floats if any layer is not
        opaque.
        """
        from ..base.devices import upload

        results = images.new_empty(images.shape)
        for layer, rows in zip(self.layers, upload(self.rows, images.device), strict=True):
            source = layer.source(images).index_select(0, rows)
            destination = layer.destination(results)
            if layer.opacity == 1:
                destination.copy_(source)
            else:
                destination.lerp_(source, layer.opacity)
        return results

    def mix_labels(self, labels: Tensor) -> Tensor:
        """Return the weighted mean of each image's soft label and those of the images mixed into it."""
        from ..base.devices import upload

        weights = self.weights
        mixed = labels
        weight_so_far = 1 - sum(weights)  # the image's own
        for weight, rows in zip(weights, upload(self.rows[1:], labels.device), strict=True):
            weight_so_far += weight
            fraction = weight / weight_so_far if weight else 0
            mixed = mixed.lerp(labels.index_select(0, rows), fraction)
        return mixed

    def pieces(self, trace: Trace) -> tuple[Trace, np.ndarray]:
        """Work out how masks, boxes and keypoints get from the unmixed images into the mixed results.

        Each result is painted in layers. A piece is a layer that brings its image's targets along, which all
        do but one that only hides a part.

        Args:
            trace: The record of where each image's pixels went before mixing.

        Returns:
            That record with a row for each piece, result after result, and one more step that places the
            piece in its result; and the index of the image that each piece comes from.
        """
        if self.effect == "hide":
            layers = self.layers[:1]
            hidden_box = self.layers[1].box
        else:
            layers = self.layers
            hidden_box = NO_MIX.box
        count = self.rows.shape[1]
        rows = self.rows[: len(layers)].T.ravel()
        shifts = np.tile([layer.shift for layer in layers], (count, 1))
        frames = np.tile([layer.box for layer in layers], (count, 1))
        return trace.rearranged(rows, shifts, frames, hidden_box), rows
