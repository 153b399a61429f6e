"""Pairing ground truth with its images, for `nose eval icdar`."""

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
from nose_core.data.splits import split_of

from .data.catalogued import with_their_images
from .data.checking import check_scenes
from .data.scenes import Entry
from .detector import Detector
from .formats.names import name_among
from .icdar import Detections, Labels
from .icdar.labels import GroundTruth
from .predict import files_by_name
from .review import Outcome


def detect_labelled(
    detector: Detector, images: Path, truth: GroundTruth, upright: bool | None, planner: SplitPlanner
) -> list[Outcome]:
    """Detect in the ground truth's images, all of which must be there, less those that leak from training."""
    entries, files = with_images(truth, images)
    labelled = {entry.file for entry in entries}
    leave_out([file for file in files if file not in labelled], "image(s) without labels")
    settings = detector.recipe.data
    upright = bool(settings.upright) if upright is None else upright
    problems: list[str] = []
    scenes = check_scenes(str(images), entries, settings, problems, upright=upright)
    raise_problems(problems)
    scenes = scenes.without_misfits()
    outcomes = []
    for entry in track(scenes.only(planner.scorable(scenes.samples)).entries, "detecting"):
        read = partial(read_image, entry.file, upright, settings)
        outcomes.append(Outcome(str(entry.file), entry.labels, detector(read()), read))
    return outcomes


def of_results(
    results: dict[str, tuple[Labels, Detections]], images: Path | None, upright: bool | None
) -> list[Outcome]:
    """Anyone's results, by their images' names. An image that is not in `images` is just not drawn."""
    index = PathIndex((name_of(file), file) for file in (images_in(images) if images else ()))
    outcomes = []
    for name, (labels, detections) in results.items():
        found = index.find(name) or index.find(f"gt_{name}")
        read = partial(read_image, found[0], bool(upright)) if len(found) == 1 else None
        outcomes.append(Outcome(name, labels, detections, read))
    return outcomes


def with_images(truth: GroundTruth, images: Path) -> tuple[list[Entry], list[File]]:
    """An entry for each labelled image, and all the images that are there."""
    files, problems = images_in(images), list[str]()
    if truth.catalogue:
        listed = list(truth.listed.values())
        split = listed[0].split or split_of([truth.catalogue.place.stem])
        pairs = with_their_images(
            listed, truth.catalogue, split, FileFinder(images, files, exact=False), problems
        )
        entries = [Entry(file, each.labels(), each.size) for file, each in pairs]
    else:
        by_name = {name_among(name, truth.listed): file for name, file in files_by_name(files).items()}
        problems = [
            f"{images} has no image for the labels of {name}" for name in truth.images if name not in by_name
        ]
        entries = [
            Entry(by_name[name], labels, truth.listed[name].size)
            for name, labels in truth.images.items()
            if name in by_name
        ]
    raise_problems(problems)
    return entries, files
