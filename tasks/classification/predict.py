"""Applying a trained run to image files."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from nose_core.console import print_table, say, track
from nose_core.errors import NoseError, raise_problems
from nose_core.files import write_atomically
from nose_core.images import images_in, read_image

from .classifier import Classifier

_BATCH, _MOST_PRINTED, _RANKED = 32, 20, 5


def predict(
    run: Path, inputs: Sequence[Path], out: Path, device: str, protocol: str | None, upright: bool | None
) -> None:
    """Write each image's likeliest classes to a CSV file, and print the first few."""
    if protocol:
        raise NoseError(f"--protocol is for text detection, and {run} is a classifier")
    files, table = (
        list(dict.fromkeys(file for path in inputs for file in images_in(path))),
        out / "predictions.csv",
    )
    if table.exists():
        raise NoseError(f"{table} already exists; choose another --out, or remove it")
    classifier = Classifier.open(run, device)
    upright = classifier.recipe.data.upright if upright is None else upright
    out.mkdir(parents=True, exist_ok=True)

    rows, problems = [], []
    for start in track(range(0, len(files), _BATCH), "classifying"):
        images = {}
        for file in files[start : start + _BATCH]:
            try:
                images[str(file)] = classifier.central([read_image(file, upright)])
            except NoseError as error:
                problems.append(str(error))
        for name, probabilities in zip(
            images, classifier.of_central(torch.cat([*images.values()])) if images else [], strict=True
        ):
            best = np.argsort(-probabilities, kind="stable")[:_RANKED]
            rows.append(
                [name, *(cell for i in best for cell in (classifier.classes[i], f"{probabilities[i]:.4f}"))]
            )

    header = ["file", "class", "probability"]
    header += [
        f"{column}_{rank}"
        for rank in range(2, min(_RANKED, len(classifier.classes)) + 1)
        for column in header[1:]
    ]
    write_atomically(table, _as_csv([header, *rows]))
    print_table([row[:3] for row in (header, *rows[:_MOST_PRINTED])])
    say(f"Classified {len(rows):,} image(s). All of them are in {table}.")
    raise_problems(problems)


def _as_csv(rows: Sequence[Sequence[str]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, so such a cell gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        ["'" + cell if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()
