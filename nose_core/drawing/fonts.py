"""Fonts that can show the names of users' files and classes, in any script."""

from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from PIL import ImageFont


@cache
def font(size: int, name: str | Path = "DejaVuSans") -> ImageFont.FreeTypeFont:
    """Load a font from a path, or by name from those that ship with Matplotlib and so are always there."""
    file = name if isinstance(name, Path) else _matplotlib_font(name)
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


def choose_font(text: str, name: str = "DejaVuSans") -> tuple[str, Path]:
    """Return the text to draw, and the file of a font that has all its characters.

    The named Matplotlib font is preferred. If no installed font will do, the characters that the named one
    lacks are replaced by escape sequences.
    """
    preferred = _matplotlib_font(name)
    if text.isascii() or _has_glyphs(preferred, text):
        return text, preferred
    for file in _installed_fonts():
        if _has_glyphs(file, text):
            return text, file
    escaped = "".join(_escape_if_missing(character, preferred) for character in text)
    return escaped, preferred


def _escape_if_missing(character: str, file: Path) -> str:
    """Return the character if the font in `file` can draw it, or else its escape sequence."""
    if _has_glyphs(file, character):
        return character
    return ascii(character)[1:-1]  # without the quotes


def _matplotlib_font(name: str) -> Path:
    """Return the file of a font that ships with Matplotlib, such as "DejaVuSans"."""
    return Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")


@cache
def _installed_fonts() -> list[Path]:
    """Return this machine's font files, in the order in which to try them."""
    from matplotlib.font_manager import findSystemFonts

    # A "last resort" font claims every character, and draws boxes.
    files = [Path(file) for file in findSystemFonts() if "lastresort" not in file.lower()]
    # Regular weights have the shortest names.
    return sorted(files, key=lambda file: (len(file.name), file))


@lru_cache(maxsize=4096)
def _has_glyphs(file: Path, text: str) -> bool:
    """Return whether the file is a scalable font that has every character of the text."""
    from matplotlib.ft2font import FT2Font

    try:
        face = FT2Font(str(file))
    except (OSError, RuntimeError):
        return False
    if not face.scalable:
        return False
    return all(face.get_char_index(ord(character)) != 0 for character in text)
