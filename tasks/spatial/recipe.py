"""The pools and schedules of segmentation, detection and keypoints."""

from typing import Any, ClassVar

from nose_core.ops.op import BASELINE, MIX, TRANSFORM
from nose_core.plan.findings import SYMMETRIES
from nose_core.plan.schedule import Budget, Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe, TrainSettings

_BASELINE, _WARPS = ("scale_jitter", "flip"), ("rotate", "perspective_warp")
_LOOKS = ("brightness", "contrast", "color", "hue", "gamma", "sharpness")
_FLAWS = ("blur", "motion_blur", "noise", "jpeg", "low_resolution")
_SHORT_RUN = 20  # epochs


class SpatialAugment(LabelledAugmentSettings):
    strength: ClassVar[dict[str, Any]]  # of the first stage
    mix_probability: ClassVar[float]

    resample: Resample = "bilinear"

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """A short run has no time to overfit, so most of it is clean."""
        first, second, third = (20, 10, 70) if budget.epochs < _SHORT_RUN else (60, 15, 25)
        mixing: dict[str, Any] = {"mix_probability": self.mix_probability}
        return (
            Stage(
                name="super", share=first, categories=(BASELINE, MIX, TRANSFORM), **self.strength, **mixing
            ),
            Stage(name="advanced", share=second, categories=(BASELINE, MIX), **mixing),
            Stage(name="base", share=third, categories=(BASELINE,), exclude_ops=("scale_jitter",)),
        )


class SegmentationAugment(SpatialAugment):
    targets, symmetries, probed_ops = "mask", SYMMETRIES, _LOOKS
    mix_probability = 1 / 3
    strength: ClassVar = {"magnitude": 0.5}

    ops: tuple[str, ...] = (*_BASELINE, *_WARPS, *_LOOKS, *_FLAWS, "cutmix")


class DetectionAugment(SpatialAugment):
    targets, symmetries, probed_ops = "boxes", SYMMETRIES, _LOOKS
    mix_probability = 1
    strength: ClassVar = {"magnitude": 0.3}

    ops: tuple[str, ...] = (*_BASELINE, *_LOOKS, *_FLAWS, "mosaic")  # a box round a warped box is too large


class KeypointAugment(SpatialAugment):
    targets = "keypoints"
    mix_probability = 0.15
    strength: ClassVar = {"magnitude": 0.5, "ops_per_image": 1}

    ops: tuple[str, ...] = (*_BASELINE, *_WARPS, *_LOOKS, *_FLAWS, "occlude")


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
