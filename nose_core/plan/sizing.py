"""The ops that bring images to size, and what stands in for them in a stage that leaves them out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from ..base.sample import Size
from ..ops.forms import PrimitiveOp, SeededOp
from ..ops.op import BASELINE, Op, OpFunction, Params
from ..primitives.geometry import Crop
from ..settings import HeightWidth, Settings
from .schedule import Stage
from .windows import crop_windows, random_corners


class _PatchOptions(Settings):
    """The one option that `patch` reads, which every crop has too."""

    size: HeightWidth


def patch(params: Params, source: Size, options: _PatchOptions) -> Crop:
    """Take a window anywhere, at the image's own scale.

    With the fit "patch", this stands in for every crop. `params` holds the seeds of N images of the size
    `source`, and `options` the size of the window.
    """
    height, width = options.size
    size = Size(width, height)
    corners = random_corners(params.uniform(2), source, size.column())
    return crop_windows(corners, size.column(), size, count=len(params.seeds))


class PatchOp(SeededOp):
    """`patch` as an op of its own. A stage that has no crop applies it, whatever its categories."""

    @classmethod
    def of(cls, size: tuple[int, int]) -> "PatchOp":
        """Make the op for patches of this height and width."""
        return cls("patch", patch, BASELINE, limit=None, options=_PatchOptions(size=size), stand_in=patch)


def stand_in_for(op: Op) -> Op:
    """Return the op that does this one's essential job with no randomness, as resizing does for a crop."""
    function = cast(OpFunction, op.stand_in)
    return replace(op, name=function.__name__, function=function, stand_in=None, probability=1)


def is_crop_to_size(op: Op) -> bool:
    """Return whether the op brings images to a given size, and has a stand-in that does so without it."""
    return op.stand_in is not None and getattr(op, "new_size", None) is not None


def may_change_size(op: Op) -> bool:
    """Return whether an op might crop or resize an image.

    Only a baseline op, one of the basic steps such as the crop and the flip, is suspected: if it resizes, or
    if it runs a user's code and is not made of the built-in pixel operations.
    """
    if op.category != BASELINE:
        return False
    return not isinstance(op, PrimitiveOp) or getattr(op, "new_size", None) is not None


def find_active_ops(ops: Sequence[Op], stage: Stage) -> list[Op]:
    """Return those of the ops that this stage of the augmentation schedule may apply.

    An op that the stage excludes gives way to its stand-in, if it has one: a function that does its essential
    job instead, as resizing does for a random crop. A fixed pipeline is given just the ops that it applies.
    """
    if stage.is_fixed:
        return list(ops)
    active = []
    for op in ops:
        if isinstance(op, PatchOp) or stage.draws(op.name, op.category):
            # An op that is made of other ops, such as AugMix, must not use the excluded ones either.
            active.append(op.without(stage.exclude_ops))
        elif op.stand_in is not None and op.category in stage.categories:
            active.append(stand_in_for(op))
    return active
