"""Test-time augmentation: averaging a model's outputs over flipped and turned views of its inputs."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import torch
from torch import Tensor

from ..base.errors import NoseError
from ..base.sample import describe
from ..plan.findings import MIRROR, QUARTER_TURN, VERTICAL_FLIP

Model = Callable[[Tensor], Tensor]


class _View(NamedTuple):
    """One of the eight orientations of an image: an optional mirror, and then quarter turns."""

    is_mirrored: bool
    turns: int

    def apply(self, images: Tensor) -> Tensor:
        """Return this view of N×C×H×W images."""
        if self.is_mirrored:
            images = images.flip(-1)
        return images.rot90(self.turns, (-2, -1)).contiguous()  # A model may call `view` on it.

    def undo(self, maps: Tensor) -> Tensor:
        """Bring N×C×H×W outputs for this view back to the original images' orientation."""
        maps = maps.rot90(-self.turns, (-2, -1))
        return maps.flip(-1) if self.is_mirrored else maps


def average_over_views(
    model: Model, inputs: Tensor, symmetries: Collection[str], *, gives_maps: bool = False
) -> Tensor:
    """Run a model on each view of a batch, and return the mean of its outputs.

    Args:
        model: A function from N×C×H×W inputs to a tensor of floats.
        inputs: The batch.
        symmetries: The names of the flips and turns that keep the labels right.
        gives_maps: Whether the outputs are N×C×H×W maps, which turn with their image. Otherwise they are N,
            or N×classes, values that do not.
    """
    if not torch.is_tensor(inputs) or inputs.ndim != 4:
        raise NoseError(f"tta takes an N×C×H×W batch, such as `prepare` gives, not {describe(inputs)}")
    outputs = []
    for view in _views(symmetries, is_square=inputs.shape[-2] == inputs.shape[-1]):
        output = model(view.apply(inputs))
        _check_output(output, gives_maps=gives_maps)
        outputs.append(view.undo(output) if gives_maps else output)
    return torch.stack(outputs).mean(dim=0)


def _views(symmetries: Collection[str], *, is_square: bool) -> list[_View]:
    """Return every view that the named flips and turns give, alone or together, the original first."""
    has_mirror = MIRROR in symmetries
    has_vertical_flip = VERTICAL_FLIP in symmetries
    if QUARTER_TURN in symmetries:
        turns = (0, 1, 2, 3) if is_square else (0, 2)  # A network may take only one shape.
        mirrors = (False, True) if has_mirror or has_vertical_flip else (False,)
        return [_View(is_mirrored, count) for is_mirrored in mirrors for count in turns]

    views = [_View(is_mirrored=False, turns=0)]
    if has_mirror:
        views.append(_View(is_mirrored=True, turns=0))
    if has_vertical_flip:
        views.append(_View(is_mirrored=True, turns=2))  # A mirror and a half turn make a vertical flip.
    if has_mirror and has_vertical_flip:
        views.append(_View(is_mirrored=False, turns=2))  # Both flips make a half turn.
    return views


def _check_output(output: object, *, gives_maps: bool) -> None:
    """Refuse an output that would be wrong to average, such as class numbers, or maps in place of logits."""
    allowed_dimensions = (4,) if gives_maps else (1, 2)
    if torch.is_tensor(output) and output.is_floating_point() and output.ndim in allowed_dimensions:
        return
    shape = "N×classes×H×W" if gives_maps else "N×classes"
    raise NoseError(
        f"tta needs a model that returns {shape} floats, not {describe(output)}; "
        "wrap it in a function that picks out its logits"
    )
