"""The pools and schedules of segmentation, detection and keypoints."""

from nose_core.ops.op import BASELINE, MIX, TRANSFORM
from nose_core.plan.schedule import Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe, TrainSettings

_COLOUR = ("brightness", "contrast", "color", "hue", "gamma")
_QUALITY = ("sharpness", "blur", "motion_blur", "noise", "jpeg", "low_resolution")


class SpatialAugment(LabelledAugmentSettings):
    resample: Resample = "bilinear"

    def auto_schedule(self, epochs: float) -> tuple[Stage, ...]:
        return (
            Stage(name="super", share=70, categories=(BASELINE, MIX, TRANSFORM), magnitude=0.5),
            Stage(name="advanced", share=20, categories=(BASELINE, MIX)),
            Stage(name="base", share=10, categories=(BASELINE,), exclude_ops=("scale_jitter",)),
        )


class SegmentationAugment(SpatialAugment):
    targets = "mask"
    ops: tuple[str, ...] = (
        "scale_jitter",
        "flip",
        "rotate",
        "perspective_warp",
        *_COLOUR,
        *_QUALITY,
        "cutmix",
    )


class DetectionAugment(SpatialAugment):
    targets = "boxes"
    # A box round a turned box is too large, so nothing turns.
    ops: tuple[str, ...] = ("scale_jitter", "flip", *_COLOUR, *_QUALITY, "mosaic")


class KeypointAugment(SpatialAugment):
    targets = "keypoints"
    ops: tuple[str, ...] = (
        "scale_jitter",
        "flip",
        "rotate",
        "perspective_warp",
        *_COLOUR,
        *_QUALITY,
        "occlude",
    )


class LibraryRecipe(Recipe):
    model: ModelSettings = ModelSettings(name="your own")
    train: TrainSettings = TrainSettings(epochs=100)


class SegmentationRecipe(LibraryRecipe):
    augment: SegmentationAugment = SegmentationAugment()


class DetectionRecipe(LibraryRecipe):
    augment: DetectionAugment = DetectionAugment()


class KeypointRecipe(LibraryRecipe):
    augment: KeypointAugment = KeypointAugment()


RECIPES: dict[str, type[Recipe]] = {
    "segmentation": SegmentationRecipe,
    "detection": DetectionRecipe,
    "keypoints": KeypointRecipe,
}
