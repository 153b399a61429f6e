"""The table of label formats. To add one, write its reader in a file here, and give it a row."""

import re
from importlib import import_module
from typing import NamedTuple

from nose_core.base.errors import unknown

from .lines import NUMBER
from .reader import Reader


class Format(NamedTuple):
    name: str  # for --format
    title: str
    suffixes: tuple[str, ...]
    signature: str  # a pattern that is found in some file of such a dataset; ^ is the start of any line
    reader: str  # as module.function, which is imported only once its signature is found
    is_catalogue: bool = False  # one file labels many images
    holds_labels: bool = True
    holds_results: bool = True
    is_new_in_format_3: bool = False  # so an earlier run must not be resumed with it

    def is_in(self, text: str) -> bool:
        return bool(re.search(self.signature, text, re.MULTILINE))

    def load_reader(self) -> Reader:
        module, function = self.reader.split(".")
        reader: Reader = getattr(import_module(f"{__package__}.{module}"), function)
        return reader


class Export(NamedTuple):
    """A tool's own format, which is recognised only to say what to export in its place."""

    suffix: str
    signature: str
    advice: str

    def is_in(self, text: str) -> bool:
        return bool(re.search(self.signature, text))


LINES = ("txt", "csv")
_START = r"^[^\S\n]*+"
_GAP = r"(?:[^\S\n]*+,[^\S\n]*+|[^\S\n]++)"
_FIELD = f"(?>{NUMBER}){_GAP}"
_FRACTION = r"(?>-?[012](?:\.\d*)?|-?\.\d+|\d(?:\.\d*)?[eE]-\d+)(?![\d.])"

# Of an image's own files, those with an earlier row's suffix are preferred, and a .csv comes last.
FORMATS = (
    Format(
        "icdar",
        "ICDAR 2013 or 2015, SROIE",
        LINES,
        rf'{_START}(?:{_FIELD}){{4}}(?:"|(?:{_FIELD}){{3}}{NUMBER})',
        "icdar.read_icdar",
        holds_results=False,
    ),
    Format(
        "mlt",
        "MLT",
        LINES,
        rf"{_START}(?:{_FIELD}){{8}}[A-Za-z]++ *+[,\t]",
        "icdar.read_mlt",
        holds_results=False,
    ),
    Format(
        "polygons",
        "polygon lines",
        LINES,
        rf"{_START}(?:{_FIELD}){{6}}(?:#|(?:{_FIELD}){{3}}{NUMBER})",
        "polygons.read",
        holds_results=False,
    ),
    Format(
        "icdar-results",
        "ICDAR's results",
        LINES,
        rf"{_START}(?:{_FIELD}){{3}}{NUMBER}",
        "icdar_results.read",
        holds_labels=False,
    ),
    Format(
        "dota",
        "DOTA",
        ("txt",),
        rf"{_START}(?:(?>{NUMBER}) ++){{8}}\S|^(?:imagesource|gsd):"
        rf"|{_START}(?:{_FIELD}){{8}}.*[,\t] *+[012]$",
        "dota.read",
        holds_results=False,
        is_new_in_format_3=True,
    ),
    Format("yolo", "YOLO", LINES, rf"{_START}{_FIELD}(?:{_FRACTION}{_GAP}){{3}}{_FRACTION}", "yolo.read"),
    Format(
        "yolo-pose",
        "YOLO's pose labels",
        ("txt",),
        rf"{_START}{_FIELD}(?:{_FRACTION}{_GAP}){{5}}{_FRACTION}",
        "yolo_pose.read",
        is_new_in_format_3=True,
    ),
    Format("msra", "MSRA-TD500", ("gt",), "", "msra.read"),
    Format("voc", "Pascal VOC", ("xml",), r"<annotation[\s>]", "voc.read"),
    Format("labelme", "LabelMe", ("json",), r'"shapes"\s*:', "labelme.read"),
    Format(
        "paddleocr",
        "PaddleOCR",
        ("txt",),
        r'\A[\s\S]{0,4096}?\.[A-Za-z]{3,4}"?[ \t]++"?\[\s*+[{\[\]]',
        "paddleocr.read",
        is_catalogue=True,
    ),
    Format(
        "coco",
        "COCO",
        ("json",),
        r'"image_id"|\A(?=(?s:.*)"annotations")(?=(?s:.*)"file_name")',
        "coco.read",
        is_catalogue=True,
    ),
    Format(
        "coco-text", "COCO-Text, TextOCR", ("json",), r'"imgs"\s*:\s*\{', "coco_text.read", is_catalogue=True
    ),
    Format(
        "art",
        "ArT, LSVT",
        ("json",),
        r'\A\s*+\{\s*+"[^"]*+"\s*+:\s*+\[(?s:.*?)"illegibility"',
        "art.read",
        is_catalogue=True,
        is_new_in_format_3=True,
    ),
)

UNREAD_EXPORTS = (
    Export(
        "xml",
        r"<annotations>\s*+<(?:version|meta|image|track)[\s>]",
        "is CVAT's own XML, which is not read. Export from CVAT as COCO, PASCAL VOC or YOLO",
    ),
    Export(
        "json",
        r'\A\s*+(?:\[|\{(?=(?s:.*)"result"))(?s:.*?)"(?:from_name|original_width|lead_time)"\s*:',
        "is Label Studio's own JSON, which is not read. "
        "Export from Label Studio as COCO, Pascal VOC XML or YOLO",
    ),
    Export(
        "json",
        r'\A(?!(?s:.*)"annotations")(?s:.*?)"data_list"',
        "is in MMOCR 1's own format, which is not read. Give COCO JSON, or PaddleOCR's or ICDAR's files",
    ),
)

TITLES = ", ".join(format.title for format in FORMATS if format.holds_labels)


def find_format(name: str) -> Format:
    formats = {format.name: format for format in FORMATS if format.holds_labels}
    if name.lower() not in formats:
        raise unknown("label format", name, formats)
    return formats[name.lower()]
