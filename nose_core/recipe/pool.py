"""The pool: the ops that a recipe names, checked and given their options."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..base.errors import NoseError, raise_problems, suggest, unknown_name_error
from ..ops.forms import BatchOp
from ..ops.op import BASELINE, MIX, PAPER_OPS, TRANSFORM, Op
from ..ops.registry import all_ops, find_op
from ..plan.extra_ops import find_undrawn
from ..plan.fixed import check_order, with_resize
from ..plan.schedule import Budget, Stage
from ..plan.sizing import PatchOp, find_active_ops, is_crop_to_size, may_change_size, patch
from ..settings import AUTO
from .augment_table import AugmentSettings, LabelledAugmentSettings
from .tables import Recipe


def build_pool(settings: AugmentSettings) -> tuple[Op, ...]:
    """Return the pool: the augmentation ops that a run may draw from, each with the options in `settings`.

    It has only the ops that the settings name and do not exclude, so installing a package never changes a
    result. A name that is wrong raises a `NoseError`.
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
    """Return the augmentation ops available in one stage of training, with that stage's options applied.

    They are `pool`, which is the ops of the whole run, and the stage's own extra ops, except any that
    `settings` leave out. For a fixed pipeline they are the ops that it lists, and a resize if it needs one.
    With the fit "patch", a stage that has no crop gets the op that takes patches.
    """
    patch_ops = [PatchOp.of(settings.patch_size)] if settings.patch_size else []
    if stage.is_fixed:
        return tuple(with_resize(_listed_ops(stage, settings), [*pool, *patch_ops]))
    ops = list(pool)
    skipped = {op.name for op in pool} | set(settings.left_out())
    for name in stage.extra_ops:
        if name not in skipped:
            ops.append(_apply_recipe_options(find_op(name), settings))
            skipped.add(name)
    if patch_ops and not any(getattr(op, "new_size", None) for op in find_active_ops(ops, stage)):
        ops = patch_ops + ops
    return tuple(_apply_stage_options(op, stage) for op in ops)


def required_ops(pool: Sequence[Op], settings: AugmentSettings) -> list[Op]:
    """Return the ops that the user asked for by name: the extra ops in `pool`, and any fixed pipeline's."""
    ops = [op for op in pool if op.name in settings.extra_ops]
    for stage in settings.stages():
        ops += _listed_ops(stage, settings)
    return ops


def _listed_ops(stage: Stage, settings: AugmentSettings) -> list[Op]:
    """Return the ops that a fixed pipeline lists, in order, each with its options and its probability."""
    ops = []
    for name, probability in stage.listed_ops.items():
        op = _apply_stage_options(_apply_recipe_options(find_op(name), settings), stage)
        ops.append(replace(op, probability=probability))
    return ops


def without_baseline(ops: Sequence[Op]) -> tuple[Op, ...]:
    """Return the ops other than the baseline ones, such as the crop and the flip."""
    return tuple(op for op in ops if op.category != BASELINE)


def find_stage(name: str, stages: Sequence[Stage], settings: AugmentSettings) -> Stage:
    """Return the stage of this name, or raise a `NoseError` that suggests one. `settings` gave the stages."""
    by_name = {stage.name: stage for stage in stages}
    if name in by_name:
        return by_name[name]
    message = str(unknown_name_error("stage", str(name), by_name))
    if settings.schedule == AUTO and "nose" in settings.named_schedules():
        message += "; schedule='nose' has the paper's stages at any length"
    raise NoseError(message)


def _apply_recipe_options(op: Op, settings: AugmentSettings) -> Op:
    """Return a copy of an augmentation op, configured by a run's `[augment]` settings.

    It gets its own table in `[augment.options]`, and the shared settings, such as the image size, that its
    options list in `from_recipe`.
    """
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
    own_values = settings.default_options(op) | settings.options.get(op.name, {})
    op = op.with_options(own_values, f"augment.options.{op.name}", shared_values)
    if settings.patch_size and is_crop_to_size(op):
        op = replace(op, stand_in=patch)
    return op


def _apply_stage_options(op: Op, stage: Stage) -> Op:
    """Return the augmentation op with any options that this stage of training overrides for it."""
    changes = stage.options_of(op.name)
    if not changes:
        return op
    return op.with_options(changes, f"stage {stage.name!r}: options.{op.name}")


def shorter_side_for(side: int, settings: LabelledAugmentSettings) -> int:
    """Return the shorter side to which images may be pre-shrunk, for a network input of `side` pixels.

    It is large enough that neither training's crops nor testing's enlarge an image again. It is 0 if images
    must keep their full resolution, because an op may cut patches from them before any built-in crop.
    """
    if settings.fit == "patch":
        return 0
    pool = build_pool(settings)
    zoom = 1 / settings.effective_test_crop
    for stage in settings.stages():
        for op in ops_for_stage(stage, pool, settings):
            crop_zoom = getattr(op.options, "closest_zoom", None)  # which the options of our crops have
            if crop_zoom:
                zoom = max(zoom, crop_zoom)
                break
            if may_change_size(op):
                return 0
    return math.ceil(zoom * side)


def _check_excluded_ops(settings: AugmentSettings) -> None:
    """Raise a `NoseError` for a name in `exclude_ops` that is no op which the run could have drawn anyway."""
    listed = settings.ops + settings.extra_ops
    excludable = {*listed, *settings.symmetries, *settings.variants, *settings.variants.values()}
    # A recipe may leave out one of auto's ops, and still be compared under another schedule.
    auto_stages = settings.auto_schedule(Budget(epochs=math.inf, images=None, pretrained=False))
    for stage in (*settings.stages(), *auto_stages):
        excludable.update(stage.extra_ops, stage.listed_ops)
    for name in settings.exclude_ops:
        if name not in excludable:
            hint = suggest(name, excludable)
            raise NoseError(f"augment.exclude_ops: {name!r} is not in the pool; {hint}")


def _check_ops_in_stages(settings: AugmentSettings) -> None:
    """Refuse unknown ops and wrong options in any stage of training, where a typo would go unnoticed."""
    for stage in settings.stages():
        for name in (*stage.exclude_ops, *stage.extra_ops, *dict(stage.magnitudes), *dict(stage.ops or ())):
            find_op(name)
        for name, _ in stage.options:
            _apply_stage_options(find_op(name), stage)
        _check_fixed_pipeline(stage, settings)


def _check_fixed_pipeline(stage: Stage, settings: AugmentSettings) -> None:
    """Refuse a stage that lists ops which could not act just as it says. Any other stage passes."""
    ops = _listed_ops(stage, settings)
    check_order(stage, ops)
    for op in ops:
        if op.name in settings.left_out():
            cause = "exclude_ops" if op.name in settings.exclude_ops else "flip=False"
            raise NoseError(
                f"stage {stage.name!r} lists {op.name!r}, but {cause} leaves it out; change one of the two"
            )
    for op in find_undrawn(ops, [stage], mixes_batches=settings.mixes_batches):
        raise NoseError(f"stage {stage.name!r}: this task cannot mix images by {op.name!r}; leave it out")


def _check_categories(settings: AugmentSettings) -> None:
    """Refuse a mismatch between the ops' categories, such as "mix", and those that training stages draw from.

    A stage may not name an unknown category, and an op that the user added may not have a custom category
    that no stage names.
    """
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
    """Return the ops that the user added, but whose custom category no stage of training draws from."""
    accounted_for = {*settings.exclude_ops, *settings.listed_ops()}
    extra_ops = [find_op(name) for name in settings.extra_ops if name not in accounted_for]
    return [op for op in extra_ops if op.category not in _accepted_categories(settings)]


def _accepted_categories(settings: AugmentSettings) -> set[str]:
    """Return the categories that an op added by the user may have: the standard ones, and the stages'."""
    return {BASELINE, MIX, TRANSFORM} | _categories_in_stages(settings)


def _categories_in_stages(settings: AugmentSettings) -> set[str]:
    """Return every category of op, such as "mix", that some stage of the training schedule draws from."""
    return {category for stage in settings.stages() for category in stage.categories}


def require_extra_ops_drawn(stages: Sequence[Stage], settings: AugmentSettings) -> None:
    """Raise a `NoseError` if an augmentation op that the user added would never be applied.

    An op in `settings.extra_ops` must be drawn in at least one of these stages of training. One in a stage's
    own `extra_ops` must be drawn in that stage.
    """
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
    """Return a copy of a run's settings with more augmentation ops added.

    Args:
        recipe: The run's settings.
        plugin_ops: The names of the ops that `--plugin` files define. `exclude_ops` still applies to these.
        asked: The names of ops that the user asked for, which are added even if `exclude_ops` had them.
    """
    excluded = recipe.augment.exclude_ops
    recipe = recipe.with_ops(plugin_ops)
    recipe = recipe.changed({"augment.exclude_ops": excluded})
    return recipe.with_ops(asked or ())


def with_every_option(recipe: Recipe) -> Recipe:
    """Return a run's settings with each op's options written out, so that a stored copy needs no defaults.

    This also checks the ops' names and options, before any slow work begins.
    """
    settings = recipe.augment
    pool = build_pool(settings)
    listed = [_apply_recipe_options(find_op(name), settings) for name in settings.listed_ops()]
    options_by_op = {}
    for op in (*pool, *listed):
        if op.options is None:
            continue
        values = op.options.table()
        options_by_op[op.name] = {key: values[key] for key in values if key not in op.options.from_recipe}
    # An op that only a stage adds is in neither list, and keeps the options that it was given.
    added = {name for stage in settings.stages() for name in stage.extra_ops}
    given = {name: options for name, options in settings.options.items() if name in added}
    return recipe.changed({"augment.options": given | options_by_op})
