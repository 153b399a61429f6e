"""Fonts that can show users' names, in any script."""

from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from PIL import ImageFont


@cache
def font(size: int, name: str | Path = "DejaVuSans") -> ImageFont.FreeTypeFont:
    """A file, or one of the fonts that ship with Matplotlib, and so are on every machine."""
    file = name if isinstance(name, Path) else _shipped(name)
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


def legible(text: str, name: str = "DejaVuSans") -> tuple[str, Path]:
    """The text, and a font that has all its letters. If this machine has none, they are spelt as escapes."""
    usual = _shipped(name)
    if text.isascii() or _covers(usual, text):
        return text, usual
    for file in _installed_fonts():
        if _covers(file, text):
            return text, file
    return "".join(letter if _covers(usual, letter) else ascii(letter)[1:-1] for letter in text), usual


def _shipped(name: str) -> Path:
    return Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")


@cache
def _installed_fonts() -> list[Path]:
    from matplotlib.font_manager import findSystemFonts

    # Regular weights have the shortest names. A "last resort" font claims every letter, and draws boxes.
    files = (Path(file) for file in findSystemFonts() if "lastresort" not in file.lower())
    return sorted(files, key=lambda file: (len(file.name), file))


@lru_cache(maxsize=4096)
def _covers(file: Path, text: str) -> bool:
    from matplotlib.ft2font import FT2Font

    try:
        letters = FT2Font(str(file))
    except (OSError, RuntimeError):
        return False
    return bool(letters.scalable) and all(letters.get_char_index(ord(letter)) for letter in text)
