"""Classification's baseline ops and mixing ops."""

from . import baseline, crop, mixing  # noqa: F401 (importing them registers them)
