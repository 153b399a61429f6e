"""Deciding what to do to each image before any pixel is touched: schedules, policies and plans."""

from .plans import Plan, Plans

__all__ = ["Plan", "Plans"]
