"""The settings for training a generator."""

from typing import Literal

from pydantic import Field

from nose_core.data.settings import ImageSettings
from nose_core.plan.schedule import Stage
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe
from nose_core.settings import Settings

from .conditions import Attribute


class AugmenterAugment(LabelledAugmentSettings):
    """The `[augment]` table of a generator's recipe, which by default only flips."""

    schedule: tuple[Stage, ...] | str = "baseline"
    ops: tuple[str, ...] = ("flip",)


class AugmenterModel(ModelSettings):
    """The `[model]` table of a generator's recipe.

    Attributes:
        name: The generator: "warping", "narrow" or "published". The last is StarGAN for age and GANimation
            for expression, and `--full` chooses it.
        edits: What the generator changes: "age" or "expression".
        width: The channels of each network's first layer. "auto" is 64 for a published generator, and
            otherwise 32.
        side: The side of the generator's view of a face, from 32 to 96. A published generator ignores it.
    """

    name: Literal["warping", "narrow", "published"] = "narrow"
    edits: Attribute
    width: int | None = Field(default=None, ge=8, le=256, multiple_of=8)
    side: int = Field(default=64, ge=32, le=96, multiple_of=16)


class LossSettings(Settings):
    """The `[loss]` table, with the weight of each term. Looking real has a weight of 1.

    Attributes:
        target: The weight of the classifier seeing the class that was asked for. More gives stronger, rougher
            edits.
        cycle: The weight of restoring the face by editing it back.
        change: The weight of keeping the edit small.
        paint: The weight of using little light and shade.
        strain: The weight of moving pixels smoothly.
        penalty: The weight of the critic's gradient penalty.
        wariness: The weight of the classifier seeing an edited face's original class.
    """

    target: float = Field(default=0.3, ge=0)
    cycle: float = Field(default=5, ge=0)
    change: float = Field(default=3, ge=0)
    paint: float = Field(default=0, ge=0)
    strain: float = Field(default=0, ge=0)
    penalty: float = Field(default=0.25, ge=0)
    wariness: float = Field(default=0.15, ge=0)


class AugmenterRecipe(Recipe):
    """Every setting of a run that trains a generator."""

    model: AugmenterModel
    augment: AugmenterAugment = AugmenterAugment()
    data: ImageSettings = ImageSettings()
    loss: LossSettings = LossSettings()
