"""Applying a trained run to image files."""

import io
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nose_core.base.console import logger, printable
from nose_core.base.errors import NoseError, raise_problems, unknown_name_error
from nose_core.base.files import File, normalise_name, refuse_overwriting, write_atomically
from nose_core.data.images import encode_image, read_stored
from nose_core.drawing.sheets import GREEN, outline
from nose_core.run_folder.trained import distinct_images, read_in_batches

from .boxes import IcdarProtocol
from .detector import Detector
from .icdar.results import format_results


def predict(
    run: Path,
    inputs: Sequence[Path],
    out: Path,
    device: str,
    *,
    protocol: str | None = None,
    upright: bool | None = None,
    score_threshold: float | None = None,
    min_confidence: float | None = None,
    test_size: int | None = None,
    scales: Sequence[float] | None = None,
) -> None:
    """Detect words in images, and write a result file and a picture for each, and a zip to submit.

    Args:
        run: The folder of a finished run.
        inputs: The images, or the folders and zips that hold them.
        out: The folder to write to.
        device: The device to detect on.
        protocol: The result format: "ic15" (the default), or "mlt", which adds confidences.
        upright: Whether to apply EXIF rotation. For this and the rest, None takes the run's setting.
        score_threshold: The score at which a cell of the network's output proposes a box.
        min_confidence: The confidence at which a merged box is kept.
        test_size: The length, in pixels, to resize each image's longest side to.
        scales: The multiples of that size to detect at.
    """
    if protocol not in (None, "ic15", "mlt"):
        raise unknown_name_error("--protocol", str(protocol), ("ic15", "mlt"))
    result_format: IcdarProtocol = "mlt" if protocol == "mlt" else "ic15"
    files = list(files_by_name(distinct_images(inputs)).values())
    refuse_overwriting(out)  # old results among the new would be scored with them
    detector = Detector.open(
        run,
        device,
        score_threshold=score_threshold,
        min_confidence=min_confidence,
        test_size=test_size,
        scales=scales,
    )
    (out / "pictures").mkdir(parents=True)

    read = partial(read_stored, settings=detector.recipe.data)
    result_texts = {}
    problems: list[str] = []
    for batch in read_in_batches(files, read, 1, problems):
        for file, (stored, orientation) in batch.items():
            found = detector.detect_stored(stored, orientation, upright=upright)
            picture = encode_image(outline(found.image, found.in_image.quads, GREEN), ".jpg")
            name = f"res_{file.full_path.stem}.txt"
            result_texts[name] = format_results(found.results, result_format)
            write_atomically(out / name, result_texts[name])
            write_atomically(out / "pictures" / f"{file.full_path.stem}.jpg", picture)
    write_atomically(out / "submission.zip", _zip_texts(result_texts))

    box_count = sum(text.count("\n") for text in result_texts.values())
    logger.info(
        f"Found {box_count:,} boxes in {len(result_texts):,} image(s). "
        f"Wrote result files and pictures to {out}."
    )
    raise_problems(problems)


def files_by_name(files: Sequence[File]) -> dict[str, File]:
    """Index files by their case-folded stem, and refuse two that share one."""
    by_name: dict[str, File] = {}
    for file in files:
        first = by_name.setdefault(normalise_name(file.full_path.stem), file)
        if first != file:
            raise NoseError(f"{first} and {file} have the same name, and so would their results; rename one")
    return by_name


def _zip_texts(texts: dict[str, str]) -> bytes:
    """Return a zip archive of these texts, which are keyed by file name."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in texts.items():
            archive.writestr(printable(name), text)
    return content.getvalue()
