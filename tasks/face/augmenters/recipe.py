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
    """The `[model]` table of a generator's recipe."""

    # "published" is StarGAN for age, and GANimation for expression.
    name: Literal["warping", "narrow", "published"] = "narrow"
    edits: Attribute
    # The channels of the first layer. By default they are 64 for a published generator, and otherwise 32.
    width: int | None = Field(default=None, ge=8, le=256, multiple_of=8)
    # The side of the generator's view of a face. A published generator ignores it.
    side: int = Field(default=64, ge=32, le=96, multiple_of=16)


class LossSettings(Settings):
    """The `[loss]` table: each term's weight, with what it rewards. Realism has a weight of 1."""

    target: float = Field(default=0.3, ge=0)  # the classifier sees the class that was asked for
    cycle: float = Field(default=5, ge=0)  # editing back restores the face
    change: float = Field(default=3, ge=0)  # the edit is small
    paint: float = Field(default=0, ge=0)  # little of the edit is light and shade
    strain: float = Field(default=0, ge=0)  # the edit's flow is smooth
    penalty: float = Field(default=0.25, ge=0)  # the critic is smooth
    wariness: float = Field(default=0.15, ge=0)  # the classifier sees an edited face's original class


class AugmenterRecipe(Recipe):
    """Every setting of a run that trains a generator."""

    model: AugmenterModel
    augment: AugmenterAugment = AugmenterAugment()
    data: ImageSettings = ImageSettings()
    loss: LossSettings = LossSettings()
