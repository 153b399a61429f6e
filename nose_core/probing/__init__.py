"""Looking at the training data once, to find which ops would turn one of its classes into another."""

from .examples import Examples, balanced_sample, reading_budget, thumbnail
from .rule import look_at

__all__ = ["Examples", "balanced_sample", "look_at", "reading_budget", "thumbnail"]
