"""Recipes: every setting of a run, read from TOML and validated, and the pool of ops that they name."""

from .loading import load_recipe
from .tables import AugmentSettings, ModelSettings, Recipe, TrainSettings

__all__ = ["AugmentSettings", "ModelSettings", "Recipe", "TrainSettings", "load_recipe"]
