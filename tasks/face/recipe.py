"""The settings of face recognition."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from nose_core.base.errors import NoseError
from nose_core.data.settings import ImageSettings
from nose_core.ops.op import BASELINE, MIX, PAPER_OPS, TRANSFORM
from nose_core.plan.schedule import Budget, Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe
from nose_core.settings import AUTO, Colour, HeightWidth

from .verification import DEFAULT_FAR

FACE_CATEGORY = "face"  # the category of the ops that edit a face itself
FACE_SIZE = 112  # the width and height of an aligned face
_GENERATOR_OPS = ("age", "expression")


def custom_generator_paths(options: Mapping[str, Mapping[str, object]]) -> dict[str, Path]:
    """Return the paths of the user's own weights for the ops `age` and `expression`, by op name.

    `options` holds each op's options, by op name. An op that uses its shipped generator is left out.
    """
    paths = {}
    for op in _GENERATOR_OPS:
        weights = options.get(op, {}).get("weights", AUTO)
        if isinstance(weights, str | Path) and weights != AUTO:
            paths[op] = Path(weights)
    return paths


def default_embedding_size(backbone: str) -> int:
    """Return the size of embedding that the backbone was published with."""
    return 128 if backbone in ("mobilefacenet", "tiny") else 512


class FaceAugment(LabelledAugmentSettings):
    """The `[augment]` table of a face recipe.

    Attributes:
        size: The size of an aligned face. Only `Augment` may change it.
        mean: Each channel's mean, for normalising. Only `Augment` may change it.
        std: Each channel's standard deviation, for normalising. Only `Augment` may change it.
    """

    ops: tuple[str, ...] = ("flip", *PAPER_OPS, "age", "expression", "pose")
    resample: Resample = "bilinear"
    size: HeightWidth = (FACE_SIZE, FACE_SIZE)
    mean: Colour = (0.5, 0.5, 0.5)
    std: Colour = (0.5, 0.5, 0.5)

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        """Return the augmentation schedules that `--augment` can name, each as its stages of training.

        They are those that every task has, and "nose": the paper's, which drops first the face edits and then
        the general transforms. A stage's share is its relative length.
        """
        paper_schedule = (
            Stage(name="super", share=14, categories=(BASELINE, TRANSFORM, FACE_CATEGORY)),
            Stage(name="advanced", share=6, categories=(BASELINE, TRANSFORM)),
            Stage(name="base", share=30, categories=(BASELINE,)),
        )
        return super().named_schedules() | {"nose": paper_schedule}

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """Return the default augmentation schedule: mild ops for 80% of the run, and then only flips.

        The ops are those that have shown a gain: turning the head, sideways shears and shifts, and zooming.
        `age` and `expression` join them only if the user supplied a generator. The run's length, in `budget`,
        is ignored.
        """
        kept = {"shear_x", "translate_x", *custom_generator_paths(self.options)}
        excluded = tuple(op for op in (*PAPER_OPS, *_GENERATOR_OPS) if op not in kept)
        augmenting = Stage(
            name="super",
            share=80,
            categories=(BASELINE, TRANSFORM, FACE_CATEGORY),
            probability=0.7,
            magnitudes=(("shear_x", 0.4), ("translate_x", 0.15), ("zoom", 0.4)),
            extra_ops=self.extra_ops_for_auto("zoom"),
            exclude_ops=excluded,
        )
        flips_only = Stage(name="base", share=20, categories=(BASELINE,))
        return augmenting, flips_only

    @field_validator("options")
    @classmethod
    def _make_weights_absolute(cls, options: dict[str, dict[str, object]]) -> dict[str, dict[str, object]]:
        """Make the generators' paths absolute, so that a run resumed from another folder finds them.

        `options` holds each op's options by op name, where "weights" is the path of a user's own generator.
        """
        updated = dict(options)
        for op, path in custom_generator_paths(options).items():
            updated[op] = {**options[op], "weights": str(path.absolute())}
        return updated

    @model_validator(mode="after")
    def _refuse_mixing(self) -> Self:
        """Refuse settings that would blend images, as Mixup does: ArcFace needs one person in each."""
        mixing_ops = {"mixup", "cutmix"} & {*self.ops, *self.extra_ops, *self.listed_ops()}
        if mixing_ops or any(MIX in stage.categories for stage in self.stages()):
            raise ValueError(
                "faces cannot be mixed: ArcFace puts its margin on one true identity, and a blend of two "
                "people has none. Leave out mixup, cutmix and the category 'mix'"
            )
        return self


class FaceModel(ModelSettings):
    """The `[model]` table of a face recipe.

    Attributes:
        name: The network: "mobilefacenet", "tiny", "mbf", "r18", "r34", "r50" or "r100".
        embedding: The length of an embedding. "auto" is 128 for "mobilefacenet" and "tiny", and otherwise
            512.
        scale: ArcFace's scale, s.
        margin: ArcFace's margin, m, in radians.
    """

    name: Literal["mobilefacenet", "tiny", "mbf", "r18", "r34", "r50", "r100"] = "mobilefacenet"
    embedding: int | None = Field(default=None, ge=2, le=4096)
    scale: float = Field(default=64, gt=0)
    margin: float = Field(default=0.5, ge=0, le=1.5)


class DataSettings(ImageSettings):
    """The `[data]` table of a face recipe.

    Attributes:
        hold_out: The share of the people to hold out for validation, without `--val`.
        far: The false accept rate at which `tar_at_far` is given.
    """

    hold_out: float = Field(default=0.1, gt=0, lt=1)

    migration_only = (*ImageSettings.migration_only, "balance_folds")
    balance_folds: bool | None = None  # if False, sorted pairs are not spread over the folds
    far: float = Field(default=DEFAULT_FAR, gt=0, lt=1)


class FaceRecipe(Recipe):
    """Every setting of a face recognition run."""

    model: FaceModel = FaceModel()
    augment: FaceAugment = FaceAugment()
    data: DataSettings = DataSettings()

    def require_trainable(self) -> None:
        """Refuse any input size or normalisation but InsightFace's, which a run's export must follow.

        This is not a validator, because `Augment` may use the recipe for any network.
        """
        defaults = FaceAugment()
        for key in ("size", "mean", "std", "test_crop"):
            required = getattr(defaults, key)
            if getattr(self.augment, key) != required:
                raise NoseError(f"augment.{key} must be {required} for a face run, as in InsightFace")
        if self.augment.fit == "patch":
            raise NoseError('a face run trains on whole aligned faces, so augment.fit cannot be "patch"')
