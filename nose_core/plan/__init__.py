"""What to do to each image, before any pixel is touched: schedules, policies, and the plans they give."""

from .plans import Plan, Plans

__all__ = ["Plan", "Plans"]
