"""Pictures for people: targets on images, and captioned sheets."""

from .classes import ShownClass, overlay_mask
from .sheets import Tile, sheet

__all__ = ["ShownClass", "Tile", "overlay_mask", "sheet"]
