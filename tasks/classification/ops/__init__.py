"""Classification's baseline ops and mixing ops."""

from . import baseline, mixing  # noqa: F401 (importing them registers them)
