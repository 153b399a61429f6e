"""The ops that a user adds to a recipe: each one is drawn, or the run is refused."""

from collections.abc import Sequence

from .errors import raise_problems
from .op import MixOp, Op
from .policies import sub_policies
from .recipe import AugmentSettings, LabelledAugmentSettings
from .registry import all_ops
from .schedule import BASELINE, Stage


def drawing_extra_ops(stages: tuple[Stage, ...], settings: AugmentSettings) -> tuple[Stage, ...]:
    """`auto`'s stages, the first of which takes in each extra op that they would leave out."""
    first, *others = stages
    known = all_ops()
    usual = {
        category for named in settings.named_schedules().values() for s in named for category in s.categories
    }
    for op in _undrawn_extra_ops(stages, settings):
        categories, excluded = first.categories, first.exclude_ops
        if op.category not in usual:
            continue
        if op.category not in categories:  # asking for Mixup is not asking for CutMix
            categories += (op.category,)
            excluded += tuple(
                name for name in settings.ops if name in known and known[name].category == op.category
            )
        excluded = tuple(name for name in excluded if name != op.name)
        first = first.model_copy(update={"categories": categories, "exclude_ops": excluded})
    return first, *others


def require_extra_ops_drawn(stages: Sequence[Stage], settings: AugmentSettings) -> None:
    raise_problems(
        [
            f"op {op.name!r} would never be drawn: no stage draws it from its category {op.category!r}. "
            f"The stages are {', then '.join(map(str, stages))}; choose others, or leave the op out"
            for op in _undrawn_extra_ops(stages, settings)
        ]
    )


def _undrawn_extra_ops(stages: Sequence[Stage], settings: AugmentSettings) -> list[Op]:
    known, batches_mix = all_ops(), isinstance(settings, LabelledAugmentSettings)
    extra = [known[name] for name in settings.extra_ops if name in known and name not in settings.left_out()]
    return [op for op in extra if not any(_can_draw(stage, op, batches_mix) for stage in stages)]


def _can_draw(stage: Stage, op: Op, batches_mix: bool) -> bool:
    if not stage.draws(op.name, op.category):
        return False
    if isinstance(op, MixOp):
        return batches_mix and stage.mix_probability > 0
    if op.category == BASELINE:
        return True
    in_policy = stage.policy == "random" or any(
        entry.op == op.name for entries in sub_policies(stage.policy) for entry in entries
    )
    return in_policy and stage.ops_per_image > 0 and stage.probability > 0
