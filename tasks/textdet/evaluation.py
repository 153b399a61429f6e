"""Pairing ground truth with its images, for `nose eval icdar`."""

from functools import partial
from pathlib import Path

from nose_core.base.console import say, track
from nose_core.base.errors import raise_problems
from nose_core.base.files import File
from nose_core.data.class_folders import leave_out
from nose_core.data.duplicates import NO_KEYS, as_keys, copies_in, left_out, refuse_copies
from nose_core.data.images import images_in, read_image
from nose_core.data.paths import FileFinder, PathIndex, name_of
from nose_core.data.splits import split_of
from nose_core.run_folder.folder import RunFolder

from .data.catalogued import with_their_images
from .data.scenes import Entry, read_labelled_image
from .detector import Detector
from .icdar import Detections, Labels
from .icdar.labels import GroundTruth
from .predict import files_by_name
from .review import Outcome


def detect_labelled(
    detector: Detector, run: Path, images: Path, truth: GroundTruth, upright: bool | None, keep_copies: bool
) -> list[Outcome]:
    """For the ground truth's images, all of which must be there, less those that the run was trained on."""
    entries, files = with_images(truth, images)
    labelled, settings = {entry.file for entry in entries}, detector.recipe.data
    leave_out([file for file in files if file not in labelled], "without labels")
    upright = bool(settings.upright) if upright is None else upright
    trained_on = NO_KEYS if keep_copies else RunFolder(run).train_keys()
    known, keys, outcomes = set(trained_on.ravel().tolist()), [], []
    for entry in track(entries, "detecting"):
        seen = read_labelled_image(entry, upright, settings)
        keys.append(seen.keys)
        if known.isdisjoint(seen.keys):
            again = partial(read_image, entry.file, upright, settings)
            outcomes.append(Outcome(str(entry.file), entry.labels, detector(seen.image), again))
    if not outcomes:
        raise refuse_copies(as_keys(keys), lambda index: entries[index].file, trained_on, run)
    if note := left_out(copies_in(as_keys(keys), trained_on), lambda index: entries[index].file):
        say(note.strip())
    return outcomes


def of_results(
    results: dict[str, tuple[Labels, Detections]], images: Path | None, upright: bool | None
) -> list[Outcome]:
    """Anyone's results, by their images' names. An image that is not in `images` is just not drawn."""
    index = PathIndex((name_of(file), file) for file in (images_in(images) if images else ()))
    outcomes = []
    for name, (labels, detections) in results.items():
        found = index.find(name)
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
        by_name = files_by_name(files)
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
