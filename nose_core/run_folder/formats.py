"""Run folders of earlier formats, as the settings under which today's code does what theirs did.

Format 2 changed how images and labels are read and some of what stages draw. It also added the weights'
digest to summary.json, the training images' digests, and every file to the data's fingerprint.

Format 3 changed again how images and labels are read, and keeps near-duplicates and groups out of metrics.
It records what was trained on with perceptual hashes and groups, and which settings were inferred.
"""

from typing import Any, TypeVar

from ..data.settings import ImageSettings
from ..ops.op import MIX
from ..ops.registry import registered
from ..plan.schedule import Stage
from ..recipe import Recipe
from ..settings import AUTO

FORMAT_VERSION = 3

R = TypeVar("R", bound=Recipe)

# Each applies to the tasks that have the key.
_SETTINGS_OF_FORMAT_1 = {
    "augment.fit": "crop",
    "augment.seed_bits": 64,
    "train.balance": False,
    "data.range": "top-bits",
    "data.drop_alpha": True,
    "data.keep_copies": True,
    "data.shorter_side": 0,
    "data.balance_folds": False,
    "data.categories": ["all"],
    "data.outlines": False,
    "data.threshold_images": 0,
    "detect.upright": False,
    "detect.scales": [1],
    "augment.scales": [1],
}


def as_in_format_1(recipe: R, stored: dict[str, Any], fingerprint: str) -> R:
    """Such a run's own recipe, or one that is given to resume it, with what it leaves open settled."""
    # A text run's fingerprint is two SHA-256 digests: the training split's, and the test split's or the same.
    held_out = fingerprint[:64] == fingerprint[64:]
    recipe = recipe.filled(_SETTINGS_OF_FORMAT_1 | {"data.test_on": "held-out" if held_out else "split"})
    stages = stored_stages(stored, 1)
    return recipe.changed(
        {
            "augment.schedule": stages if _gave(recipe, stages) else None,
            "augment.options": _options(recipe, stored["augment"]),
        }
    )


def as_in_format_2(recipe: R) -> R:
    """Have the data read and split by the rules of format 2, which runs of format 1 follow too."""
    has_image_settings = isinstance(getattr(recipe, "data", None), ImageSettings)
    if not has_image_settings:
        return recipe
    # Those rules read only first pages anyway, and a built-in recipe has asked for that since.
    return recipe.changed({"data.as_in_format": 2, "data.first_page": AUTO})


def under_todays_rules(recipe: R, format_version: int) -> R:
    """Undo the part of the migration that would let data leak into, or be misread by, a new run."""
    if not isinstance(getattr(recipe, "data", None), ImageSettings):
        return recipe
    return recipe.changed(
        {"data.as_in_format": AUTO, "data.keep_copies": AUTO if format_version == 1 else None}
    )


def stored_stages(stored: dict[str, Any], format_version: int) -> list[Stage]:
    stages = [Stage.checked(table, "the run's stages") for table in stored["augment"]["schedule"]]
    if format_version > 1:
        return stages
    return [
        stage.model_copy(update={"mix_once": MIX not in stage.categories or stage.ops_per_image < 2})
        for stage in stages
    ]


def _gave(recipe: Recipe, stored: list[Stage]) -> bool:
    """Whether the recipe's schedule gave these stages then, though it may give others now."""

    def unchanged(stage: Stage) -> dict[str, Any]:
        return stage.model_dump(
            exclude={"mix_once"} | ({"ops_per_image"} if stage.policy != "random" else set())
        )

    return list(map(unchanged, recipe.stages)) == list(map(unchanged, stored))


def _options(recipe: Recipe, stored: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Any op's options with these names took the recipe's values. Options added since have their defaults."""
    options = dict(recipe.augment.options)
    for op in registered((*recipe.augment.ops, *recipe.augment.extra_ops)):
        if op.options:
            fields = type(op.options).model_fields.keys() - set(op.options.from_recipe)
            keys = fields & {"size", "mean", "exclude_ops"}
            taken = {key: stored[key] for key in sorted(keys) if stored.get(key) and stored[key] != AUTO}
            defaults = {key: value for key, value in op.options.table().items() if key in fields}
            options[op.name] = defaults | taken | options.get(op.name, {})
    return options
