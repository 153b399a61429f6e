"""The task's own commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nose_core.base.console import print_table, say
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
    upright: Upright = None,
    keep_copies: KeepCopies = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score text detections as the official ICDAR 2015 and MLT scripts do."""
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
    if model and not categories:
        from nose_core.run_folder.folder import RunFolder

        categories = getattr(getattr(RunFolder(model).recipe(), "data", None), "categories", None)
    truth = read_labels(gt, categories, images)
    if protocol and truth.protocol and protocol != truth.protocol:
        column = "have" if truth.protocol == "mlt" else "lack"
        raise NoseError(
            f"--protocol {protocol} contradicts the labels in {gt}, which {column} MLT's script column"
        )
    for warning in truth.warnings:
        say(f"warning: {warning}")

    if pred:
        results = _with_results(truth, pred)
        labels, detections = [each for each, _ in results.values()], [each for _, each in results.values()]
    else:
        from .detector import Detector
        from .evaluation import detect_labelled

        assert model and images
        detector = Detector.open(model, device, **detect)
        outcomes = detect_labelled(detector, model, images, truth, upright, keep_copies)
        labels, detections = [each.labels for each in outcomes], [each.detections for each in outcomes]
    used = truth.protocol or ("mlt" if protocol == "mlt" else "ic15")
    figures = score_icdar(labels, detections, used)
    figures |= {"protocol": used, "images": len(labels)}
    if figures["self_crossing"]:
        say(f"warning: {figures['self_crossing']} self-crossing quad(s) were replaced by their convex hulls")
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
        write_evaluation(out, f"{model or pred} on {gt}", metrics, found)


def _with_results(truth: "GroundTruth", pred: Path) -> dict[str, tuple["Labels", "Detections"]]:
    """By image, in the splits that have any results."""
    from .icdar import read_results

    detections = read_results(pred, truth)
    splits = truth.splits_detected_on(detections)
    if unscored := {each.split or "unnamed" for each in truth.listed.values() if each.split not in splits}:
        say(f"Leaving out the splits that have no results: {', '.join(sorted(unscored))}.")
    pairs = zip(truth.images.items(), detections, strict=True)
    return {name: (labels, found) for (name, labels), found in pairs if truth.listed[name].split in splits}


def _print_figures(figures: dict[str, Any]) -> None:
    ratios, counts = ("precision", "recall", "f1", "ap"), ("matched", "gt_care", "det_care")
    rows = [[f"{figures['protocol']}, {figures['images']} images", *ratios, *counts]]
    for name, part in {"all": figures, **figures.get("scripts", {})}.items():
        shown = ["-" if part[key] is None else f"{part[key]:.4f}" for key in ratios]
        rows.append([name, *shown, *(str(part[key]) for key in counts)])
    print_table(rows)
