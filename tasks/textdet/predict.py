"""Applying a trained run to image files."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from nose_core.class_folders import leave_out
from nose_core.console import printable, say, track
from nose_core.drawing import GREEN, outline
from nose_core.errors import NoseError, raise_problems, some_of, unknown
from nose_core.files import File, fold, refuse_overwriting, write_atomically
from nose_core.images import encode_image, images_in, read_stored, turn_upright
from nose_core.trained import distinct_images, read_in_batches

from .data.catalogued import ImageFinder
from .data.scenes import Entry, read_labelled_image
from .data.split import split_of
from .detector import Detector
from .icdar import Detections
from .icdar.labels import GroundTruth
from .icdar.results import format_results


def predict(
    run: Path, inputs: Sequence[Path], out: Path, device: str, protocol: str | None, upright: bool | None
) -> None:
    """Write a result file and a picture for each image, and a zip of the result files to submit."""
    if protocol not in (None, "ic15", "mlt"):
        raise unknown("--protocol", str(protocol), ("ic15", "mlt"))
    files = [*_by_name(distinct_images(inputs)).values()]
    refuse_overwriting(out)  # old results among the new would be scored with them
    detector = Detector.open(run, device)
    upright = bool(detector.recipe.data.upright) if upright is None else upright
    (out / "pictures").mkdir(parents=True)

    results, turned, problems = {}, [], list[str]()
    for batch in read_in_batches(files, read_stored, 1, problems):
        [(file, (image, orientation))] = batch.items()
        if upright:
            image = turn_upright(image, orientation)
        elif orientation != 1:
            turned.append(file.place.name)
        found, name = detector(image), f"res_{file.place.stem}.txt"
        results[name] = format_results(found, "mlt" if protocol == "mlt" else "ic15")
        write_atomically(out / name, results[name])
        picture = encode_image(outline(image, found.quads, GREEN), ".jpg")
        write_atomically(out / "pictures" / f"{file.place.stem}.jpg", picture)
    write_atomically(out / "submission.zip", _zipped(results))

    if turned:
        say(f"warning: as in ICDAR, the EXIF rotation of {some_of(turned)} was ignored; --upright applies it")
    boxes = sum(text.count("\n") for text in results.values())
    say(f"Found {boxes:,} boxes in {len(results):,} image(s). Wrote result files and pictures to {out}.")
    raise_problems(problems)


def detect_labelled(
    run: Path, images: Path, truth: GroundTruth, device: str, upright: bool | None
) -> list[Detections]:
    """Detections in the order of the ground truth's images, all of which must be there."""
    entries, files = _with_their_images(truth, images)
    labelled = {entry.file for entry in entries}
    leave_out([file for file in files if file not in labelled], "without labels")
    detector = Detector.open(run, device)
    upright = bool(detector.recipe.data.upright) if upright is None else upright
    return [detector(read_labelled_image(entry, upright)) for entry in track(entries, "detecting")]


def _with_their_images(truth: GroundTruth, images: Path) -> tuple[list[Entry], list[File]]:
    """An entry for each labelled image, and all the images that are there."""
    files, problems = images_in(images), list[str]()
    if truth.catalogue:
        finder, split = ImageFinder(images, files), split_of([truth.catalogue.place.stem])
        pairs = finder.find([*truth.listed.values()], truth.catalogue, split, problems)
        entries = [Entry(file, listed.labels(), listed.size) for file, listed in pairs]
    else:
        by_name = _by_name(files)
        problems = [
            f"{images} has no image for the labels of {name}" for name in truth.images if name not in by_name
        ]
        entries = [Entry(by_name[name], labels) for name, labels in truth.images.items() if name in by_name]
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
