"""The settings of face recognition."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nose_core.base.errors import NoseError
from nose_core.data.settings import ImageSettings
from nose_core.ops.op import BASELINE, MIX, PAPER_OPS, TRANSFORM
from nose_core.plan.schedule import Budget, Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe
from nose_core.settings import AUTO, Colour, HeightWidth

from .verification import FAR

FACE = "face"  # the category of ops that edit a face itself
SIDE = 112  # of an aligned face


def own_generators(options: dict[str, dict[str, Any]]) -> dict[str, Path]:
    """By op: the weights that a recipe names in place of those that ship."""
    named = {op: options.get(op, {}).get("weights", AUTO) for op in ("age", "expression")}
    return {op: Path(path) for op, path in named.items() if isinstance(path, str | Path) and path != AUTO}


def usual_embedding(network: str) -> int:
    return 128 if network in ("mobilefacenet", "tiny") else 512


class FaceAugment(LabelledAugmentSettings):
    ops: tuple[str, ...] = ("flip", *PAPER_OPS, "age", "expression", "pose")
    resample: Resample = "bilinear"
    size: HeightWidth = (SIDE, SIDE)
    mean: Colour = (0.5, 0.5, 0.5)
    std: Colour = (0.5, 0.5, 0.5)

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        return super().named_schedules() | {
            "nose": (
                Stage(name="super", share=14, categories=(BASELINE, TRANSFORM, FACE)),
                Stage(name="advanced", share=6, categories=(BASELINE, TRANSFORM)),
                Stage(name="base", share=30, categories=(BASELINE,)),
            )
        }

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """Only the ops that have shown a gain. Like a turn of the head, they move the face sideways."""
        drawn = {"shear_x", "translate_x", *own_generators(self.options)}
        first = Stage(
            name="super",
            share=80,
            categories=(BASELINE, TRANSFORM, FACE),
            probability=0.7,
            magnitudes=(("shear_x", 0.4), ("translate_x", 0.15), ("zoom", 0.4)),
            extra_ops=self.beyond_the_pool("zoom"),
            exclude_ops=tuple(op for op in (*PAPER_OPS, "age", "expression") if op not in drawn),
        )
        return first, Stage(name="base", share=20, categories=(BASELINE,))

    @field_validator("options")
    @classmethod
    def _pin_weights(cls, options: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """So that a run finds them when it is resumed from another folder."""
        return options | {
            op: options[op] | {"weights": str(path.absolute())}
            for op, path in own_generators(options).items()
        }

    @model_validator(mode="after")
    def _mix_no_labels(self) -> Self:
        asked = {"mixup", "cutmix"} & {*self.ops, *self.extra_ops}
        if asked or any(MIX in stage.categories for stage in self.stages()):
            raise ValueError(
                "faces cannot be mixed: ArcFace puts its margin on one true identity, and a blend of two "
                "people has none. Leave out mixup, cutmix and the category 'mix'"
            )
        return self


class FaceModel(ModelSettings):
    name: Literal["mobilefacenet", "tiny", "mbf", "r18", "r34", "r50", "r100"] = "mobilefacenet"
    embedding: int | None = Field(default=None, ge=2, le=4096)  # unless given, as the network is published
    scale: float = Field(default=64, gt=0)  # ArcFace's s
    margin: float = Field(default=0.5, ge=0, le=1.5)  # its m, in radians


class DataSettings(ImageSettings):
    hold_out: float = Field(default=0.1, gt=0, lt=1)  # share of the people tested on, without --val
    balance_folds: bool | None = None  # deal out pairs that are sorted by kind; on unless given
    far: float = Field(default=FAR, gt=0, lt=1)  # the false accept rate at which tar_at_far is given


class FaceRecipe(Recipe):
    model: FaceModel = FaceModel()
    augment: FaceAugment = FaceAugment()
    data: DataSettings = DataSettings()

    def require_trainable(self) -> None:
        """`Augment` serves any network, but a run keeps InsightFace's input, so that its export is right."""
        for key in ("size", "mean", "std", "test_crop"):
            if getattr(self.augment, key) != (usual := getattr(FaceAugment(), key)):
                raise NoseError(f"augment.{key} must be {usual} for a face run, as in InsightFace")
