"""The table of label formats. To add one, write its reader in a file here, and give it a row."""

import re
from importlib import import_module
from typing import NamedTuple

from nose_core.base.errors import unknown_name_error

from .lines import NUMBER
from .reader import Reader


class Format(NamedTuple):
    """A format of label files or result files.

    Attributes:
        name: Its name for --format.
        title: Its name in messages.
        suffixes: The extensions of its files.
        signature: A regular expression that is found in some file of such a dataset. ^ starts any line.
        reader: Its reader, as "module.function". That is imported only once the signature is found.
        is_catalogue: Whether one file labels many images.
        holds_labels: Whether ground truth may be in it.
        holds_results: Whether a detector's results may be in it.
        is_new_in_format_3: Whether runs of format 2 lacked it, and so must not be resumed with it.
    """

    name: str
    title: str
    suffixes: tuple[str, ...]
    signature: str
    reader: str
    is_catalogue: bool = False
    holds_labels: bool = True
    holds_results: bool = True
    is_new_in_format_3: bool = False

    def matches(self, text: str) -> bool:
        """Return whether a file's text contains `signature`, the pattern that marks this format."""
        return bool(re.search(self.signature, text, re.MULTILINE))

    def load_reader(self) -> Reader:
        """Import and return the function that parses files of this format."""
        module_name, function_name = self.reader.split(".")
        module = import_module(f"{__package__}.{module_name}")
        reader: Reader = getattr(module, function_name)
        return reader


class UnsupportedExport(NamedTuple):
    """A tool's own format, which is recognised only to say what to export in its place."""

    suffix: str
    signature: str
    advice: str

    def matches(self, text: str) -> bool:
        """Return whether a file's text contains `signature`, the pattern that marks this tool's export."""
        return bool(re.search(self.signature, text))


LINE_SUFFIXES = ("txt", "csv")  # Files with a box on each line.

# Parts of signatures. None of them reaches across a line break.
_START = r"^[^\S\n]*+"  # The start of a line, with any indent.
_GAP = r"(?:[^\S\n]*+,[^\S\n]*+|[^\S\n]++)"  # A comma, or spaces.
_FIELD = f"(?>{NUMBER}){_GAP}"  # A number, and the gap after it.
_FRACTION = r"(?>-?[012](?:\.\d*)?|-?\.\d+|\d(?:\.\d*)?[eE]-\d+)(?![\d.])"  # A number as small as YOLO's.

# Files that match no signature go to the first row that has their suffix.
FORMATS = (
    Format(
        name="icdar",
        title="ICDAR 2013 or 2015, SROIE",
        suffixes=LINE_SUFFIXES,
        # Four numbers and a quote, or eight numbers.
        signature=rf'{_START}(?:{_FIELD}){{4}}(?:"|(?:{_FIELD}){{3}}{NUMBER})',
        reader="icdar.read_icdar",
        holds_results=False,
    ),
    Format(
        name="mlt",
        title="MLT",
        suffixes=LINE_SUFFIXES,
        # Eight numbers, and a word before a comma or tab.
        signature=rf"{_START}(?:{_FIELD}){{8}}[A-Za-z]++ *+[,\t]",
        reader="icdar.read_mlt",
        holds_results=False,
    ),
    Format(
        name="polygons",
        title="polygon lines",
        suffixes=LINE_SUFFIXES,
        # Six numbers and a #, or ten numbers.
        signature=rf"{_START}(?:{_FIELD}){{6}}(?:#|(?:{_FIELD}){{3}}{NUMBER})",
        reader="polygons.read",
        holds_results=False,
    ),
    Format(
        name="icdar-results",
        title="ICDAR's results",
        suffixes=LINE_SUFFIXES,
        # Four numbers.
        signature=rf"{_START}(?:{_FIELD}){{3}}{NUMBER}",
        reader="icdar_results.read",
        holds_labels=False,
    ),
    Format(
        name="dota",
        title="DOTA",
        suffixes=("txt",),
        # Eight numbers between spaces and then more, or a header, or a difficulty at the end.
        signature=rf"{_START}(?:(?>{NUMBER}) ++){{8}}\S|^(?:imagesource|gsd):"
        rf"|{_START}(?:{_FIELD}){{8}}.*[,\t] *+[012]$",
        reader="dota.read",
        holds_results=False,
        is_new_in_format_3=True,
    ),
    Format(
        name="yolo",
        title="YOLO",
        suffixes=LINE_SUFFIXES,
        # A class and four fractions.
        signature=rf"{_START}{_FIELD}(?:{_FRACTION}{_GAP}){{3}}{_FRACTION}",
        reader="yolo.read",
    ),
    Format(
        name="yolo-pose",
        title="YOLO's pose labels",
        suffixes=("txt",),
        # A class and six fractions.
        signature=rf"{_START}{_FIELD}(?:{_FRACTION}{_GAP}){{5}}{_FRACTION}",
        reader="yolo_pose.read",
        is_new_in_format_3=True,
    ),
    Format(
        name="msra",
        title="MSRA-TD500",
        suffixes=("gt",),
        # The suffix alone tells.
        signature="",
        reader="msra.read",
    ),
    Format(
        name="voc",
        title="Pascal VOC",
        suffixes=("xml",),
        signature=r"<annotation[\s>]",
        reader="voc.read",
    ),
    Format(
        name="labelme",
        title="LabelMe",
        suffixes=("json",),
        signature=r'"shapes"\s*:',
        reader="labelme.read",
    ),
    Format(
        name="paddleocr",
        title="PaddleOCR",
        suffixes=("txt",),
        # Near the start, an image's suffix and then a JSON list.
        signature=r'\A[\s\S]{0,4096}?\.[A-Za-z]{3,4}"?[ \t]++"?\[\s*+[{\[\]]',
        reader="paddleocr.read",
        is_catalogue=True,
    ),
    Format(
        name="coco",
        title="COCO",
        suffixes=("json",),
        signature=r'"image_id"|\A(?=(?s:.*)"annotations")(?=(?s:.*)"file_name")',
        reader="coco.read",
        is_catalogue=True,
    ),
    Format(
        name="coco-text",
        title="COCO-Text, TextOCR",
        suffixes=("json",),
        signature=r'"imgs"\s*:\s*\{',
        reader="coco_text.read",
        is_catalogue=True,
    ),
    Format(
        name="art",
        title="ArT, LSVT",
        suffixes=("json",),
        # A table of lists, with this key somewhere in it.
        signature=r'\A\s*+\{\s*+"[^"]*+"\s*+:\s*+\[(?s:.*?)"illegibility"',
        reader="art.read",
        is_catalogue=True,
        is_new_in_format_3=True,
    ),
)

UNSUPPORTED_EXPORTS = (
    UnsupportedExport(
        suffix="xml",
        signature=r"<annotations>\s*+<(?:version|meta|image|track)[\s>]",
        advice="is CVAT's own XML, which is not read. Export from CVAT as COCO, PASCAL VOC or YOLO",
    ),
    UnsupportedExport(
        suffix="json",
        signature=r'\A\s*+(?:\[|\{(?=(?s:.*)"result"))(?s:.*?)"(?:from_name|original_width|lead_time)"\s*:',
        advice="is Label Studio's own JSON, which is not read. "
        "Export from Label Studio as COCO, Pascal VOC XML or YOLO",
    ),
    UnsupportedExport(
        suffix="json",
        signature=r'\A(?!(?s:.*)"annotations")(?s:.*?)"data_list"',
        advice="is in MMOCR 1's own format, which is not read. "
        "Give COCO JSON, or PaddleOCR's or ICDAR's files",
    ),
)


def _per_image_suffixes() -> tuple[str, ...]:
    """Return the suffixes of per-image label files, best first: in the table's order, but with .csv last."""
    suffixes = []
    for format in FORMATS:
        for suffix in format.suffixes:
            if not format.is_catalogue and suffix != "csv" and suffix not in suffixes:
                suffixes.append(suffix)
    return (*suffixes, "csv")


PER_IMAGE_SUFFIXES = _per_image_suffixes()
FORMAT_TITLES = ", ".join(format.title for format in FORMATS if format.holds_labels)


def find_format(name: str) -> Format:
    """Return the label format of this name, in any letter case, or raise a `NoseError`."""
    formats = {format.name: format for format in FORMATS if format.holds_labels}
    if name.lower() not in formats:
        raise unknown_name_error("label format", name, formats)
    return formats[name.lower()]
