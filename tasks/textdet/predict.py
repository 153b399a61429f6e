"""Applying a trained run to image files."""

import io
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nose_core.base.console import printable, say, track
from nose_core.base.errors import NoseError, raise_problems, unknown
from nose_core.base.files import File, fold, refuse_overwriting, write_atomically
from nose_core.base.sample import Size
from nose_core.data.class_folders import leave_out
from nose_core.data.duplicates import as_keys, copies_in, left_out, refuse_copies
from nose_core.data.images import encode_image, images_in, points_as_stored, read_stored, turn_upright
from nose_core.data.paths import FileFinder
from nose_core.data.splits import split_of
from nose_core.drawing.sheets import GREEN, outline
from nose_core.run_folder.folder import RunFolder
from nose_core.run_folder.trained import distinct_images, read_in_batches

from .data.catalogued import with_their_images
from .data.scenes import Entry, read_labelled_image
from .detector import Detector
from .icdar import Detections, Labels
from .icdar.labels import GroundTruth
from .icdar.results import as_submitted, format_results


def predict(
    run: Path,
    inputs: Sequence[Path],
    out: Path,
    device: str,
    protocol: str | None = None,
    upright: bool | None = None,
) -> None:
    """Write a result file and a picture for each image, and a zip of the result files to submit."""
    if protocol not in (None, "ic15", "mlt"):
        raise unknown("--protocol", str(protocol), ("ic15", "mlt"))
    files = [*_by_name(distinct_images(inputs)).values()]
    refuse_overwriting(out)  # old results among the new would be scored with them
    detector = Detector.open(run, device)
    settings = detector.recipe.data
    # Two things: the picture that the network sees, and the one that the results' coordinates refer to.
    looks_upright = bool(settings.upright or detector.recipe.detect.upright) if upright is None else upright
    writes_upright = bool(settings.upright) if upright is None else upright
    (out / "pictures").mkdir(parents=True)

    results, problems = {}, list[str]()
    for batch in read_in_batches(files, partial(read_stored, settings=settings), 1, problems):
        [(file, (image, orientation))] = batch.items()
        image = turn_upright(image, orientation) if looks_upright else image
        found, name = detector(image), f"res_{file.place.stem}.txt"
        picture = encode_image(outline(image, found.quads, GREEN), ".jpg")
        if looks_upright and not writes_upright and found.confidences is not None:
            found = as_submitted(
                points_as_stored(found.quads, Size.of(image), orientation), found.confidences
            )
        results[name] = format_results(found, "mlt" if protocol == "mlt" else "ic15")
        write_atomically(out / name, results[name])
        write_atomically(out / "pictures" / f"{file.place.stem}.jpg", picture)
    write_atomically(out / "submission.zip", _zipped(results))

    boxes = sum(text.count("\n") for text in results.values())
    say(f"Found {boxes:,} boxes in {len(results):,} image(s). Wrote result files and pictures to {out}.")
    raise_problems(problems)


def detect_labelled(
    run: Path, images: Path, truth: GroundTruth, device: str, upright: bool | None, keep_copies: bool
) -> tuple[list[Labels], list[Detections]]:
    """For the ground truth's images, all of which must be there, less those that the run was trained on."""
    entries, files = _with_their_images(truth, images)
    labelled = {entry.file for entry in entries}
    leave_out([file for file in files if file not in labelled], "without labels")
    detector = Detector.open(run, device)
    upright = bool(detector.recipe.data.upright) if upright is None else upright
    trained_on = as_keys([]) if keep_copies else RunFolder(run).train_keys()
    known, keys, labels, detections = set(trained_on.ravel().tolist()), [], [], []
    for entry in track(entries, "detecting"):
        seen = read_labelled_image(entry, upright, detector.recipe.data)
        keys.append(seen.keys)
        if known.isdisjoint(seen.keys):
            labels.append(entry.labels)
            detections.append(detector(seen.image))
    if not labels:
        raise refuse_copies(as_keys(keys), lambda index: entries[index].file, trained_on, run)
    if note := left_out(copies_in(as_keys(keys), trained_on), lambda index: entries[index].file):
        say(note.strip())
    return labels, detections


def _with_their_images(truth: GroundTruth, images: Path) -> tuple[list[Entry], list[File]]:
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
        by_name = _by_name(files)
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


def _by_name(files: Sequence[File]) -> dict[str, File]:
    by_name: dict[str, File] = {}
    for file in files:
        if (first := by_name.setdefault(fold(file.place.stem), file)) != file:
            raise NoseError(f"{first} and {file} have the same name, and so would their results; rename one")
    return by_name


def _zipped(texts: dict[str, str]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in texts.items():
            archive.writestr(printable(name), text)
    return content.getvalue()
