"""The pool: the ops that a recipe names, checked and given their options."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..base.errors import NoseError, raise_problems, suggest
from ..ops.forms import BatchOp, PrimitiveOp
from ..ops.op import BASELINE, MIX, PAPER_OPS, TRANSFORM, Op
from ..ops.registry import all_ops, find_op
from ..plan.extra_ops import undrawn
from ..plan.schedule import Budget, Stage
from .tables import AugmentSettings, LabelledAugmentSettings, Recipe


def build_pool(settings: AugmentSettings) -> tuple[Op, ...]:
    """Exactly the ops that the recipe names, so that installing a package never changes a result."""
    ops = {name: find_op(name) for name in settings.ops + settings.extra_ops}
    # A recipe may leave out one of auto's ops, and still be compared under another schedule.
    stages = *settings.stages(), *settings.auto_schedule(Budget(math.inf, images=None, pretrained=False))
    staged = {name for stage in stages for name in stage.extra_ops}
    for name in settings.exclude_ops:
        if name not in {*ops, *staged, *settings.symmetries}:
            raise NoseError(f"augment.exclude_ops: {name!r} is not in the pool; {suggest(name, ops)}")
    for name in settings.options:
        find_op(name)
    _check_stages(settings)
    pool = [_configured(op, settings) for op in ops.values() if op.name not in settings.left_out()]
    absent = tuple(name for name in PAPER_OPS if name not in ops)
    return tuple(op.without(absent) for op in pool)


def shorter_side_for(side: int, settings: LabelledAugmentSettings) -> int:
    """What an image must keep, so that neither training nor testing enlarges it on its way to this side.

    It is 0, for all of it, if a baseline op may cut patches at full resolution before any crop of ours.
    """
    zoom, pool = 1 / settings.test_crop, build_pool(settings)
    for stage in settings.stages():
        for op in with_ops_of(stage, pool, settings):
            if closest := getattr(op.options, "closest_zoom", None):  # as a crop's options say
                zoom = max(zoom, closest)
                break
            if op.category == BASELINE and (not isinstance(op, PrimitiveOp) or getattr(op, "new_size", None)):
                return 0
    return math.ceil(zoom * side)


def with_ops_of(stage: Stage, pool: Sequence[Op], settings: AugmentSettings) -> tuple[Op, ...]:
    """The pool and the stage's own ops, less any that the recipe leaves out."""
    known = {*(op.name for op in pool), *settings.left_out()}
    extra = (find_op(name) for name in dict.fromkeys(stage.extra_ops) if name not in known)
    return tuple(_as_in(stage, op) for op in (*pool, *(_configured(op, settings) for op in extra)))


def _as_in(stage: Stage, op: Op) -> Op:
    changes = stage.options_of(op.name)
    return op.with_options(changes, f"stage {stage.name!r}: options.{op.name}") if changes else op


def _configured(op: Op, settings: AugmentSettings) -> Op:
    if isinstance(op, BatchOp) and settings.seed_bits:
        op = replace(op, seed_bits=settings.seed_bits)
    if isinstance(settings, LabelledAugmentSettings):
        settings = settings.model_copy(update={"fit": settings.fitting})
    keys = op.options.from_recipe if op.options else ()
    from_recipe = {key: value for key in keys if (value := getattr(settings, key, None))}
    return op.with_options(settings.options.get(op.name, {}), f"augment.options.{op.name}", from_recipe)


def _check_stages(settings: AugmentSettings) -> None:
    """A misspelt name would quietly switch ops off, or leave them on."""
    for stage in settings.stages():
        for name in (*stage.exclude_ops, *stage.extra_ops, *dict(stage.magnitudes)):
            find_op(name)
        for name, _ in stage.options:
            _as_in(stage, find_op(name))
    known = {op.category for op in all_ops().values()} | settings.named_categories()
    staged = {category for stage in settings.stages() for category in stage.categories}
    for category in sorted(staged - known):
        raise NoseError(f"augment.schedule: no op has the category {category!r}; {suggest(category, known)}")
    for op in in_no_stage(settings):
        raise NoseError(
            f"op {op.name!r} would never be drawn: no stage names its category {op.category!r}; "
            f"add that to a stage, or {suggest(op.category, _usual_categories(settings))}"
        )


def require_extra_ops_drawn(stages: Sequence[Stage], settings: AugmentSettings) -> None:
    """Refuse extra ops that no stage draws, and a stage's own extra ops if that stage does not."""
    problems = [
        f"op {op.name!r} would never be drawn: no stage draws it from its category {op.category!r}. "
        f"The stages are {', then '.join(map(str, stages))}; choose others, or leave the op out"
        for op in settings.undrawn_extra_ops(stages)
    ]
    for stage in stages:
        listed = [find_op(name) for name in stage.extra_ops if name not in stage.exclude_ops]
        problems += [
            f"op {op.name!r} would never be drawn in stage {stage}, which does not draw it from its "
            f"category {op.category!r}; add that category, or leave the op out"
            for op in undrawn(listed, [stage], batches_mix=isinstance(settings, LabelledAugmentSettings))
        ]
    raise_problems(problems)


def in_no_stage(settings: AugmentSettings) -> list[Op]:
    """The extra ops with a category of their own that no stage names."""
    extra = [find_op(name) for name in settings.extra_ops if name not in settings.exclude_ops]
    return [op for op in extra if op.category not in _usual_categories(settings)]


def _usual_categories(settings: AugmentSettings) -> set[str]:
    return {BASELINE, MIX, TRANSFORM}.union(*(stage.categories for stage in settings.stages()))


def adding_ops(recipe: Recipe, plugin_ops: Sequence[str], asked: Sequence[str] | None = None) -> Recipe:
    """A recipe may leave out some of a plugin's ops, but not one that is asked for by name."""
    wanted = recipe.with_ops(plugin_ops).changed({"augment.exclude_ops": recipe.augment.exclude_ops})
    return wanted.with_ops(asked or ())


def with_every_option(recipe: Recipe) -> Recipe:
    """Each op's options written out, so that a stored recipe does not depend on their defaults.

    This also checks the pool, before any slow work begins.
    """
    options = {
        op.name: {key: value for key, value in own.table().items() if key not in own.from_recipe}
        for op in build_pool(recipe.augment)
        if (own := op.options)
    }
    return recipe.changed({"augment.options": options})
