"""Result files: reading any detector's, and writing what the official scripts accept."""

from functools import cache
from pathlib import Path

import numpy as np

from nose_core.base.errors import NoseError, join_first_few, raise_problems
from nose_core.base.files import File, list_files, normalise_name
from nose_core.data.paths import PathIndex, name_of

from ..boxes import Detections, IcdarProtocol
from ..formats.names import RESULT_PREFIX, files_by_image, find_catalogue, has_label_prefix, match_spelling
from ..formats.reader import ReadOptions
from ..formats.recognise import read_catalogue, read_files, refuse_unsupported_exports
from ..formats.table import FORMAT_TITLES
from ..formats.words import ImageLabels, categories_in
from .labels import NOMINAL_SIZE, GroundTruth

# What `nose predict` writes beside the result files.
JSON_FILE = "predictions.json"
ZIP_FILE = "submission.zip"

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_CONFIDENCE_DECIMALS = 6


def read_results(path: str | Path, truth: GroundTruth, format: str | None = None) -> list[Detections]:
    """Read a detector's results for scoring.

    Args:
        path: A folder or zip with a result file for each image, or one file for all of the images.
        truth: The ground truth that the results are for, from `read_labels`.
        format: The name of the results' format, where the files fit more than one.

    Returns:
        The detections for each of `truth.images`, in its order. They are empty for an image without results.

    Raises:
        NoseError: If there are no results, a file is malformed, or the results' images, categories or scale
            cannot be matched to the labels'.
    """
    if Path(path).name == JSON_FILE and Path(path).with_name(ZIP_FILE).exists():
        raise NoseError(f"{path}: to score what `nose predict` wrote, name its folder, {Path(path).parent}")
    all_files = list_files(Path(path))
    options = _reader_options(truth, format)
    catalogue = find_catalogue(Path(path), all_files, RESULT_PREFIX)
    if catalogue:
        results = _read_result_catalogue(catalogue, truth, options)
    else:
        result_files = _find_result_files(Path(path), all_files, truth)
        results = _read_result_files(result_files, truth, options)
    _require_all_scores_or_none(results, catalogue or path)
    categories = _categories_to_score(results, truth, path)

    detections = []
    for name in truth.listed:
        if name in results:
            text_only = results[name].with_categories(categories)
            detections.append(_scale_like_labels(text_only, name, truth).to_detections())
        else:
            detections.append(Detections([]))
    return detections


def _reader_options(truth: GroundTruth, format: str | None) -> ReadOptions:
    """Return the options for parsing result files, whose columns mean what the ground truth suggests."""

    @cache
    def labels_have_polygons() -> bool:
        """Return whether any box of the ground truth is a polygon that is not a quadrilateral."""
        return any(labels.outlines for labels in truth.images.values())

    return ReadOptions(
        format,
        results=True,
        class_names=truth.class_names,
        has_two_corners=truth.two_corners,
        has_polygons=labels_have_polygons,
    )


def _find_result_files(path: Path, all_files: list[File], truth: GroundTruth) -> dict[str, File]:
    """Return each image's result file among `all_files`, by the name that the labels give the image.

    Refuse a file that is misnamed or is for an unknown image. `path` holds the files, and is for messages.
    """
    by_own_name = files_by_image(all_files, RESULT_PREFIX)
    result_files = {match_spelling(name, truth.listed): file for name, file in by_own_name.items()}
    if not result_files:
        refuse_unsupported_exports(all_files)
        raise NoseError(
            f"{path}: holds no result files, such as res_<image>.txt; the formats are {FORMAT_TITLES}"
        )

    matches_no_image = not any(name in truth.listed for name in result_files)
    if matches_no_image and all(has_label_prefix(file) for file in result_files.values()):
        raise NoseError(f"{path}: its files are named gt_<image>; are the labels and the results swapped?")

    problems = []
    for name, file in result_files.items():
        if name not in truth.listed:
            problems.append(f"{file}: the labels have no image {name!r}")
    # Skipping a misnamed result file would quietly lower the recall.
    for file in all_files:
        name = normalise_name(file.full_path.stem).removeprefix(RESULT_PREFIX)
        is_text = file.full_path.suffix.lower() in _TEXT_SUFFIXES
        if is_text and name in truth.listed and name not in result_files:
            problems.append(f"{file}: name it res_{name}.txt, like the other result files")
    raise_problems(problems)
    return result_files


def _read_result_files(
    files: dict[str, File], truth: GroundTruth, options: ReadOptions
) -> dict[str, ImageLabels]:
    """Parse each image's result file, and return its boxes by the image's name, in the labels' order."""
    names = [name for name in truth.listed if name in files]
    problems: list[str] = []
    parsed = read_files([files[name] for name in names], options, problems)
    raise_problems(problems)
    return dict(zip(names, parsed.images, strict=True))


def _read_result_catalogue(file: File, truth: GroundTruth, options: ReadOptions) -> dict[str, ImageLabels]:
    """Read one file of results for many images, and return the boxes by the labels' name for each image.

    An image is matched to the labels by its path or, if it has none, by its COCO id.
    """
    problems: list[str] = []
    images = read_catalogue(file, options, problems).images
    names_by_path = PathIndex((name, name) for name in truth.listed)
    names_by_id = {image.id: [name] for name, image in truth.listed.items() if image.id}
    if images and not images[0].name and not names_by_id:
        raise NoseError(f"{file}: names its images only by id, so the labels must be COCO JSON too")

    results: dict[str, ImageLabels] = {}
    for image in images:
        names = names_by_path.find(name_of(image.name)) if image.name else names_by_id.get(image.id or "", [])
        if len(names) != 1:
            how_many = "more than one" if names else "no"
            problems.append(f"{image.place}: the labels have {how_many} such image")
            continue
        first = results.setdefault(names[0], image)
        if first is not image:
            problems.append(f"{image.place}: the image {names[0]!r} is also at {first.place}; keep one")
    raise_problems(problems)
    return results


def _require_all_scores_or_none(results: dict[str, ImageLabels], source: File | Path | str) -> None:
    """Refuse the results read from `source` if only some of their boxes have a confidence."""
    has_score: list[bool] = []
    for image in results.values():
        has_score += [word.score is not None for word in image.words]
    if any(has_score) and not all(has_score):
        raise NoseError(f"{source}: give a score for every box or for none")


def _categories_to_score(
    results: dict[str, ImageLabels], truth: GroundTruth, path: str | Path
) -> set[str] | None:
    """Return the normalised names of the results' categories that count as text, or None for all.

    Refuse results whose categories do not fit the ground truth's. `path` is their location, for messages.
    """
    detected = categories_in(results.values())
    if not detected:
        return None
    if len(detected) == 1:
        # A detector of one category may number it as it likes, unless the labels use that for another.
        [key] = detected
        if key in truth.other_categories:
            raise NoseError(
                f"{path}: every result is of the category {detected[key]!r}, which was not chosen; "
                "if the detector numbers its classes otherwise, give them the labels' numbers"
            )
        return None

    labelled = truth.categories or set(categories_in(truth.listed.values()))
    if labelled.isdisjoint(detected):
        names = join_first_few([repr(name[:40]) for name in detected.values()], 30)
        raise NoseError(
            f"{path}: the results have the categories {names}, which the labels lack; keep only the text"
        )
    if truth.categories is None and len(labelled) > 1:
        # With all of several categories taken as text, any that the detector knows is text too.
        return None
    return labelled


def _scale_like_labels(results: ImageLabels, name: str, truth: GroundTruth) -> ImageLabels:
    """Bring one image's results to the scale of its labels, where either runs from 0 to 1 as YOLO's do."""
    labels_are_relative = truth.listed[name].relative
    both_in_pixels = not results.relative and not labels_are_relative
    if both_in_pixels or not results.words:
        return results
    size = NOMINAL_SIZE if labels_are_relative else truth.image_size(name)
    if not results.relative or size is None:
        raise NoseError(
            f"{results.place}: of the labels and the results, one is in pixels and the other runs from "
            "0 to 1, as YOLO's do; pass --images, with one image of each name, to give the scale"
        )
    return results.in_pixels(size)


def as_submitted(quads: np.ndarray, confidences: np.ndarray) -> Detections:
    """Round N×4×2 quads and their confidences to exactly what an ICDAR result file can hold.

    The corners become whole pixels and run clockwise, and the boxes are sorted by falling confidence.
    """
    order = np.argsort(-confidences, kind="stable")
    quads = np.round(quads[order])
    confidences = np.round(confidences[order].astype(np.float64), _CONFIDENCE_DECIMALS)
    backwards = _is_counter_clockwise(quads)
    quads[backwards] = quads[backwards][:, [0, 3, 2, 1]]  # reverse them, but keep the first corner
    return Detections(quads, confidences)


def _is_counter_clockwise(quads: np.ndarray) -> np.ndarray:
    """Return whether each of N×4×2 quads runs counter-clockwise on screen, by the shoelace formula."""
    x = quads[..., 0]
    y = quads[..., 1]
    next_x = np.roll(x, -1, axis=1)
    next_y = np.roll(y, -1, axis=1)
    return ((next_x - x) * (next_y + y)).sum(axis=1) > 0


def format_results(detections: Detections, protocol: IcdarProtocol) -> str:
    """Return the text of an ICDAR result file, with a line x1,y1,...,x4,y4 for each detection.

    The corners must already be whole pixels. The "mlt" protocol adds the confidence to each line.
    """
    lines = []
    for index, coordinates in enumerate(detections.quads.reshape(-1, 8).astype(int)):
        columns = [str(coordinate) for coordinate in coordinates]
        if protocol == "mlt" and detections.confidences is not None:
            columns.append(f"{detections.confidences[index]:.{_CONFIDENCE_DECIMALS}f}")
        lines.append(",".join(columns) + "\n")
    return "".join(lines)
