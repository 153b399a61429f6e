"""Score and time text detectors beside RapidOCR's, on one thread.

python benchmarks/text_detectors.py DATA SET... [--detector NAME_OR_RUN]...

DATA holds the folders that `SETS` names. RapidOCR comes with `pip install '.[benchmark]'`.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import torch

from nose_core.base.files import File
from nose_core.base.polygons import rectangle
from nose_core.data.images import read_image
from nose_core.training.run import keep_freed_memory
from nose_tasks.textdet.detector import Detector
from nose_tasks.textdet.east.rbox import fit_rectangles
from nose_tasks.textdet.icdar import Detections, Labels, read_labels, score_icdar

RAPID_OCR = "rapidocr"
LONG_LINE = 12  # times as long as it is high

LabelledFiles = Iterator[tuple[Path, Labels]]
Detect = Callable[[np.ndarray], Detections]


def labelled_files(labels: Path, images: Path) -> LabelledFiles:
    """Yield each labelled image in a folder, with its labels."""
    files = {file.stem: file for file in images.iterdir() if file.suffix.lower() == ".jpg"}
    for name, own in read_labels(labels).images.items():
        yield files[name.removesuffix(".jpg")], own


def sroie(data: Path) -> LabelledFiles:
    """Yield SROIE's receipts 400 to 625."""
    for file, labels in labelled_files(data / "sroie" / "box", data / "sroie" / "img"):
        if int(file.stem) >= 400:
            yield file, labels


def funsd(data: Path, *, by_line: bool) -> LabelledFiles:
    """Yield FUNSD's test forms. It has no lines, so those are made by joining each field's words in a row."""
    for file in sorted((data / "funsd" / "annotations").glob("*.json")):
        boxes = []
        for field in json.loads(file.read_text(encoding="utf-8"))["form"]:
            words = [word["box"] for word in field["words"] if word["text"].strip()]
            boxes += join_into_lines(words) if by_line else words
        yield data / "funsd" / "images" / f"{file.stem}.png", Labels([rectangle(*box) for box in boxes])


def join_into_lines(words: list[list[int]]) -> list[list[int]]:
    """Merge each box (left, top, right, bottom) into the one before it, if its middle is level with that."""
    lines: list[list[int]] = []
    for word in words:
        middle = (word[1] + word[3]) / 2
        if lines and lines[-1][1] < middle < lines[-1][3]:
            lines[-1] = [*np.minimum(lines[-1][:2], word[:2]), *np.maximum(lines[-1][2:], word[2:])]
        else:
            lines.append(word)
    return lines


SETS: dict[str, Callable[[Path], LabelledFiles]] = {
    "icdar2015": lambda data: labelled_files(
        data / "icdar2015-whole" / "test_icdar2015_label.txt", data / "icdar2015-whole" / "ch4_test_images"
    ),
    "sroie": sroie,
    "icdar2003": lambda data: labelled_files(data / "icdar2003" / "test", data / "icdar2003" / "test"),
    "total-text": lambda data: labelled_files(
        data / "total-text" / "test_gts", data / "total-text" / "test_images"
    ),
    "funsd-words": lambda data: funsd(data, by_line=False),
    "funsd-lines": lambda data: funsd(data, by_line=True),
}


def open_rapid_ocr() -> Detect:
    """Return RapidOCR's detector as it ships, but on one thread."""
    from rapidocr import RapidOCR

    settings = {"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    engine = RapidOCR(params=settings)

    def detect(image: np.ndarray) -> Detections:
        result = engine(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), use_cls=False, use_rec=False)
        boxes = getattr(result, "boxes", None)
        return Detections([] if boxes is None else boxes)

    return detect


def open_ours(name: str) -> Detect:
    """Return one of our detectors. Its name may end in the scale to detect at, as in scene-text@1."""
    run, _, scale = name.partition("@")
    detector = Detector.open(run, "cpu", scales=[float(scale)] if scale else None)

    def detect(image: np.ndarray) -> Detections:
        found = detector(image)
        found.crops()  # RapidOCR always cuts them out.
        surest_first = np.argsort(-found.confidences, kind="stable")
        return Detections(found.quads[surest_first], found.confidences[surest_first])

    return detect


def recall_of_long_lines(labels: list[Labels], detections: list[Detections]) -> float:
    """Return the recall among the boxes that are over `LONG_LINE` times as long as they are high."""
    long_lines = []
    for own in labels:
        sizes = fit_rectangles(own.quads).sizes
        is_long = sizes.max(axis=1) > LONG_LINE * sizes.min(axis=1)
        long_lines.append(Labels(own.quads[is_long & ~own.ignore]))
    return score_icdar(long_lines, detections)["recall"]


def compare_on(name: str, files: LabelledFiles, detectors: dict[str, Detect]) -> None:
    """Run the detectors by turns on each image, and print their metrics and their mean times."""
    labels = []
    detections: dict[str, list[Detections]] = {detector: [] for detector in detectors}
    seconds = dict.fromkeys(detectors, 0.0)
    for file, own in files:
        image = read_image(File(file), upright=False)
        labels.append(own)
        for detector, detect in detectors.items():
            start = time.perf_counter()
            detections[detector].append(detect(image))
            seconds[detector] += time.perf_counter() - start

    print(f"\n{f'{name}, {len(labels)} images':30}      F1 precision    recall long lines  s an image")
    for detector, found in detections.items():
        metrics = score_icdar(labels, found)
        ratios = [metrics["f1"], metrics["precision"], metrics["recall"], recall_of_long_lines(labels, found)]
        columns = "".join(f"{100 * ratio:10.1f}" for ratio in ratios)
        print(f"{detector:28}{columns}{seconds[detector] / len(labels):12.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+", choices=SETS)
    parser.add_argument("--detector", action="append", help=f"by default, ours and {RAPID_OCR}")
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    keep_freed_memory()  # Otherwise RapidOCR would spend a third of its time on page faults.

    names = args.detector or ["scene-text", "document-text", RAPID_OCR]
    detectors = {name: open_rapid_ocr() if name == RAPID_OCR else open_ours(name) for name in names}
    for name in args.sets:
        first_file, _ = next(SETS[name](args.data))
        for detect in detectors.values():  # to compile, and to load what is loaded on first use
            detect(read_image(File(first_file), upright=False))
        compare_on(name, SETS[name](args.data), detectors)


if __name__ == "__main__":
    main()
