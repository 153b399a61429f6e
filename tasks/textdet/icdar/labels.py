"""Ground-truth files of ICDAR 2013, ICDAR 2015 and MLT, and ground truth from a catalogue."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nose_core.errors import NoseError, raise_problems, some_of, suggest
from nose_core.files import File, list_files
from nose_core.lines import Line

from .boxes import DONT_CARE, Labels, Protocol
from .lines import NUMBER, SEPARATOR, box_lines, files_by_image, only_catalogue, parse_corners
from .names import name_of

if TYPE_CHECKING:
    from .catalogues import Listed

SCRIPTS = ("Arabic", "Latin", "Chinese", "Japanese", "Korean", "Bangla", "Hindi", "Symbols", "Mixed", "None")

_SCRIPT_BY_LOWER_CASE = {script.lower(): script for script in SCRIPTS}
# After a comma, the text is not trimmed: to the official script, " ###" is a word like any other.
_QUAD = re.compile(r"\s*" + SEPARATOR.join([f"({NUMBER})"] * 8) + r"(?:\s*+$|\s*+,(.*)|\s++(.*))")
_TWO_CORNERS = re.compile(r"\s*" + SEPARATOR.join([f"({NUMBER})"] * 4) + SEPARATOR + r'(".*")\s*')
_SCRIPT_AND_TEXT = re.compile(r" *+([A-Za-z]++) *+[,\t](.*)")
_MEANT_AS_DONT_CARE = re.compile(rf'(?:^|[\s,"]){DONT_CARE}[\s,"]*+$')
_MORE_POINTS = re.compile(rf"\s*(?:{NUMBER}{SEPARATOR}){{3}}{NUMBER}(?:{SEPARATOR}|$)")


@dataclass(frozen=True)
class GroundTruth:
    images: dict[str, Labels]
    protocol: Protocol | None  # None if there is no box to tell by
    two_corners: bool  # as in ICDAR 2013
    warnings: list[str]
    catalogue: File | None = None
    listed: dict[str, "Listed"] = field(default_factory=dict)  # what it says of each of the images


class _Row(NamedTuple):
    line: Line
    corners: list[float]
    two_corners: bool
    tail: str | None  # whatever follows the coordinates

    @property
    def script(self) -> str | None:
        found = _SCRIPT_AND_TEXT.match(self.tail or "")
        return _SCRIPT_BY_LOWER_CASE.get(found[1].lower()) if found else None

    def text(self, protocol: Protocol | None) -> str:
        tail = self.tail or ""
        if protocol == "mlt" and (found := _SCRIPT_AND_TEXT.match(tail)):
            return found[2]
        quoted = tail.strip()
        return quoted[1:-1] if len(quoted) > 1 and quoted[0] == quoted[-1] == '"' else tail


def read_labels(path: str | Path) -> GroundTruth:
    """Every `gt_<image>.txt` in a folder or zip, or a PaddleOCR or COCO file's labels, by image name."""
    everything = list_files(Path(path))
    if catalogue := only_catalogue(Path(path), everything, "gt_"):
        return _from_catalogue(catalogue)
    files = files_by_image(everything, "gt_")
    if not files:
        raise NoseError(f"{path}: holds no label files (gt_<image>.txt, PaddleOCR's, or COCO JSON)")
    problems: list[str] = []
    truth = parse_labels(files, problems)
    raise_problems(problems)
    return truth


def _from_catalogue(file: File) -> GroundTruth:
    from .catalogues import read_catalogue  # and with it pydantic, which ICDAR's files can do without

    problems: list[str] = []
    images = read_catalogue(file, problems)
    if not problems and not (images and images[0].name):
        raise NoseError(f"{file}: lists no images")
    # As ICDAR's files would be named and ordered, unless images in different folders share a name.
    images.sort(key=lambda image: f"{name_of(image.name)}.txt")
    names = [name_of(image.name) for image in images]
    if len(set(stems := [name.rpartition("/")[2] for name in names])) == len(set(names)):
        names = stems
    listed: dict[str, Listed] = {}
    for name, image in zip(names, images, strict=True):
        if (first := listed.setdefault(name, image)) is not image:
            problems.append(f"{image.place}: the image {name!r} is also at {first.place}; keep one")
    raise_problems(problems)
    return GroundTruth(
        {name: image.labels() for name, image in listed.items()}, "ic15", False, [], file, listed
    )


def parse_labels(files: dict[str, File], problems: list[str], for_training: bool = False) -> GroundTruth:
    """Read one set's label files, adding what is wrong with them to `problems`."""
    rows = {name: _parse_file(file, problems) for name, file in files.items()}
    every_row = [row for file_rows in rows.values() for row in file_rows]
    protocol = _recognise(every_row, problems)

    def nearly_dont_care(row: _Row) -> bool:
        return row.text(protocol) != DONT_CARE and bool(_MEANT_AS_DONT_CARE.search(row.text(protocol)))

    def labels(file_rows: list[_Row]) -> Labels:
        ignore = [
            row.text(protocol) == DONT_CARE or (for_training and nearly_dont_care(row)) for row in file_rows
        ]
        scripts = [row.script or "None" for row in file_rows] if protocol == "mlt" else []
        return Labels([row.corners for row in file_rows], ignore, scripts)

    warnings = []
    if places := [row.line.place for row in every_row if nearly_dont_care(row)]:
        reading = (
            "taken as don't-care in the training set" if for_training else "scored as a word, as officially"
        )
        warnings.append(
            f"{DONT_CARE} with a space or anything else beside it is {reading}: {some_of(places)}"
        )
    if places := [row.line.place for row in every_row if _MORE_POINTS.match(row.tail or "")]:
        warnings.append(f"numbers after the fourth corner are read as text: {some_of(places)}")
    images = {name: labels(file_rows) for name, file_rows in rows.items()}
    return GroundTruth(images, protocol, any(row.two_corners for row in every_row), warnings)


def _parse_file(file: File, problems: list[str]) -> list[_Row]:
    try:
        rows = [_parse_line(line) for line in box_lines(file)]
        bare = [row for row in rows if row.tail is None]
        if 0 < len(bare) < len(rows):  # a lost coordinate before a numeric word would look the same
            raise bare[0].line.error("a coordinate or the text is missing")
    except NoseError as error:
        problems.append(str(error))
        return []
    return rows


def _parse_line(line: Line) -> _Row:
    if found := _QUAD.fullmatch(line.text):
        tail = found[9] if found[10] is None else found[10]
        return _Row(line, parse_corners(line, found.groups()[:8]), False, tail)
    if found := _TWO_CORNERS.fullmatch(line.text):
        return _Row(line, parse_corners(line, found.groups()[:4]), True, found[5])
    raise line.error('expected x1,y1,x2,y2,x3,y3,x4,y4,text (or ICDAR 2013\'s left,top,right,bottom,"text")')


def _recognise(rows: Sequence[_Row], problems: list[str]) -> Protocol | None:
    """By the majority, since a word may happen to read "Latin,..." or "1,000,000,000"."""
    if not rows:
        return None
    longer = [row for row in rows if _MORE_POINTS.match(row.tail or "")]
    if 2 * len(longer) > len(rows):
        problems.append(
            str(longer[0].line.error("more than four points; replace these files with PaddleOCR's or COCO's"))
        )
    if 2 * sum(row.script is not None for row in rows) > len(rows):
        for row in rows:
            if row.script is None:
                hint = suggest((row.tail or "").partition(",")[0], SCRIPTS)
                problems.append(
                    str(row.line.error(f"MLT labels need script,text after the corners ({hint})"))
                )
        return "mlt"
    for row in rows:
        if row.script and row.text("mlt").strip() == DONT_CARE:
            problems.append(
                str(row.line.error("an MLT line among ICDAR 2015 labels; use one format throughout"))
            )
    return "ic15"
