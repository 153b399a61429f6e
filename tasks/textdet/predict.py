"""Applying a trained detector to image files."""

import io
import json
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
from .handover import FoundText
from .icdar.results import JSON_FILE, ZIP_FILE, format_results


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
    crops: bool = False,
    as_json: bool = False,
) -> None:
    """Detect text in images. Write a result file and a picture for each, a zip to submit, and all as JSON.

    Args:
        run: A finished run's folder, a shipped detector's name, or an ONNX file.
        inputs: The images, or the folders and zips that hold them.
        out: The folder to write to.
        device: The device to detect on.
        protocol: The result format: "ic15" (the default), or "mlt", which adds confidences.
        upright: Whether to apply EXIF rotation. For this and the rest, None takes the run's setting.
        score_threshold: The score at which a cell of the network's output proposes a box.
        min_confidence: The confidence at which a merged box is kept.
        test_size: The length, in pixels, to resize each image's longest side to.
        scales: The multiples of that size to detect at.
        crops: Whether to write an upright crop of each box too.
        as_json: Whether to print the JSON too.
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
    records = []
    problems: list[str] = []
    for batch in read_in_batches(files, read, 1, problems):
        for file, (stored, orientation) in batch.items():
            found = detector.detect_stored(stored, orientation, upright=upright)
            picture = encode_image(outline(found.image, found.in_image.quads, GREEN), ".jpg")
            name = f"res_{file.full_path.stem}.txt"
            result_texts[name] = format_results(found.results, result_format)
            write_atomically(out / name, result_texts[name])
            write_atomically(out / "pictures" / f"{file.full_path.stem}.jpg", picture)
            text = found.in_reading_order()
            crop_files = _write_crops(text, out / "crops", file.full_path.stem) if crops else []
            records.append(_as_record(file, text, crop_files))
    write_atomically(out / ZIP_FILE, _zip_texts(result_texts))
    content = _as_json(records)
    write_atomically(out / JSON_FILE, content)
    if as_json:
        print(content, end="")

    box_count = sum(text.count("\n") for text in result_texts.values())
    logger.info(
        f"Found {box_count:,} boxes in {len(result_texts):,} image(s). "
        f"Wrote {JSON_FILE}, result files{', crops' if crops else ''} and pictures to {out}."
    )
    raise_problems(problems)


def _write_crops(text: FoundText, folder: Path, stem: str) -> list[Path]:
    """Write an image's crops into a folder, named by its stem and numbered in order. Return their paths."""
    crops = text.crops()
    digits = max(3, len(str(len(crops))))
    files = [folder / f"{stem}_{number:0{digits}}.png" for number in range(1, len(crops) + 1)]
    folder.mkdir(exist_ok=True)
    for file, crop in zip(files, crops, strict=True):
        write_atomically(file, encode_image(crop, ".png"))
    return files


def _as_record(file: File, text: FoundText, crop_files: Sequence[Path]) -> dict[str, object]:
    """Return what predictions.json says of one image. `crop_files` is empty unless crops were written."""
    boxes = []
    for index, quad in enumerate(text.quads):
        box = {"quad": quad.astype(int).tolist(), "confidence": float(text.confidences[index])}
        if crop_files:
            box["crop"] = str(crop_files[index])
        boxes.append(box)
    return {"file": str(file), "boxes": boxes}


def _as_json(records: Sequence[dict[str, object]]) -> str:
    """Return a JSON list with a line for each image."""
    lines = ",\n".join(json.dumps(record) for record in records)
    return f"[\n{lines}\n]\n"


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
