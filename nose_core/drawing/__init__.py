"""Pictures for people: boxes and polygons on images, and captioned sheets."""

from .sheets import Tile, sheet

__all__ = ["Tile", "sheet"]
