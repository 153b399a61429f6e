"""The task's own commands."""

import json
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from nose_core.base.console import print_table, say
from nose_core.base.errors import NoseError, unknown
from nose_core.cli.options import Device, Json, KeepCopies, Upright

Categories = Annotated[
    list[str] | None,
    Option("--category", metavar="NAME", help="Text detection: a category that is text, or all. Repeatable."),
]
ResultFormat = Annotated[str | None, Option(metavar="ic15|mlt", help="Text detection: the result format.")]


def icdar(
    gt: Annotated[Path, Option(help="The labels: a folder or zip of files, or one for all images.")],
    pred: Annotated[Path | None, Option(help="The results, likewise.")] = None,
    model: Annotated[
        Path | None, Option(metavar="RUN", help="A run to detect with, in place of --pred.")
    ] = None,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="The images: for --model, or to scale YOLO's coordinates.")
    ] = None,
    protocol: Annotated[str | None, Option(metavar="ic15|mlt", help="By default, as the labels say.")] = None,
    categories: Categories = None,
    upright: Upright = None,
    keep_copies: KeepCopies = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score text detections as the official ICDAR 2015 and MLT scripts do."""
    from .icdar import read_labels, read_results, score_icdar

    if (pred is None) == (model is None) or (model and not images):
        raise NoseError("give either --pred PATH, or --model RUN with --images DIR")
    if protocol not in (None, "ic15", "mlt"):
        raise unknown("--protocol", str(protocol), ("ic15", "mlt"))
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
        detections = read_results(pred, truth)
        splits = truth.splits_detected_on(detections)
        scored = [each.split in splits for each in truth.listed.values()]
        labels, detections = list(compress(truth.images.values(), scored)), list(compress(detections, scored))
        unscored = {each.split or "unnamed" for each in truth.listed.values() if each.split not in splits}
        if unscored:
            say(f"Leaving out the splits that have no results: {', '.join(sorted(unscored))}.")
    else:
        from .predict import detect_labelled

        assert model and images
        labels, detections = detect_labelled(model, images, truth, device, upright, keep_copies)
    used = truth.protocol or ("mlt" if protocol == "mlt" else "ic15")
    figures = score_icdar(labels, detections, used)
    figures |= {"protocol": used, "images": len(labels)}
    if figures["self_crossing"]:
        say(f"warning: {figures['self_crossing']} self-crossing quad(s) were replaced by their convex hulls")
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        _print_figures(figures)


def _print_figures(figures: dict[str, Any]) -> None:
    ratios, counts = ("precision", "recall", "f1", "ap"), ("matched", "gt_care", "det_care")
    rows = [[f"{figures['protocol']}, {figures['images']} images", *ratios, *counts]]
    for name, part in {"all": figures, **figures.get("scripts", {})}.items():
        shown = ["-" if part[key] is None else f"{part[key]:.4f}" for key in ratios]
        rows.append([name, *shown, *(str(part[key]) for key in counts)])
    print_table(rows)
