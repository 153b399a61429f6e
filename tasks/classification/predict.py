"""Applying a trained run to image files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from nose_core.base.console import logger, print_table
from nose_core.base.errors import raise_problems
from nose_core.base.files import File, refuse_overwriting, write_atomically
from nose_core.base.spreadsheets import as_csv
from nose_core.run_folder.trained import distinct_images, read_in_batches

from .classifier import Classifier

_BATCH, _MOST_PRINTED, _RANKED = 32, 20, 5


def predict(run: Path, inputs: Sequence[Path], out: Path, device: str, upright: bool | None = None) -> None:
    """Write each image's likeliest classes to a CSV file, and print the first few."""
    files, table = distinct_images(inputs), out / "predictions.csv"
    refuse_overwriting(table)
    classifier = Classifier.open(run, device)
    read = classifier.recipe.changed({"data.upright": upright}).data.reader()
    out.mkdir(parents=True, exist_ok=True)

    def central(file: File) -> torch.Tensor:
        return classifier.central([read(file)])

    rows, problems = [], list[str]()
    for batch in read_in_batches(files, central, _BATCH, problems):
        for file, scores in zip(batch, classifier.of_central(torch.cat([*batch.values()])), strict=True):
            best = np.argsort(-scores, kind="stable")[:_RANKED]
            rows.append(
                [str(file), *(cell for i in best for cell in (classifier.classes[i], f"{scores[i]:.4f}"))]
            )

    header = ["file", "class", "probability"]
    header += [
        f"{column}_{rank}"
        for rank in range(2, min(_RANKED, len(classifier.classes)) + 1)
        for column in header[1:]
    ]
    write_atomically(table, as_csv([header, *rows]))
    print_table([row[:3] for row in (header, *rows[:_MOST_PRINTED])])
    logger.info(f"Classified {len(rows):,} image(s). All of them are in {table}.")
    raise_problems(problems)
