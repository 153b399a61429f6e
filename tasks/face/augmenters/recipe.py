"""The settings for training a generator."""

from typing import Literal

from pydantic import Field

from nose_core.data.settings import ImageSettings
from nose_core.plan.schedule import Stage
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe
from nose_core.settings import Settings

from .conditions import Attribute


class AugmenterAugment(LabelledAugmentSettings):
    schedule: tuple[Stage, ...] | str = "baseline"
    ops: tuple[str, ...] = ("flip",)


class AugmenterModel(ModelSettings):
    name: Literal["warping", "narrow", "published"] = "narrow"  # the last is StarGAN or GANimation
    edits: Attribute
    width: int | None = Field(default=None, ge=8, le=256, multiple_of=8)  # 64 if published, else 32
    side: int = Field(default=64, ge=32, le=96, multiple_of=16)  # of its view, unless published


class LossSettings(Settings):
    """Each term's weight, where that of looking real is 1."""

    target: float = Field(default=0.3, ge=0)  # the classifier sees what was asked for
    cycle: float = Field(default=5, ge=0)  # editing back restores the face
    change: float = Field(default=3, ge=0)  # the edit is small
    paint: float = Field(default=0, ge=0)  # little of it is light and shade
    strain: float = Field(default=0, ge=0)  # its movement is smooth
    penalty: float = Field(default=0.25, ge=0)  # the critic is smooth
    wariness: float = Field(default=0.15, ge=0)  # the classifier sees through edits


class AugmenterRecipe(Recipe):
    model: AugmenterModel
    augment: AugmenterAugment = AugmenterAugment()
    data: ImageSettings = ImageSettings()
    loss: LossSettings = LossSettings()
