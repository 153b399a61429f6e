"""The pool: the ops that a recipe names, checked and given their options."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..base.errors import NoseError, raise_problems, suggest
from ..ops.forms import BatchOp, PrimitiveOp
from ..ops.op import BASELINE, MIX, PAPER_OPS, TRANSFORM, Op
from ..ops.registry import all_ops, find_op
from ..plan.extra_ops import find_undrawn
from ..plan.schedule import Budget, Stage
from .tables import AugmentSettings, LabelledAugmentSettings, Recipe


def build_pool(settings: AugmentSettings) -> tuple[Op, ...]:
    """Return the recipe's ops with their options, or raise a `NoseError` for any name that is wrong.

    The pool has only the ops that the recipe names, so installing a package never changes a result.
    """
    ops = {name: find_op(name) for name in settings.ops + settings.extra_ops}
    _check_excluded_ops(settings)
    for name in settings.options:
        find_op(name)  # which raises if the name is unknown
    _check_ops_in_stages(settings)
    _check_categories(settings)

    left_out = settings.left_out()
    pool = [_apply_recipe_options(op, settings) for op in ops.values() if op.name not in left_out]
    # An op that is made of other ops, such as AugMix, must not use those that the recipe does not list.
    unlisted = tuple(name for name in PAPER_OPS if name not in ops)
    return tuple(op.without(unlisted) for op in pool)


def ops_for_stage(stage: Stage, pool: Sequence[Op], settings: AugmentSettings) -> tuple[Op, ...]:
    """Return the pool and the stage's extra ops, all with the stage's options.

    An extra op that the recipe leaves out is not added.
    """
    ops = list(pool)
    skipped = {op.name for op in pool} | set(settings.left_out())
    for name in stage.extra_ops:
        if name not in skipped:
            ops.append(_apply_recipe_options(find_op(name), settings))
            skipped.add(name)
    return tuple(_apply_stage_options(op, stage) for op in ops)


def _apply_recipe_options(op: Op, settings: AugmentSettings) -> Op:
    """Return the op with its `[augment.options]`, and with the `[augment]` values that it asks for."""
    if isinstance(op, BatchOp) and settings.seed_bits:
        op = replace(op, seed_bits=settings.seed_bits)
    if isinstance(settings, LabelledAugmentSettings):
        # Ops get the fit that is in effect, even if the recipe leaves it as "auto".
        settings = settings.model_copy(update={"fit": settings.effective_fit})

    shared_values = {}
    if op.options is not None:
        for key in op.options.from_recipe:
            value = getattr(settings, key, None)
            if value:
                shared_values[key] = value
    own_values = settings.options.get(op.name, {})
    return op.with_options(own_values, f"augment.options.{op.name}", shared_values)


def _apply_stage_options(op: Op, stage: Stage) -> Op:
    changes = stage.options_of(op.name)
    if not changes:
        return op
    return op.with_options(changes, f"stage {stage.name!r}: options.{op.name}")


def shorter_side_for(side: int, settings: LabelledAugmentSettings) -> int:
    """Return the shorter side to which images may be shrunk in advance, for a network input of this side.

    It is large enough that neither training nor testing enlarges an image again. It is 0 if images must keep
    their full resolution, because a baseline op may cut patches from them before any crop of ours.
    """
    pool = build_pool(settings)
    zoom = 1 / settings.test_crop
    for stage in settings.stages():
        for op in ops_for_stage(stage, pool, settings):
            crop_zoom = getattr(op.options, "closest_zoom", None)  # which the options of our crops have
            if crop_zoom:
                zoom = max(zoom, crop_zoom)
                break
            if _may_cut_patches(op):
                return 0
    return math.ceil(zoom * side)


def _may_cut_patches(op: Op) -> bool:
    """Return whether this is a baseline op that resizes, or that runs a user's code and so might."""
    if op.category != BASELINE:
        return False
    return not isinstance(op, PrimitiveOp) or getattr(op, "new_size", None) is not None


def _check_excluded_ops(settings: AugmentSettings) -> None:
    """Refuse a name in `exclude_ops` that the recipe could not have drawn anyway."""
    listed = settings.ops + settings.extra_ops
    excludable = {*listed, *settings.symmetries}
    # A recipe may leave out one of auto's ops, and still be compared under another schedule.
    auto_stages = settings.auto_schedule(Budget(epochs=math.inf, images=None, pretrained=False))
    for stage in (*settings.stages(), *auto_stages):
        excludable.update(stage.extra_ops)
    for name in settings.exclude_ops:
        if name not in excludable:
            hint = suggest(name, set(listed))
            raise NoseError(f"augment.exclude_ops: {name!r} is not in the pool; {hint}")


def _check_ops_in_stages(settings: AugmentSettings) -> None:
    """Refuse a stage's unknown ops and wrong options. A misspelt name would quietly have no effect."""
    for stage in settings.stages():
        for name in (*stage.exclude_ops, *stage.extra_ops, *dict(stage.magnitudes)):
            find_op(name)
        for name, _ in stage.options:
            _apply_stage_options(find_op(name), stage)


def _check_categories(settings: AugmentSettings) -> None:
    """Refuse a stage's category that no op has, and an extra op whose category no stage has."""
    known = {op.category for op in all_ops().values()} | settings.named_categories()
    unknown_categories = _categories_in_stages(settings) - known
    if unknown_categories:
        category = min(unknown_categories)
        raise NoseError(f"augment.schedule: no op has the category {category!r}; {suggest(category, known)}")

    unused_ops = ops_with_unused_category(settings)
    if unused_ops:
        op = unused_ops[0]
        raise NoseError(
            f"op {op.name!r} would never be drawn: no stage names its category {op.category!r}; "
            f"add that to a stage, or {suggest(op.category, _accepted_categories(settings))}"
        )


def ops_with_unused_category(settings: AugmentSettings) -> list[Op]:
    """Return the extra ops that have a custom category which no stage names."""
    extra_ops = [find_op(name) for name in settings.extra_ops if name not in settings.exclude_ops]
    return [op for op in extra_ops if op.category not in _accepted_categories(settings)]


def _accepted_categories(settings: AugmentSettings) -> set[str]:
    """Return the categories that an extra op may have: the standard ones, and those of the stages."""
    return {BASELINE, MIX, TRANSFORM} | _categories_in_stages(settings)


def _categories_in_stages(settings: AugmentSettings) -> set[str]:
    return {category for stage in settings.stages() for category in stage.categories}


def require_extra_ops_drawn(stages: Sequence[Stage], settings: AugmentSettings) -> None:
    """Refuse a recipe's extra op that no stage draws, and a stage's extra op that this stage does not."""
    problems = []
    for op in settings.undrawn_extra_ops(stages):
        schedule = ", then ".join(str(stage) for stage in stages)
        problems.append(
            f"op {op.name!r} would never be drawn: no stage draws it from its category {op.category!r}. "
            f"The stages are {schedule}; choose others, or leave the op out"
        )
    for stage in stages:
        extra_ops = [find_op(name) for name in stage.extra_ops if name not in stage.exclude_ops]
        for op in find_undrawn(extra_ops, [stage], mixes_batches=settings.mixes_batches):
            problems.append(
                f"op {op.name!r} would never be drawn in stage {stage}, which does not draw it from its "
                f"category {op.category!r}; add that category, or leave the op out"
            )
    raise_problems(problems)


def with_plugin_ops(recipe: Recipe, plugin_ops: Sequence[str], asked: Sequence[str] | None = None) -> Recipe:
    """Return the recipe with the ops of `--plugin` files, and with those that are `asked` for by name.

    The recipe's `exclude_ops` still applies to a plugin's ops, but not to one that is asked for.
    """
    excluded = recipe.augment.exclude_ops
    recipe = recipe.with_ops(plugin_ops)
    recipe = recipe.changed({"augment.exclude_ops": excluded})
    return recipe.with_ops(asked or ())


def with_every_option(recipe: Recipe) -> Recipe:
    """Return the recipe with each op's options written out, so that a stored copy needs no defaults.

    This also checks the pool, before any slow work begins.
    """
    options_by_op = {}
    for op in build_pool(recipe.augment):
        if op.options is None:
            continue
        values = op.options.table()
        options_by_op[op.name] = {key: values[key] for key in values if key not in op.options.from_recipe}
    return recipe.changed({"augment.options": options_by_op})
