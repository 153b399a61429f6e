"""Write the reference pages that come from the code, and the manual's pictures.

python docs/generate [--check]

With --check, it writes nothing, and fails if a page is out of date or a picture is missing.
"""

import sys
from pathlib import Path

import api
import commands
import cover
import gallery
import recipe_keys

from nose_core.ops.registry import all_ops

DOCS = Path(__file__).parents[1]
NOTICE = "<!-- Generated from the code by `make reference`. Edit the code, and not this page. -->"


def pages() -> dict[Path, str]:
    """Return the text of each generated page, by its file."""
    blocks_by_name = {
        "api.md": api.page(),
        "commands.md": commands.page(),
        "recipe-keys.md": recipe_keys.page(),
        "op-gallery.md": gallery.page(),
    }
    texts = {}
    for name, (title, *blocks) in blocks_by_name.items():
        texts[DOCS / "reference" / name] = "\n\n".join([title, NOTICE, *blocks]) + "\n"
    return texts


def picture_file(op_name: str) -> Path:
    """Return the file of an op's picture."""
    return DOCS / "images" / "ops" / f"{op_name}.jpg"


def check() -> None:
    """Exit with an error if any generated file is out of date."""
    stale = [file for file, text in pages().items() if file.read_text(encoding="utf-8") != text]
    stale += [picture_file(name) for name in all_ops() if not picture_file(name).exists()]
    if stale:
        sys.exit(f"Out of date: {', '.join(file.name for file in stale)}. Run `make reference`.")


def write() -> None:
    """Write the pages and the pictures."""
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8", newline="\n")
    for name, op in all_ops().items():
        gallery.picture(op).save(picture_file(name), quality=85)
    cover.picture().save(DOCS / "images" / "stages.jpg", quality=90)


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        write()
