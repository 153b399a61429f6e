"""The ops that a user adds to a recipe: which of them a schedule would never draw, and how `auto` adapts."""

from collections.abc import Sequence

from ..ops.forms import MixOp, SampleMixOp
from ..ops.op import BASELINE, Op
from .policies import sub_policies
from .schedule import Stage


def undrawn(ops: Sequence[Op], stages: Sequence[Stage], batches_mix: bool) -> list[Op]:
    return [op for op in ops if not any(_can_draw(stage, op, batches_mix) for stage in stages)]


def also_drawing(stage: Stage, op: Op, pool: Sequence[Op]) -> Stage:
    """The stage with this op too, but no other op of `pool` that it does not draw already."""
    categories, excluded = stage.categories, stage.exclude_ops
    if op.category not in categories:  # asking for Mixup is not asking for CutMix
        categories += (op.category,)
        excluded += tuple(other.name for other in pool if other.category == op.category)
    excluded = tuple(name for name in excluded if name != op.name)
    return stage.model_copy(update={"categories": categories, "exclude_ops": excluded})


def _can_draw(stage: Stage, op: Op, batches_mix: bool) -> bool:
    if not stage.draws(op.name, op.category):
        return False
    if isinstance(op, MixOp):
        return batches_mix != isinstance(op, SampleMixOp) and stage.mix_probability > 0
    if op.category == BASELINE:
        return True
    in_policy = stage.policy == "random" or any(
        entry.op == op.name for entries in sub_policies(stage.policy) for entry in entries
    )
    return in_policy and stage.ops_per_image > 0 and stage.probability > 0
