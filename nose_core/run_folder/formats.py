"""Run folders of earlier formats, as the settings under which today's code does what theirs did.

Format 2 changed how images and labels are read and some of what stages draw. It also added the weights'
digest to summary.json, the training images' digests, and every file to the data's fingerprint.

Format 3 changed again how images and labels are read, and keeps near-duplicates and groups out of metrics.
It records what was trained on with perceptual hashes and groups, and which settings were inferred.
A classifier's test crop suits its schedule, and its predictions follow the sizes of its classes.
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
    """Return the recipe with the settings that reproduce a run whose folder is of format 1, the oldest.

    Settings that are still "auto" take the values that applied then, and the stages and the ops' options
    are set to behave as they did.

    Args:
        recipe: The run's own recipe, or one that is given to resume it.
        stored: The recipe as the run's run.json has it, in nested dicts.
        fingerprint: The hash of the run's data, from run.json.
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
    """Return the recipe, set to read, split and test its data as runs of formats 1 and 2 did."""
    recipe = recipe.with_auto_values({"augment.test_crop": 1})
    if not _has_image_settings(recipe):
        return recipe
    # Those runs always read a multi-page file's first page, so the newer setting for that is left unset.
    return recipe.changed({"data.as_in_format": 2, "data.first_page": AUTO})


def under_todays_rules(recipe: R, format_version: int) -> R:
    """Return an old run's recipe, set to read and split data as a new run does.

    Opening an old run folder turns on the old behaviour, so that the run resumes exactly. A new run that
    kept it could misread images, or let duplicates of training images into its metrics.

    Args:
        recipe: The old run's recipe, as its folder gives it.
        format_version: The format of that folder.
    """
    if not _has_image_settings(recipe):
        return recipe
    changes = {"data.as_in_format": AUTO}
    if format_version == 1:
        changes["data.keep_copies"] = AUTO
    return recipe.changed(changes)


def stored_stages(stored: JsonObject, format_version: int) -> list[Stage]:
    """Return a run's augmentation stages, set to behave as they did when it was written.

    Args:
        stored: The recipe as the run's run.json has it, in nested dicts.
        format_version: The format of the run's folder.
    """
    stages = [Stage.checked(table, "the run's stages") for table in stored["augment"]["schedule"]]
    if format_version > 1:
        return stages
    return [_with_mixing_of_format_1(stage) for stage in stages]


def _has_image_settings(recipe: Recipe) -> bool:
    """Return whether the recipe has a [data] section with settings for reading images."""
    return isinstance(getattr(recipe, "data", None), ImageSettings)


def _with_mixing_of_format_1(stage: Stage) -> Stage:
    """Return the augmentation stage as it behaved in run folders of format 1.

    Those could give an image several mixing ops, such as AugMix, which `mix_once` now prevents. So that is
    turned off in a stage that has mixing ops and draws two or more ops for each image.
    """
    can_mix_twice = MIX in stage.categories and stage.ops_per_image >= 2
    return stage.model_copy(update={"mix_once": not can_mix_twice})


def _schedule_once_gave(recipe: Recipe, stages: list[Stage]) -> bool:
    """Return whether an old run's stored `stages` are what the recipe's schedule meant in format 1.

    The same schedule may give slightly different stages today, so the fields that changed are ignored.
    """
    current = [_fields_unchanged_since_format_1(stage) for stage in recipe.stages]
    stored = [_fields_unchanged_since_format_1(stage) for stage in stages]
    return current == stored


def _fields_unchanged_since_format_1(stage: Stage) -> JsonObject:
    """Return a stage's fields as a dict, except those that schedules have set differently since format 1.

    Those are `mix_once` and, for a published policy such as RandAugment, `ops_per_image`.
    """
    changed_fields = {"mix_once"}
    if stage.policy != "random":
        changed_fields.add("ops_per_image")
    return stage.model_dump(exclude=changed_fields)


def _op_options_of_format_1(recipe: Recipe, stored_augment: JsonObject) -> dict[str, JsonObject]:
    """Return each augmentation op's options, by its name, as a run with a folder of format 1 had them.

    The recipe's own options come first. Otherwise a few, such as `size`, take the value of the same name in
    `stored_augment`, the [augment] section in the run's run.json, and the rest have their defaults.
    """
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
