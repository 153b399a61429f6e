"""`nose predict` for classification: applying a trained run to image files."""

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

_BATCH_SIZE = 32
_TOP_K = 5
_MAX_PRINTED_ROWS = 20
_PRINTED_COLUMNS = ("file", "class", "probability")  # The CSV file goes on with the next likeliest classes.


def predict(
    run: Path,
    inputs: Sequence[Path],
    out: Path,
    device: str,
    *,
    upright: bool | None = None,
    tta: bool = False,
    balanced: bool = False,
) -> None:
    """Write each image's likeliest classes to a CSV file, and print the first few rows.

    Files that cannot be read are reported at the end, after the others have been classified.

    Args:
        run: The folder of a finished training run.
        inputs: Image files, folders or zips.
        out: The folder in which to write predictions.csv.
        device: A PyTorch device, or "auto".
        upright: Whether to apply EXIF rotations. None keeps the run's setting.
        tta: Whether to average over the flips and turns that the run trained with.
        balanced: Whether to predict as if all classes were equally common.
    """
    files = distinct_images(inputs)
    csv_path = out / "predictions.csv"
    refuse_overwriting(csv_path)
    classifier = Classifier.open(run, device, tta=tta, balanced=balanced)
    read_image = classifier.recipe.changed({"data.upright": upright}).data.reader()
    out.mkdir(parents=True, exist_ok=True)

    def load(file: File) -> torch.Tensor:
        """Read an image file as a 1×3×H×W uint8 batch, at the classifier's input size."""
        return classifier.preprocess([read_image(file)])

    rows = []
    problems: list[str] = []
    for images_by_file in read_in_batches(files, load, _BATCH_SIZE, problems):
        batch = torch.cat(list(images_by_file.values()))
        for file, probabilities in zip(images_by_file, classifier.batch_probabilities(batch), strict=True):
            rows.append(_csv_row(file, probabilities, classifier.classes))

    write_atomically(csv_path, as_csv([_csv_header(len(classifier.classes)), *rows]))
    printed_rows = [row[: len(_PRINTED_COLUMNS)] for row in rows[:_MAX_PRINTED_ROWS]]
    print_table([_PRINTED_COLUMNS, *printed_rows])
    logger.info(f"Classified {len(rows):,} image(s). All of them are in {csv_path}.")
    raise_problems(problems)


def _csv_header(num_classes: int) -> list[str]:
    """Return the titles of predictions.csv: the file, then a class and a probability for each top rank."""
    header = list(_PRINTED_COLUMNS)
    for rank in range(2, min(_TOP_K, num_classes) + 1):
        header += [f"class_{rank}", f"probability_{rank}"]
    return header


def _csv_row(file: File, probabilities: np.ndarray, classes: Sequence[str]) -> list[str]:
    """Return the file's name, followed by its likeliest classes, each with its probability."""
    row = [str(file)]
    for index in np.argsort(-probabilities, kind="stable")[:_TOP_K]:
        row += [classes[index], f"{probabilities[index]:.4f}"]
    return row
