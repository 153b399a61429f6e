"""The task's own commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nose_core.base.console import logger, print_table
from nose_core.base.errors import NoseError, unknown
from nose_core.base.files import refuse_overwriting
from nose_core.cli.options import Device, EvalOut, Json, KeepCopies, Upright

if TYPE_CHECKING:
    from .icdar import Detections, Labels
    from .icdar.labels import GroundTruth

Categories = Annotated[
    list[str] | None,
    Option("--category", metavar="NAME", help="Text detection: a category that is text, or all. Repeatable."),
]
LabelFormat = Annotated[
    str | None,
    Option("--format", metavar="NAME", help="Text detection: the labels' format, if they fit more than one."),
]
ResultFormat = Annotated[str | None, Option(metavar="ic15|mlt", help="Text detection: the result format.")]
ScoreThreshold = Annotated[
    float | None, Option(metavar="P", help="Text detection: the score at which a cell proposes a box.")
]
MinConfidence = Annotated[
    float | None, Option(metavar="P", help="Text detection: the confidence at which a box is kept.")
]
TestSize = Annotated[
    int | None, Option(metavar="N", help="Text detection: resize each image's longest side to this.")
]
Scales = Annotated[
    list[float] | None,
    Option("--scale", metavar="X", help="Text detection: a scale to detect at, not the run's. Repeatable."),
]


def icdar(
    gt: Annotated[Path, Option(help="The labels: a folder or zip of files, or one for all images.")],
    pred: Annotated[Path | None, Option(help="The results, likewise.")] = None,
    model: Annotated[
        Path | None, Option(metavar="RUN", help="A run to detect with, in place of --pred.")
    ] = None,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="The images: for --model, --out, or YOLO's coordinates.")
    ] = None,
    protocol: Annotated[str | None, Option(metavar="ic15|mlt", help="By default, as the labels say.")] = None,
    score_threshold: ScoreThreshold = None,
    min_confidence: MinConfidence = None,
    test_size: TestSize = None,
    scales: Scales = None,
    out: EvalOut = None,
    categories: Categories = None,
    format: LabelFormat = None,
    upright: Upright = None,
    keep_copies: KeepCopies = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score text detections as the official ICDAR 2015 and MLT scripts do."""
    from nose_core.data.left_out import recording_left_out

    from .icdar import read_labels, score_icdar

    if (pred is None) == (model is None) or (model and not images):
        raise NoseError("give either --pred PATH, or --model RUN with --images DIR")
    if protocol not in (None, "ic15", "mlt"):
        raise unknown("--protocol", str(protocol), ("ic15", "mlt"))
    detect: dict[str, Any] = {"score_threshold": score_threshold, "min_confidence": min_confidence}
    detect |= {"test_size": test_size, "scales": scales or None}
    if pred and any(value is not None for value in detect.values()):
        raise NoseError("thresholds, --scale and --test-size are for --model, as --pred is scored as it is")
    if out:
        refuse_overwriting(out)
    format = format and format.lower()
    if model and not categories:
        truth = _labels_as_for_the_run(model, gt, images, format)
    else:
        truth = read_labels(gt, categories, images, format)
    if protocol and truth.protocol and protocol != truth.protocol:
        column = "have" if truth.protocol == "mlt" else "lack"
        raise NoseError(
            f"--protocol {protocol} contradicts the labels in {gt}, which {column} MLT's script column"
        )
    for warning in truth.warnings:
        logger.info(f"warning: {warning}")

    if pred:
        with recording_left_out() as left_out:
            results = _with_results(truth, pred, format)
        labels, detections = [each for each, _ in results.values()], [each for _, each in results.values()]
    else:
        from nose_core.run_folder.trained_on import planner_for_scoring

        from .detector import Detector
        from .evaluation import detect_labelled

        assert model and images
        detector = Detector.open(model, device, **detect)
        planner = planner_for_scoring(model, keep_copies=keep_copies)
        with recording_left_out() as left_out:
            outcomes = detect_labelled(detector, images, truth, upright, planner)
        labels, detections = [each.labels for each in outcomes], [each.detections for each in outcomes]
    used = truth.protocol or ("mlt" if protocol == "mlt" else "ic15")
    figures = score_icdar(labels, detections, used)
    figures |= {"protocol": used, "images": len(labels)}
    if figures["self_crossing"]:
        logger.info(
            f"warning: {figures['self_crossing']} self-crossing quad(s) were replaced by their convex hulls"
        )
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        _print_figures(figures)
    if out or (model and not as_json):
        from nose_core.reporting.evaluation import write_evaluation

        from .evaluation import of_results
        from .review import review

        metrics = {name: figures[name] for name in ("f1", "precision", "recall")}
        found = review(of_results(results, images, upright) if pred else outcomes, used)
        write_evaluation(out, f"{model or pred} on {gt}", metrics, found, left_out)


def _labels_as_for_the_run(run: Path, gt: Path, images: Path | None, format: str | None) -> "GroundTruth":
    """Read the labels with the run's choice of categories, if they have categories."""
    from nose_core.run_folder.folder import RunFolder

    from .formats.words import ALL, categories_in
    from .icdar import read_labels

    chosen = getattr(getattr(RunFolder(run).recipe(), "data", None), "categories", None)
    truth = read_labels(gt, [ALL] if chosen else None, images, format)
    return (
        read_labels(gt, chosen, images, format) if chosen and categories_in(truth.listed.values()) else truth
    )


def _with_results(
    truth: "GroundTruth", pred: Path, format: str | None
) -> dict[str, tuple["Labels", "Detections"]]:
    """By image, in the splits that have any results."""
    from nose_core.data.left_out import leave_out

    from .icdar import read_results

    detections = read_results(pred, truth, format)
    splits = truth.splits_detected_on(detections)
    unscored = [name for name, each in truth.listed.items() if each.split not in splits]
    leave_out(unscored, "image(s) of a split that has no results")
    pairs = zip(truth.images.items(), detections, strict=True)
    return {name: (labels, found) for (name, labels), found in pairs if truth.listed[name].split in splits}


def _print_figures(figures: dict[str, Any]) -> None:
    ratios, counts = ("precision", "recall", "f1", "ap"), ("matched", "gt_care", "det_care")
    rows = [[f"{figures['protocol']}, {figures['images']} images", *ratios, *counts]]
    for name, part in {"all": figures, **figures.get("scripts", {})}.items():
        shown = ["-" if part[key] is None else f"{part[key]:.4f}" for key in ratios]
        rows.append([name, *shown, *(str(part[key]) for key in counts)])
    print_table(rows)
