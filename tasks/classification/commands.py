"""The command `nose eval classification`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from nose_core.base.console import logger, print_table
from nose_core.cli.options import (
    DataAssignments,
    Device,
    EvalOut,
    Json,
    KeepDuplicates,
    Upright,
    table_overrides,
)

Tta = Annotated[
    bool | None,
    Option("--tta", help="Classification: average over the flips and turns used in training."),
]
Balanced = Annotated[
    bool | None, Option("--balanced", help="Classification: predict as if all classes were equally common.")
]


def classification(
    *,
    data: Annotated[
        Path,
        Option(
            metavar="PATH",
            help="Class folders, a zip or a CSV file. If it has splits, its test split is scored.",
        ),
    ],
    model: Annotated[Path, Option(metavar="RUN", help="A run folder, or its .onnx export.")],
    out: EvalOut = None,
    tta: Tta = None,
    balanced: Balanced = None,
    assignments: DataAssignments = None,
    upright: Upright = None,
    keep_copies: KeepDuplicates = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a classifier, and show its mistakes."""
    from nose_core.base.files import refuse_overwriting
    from nose_core.data.left_out import recording_left_out
    from nose_core.reporting.evaluation import write_evaluation
    from nose_core.run_folder.trained_on import planner_for_scoring

    from .classifier import Classifier
    from .data.splits import open_for_scoring
    from .review import build_review, class_table
    from .scoring import overall_metrics, per_class_metrics

    if out:
        refuse_overwriting(out)
    classifier = Classifier.open(model, device, tta=bool(tta), balanced=bool(balanced))
    overrides = table_overrides(assignments, "data") | {"data.upright": upright}
    settings = classifier.recipe.changed(overrides).data
    planner = planner_for_scoring(model, keep_copies=keep_copies)
    with recording_left_out() as left_out:
        test = open_for_scoring(settings, data, planner)
    logger.info(f"{len(test):,} images from {test.place}.")

    predictions = classifier.evaluate(test)
    metrics = overall_metrics(test, predictions)
    by_class = per_class_metrics(test, predictions)
    if as_json:
        print(json.dumps({**metrics, "images": len(test), "classes": by_class}, indent=2))
    else:
        table = class_table(by_class)
        print_table([table.header, *table.rows])
        print()
        print(", ".join(f"{name} {value:.4f}" for name, value in metrics.items()))

    # With --json, a report is written only if --out asks for one.
    if out or not as_json:
        review = build_review(test, predictions)
        title = f"{model} on {test.place}"
        for flag, is_given in (("--tta", tta), ("--balanced", balanced)):
            if is_given:
                title += f" {flag}"
        write_evaluation(out, title, metrics, review, left_out)
