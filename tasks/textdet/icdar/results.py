"""Result files: reading any detector's, and writing what the official scripts accept."""

from functools import cache
from pathlib import Path

import numpy as np

from nose_core.base.errors import NoseError, raise_problems, some_of
from nose_core.base.files import File, fold, list_files
from nose_core.data.paths import PathIndex, name_of

from ..boxes import Detections, Protocol
from ..formats.names import RESULT_PREFIX, files_by_image, name_among, only_catalogue
from ..formats.reader import Options
from ..formats.recognise import read_catalogue, read_files, refuse_unread_exports
from ..formats.table import TITLES
from ..formats.words import Listed, categories_in
from .labels import ANY_SIZE, GroundTruth


def read_results(path: str | Path, truth: GroundTruth, format: str | None = None) -> list[Detections]:
    """The result files of a folder or zip, or a catalogue, in the order of the truth's images."""
    everything = list_files(Path(path))
    options = Options(
        format,
        results=True,
        class_names=truth.class_names,
        has_two_corners=truth.two_corners,
        has_polygons=cache(lambda: any(labels.outlines for labels in truth.images.values())),
    )
    if catalogue := only_catalogue(Path(path), everything, RESULT_PREFIX):
        found = _from_catalogue(catalogue, truth, options)
    else:
        found = _from_files(_result_files(Path(path), everything, truth), truth, options)
    if len({word.score is None for image in found.values() for word in image.words}) > 1:
        raise NoseError(f"{catalogue or path}: give a score for every box or for none")
    categories = _text_categories(found, truth, path)
    return [
        _on_the_labels_scale(found[name].only(categories), name, truth).detections()
        if name in found
        else Detections([])
        for name in truth.listed
    ]


def _text_categories(found: dict[str, Listed], truth: GroundTruth, path: object) -> set[str] | None:
    """A detector of one category may number it as it likes. Of several, those of the labels count."""
    detected = categories_in(found.values())
    labelled = truth.categories or set(categories_in(truth.listed.values()))
    if len(detected) < 2:
        for key in detected.keys() & truth.left_out:
            raise NoseError(
                f"{path}: every result is of the category {detected[key]!r}, which was not chosen; "
                "if the detector numbers its classes otherwise, give them the labels' numbers"
            )
        return None
    if not labelled & detected.keys():
        names = some_of([repr(name[:40]) for name in detected.values()], 30)
        raise NoseError(
            f"{path}: the results have the categories {names}, which the labels lack; keep only the text"
        )
    # With all of several categories taken as text, any that the detector knows is text too.
    return None if truth.categories is None and len(labelled) > 1 else labelled


def _on_the_labels_scale(found: Listed, name: str, truth: GroundTruth) -> Listed:
    labels_are_relative = truth.listed[name].relative
    if not found.words or not (found.relative or labels_are_relative):
        return found
    size = ANY_SIZE if labels_are_relative else truth.size_of(name)
    if not found.relative or size is None:
        raise NoseError(
            f"{found.place}: of the labels and the results, one is in pixels and the other runs from 0 to 1, "
            "as YOLO's do; pass --images, with one image of each name, to give the scale"
        )
    return found.in_pixels(size)


def _result_files(path: Path, everything: list[File], truth: GroundTruth) -> dict[str, File]:
    files = {
        name_among(name, truth.listed): file
        for name, file in files_by_image(everything, RESULT_PREFIX).items()
    }
    if not files:
        refuse_unread_exports(everything)
        raise NoseError(f"{path}: holds no result files, such as res_<image>.txt; the formats are {TITLES}")
    problems = [
        f"{file}: the labels have no image {name!r}"
        for name, file in files.items()
        if name not in truth.listed
    ]
    for file in everything:  # skipping a misnamed result file would quietly lower the recall
        name = fold(file.place.stem).removeprefix(RESULT_PREFIX)
        is_text = file.place.suffix.lower() in (".txt", ".csv", ".tsv")
        if is_text and name in truth.listed and name not in files:
            problems.append(f"{file}: name it res_{name}.txt, like the other result files")
    raise_problems(problems)
    return files


def _from_files(files: dict[str, File], truth: GroundTruth, options: Options) -> dict[str, Listed]:
    names = [name for name in truth.listed if name in files]
    problems: list[str] = []
    parsed = read_files([files[name] for name in names], options, problems)
    raise_problems(problems)
    return dict(zip(names, parsed.images, strict=True))


def _from_catalogue(file: File, truth: GroundTruth, options: Options) -> dict[str, Listed]:
    problems: list[str] = []
    images = read_catalogue(file, options, problems).images
    found: dict[str, Listed] = {}
    by_path = PathIndex((name, name) for name in truth.listed)
    by_id = {image.id: [name] for name, image in truth.listed.items() if image.id}
    if images and not images[0].name and not by_id:
        raise NoseError(f"{file}: names its images only by id, so the labels must be COCO JSON too")
    for image in images:
        names = by_path.find(name_of(image.name)) if image.name else by_id.get(image.id or "", [])
        if len(names) != 1:
            problems.append(f"{image.place}: the labels have {'more than one' if names else 'no'} such image")
        elif (first := found.setdefault(names[0], image)) is not image:
            problems.append(f"{image.place}: the image {names[0]!r} is also at {first.place}; keep one")
    raise_problems(problems)
    return found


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
