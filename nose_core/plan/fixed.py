"""Fixed pipelines: stages that list their ops in order, each with its own probability."""

from collections.abc import Sequence
from itertools import pairwise

from ..base.errors import NoseError
from ..ops.forms import BatchOp, MixOp
from ..ops.op import Op
from .schedule import Stage
from .sizing import is_crop_to_size, may_change_size, stand_in_for

_ROUNDING = 1e-9  # by which probabilities such as 0.1, 0.2 and 0.7 may add up to more than 1


def with_resize(ops: Sequence[Op], pool: Sequence[Op]) -> list[Op]:
    """Return a fixed pipeline's ops, with a resize among them unless they end at the recipe's size anyway.

    The resize is the stand-in of the crop in `pool`, the recipe's ops. It comes as early as it can, so that
    the other ops work on few pixels: first, or else after the last op that may change the size.
    """
    crop = next((op for op in pool if is_crop_to_size(op)), None)
    place = max((number for number, op in enumerate(ops, start=1) if may_change_size(op)), default=0)
    if crop is None or (place > 0 and is_crop_to_size(ops[place - 1])):
        return list(ops)
    return [*ops[:place], stand_in_for(crop), *ops[place:]]


def check_order(stage: Stage, ops: Sequence[Op]) -> None:
    """Refuse a fixed pipeline whose ops cannot act in the order, or as often, as its stage says.

    `ops` are those that the stage lists, with its probabilities.
    """
    for earlier, later in pairwise(ops):
        if isinstance(earlier, MixOp) and not isinstance(later, MixOp):
            raise NoseError(
                f"stage {stage.name!r}: {earlier.name!r} mixes the results, so list it after {later.name!r}"
            )
        if isinstance(later, BatchOp) and not isinstance(earlier, BatchOp):
            raise NoseError(
                f"stage {stage.name!r}: {later.name!r} is a batch op, and those act first, "
                f"so list it before {earlier.name!r}"
            )
    mix_ops = [op for op in ops if isinstance(op, MixOp)]
    if sum(op.probability for op in mix_ops) > 1 + _ROUNDING:
        names = " and ".join(repr(op.name) for op in mix_ops)
        raise NoseError(
            f"stage {stage.name!r}: a batch is mixed by at most one op, "
            f"so the probabilities of {names} must add up to at most 1"
        )
