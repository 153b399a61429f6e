"""The task's command-line options, and `nose eval icdar`.

Every command loads this module, so it imports the rest of the task inside its functions.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nose_core.base.console import logger, print_table
from nose_core.base.errors import NoseError, unknown_name_error
from nose_core.base.files import refuse_overwriting
from nose_core.cli.options import Device, EvalOut, Json, KeepDuplicates, Upright

if TYPE_CHECKING:
    from nose_core.data.left_out import LeftOut

    from .boxes import IcdarProtocol, Outcome
    from .detector import DetectOverrides
    from .icdar.labels import GroundTruth
    from .icdar.scoring import Metrics

Categories = Annotated[
    list[str] | None,
    Option(
        "--category",
        metavar="NAME",
        help="Text detection: a category of box that is text, or `all`. Repeatable.",
    ),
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
    Option(
        "--scale",
        metavar="X",
        help="Text detection: detect at this multiple of the image's size. Repeatable.",
    ),
]
Crops = Annotated[bool | None, Option("--crops", help="Text detection: write an upright crop of each box.")]
PrintJson = Annotated[bool | None, Option("--json", help="Text detection: print the boxes as JSON.")]


def icdar(
    *,
    gt: Annotated[
        Path, Option(metavar="PATH", help="The labels: a folder or zip of files, or one file for all images.")
    ],
    pred: Annotated[
        Path | None, Option(metavar="PATH", help="A detector's results, in the same forms as --gt.")
    ] = None,
    model: Annotated[
        Path | None,
        Option(
            metavar="RUN", help="Detect with this run, .onnx export or shipped detector, in place of --pred."
        ),
    ] = None,
    images: Annotated[
        Path | None,
        Option(metavar="DIR", help="The images. --model needs them, and so do pictures of mistakes."),
    ] = None,
    protocol: Annotated[
        str | None,
        Option(metavar="ic15|mlt", help="The scoring rules. By default, those of the labels' format."),
    ] = None,
    score_threshold: ScoreThreshold = None,
    min_confidence: MinConfidence = None,
    test_size: TestSize = None,
    scales: Scales = None,
    out: EvalOut = None,
    categories: Categories = None,
    format: LabelFormat = None,
    upright: Upright = None,
    keep_copies: KeepDuplicates = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score text detections by ICDAR's rules.

    The results are those of the official ICDAR 2015 and MLT scripts.
    """
    from nose_core.data.left_out import recording_left_out

    from .icdar import read_labels

    overrides: DetectOverrides = {
        "score_threshold": score_threshold,
        "min_confidence": min_confidence,
        "test_size": test_size,
        "scales": scales or None,
    }
    _check_options(pred, model, images, protocol, overrides)
    if out:
        refuse_overwriting(out)
    if format:
        format = format.lower()

    if model and not categories:
        truth = _read_labels_with_run_categories(model, gt, images, format)
    else:
        truth = read_labels(gt, categories, images, format)
    scoring_protocol = _choose_protocol(protocol, truth, gt)
    for warning in truth.warnings:
        logger.info(f"warning: {warning}")

    if pred:
        with recording_left_out() as left_out:
            outcomes = _pair_with_results(truth, pred, format)
    else:
        from nose_core.run_folder.trained_on import planner_for_scoring

        from .detector import Detector
        from .evaluation import detect_labelled_images

        assert model and images
        detector = Detector.open(model, device, **overrides)
        planner = planner_for_scoring(model, keep_copies=keep_copies)
        with recording_left_out() as left_out:
            outcomes = detect_labelled_images(detector, images, truth, planner, upright=upright)

    metrics = _score(outcomes, scoring_protocol)
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        _print_metrics(metrics)

    if out or (model and not as_json):
        from .evaluation import attach_images

        if pred and images:
            outcomes = attach_images(outcomes, images, upright=bool(upright))
        _write_report(out, f"{model or pred} on {gt}", metrics, outcomes, left_out)


def _check_options(
    pred: Path | None,
    model: Path | None,
    images: Path | None,
    protocol: str | None,
    overrides: "DetectOverrides",
) -> None:
    """Refuse an unknown protocol, and options of `nose eval icdar` that do not go together.

    The detections come either from result files (`pred`), or from running a trained `model` on `images`.
    `overrides` changes the model's detection settings, so it cannot go with `pred`.
    """
    has_one_source = (pred is None) != (model is None)
    if not has_one_source or (model and not images):
        raise NoseError("give either --pred PATH, or --model RUN with --images DIR")
    if protocol not in (None, "ic15", "mlt"):
        raise unknown_name_error("--protocol", str(protocol), ("ic15", "mlt"))
    if pred and any(value is not None for value in overrides.values()):
        raise NoseError("thresholds, --scale and --test-size are for --model, as --pred is scored as it is")


def _read_labels_with_run_categories(
    run: Path, gt: Path, images: Path | None, format: str | None
) -> "GroundTruth":
    """Read the labels at `gt`, keeping only the categories that the trained `run` took as text.

    Labels without categories are all kept. `images` and `format` are passed on to `read_labels`.
    """
    from nose_core.run_folder.trained import recipe_of

    from .formats.words import ALL, categories_in
    from .icdar import read_labels

    # The run may be another task's, which opening the detector refuses later.
    data_settings = getattr(recipe_of(run), "data", None)
    run_categories = getattr(data_settings, "categories", None)
    if not run_categories:
        return read_labels(gt, None, images, format)

    truth = read_labels(gt, [ALL], images, format)
    if not categories_in(truth.listed.values()):
        return truth
    return read_labels(gt, run_categories, images, format)


def _choose_protocol(requested: str | None, truth: "GroundTruth", gt: Path) -> "IcdarProtocol":
    """Return the competition whose scoring rules apply: "ic15" (ICDAR 2015) or "mlt".

    The format of the labels in `truth`, which were read from `gt`, decides, and a `requested` protocol that
    contradicts it is refused. Labels without any box leave the choice to `requested`.
    """
    if truth.protocol is None:
        return "mlt" if requested == "mlt" else "ic15"
    if requested and requested != truth.protocol:
        verb = "have" if truth.protocol == "mlt" else "lack"
        raise NoseError(
            f"--protocol {requested} contradicts the labels in {gt}, which {verb} MLT's script column"
        )
    return truth.protocol


def _pair_with_results(truth: "GroundTruth", pred: Path, format: str | None) -> list["Outcome"]:
    """Pair each image's labels with its detections in the result files at `pred`.

    The images of a dataset split that has no detections at all are left out, unless no split has any.
    """
    from nose_core.data.left_out import leave_out

    from .boxes import Outcome
    from .icdar import read_results

    results = read_results(pred, truth, format)
    scored_splits = truth.splits_to_score(results)
    unscored = [name for name, image in truth.listed.items() if image.split not in scored_splits]
    leave_out(unscored, "image(s) of a split that has no results")

    outcomes = []
    for (name, labels), detections in zip(truth.images.items(), results, strict=True):
        if truth.listed[name].split in scored_splits:
            outcomes.append(Outcome(name, labels, detections))
    return outcomes


def _score(outcomes: list["Outcome"], protocol: "IcdarProtocol") -> "Metrics":
    """Score each image's detections against its labels, and return the metrics that `--json` prints.

    Warn if any quads cross themselves.
    """
    from .icdar import score_icdar

    labels = [outcome.labels for outcome in outcomes]
    detections = [outcome.detections for outcome in outcomes]
    metrics = score_icdar(labels, detections, protocol)
    metrics["protocol"] = protocol
    metrics["images"] = len(outcomes)
    if metrics["self_crossing"]:
        logger.info(
            f"warning: {metrics['self_crossing']} self-crossing quad(s) were replaced by their convex hulls"
        )
    return metrics


def _print_metrics(metrics: "Metrics") -> None:
    """Print the metrics as a table, with a row for all words and one for each script, such as Latin.

    `gt_care` and `det_care` count the labels and the detections that are not don't-care.
    """
    ratio_names = ("precision", "recall", "f1", "ap")
    count_names = ("matched", "gt_care", "det_care")
    title = f"{metrics['protocol']}, {metrics['images']} images"
    rows = [[title, *ratio_names, *count_names]]
    groups = {"all": metrics, **metrics.get("scripts", {})}
    for group, values in groups.items():
        ratios = ["-" if values[name] is None else f"{values[name]:.4f}" for name in ratio_names]
        counts = [str(values[name]) for name in count_names]
        rows.append([group, *ratios, *counts])
    print_table(rows)


def _write_report(
    out: Path | None, title: str, metrics: "Metrics", outcomes: list["Outcome"], left_out: list["LeftOut"]
) -> None:
    """Write the evaluation's HTML report and its tables.

    Args:
        out: The folder to write to, or None for a new one.
        title: The report's title.
        metrics: The metrics of all the images together.
        outcomes: Each image's labels and detections.
        left_out: The files that were not scored, each with the reason.
    """
    from nose_core.reporting.evaluation import write_evaluation

    from .review import review

    headline = {name: metrics[name] for name in ("f1", "precision", "recall")}
    write_evaluation(out, title, headline, review(outcomes, metrics["protocol"]), left_out)
