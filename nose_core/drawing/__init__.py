"""Pictures for people: bounding boxes on images, and captioned sheets."""

from .sheets import Tile, sheet

__all__ = ["Tile", "sheet"]
