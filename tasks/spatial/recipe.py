"""The pools and schedules of segmentation, detection and keypoints."""

from typing import ClassVar

from nose_core.ops.op import BASELINE, MIX, TRANSFORM, Op
from nose_core.plan.findings import SYMMETRIES
from nose_core.plan.schedule import Budget, Stage
from nose_core.primitives.primitive import Resample
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe, TrainSettings
from nose_core.settings import Table

_BASELINE_OPS = ("scale_jitter", "flip")
_WARP_OPS = ("rotate", "perspective_warp")
_COLOUR_OPS = ("brightness", "contrast", "color", "hue", "gamma", "sharpness")
_QUALITY_OPS = ("blur", "motion_blur", "noise", "jpeg", "low_resolution")

# In fewer epochs than these, a new network is still underfitted, and every op but a flip sets it back.
_FLIPS_ONLY_EPOCHS = 15
# The shares of the three stages. A short run has no time to overfit, so most of it is the last stage.
_SHORT_RUN_EPOCHS = 20
_SHORT_RUN_SHARES = (20, 10, 70)
_LONG_RUN_SHARES = (60, 15, 25)


class SpatialAugment(LabelledAugmentSettings):
    """The `[augment]` table that the three tasks share. Each subclass sets the strength of `auto`."""

    first_stage_magnitude: ClassVar[float]
    first_stage_ops_per_image: ClassVar[int] = 2
    mix_probability: ClassVar[float]
    jitter_options: ClassVar[Table] = {}  # the defaults of `scale_jitter`, unless the fit has its own

    resample: Resample = "bilinear"

    def default_options(self, op: Op) -> Table:
        """Return those of an op's options that have other defaults in this task, or with this fit."""
        for_task = self.jitter_options if op.name == "scale_jitter" else {}
        return for_task | super().default_options(op)

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """Return the augmentation stages of the `auto` schedule, from hard to easy.

        The first has all the ops. The second has the baseline ones (scale jitter and flips) and the mixing of
        images, and the last only flips. A stage's `share` is its percentage of the run. A very short run
        of a new network has only the last.

        Args:
            budget: Facts about the run. Its epochs matter here, and whether its network is pretrained.
        """
        flips_only = Stage(name="base", share=100, categories=(BASELINE,), exclude_ops=("scale_jitter",))
        # The user's own ops need the earlier stages, which hold their strength down and end before the run.
        has_own_ops = any(name not in SYMMETRIES for name in self.extra_ops)
        if budget.epochs < _FLIPS_ONLY_EPOCHS and not budget.pretrained and not has_own_ops:
            return (flips_only,)

        is_short_run = budget.epochs < _SHORT_RUN_EPOCHS
        super_share, advanced_share, base_share = _SHORT_RUN_SHARES if is_short_run else _LONG_RUN_SHARES
        return (
            Stage(
                name="super",
                share=super_share,
                categories=(BASELINE, MIX, TRANSFORM),
                magnitude=self.first_stage_magnitude,
                ops_per_image=self.first_stage_ops_per_image,
                mix_probability=self.mix_probability,
            ),
            Stage(
                name="advanced",
                share=advanced_share,
                categories=(BASELINE, MIX),
                mix_probability=self.mix_probability,
            ),
            flips_only.model_copy(update={"share": float(base_share)}),
        )


class SegmentationAugment(SpatialAugment):
    """The `[augment]` table for semantic masks."""

    targets = "mask"
    symmetries = SYMMETRIES
    probed_ops = _COLOUR_OPS
    first_stage_magnitude = 0.5
    mix_probability = 1 / 3
    jitter_options: ClassVar[Table] = {"scale": (1, 1.75)}

    ops: tuple[str, ...] = (*_BASELINE_OPS, *_WARP_OPS, *_COLOUR_OPS, *_QUALITY_OPS, "cutmix")


class DetectionAugment(SpatialAugment):
    """The `[augment]` table for boxes."""

    targets = "boxes"
    symmetries = SYMMETRIES
    probed_ops = _COLOUR_OPS
    first_stage_magnitude = 0.3
    mix_probability = 1

    # There are no warps, because the upright box around a warped box is too large.
    ops: tuple[str, ...] = (*_BASELINE_OPS, *_COLOUR_OPS, *_QUALITY_OPS, "mosaic")


class KeypointAugment(SpatialAugment):
    """The `[augment]` table for keypoints."""

    targets = "keypoints"
    first_stage_magnitude = 0.5
    first_stage_ops_per_image = 1
    mix_probability = 0.15
    jitter_options: ClassVar[Table] = {"scale": (1, 1.3), "aspect": 1.1, "shift": 0.03}

    ops: tuple[str, ...] = (*_BASELINE_OPS, *_WARP_OPS, *_COLOUR_OPS, *_QUALITY_OPS, "occlude")


class LibraryRecipe(Recipe):
    """A recipe for `Augment` alone: the model and the training loop are the user's."""

    model: ModelSettings = ModelSettings(name="your own")
    train: TrainSettings = TrainSettings(epochs=100)


class SegmentationRecipe(LibraryRecipe):
    """The recipe of the task "segmentation"."""

    augment: SegmentationAugment = SegmentationAugment()


class DetectionRecipe(LibraryRecipe):
    """The recipe of the task "detection"."""

    augment: DetectionAugment = DetectionAugment()


class KeypointRecipe(LibraryRecipe):
    """The recipe of the task "keypoints"."""

    augment: KeypointAugment = KeypointAugment()


RECIPES: dict[str, type[Recipe]] = {
    "segmentation": SegmentationRecipe,
    "detection": DetectionRecipe,
    "keypoints": KeypointRecipe,
}
