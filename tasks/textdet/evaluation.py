"""Pairing ground truth with its images, for `nose eval icdar`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nose_core.base.console import track
from nose_core.base.errors import raise_problems
from nose_core.base.files import File
from nose_core.data.image_files import images_in
from nose_core.data.images import read_image
from nose_core.data.left_out import leave_out
from nose_core.data.paths import FileFinder, PathIndex, name_of
from nose_core.data.planner import SplitPlanner
from nose_core.data.splits import first_split_named

from .boxes import Outcome
from .data.catalogued import find_listed_images
from .data.checking import check_scenes
from .data.scenes import Entry
from .detector import Detector
from .formats.names import match_spelling
from .icdar.labels import GroundTruth
from .predict import files_by_name


def detect_labelled_images(
    detector: Detector, images: Path, truth: GroundTruth, planner: SplitPlanner, *, upright: bool | None
) -> list[Outcome]:
    """Run a detector on the ground truth's images, and return each one's labels and detections.

    Args:
        detector: The trained detector.
        images: The folder or zip of images, which must hold every labelled one.
        truth: The labels.
        planner: Knows the detector's training images, so that their duplicates are not scored.
        upright: Whether to apply EXIF rotation. None goes by the labels' format, unless the detector's run
            was told which.
    """
    files = images_in(images)
    if truth.catalogue:
        entries = _match_by_listed_path(truth, truth.catalogue, images, files)
    else:
        entries = _match_by_file_name(truth, images, files)
    labelled = {entry.file for entry in entries}
    leave_out([file for file in files if file not in labelled], "image(s) without labels")

    settings = detector.recipe.data
    if upright is None and "data.upright" in detector.recipe.inferred:
        upright = any(image.upright for image in truth.listed.values())
    elif upright is None:
        upright = bool(settings.upright)
    problems: list[str] = []
    scenes = check_scenes(str(images), entries, settings, problems, upright=upright)
    raise_problems(problems)
    scenes = scenes.without_misfits()
    scenes = scenes.subset(planner.scorable_rows(scenes.samples))

    outcomes = []
    for entry in track(scenes.entries, "detecting"):
        read = partial(read_image, entry.file, upright=upright, settings=settings)
        detections = detector.detect(read())
        outcomes.append(Outcome(str(entry.file), entry.labels, detections, read))
    return outcomes


def attach_images(outcomes: Sequence[Outcome], images: Path, *, upright: bool) -> list[Outcome]:
    """Return the outcomes (each image's labels and detections), each with a function to read its image.

    The image is the one file of that name in the folder `images`. Without one, the function is None and the
    report draws nothing. `upright` applies EXIF rotation.
    """
    index = PathIndex((name_of(file), file) for file in images_in(images))
    attached = []
    for outcome in outcomes:
        files = index.find(outcome.name) or index.find(f"gt_{outcome.name}")
        read = partial(read_image, files[0], upright=upright) if len(files) == 1 else None
        attached.append(outcome._replace(read_image=read))
    return attached


def _match_by_listed_path(
    truth: GroundTruth, catalogue: File, images: Path, files: list[File]
) -> list[Entry]:
    """Pair the labels in a catalogue (one file for many images) with their image files.

    The paths that the catalogue lists are looked up among `files`, the images in the folder `images`. A
    missing image is an error.
    """
    listed = list(truth.listed.values())
    split = listed[0].split or first_split_named([catalogue.full_path.stem])
    finder = FileFinder(images, files, exact=False)
    problems: list[str] = []
    pairs = find_listed_images(listed, catalogue, split, finder, problems)
    entries = [Entry(file, image.to_labels(), image.size) for file, image in pairs]
    raise_problems(problems)
    return entries


def _match_by_file_name(truth: GroundTruth, images: Path, files: list[File]) -> list[Entry]:
    """Pair the labels of each per-image label file with the image file of the same name.

    `files` are the images in the folder `images`. A missing image is an error.
    """
    file_by_name = {match_spelling(name, truth.listed): file for name, file in files_by_name(files).items()}
    entries = []
    problems = []
    for name, labels in truth.images.items():
        if name in file_by_name:
            entries.append(Entry(file_by_name[name], labels, truth.listed[name].size))
        else:
            problems.append(f"{images} has no image for the labels of {name}")
    raise_problems(problems)
    return entries
