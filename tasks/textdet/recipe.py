"""The settings of text detection. Their defaults follow the paper, where it gives any."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nose_core.data.settings import ImageSettings
from nose_core.ops.op import BASELINE, MIX, PAPER_OPS, TRANSFORM
from nose_core.plan.schedule import Budget, Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import AugmentSettings, ModelSettings, Recipe, TrainSettings
from nose_core.settings import PerChannel, PerChannelStd, Settings

from .formats.table import find_format

_COLOURS_AND_FAULTS = "hue", "gamma", "grayscale", "blur", "motion_blur", "low_resolution", "noise", "jpeg"
_WORD_WARPS = "distort", "stretch", "perspective"
_NOT_IN_AUTO = (
    "translate_x",
    "translate_y",
    "cutout",
    "equalize",
    "solarize",
    "posterize",
    "sharpness",
    *_WORD_WARPS,
)

_CROP = "east_crop"

_Scales = Annotated[tuple[Annotated[float, Field(ge=0.05, le=8)], ...], Field(min_length=1, max_length=8)]


class TextAugment(AugmentSettings):
    """The `[augment]` table of text detection."""

    targets = "polygons"

    ops: tuple[str, ...] = (_CROP, *PAPER_OPS, *_WORD_WARPS, "local_gamma")
    size: int = Field(default=512, ge=64, le=8192)
    resample: Resample = "bilinear"
    scales: _Scales | None = None  # at which the model will detect, for `auto`; in a run, `detect.scales`
    # For batches in a user's own loop. In a run, EAST normalises its own input.
    mean: PerChannel | None = None
    std: PerChannelStd | None = None

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        """Return the augmentation schedules by name, adding the NOSE paper's as "nose".

        That one adds random transforms to the baseline crop for the first 80% of training, and ends with the
        crop alone.
        """
        return super().named_schedules() | {
            "nose": (
                Stage(name="super", share=80, categories=(BASELINE, TRANSFORM), probability=0.5),
                Stage(name="base", share=20, categories=(BASELINE,)),
            )
        }

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """Return the two training stages of the `auto` augmentation schedule, whatever the `budget`.

        The first 80% of training adds random transforms and mixing to the baseline crop, and the rest has the
        crop alone. In both, the crop covers the range of scales that the model will detect at.
        """
        limits = [min(self.scales), max(self.scales)] if self.scales else [1, 1]
        crop: Any = {}
        if limits != [1, 1]:
            crop = {_CROP: {"scales": limits}}
        first = Stage(
            name="super",
            share=80,
            categories=(BASELINE, TRANSFORM, MIX),
            probability=0.5,
            mix_probability=0.5,
            magnitudes=(("rotate", 0.5), ("shear_y", 0.5)),
            extra_ops=self.extra_ops_for_auto(
                *_COLOURS_AND_FAULTS, "perspective_warp", "word_mosaic", "word_paste"
            ),
            exclude_ops=_NOT_IN_AUTO,
            options=crop,
        )
        return first, Stage(name="base", share=20, categories=(BASELINE,), options=crop)

    @model_validator(mode="after")
    def _require_crop_in_fixed_pipelines(self) -> Self:
        """Refuse a fixed pipeline that leaves any image uncropped, since no plain resize suits text."""
        if isinstance(self.schedule, str) or _CROP not in self.ops or _CROP in self.exclude_ops:
            return self
        for stage in self.schedule:
            if stage.is_fixed and stage.listed_ops.get(_CROP) != 1:
                raise ValueError(
                    f"stage {stage.name!r} must list {_CROP!r} with probability 1, to bring images to size; "
                    "or add that op to exclude_ops, to do without it"
                )
        return self


class TextModel(ModelSettings):
    """The `[model]` table of text detection."""

    name: str = "pvanet"


class TextTrain(TrainSettings):
    """The `[train]` table of text detection."""

    test_every: int = Field(default=1, ge=1)
    balance_words: bool = False  # small words count for more than in EAST's loss


class DataSettings(ImageSettings):
    """The `[data]` table of text detection."""

    longest_side: int = Field(default=1280, ge=64)  # larger images are shrunk to it, to train and to detect
    smallest_text: float = Field(default=6, ge=0)  # a box with a shorter side is not trained on
    upright: bool | None = None  # coordinates refer to the picture after its EXIF rotation
    categories: tuple[str, ...] | None = None  # those that are text, where the labels have several
    format: str | None = None  # of the labels, where they fit more than one
    test_on: Literal["split", "held-out"] | None = None  # unless given: a split, if there is one
    hold_out: float = Field(default=0.1, gt=0, lt=1)  # share tested on, where there is no test split
    # Held out of training to find the best thresholds on, where there is a test split. Unless given, a tenth.
    threshold_images: int | None = Field(default=None, ge=0)
    generated: int = Field(default=2000, ge=1)  # training scenes, where there is no data

    migration_only = (*ImageSettings.migration_only, "outlines")
    outlines: bool | None = None  # if False, a line gives its first four points, and a curve its bbox

    @field_validator("format")
    @classmethod
    def _know_the_format(cls, name: str | None) -> str | None:
        """Return the label format's name in its standard spelling, and refuse an unknown one."""
        return name and find_format(name).name

    @property
    def finds_its_test_set(self) -> bool:
        """Whether the test set is chosen automatically, because `test_on` does not say which it is.

        Files such as train.txt and data.yaml may then declare it, and it must hold at least one word.
        """
        return self.test_on is None


class DetectSettings(Settings):
    """The `[detect]` table of text detection."""

    score_threshold: float = Field(default=0.8, gt=0, lt=1)  # for a cell to propose a box
    nms_threshold: float = Field(default=0.2, gt=0, lt=1)
    min_confidence: float = Field(default=0.4, ge=0, lt=1)  # for a merged box to be kept
    test_size: int | None = Field(default=None, ge=64, le=8192)  # the longest side, also for smaller images
    scales: _Scales | None = None  # of that size, to detect at; unless given, as suits the training words
    upright: bool | None = None  # predict on the upright picture, even for results in the stored pixels


class TextRecipe(Recipe):
    """The settings of text detection."""

    model: TextModel = TextModel()
    train: TextTrain = TextTrain()
    augment: TextAugment = TextAugment()
    data: DataSettings = DataSettings()
    detect: DetectSettings = DetectSettings()
