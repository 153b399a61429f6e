"""Reading and scoring labels and results. Nothing here imports PyTorch or Numba, so scoring starts fast."""

from ..boxes import Detections, Labels
from .labels import read_labels
from .results import read_results
from .scoring import score_icdar

__all__ = ["Detections", "Labels", "read_labels", "read_results", "score_icdar"]
