"""Recipes: every setting of a run, read from TOML and validated, and the pool of ops that they name."""

from .augment_table import AugmentSettings, LabelledAugmentSettings
from .loading import load_recipe
from .tables import ModelSettings, Recipe, TrainSettings

__all__ = [
    "AugmentSettings",
    "LabelledAugmentSettings",
    "ModelSettings",
    "Recipe",
    "TrainSettings",
    "load_recipe",
]
