"""Run folders of earlier formats, as the settings under which today's code does what theirs did.

Format 2 changed how images and labels are read and some of what stages draw. It also added the weights'
digest to summary.json, the training images' digests, and every file to the data's fingerprint.

Format 3 changed again how images and labels are read, and keeps near-duplicates and groups out of metrics.
It records what was trained on with perceptual hashes and groups, and which settings were inferred.
"""

from typing import Any, TypeVar

from ..data.settings import ImageSettings
from ..ops.op import MIX
from ..ops.registry import find_known_ops
from ..plan.schedule import Stage
from ..recipe import Recipe
from ..settings import AUTO

FORMAT_VERSION = 3

# A parsed JSON object from one of a run's files, whose keys and values differ by task and by format.
JsonObject = dict[str, Any]

R = TypeVar("R", bound=Recipe)

_SHA256_HEX_LENGTH = 64
# In format 1, any op's options with these names took the values in the recipe's [augment] table.
_OPTIONS_TAKEN_FROM_RECIPE = {"size", "mean", "exclude_ops"}

# Each applies to the tasks that have the key.
_SETTINGS_OF_FORMAT_1 = {
    "augment.fit": "crop",
    "train.balance": False,
    "data.range": "top-bits",
    "data.drop_alpha": True,
    "data.keep_copies": True,
    "data.shorter_side": 0,
    "data.categories": ["all"],
    "data.threshold_images": 0,
    "detect.upright": False,
    "detect.scales": [1],
    "augment.scales": [1],
}
# These are in no recipe of today. Each table lists its own as `migration_only`.
_BEHAVIOUR_OF_FORMAT_1 = {"augment.seed_bits": 64, "data.balance_folds": False, "data.outlines": False}


def as_in_format_1(recipe: R, stored: JsonObject, fingerprint: str) -> R:
    """Fill in what a recipe leaves open as a run of format 1 had it.

    Args:
        recipe: The run's own recipe, or one that is given to resume it.
        stored: The recipe's table in the run's manifest.
        fingerprint: The fingerprint of the run's data.
    """
    # A text run's fingerprint is two SHA-256 digests: the training split's, and the test split's or the same.
    train_digest = fingerprint[:_SHA256_HEX_LENGTH]
    test_digest = fingerprint[_SHA256_HEX_LENGTH:]
    test_on = "held-out" if train_digest == test_digest else "split"
    recipe = recipe.with_auto_values(_SETTINGS_OF_FORMAT_1 | {"data.test_on": test_on})

    changes: dict[str, object] = {}
    for key, value in _BEHAVIOUR_OF_FORMAT_1.items():
        section, name = key.split(".")
        if name in getattr(getattr(recipe, section, None), "migration_only", ()):
            changes[key] = value
    stages = stored_stages(stored, format_version=1)
    if _schedule_once_gave(recipe, stages):
        changes["augment.schedule"] = stages
    changes["augment.options"] = _op_options_of_format_1(recipe, stored["augment"])
    return recipe.changed(changes)


def as_in_format_2(recipe: R) -> R:
    """Have the data read and split by the rules of format 2, which runs of format 1 follow too."""
    if not _has_image_settings(recipe):
        return recipe
    # Those rules read only first pages anyway, and a built-in recipe has asked for that since.
    return recipe.changed({"data.as_in_format": 2, "data.first_page": AUTO})


def under_todays_rules(recipe: R, format_version: int) -> R:
    """Undo the part of the migration that would let data leak into, or be misread by, a new run."""
    if not _has_image_settings(recipe):
        return recipe
    changes = {"data.as_in_format": AUTO}
    if format_version == 1:
        changes["data.keep_copies"] = AUTO
    return recipe.changed(changes)


def stored_stages(stored: JsonObject, format_version: int) -> list[Stage]:
    """Return the stages in a stored recipe's table, set to draw as they did in that format."""
    stages = [Stage.checked(table, "the run's stages") for table in stored["augment"]["schedule"]]
    if format_version > 1:
        return stages
    return [_with_mixing_of_format_1(stage) for stage in stages]


def _has_image_settings(recipe: Recipe) -> bool:
    return isinstance(getattr(recipe, "data", None), ImageSettings)


def _with_mixing_of_format_1(stage: Stage) -> Stage:
    """Return the stage with `mix_once` off if it can draw several mixing ops, as format 1 allowed."""
    can_mix_twice = MIX in stage.categories and stage.ops_per_image >= 2
    return stage.model_copy(update={"mix_once": not can_mix_twice})


def _schedule_once_gave(recipe: Recipe, stages: list[Stage]) -> bool:
    """Return whether the recipe's schedule gave these stages in format 1, though it may give others now."""
    current = [_fields_unchanged_since_format_1(stage) for stage in recipe.stages]
    stored = [_fields_unchanged_since_format_1(stage) for stage in stages]
    return current == stored


def _fields_unchanged_since_format_1(stage: Stage) -> JsonObject:
    changed_fields = {"mix_once"}
    if stage.policy != "random":
        changed_fields.add("ops_per_image")
    return stage.model_dump(exclude=changed_fields)


def _op_options_of_format_1(recipe: Recipe, stored_augment: JsonObject) -> dict[str, JsonObject]:
    """Return each op's options as format 1 set them. Options that were added since have their defaults."""
    options_by_op = dict(recipe.augment.options)
    for op in find_known_ops((*recipe.augment.ops, *recipe.augment.extra_ops)):
        if not op.options:
            continue
        own_keys = type(op.options).model_fields.keys() - set(op.options.from_recipe)
        options = {key: default for key, default in op.options.table().items() if key in own_keys}
        for key in sorted(own_keys & _OPTIONS_TAKEN_FROM_RECIPE):
            value = stored_augment.get(key)
            if value and value != AUTO:
                options[key] = value
        options_by_op[op.name] = options | options_by_op.get(op.name, {})
    return options_by_op
