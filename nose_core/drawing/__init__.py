"""Pictures for people: targets on images, and captioned sheets."""

from .sheets import Tile, sheet, tinted

__all__ = ["Tile", "sheet", "tinted"]
