"""The settings of text detection. Their defaults follow the paper, where it gives any."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nose_core.data.settings import ImageSettings
from nose_core.ops.op import BASELINE, MIX, PAPER_OPS, TRANSFORM
from nose_core.plan.schedule import Budget, Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import AugmentSettings, ModelSettings, Recipe, TrainSettings
from nose_core.settings import PerChannel, PerChannelStd, Settings, Table

from .formats.table import find_format

_LEGIBLE_BLURS = {name: f"legible_{name}" for name in ("blur", "motion_blur", "low_resolution")}
_COLOURS_AND_FAULTS = "hue", "gamma", "grayscale", *_LEGIBLE_BLURS.values(), "noise", "jpeg"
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

# At their full strength, brightness and contrast leave nothing of a faint word.
_MAGNITUDES_IN_AUTO = (("rotate", 0.5), ("shear_y", 0.5), ("brightness", 0.7), ("contrast", 0.7))

CROP = "east_crop"

_Scales = Annotated[tuple[Annotated[float, Field(ge=0.05, le=8)], ...], Field(min_length=1, max_length=8)]


class TextAugment(AugmentSettings):
    """The `[augment]` table of text detection.

    Attributes:
        size: The side of a training crop, in pixels.
        final_span: The `span` of `east_crop` in the last stage of the default schedule. Larger crops look
            more like whole images, and take longer.
        scales: The scales at which your own model will detect, so that the default schedule can crop to suit
            them. A run takes `detect.scales`.
        trim: Whether a word that is cut short is labelled for the part that shows. Otherwise it becomes
            don't-care. "auto" is true in a run whose model has a `reach`.
        mean: Each channel's mean, for `Augment`. "auto" is ImageNet's. A run refuses it, since EAST
            normalises its own input.
        std: Each channel's standard deviation, under the same rules as `mean`.
    """

    targets = "polygons"
    variants = _LEGIBLE_BLURS

    ops: tuple[str, ...] = (CROP, *PAPER_OPS, *_WORD_WARPS, "local_gamma")
    size: int = Field(default=512, ge=64, le=8192)
    final_span: float = Field(default=1, ge=1, le=4)
    resample: Resample = "bilinear"
    scales: _Scales | None = None
    trim: bool | None = None
    mean: PerChannel | None = None
    std: PerChannelStd | None = None

    @property
    def trims_polygons(self) -> bool:
        """Whether a word that is cut short becomes the part of it that shows, and not don't-care."""
        return bool(self.trim)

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
        crop: Table = {}
        if self.scales and set(self.scales) != {1}:
            crop["scales"] = [min(self.scales), max(self.scales)]
        final_crop = crop | {"span": self.final_span} if self.final_span > 1 else crop
        first = Stage(
            name="super",
            share=80,
            categories=(BASELINE, TRANSFORM, MIX),
            probability=0.5,
            mix_probability=0.5,
            magnitudes=_MAGNITUDES_IN_AUTO,
            extra_ops=self.extra_ops_for_auto(
                *_COLOURS_AND_FAULTS, "perspective_warp", "word_mosaic", "word_paste"
            ),
            exclude_ops=_NOT_IN_AUTO,
            options=_for_the_crop(crop),
        )
        last = Stage(name="base", share=20, categories=(BASELINE,), options=_for_the_crop(final_crop))
        return first, last

    @model_validator(mode="after")
    def _require_crop_in_fixed_pipelines(self) -> Self:
        """Refuse a fixed pipeline that leaves any image uncropped, since no plain resize suits text."""
        if isinstance(self.schedule, str) or CROP not in self.ops or CROP in self.exclude_ops:
            return self
        for stage in self.schedule:
            if stage.is_fixed and stage.listed_ops.get(CROP) != 1:
                raise ValueError(
                    f"stage {stage.name!r} must list {CROP!r} with probability 1, to bring images to size; "
                    "or add that op to exclude_ops, to do without it"
                )
        return self


def _for_the_crop(options: Table) -> Any:
    """Return a stage's `options`, as its validator takes them, which give the crop these options."""
    return {CROP: options} if options else {}


class TextModel(ModelSettings):
    """The `[model]` table of text detection.

    Attributes:
        name: The backbone: "pvanet", "tiny" or a timm name.
        reach: How far a cell looks for its box's ends, in multiples of the box's height. With 0, it predicts
            the whole box.
        start: What a run starts from without `--from`: the weights of its "backbone", or the shipped
            "detector" that suits the data.
    """

    name: str = "pvanet"
    reach: float = Field(default=0, ge=0, le=100)
    start: Literal["backbone", "detector"] = "backbone"


class TextTrain(TrainSettings):
    """The `[train]` table of text detection.

    Attributes:
        balance_words: Whether the box loss weights a word by its side instead of its area, which helps small
            words.
    """

    balance_words: bool = False


class DataSettings(ImageSettings):
    """The `[data]` table of text detection.

    Attributes:
        longest_side: Larger images are shrunk to this, to train and to detect. Raise it for small text in
            large photographs.
        smallest_text: A box with a shorter side than this, in pixels after augmentation, is not trained on.
            It still counts in scoring.
        upright: Whether coordinates refer to the picture after its EXIF rotation. "auto" goes by the labels'
            format.
        categories: The categories that are text, or `["all"]`, if the labels have several.
        format: The format of the labels, if they fit more than one.
        test_on: "split" requires a test split, and "held-out" ignores any. Both turn off lists such as
            `val.txt`, and the check that the test images hold a word.
        hold_out: The share of the images to hold out for validation, if the data has no such split.
        threshold_images: The number of training images to hold out for choosing thresholds, if there is a
            test split. "auto" is a tenth, up to 100, and none of a dataset of under 20.
        generated: The number of training scenes to generate without `--data`. A tenth as many are tested on.
    """

    longest_side: int = Field(default=1280, ge=64)
    smallest_text: float = Field(default=6, ge=0)
    upright: bool | None = None
    categories: tuple[str, ...] | None = None
    format: str | None = None
    test_on: Literal["split", "held-out"] | None = None
    hold_out: float = Field(default=0.1, gt=0, lt=1)
    threshold_images: int | None = Field(default=None, ge=0)
    generated: int = Field(default=2000, ge=1)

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
    """The `[detect]` table of text detection.

    Attributes:
        score_threshold: The score above which a cell proposes a box.
        nms_threshold: The IoU above which two boxes are merged.
        min_confidence: The confidence above which a merged box is kept.
        test_size: The longest side to resize each image to, up or down. "auto" sizes images as in training.
        scales: The multiples of that size to detect at. "auto" suits them to the training words.
        upright: Whether `nose predict` turns a photograph upright to detect. "auto" does, unless the run
            trained on sideways photographs.
    """

    score_threshold: float = Field(default=0.8, gt=0, lt=1)
    nms_threshold: float = Field(default=0.2, gt=0, lt=1)
    min_confidence: float = Field(default=0.4, ge=0, lt=1)
    test_size: int | None = Field(default=None, ge=64, le=8192)
    scales: _Scales | None = None
    upright: bool | None = None


class TextRecipe(Recipe):
    """The settings of text detection."""

    model: TextModel = TextModel()
    train: TextTrain = TextTrain()
    augment: TextAugment = TextAugment()
    data: DataSettings = DataSettings()
    detect: DetectSettings = DetectSettings()
