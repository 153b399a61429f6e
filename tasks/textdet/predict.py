"""Applying a trained run to image files."""

import io
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nose_core.base.console import logger, printable
from nose_core.base.errors import NoseError, raise_problems, unknown
from nose_core.base.files import File, fold, refuse_overwriting, write_atomically
from nose_core.data.images import encode_image, read_stored
from nose_core.drawing.sheets import GREEN, outline
from nose_core.run_folder.trained import distinct_images, read_in_batches

from .detector import Detector
from .icdar.results import format_results


def predict(
    run: Path,
    inputs: Sequence[Path],
    out: Path,
    device: str,
    protocol: str | None = None,
    upright: bool | None = None,
    **detect: Any,
) -> None:
    """Write a result file and a picture for each image, and a zip of the result files to submit."""
    if protocol not in (None, "ic15", "mlt"):
        raise unknown("--protocol", str(protocol), ("ic15", "mlt"))
    files = [*files_by_name(distinct_images(inputs)).values()]
    refuse_overwriting(out)  # old results among the new would be scored with them
    detector = Detector.open(run, device, **detect)
    settings = detector.recipe.data
    (out / "pictures").mkdir(parents=True)

    results, problems = {}, list[str]()
    for batch in read_in_batches(files, partial(read_stored, settings=settings), 1, problems):
        [(file, (stored, orientation))] = batch.items()
        seen = detector.in_stored(stored, orientation, upright)
        picture = encode_image(outline(seen.image, seen.found.quads, GREEN), ".jpg")
        name = f"res_{file.place.stem}.txt"
        results[name] = format_results(seen.results, "mlt" if protocol == "mlt" else "ic15")
        write_atomically(out / name, results[name])
        write_atomically(out / "pictures" / f"{file.place.stem}.jpg", picture)
    write_atomically(out / "submission.zip", _zipped(results))

    boxes = sum(text.count("\n") for text in results.values())
    logger.info(
        f"Found {boxes:,} boxes in {len(results):,} image(s). Wrote result files and pictures to {out}."
    )
    raise_problems(problems)


def files_by_name(files: Sequence[File]) -> dict[str, File]:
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
