"""Result files: reading any detector's, and writing what the official scripts accept."""

import math
import re
from pathlib import Path

import numpy as np

from nose_core.errors import NoseError, raise_problems
from nose_core.files import File, fold, list_files
from nose_core.lines import Line

from .boxes import Detections, Protocol
from .labels import GroundTruth
from .lines import NUMBER, SEPARATOR, box_lines, files_by_image, only_catalogue, parse_corners
from .names import PathIndex, name_of

_SEPARATOR, _NUMBER = re.compile(SEPARATOR), re.compile(NUMBER)


def read_results(path: str | Path, truth: GroundTruth) -> list[Detections]:
    """The `res_<image>.txt` files of a folder or zip, or a catalogue, in the order of the truth's images."""
    everything = list_files(Path(path))
    if catalogue := only_catalogue(Path(path), everything, "res_"):
        return _from_catalogue(catalogue, truth)
    files = files_by_image(everything, "res_")
    if not files:
        raise NoseError(f"{path}: holds no result files (res_<image>.txt, PaddleOCR's, or COCO JSON)")
    problems = [
        f"{file}: the labels have no image {name!r}"
        for name, file in files.items()
        if name not in truth.images
    ]
    for file in everything:  # skipping a misnamed result file would quietly lower the recall
        name = fold(file.place.stem).removeprefix("res_")
        if (
            name in truth.images
            and name not in files
            and file.place.suffix.lower() in (".txt", ".csv", ".tsv")
        ):
            problems.append(f"{file}: name it res_{name}.txt, like the other result files")
    raise_problems(problems)

    reader = _Reader(allowed_columns=(8, 9, 4, 5) if truth.two_corners else (8, 9))
    detections = []
    for name in truth.images:
        try:
            detections.append(reader.read(files[name]) if name in files else Detections([]))
        except NoseError as error:
            problems.append(str(error))
    raise_problems(problems)
    return detections


def _from_catalogue(file: File, truth: GroundTruth) -> list[Detections]:
    from .catalogues import Listed, read_catalogue

    problems: list[str] = []
    images, found = read_catalogue(file, problems), dict[str, Listed]()
    by_path = PathIndex((name, name) for name in truth.images)
    by_id = {image.id: [name] for name, image in truth.listed.items() if image.id}
    if images and not images[0].name and not by_id:
        raise NoseError(f"{file}: names its images only by id, so the labels must be COCO JSON too")
    for image in images:
        names = by_path.find(name_of(image.name)) if image.name else by_id.get(image.id or "", [])
        if len(names) != 1:
            problems.append(f"{image.place}: the labels have {'more than one' if names else 'no'} such image")
        elif (first := found.setdefault(names[0], image)) is not image:
            problems.append(f"{image.place}: the image {names[0]!r} is also at {first.place}; keep one")
    if len({word.score is None for image in images for word in image.words}) > 1:
        problems.append(f"{file}: give a score for every box or for none")
    raise_problems(problems)
    return [found[name].detections() if name in found else Detections([]) for name in truth.images]


class _Reader:
    """The column count says whether there are confidences, so every line must agree with the first."""

    def __init__(self, allowed_columns: tuple[int, ...]) -> None:
        self.allowed_columns = allowed_columns
        self.first: tuple[Line, int] | None = None

    def read(self, file: File) -> Detections:
        quads, confidences = [], []
        for line in box_lines(file):
            fields = self._split(line)
            if len(fields) % 2:
                confidences.append(float(fields.pop()))
            quads.append(parse_corners(line, fields))
        return Detections(quads, confidences or None)

    def _split(self, line: Line) -> list[str]:
        fields = _SEPARATOR.split(line.text.strip().removesuffix(",").rstrip())
        if len(fields) not in self.allowed_columns:
            raise line.error(
                f"expected 8 coordinates and perhaps a confidence, but found {len(fields)} columns"
            )
        for field in fields:
            if not _NUMBER.fullmatch(field) or not math.isfinite(float(field)):
                raise line.error(f"{field[:20]!r} is not a finite number")
        self.first = self.first or (line, len(fields))
        if len(fields) != self.first[1]:
            raise line.error(
                f"{len(fields)} columns, but {self.first[0].place} has {self.first[1]}; "
                "give a confidence on every line or on none"
            )
        return fields


def as_submitted(quads: np.ndarray, confidences: np.ndarray) -> Detections:
    """Exactly what a result file can hold: whole numbers, clockwise, in falling confidence."""
    order = np.argsort(-confidences, kind="stable")
    quads = np.round(quads[order])
    x, y = quads[..., 0], quads[..., 1]
    counter_clockwise = ((np.roll(x, -1, axis=1) - x) * (np.roll(y, -1, axis=1) + y)).sum(axis=1) > 0
    quads[counter_clockwise] = quads[counter_clockwise][:, [0, 3, 2, 1]]
    return Detections(quads, np.round(confidences[order].astype(np.float64), 6))


def format_results(detections: Detections, protocol: Protocol) -> str:
    """The text of a result file, for detections from `as_submitted`. Only MLT's has confidences."""
    lines = [",".join(map(str, corners)) for corners in detections.quads.reshape(-1, 8).astype(int)]
    if protocol == "mlt" and detections.confidences is not None:
        lines = [
            f"{line},{confidence:.6f}" for line, confidence in zip(lines, detections.confidences, strict=True)
        ]
    return "".join(f"{line}\n" for line in lines)
