"""Pictures for people: targets on images, and captioned sheets."""

from .sheets import Tile, overlay_mask, sheet

__all__ = ["Tile", "overlay_mask", "sheet"]
