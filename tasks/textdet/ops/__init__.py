"""The ops of text detection."""

from . import blurs, crop, gamma, mixing, warps  # noqa: F401 (importing them registers them)
