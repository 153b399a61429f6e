"""The ops that a user adds to a recipe: finding those that no stage draws, and making a stage draw one."""

from collections.abc import Sequence

from ..ops.forms import MixOp, SampleMixOp
from ..ops.op import BASELINE, Op
from .policies import sub_policies
from .schedule import Policy, Stage


def find_undrawn(ops: Sequence[Op], stages: Sequence[Stage], *, mixes_batches: bool) -> list[Op]:
    """Return the augmentation ops that none of the schedule's stages can ever apply.

    `mixes_batches` says whether the task mixes whole batches, rather than one sample at a time.
    """
    undrawn = []
    for op in ops:
        if not any(_can_draw(stage, op, mixes_batches=mixes_batches) for stage in stages):
            undrawn.append(op)
    return undrawn


def enable_op(stage: Stage, op: Op, pool: Sequence[Op]) -> Stage:
    """Return a copy of a stage of the augmentation schedule, changed so that it may also draw `op`.

    A stage draws ops by category. If it gains the op's category, that category's other ops in `pool`, the ops
    available to the run, are excluded.
    """
    categories = stage.categories
    excluded = stage.exclude_ops
    if op.category not in categories:
        categories += (op.category,)
        # The rest of the category stays out: asking for Mixup is not asking for CutMix.
        excluded += tuple(other.name for other in pool if other.category == op.category)
    excluded = tuple(name for name in excluded if name != op.name)
    return stage.model_copy(update={"categories": categories, "exclude_ops": excluded})


def _can_draw(stage: Stage, op: Op, *, mixes_batches: bool) -> bool:
    """Return whether a stage of the augmentation schedule has any chance of applying the op.

    A mixing op must suit the task: `mixes_batches` says whether that mixes whole batches or single samples. A
    baseline op, such as a flip, is offered to every image, and any other op must be drawn.
    """
    if not stage.draws(op.name, op.category):
        return False
    if isinstance(op, MixOp):
        op_mixes_batches = not isinstance(op, SampleMixOp)
        return op_mixes_batches == mixes_batches and stage.mix_probability > 0
    if stage.is_fixed or op.category == BASELINE:
        return True
    return _policy_allows(stage.policy, op) and stage.ops_per_image > 0 and stage.probability > 0


def _policy_allows(policy: Policy, op: Op) -> bool:
    """Return whether a policy can pick the op: "random" picks any, and RandAugment and the like their own."""
    if policy == "random":
        return True
    names = {entry.op for sub_policy in sub_policies(policy) for entry in sub_policy}
    return op.name in names
