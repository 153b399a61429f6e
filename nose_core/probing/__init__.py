"""Looking at the training data once, to find which ops would turn one of its classes into another."""

from .examples import Examples, balanced_sample, reading_budget, thumbnail
from .rule import analyse_examples

__all__ = ["Examples", "analyse_examples", "balanced_sample", "reading_budget", "thumbnail"]
