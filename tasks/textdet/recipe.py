"""The settings of text detection. Their defaults follow the paper, where it gives any."""

from typing import Literal

from pydantic import Field

from nose_core.data.settings import ImageSettings
from nose_core.ops.op import BASELINE, TRANSFORM
from nose_core.plan.schedule import Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import AugmentSettings, ModelSettings, Recipe, TrainSettings
from nose_core.recipe.tables import PAPER_OPS
from nose_core.settings import Settings


class TextAugment(AugmentSettings):
    ops: tuple[str, ...] = ("east_crop", *PAPER_OPS, "distort", "stretch", "perspective", "local_gamma")
    size: int = Field(default=512, ge=64, le=8192)
    resample: Resample = "bilinear"

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        return super().named_schedules() | {
            "nose": (
                Stage(name="super", share=80, categories=(BASELINE, TRANSFORM), probability=0.5),
                Stage(name="base", share=20, categories=(BASELINE,)),
            )
        }


class TextModel(ModelSettings):
    name: str = "pvanet"


class TextTrain(TrainSettings):
    test_every: int = Field(default=1, ge=1)


class DataSettings(ImageSettings):
    longest_side: int = Field(default=1280, ge=64)  # larger images are shrunk to it, to train and to detect
    smallest_text: float = Field(default=6, ge=0)  # a box with a shorter side is not trained on
    upright: bool | None = None  # coordinates refer to the picture after its EXIF rotation
    categories: tuple[str, ...] | None = None  # those that are text, where the labels have several
    outlines: bool | None = None  # on unless given; else a line's first four points, and a curve's bbox
    test_on: Literal["split", "held-out"] | None = None  # unless given: a split, if there is one
    hold_out: float = Field(default=0.1, gt=0, lt=1)  # share tested on, where there is no test split
    # Held out of training to find the best thresholds on, where there is a test split. Unless given, a tenth.
    threshold_images: int | None = Field(default=None, ge=0)
    generated: int = Field(default=2000, ge=1)  # training scenes, where there is no data

    @property
    def finds_its_test_set(self) -> bool:
        """By any means, and so that it holds a word. Otherwise it is just what `test_on` says."""
        return self.test_on is None


class DetectSettings(Settings):
    score_threshold: float = Field(default=0.8, gt=0, lt=1)  # for a cell to propose a box
    nms_threshold: float = Field(default=0.2, gt=0, lt=1)
    min_confidence: float = Field(default=0.4, ge=0, lt=1)  # for a merged box to be kept
    test_size: int | None = Field(default=None, ge=64, le=8192)  # the longest side, also for smaller images
    upright: bool | None = None  # predict on the upright picture, even for results in the stored pixels


class TextRecipe(Recipe):
    model: TextModel = TextModel()
    train: TextTrain = TextTrain()
    augment: TextAugment = TextAugment()
    data: DataSettings = DataSettings()
    detect: DetectSettings = DetectSettings()
