"""What `nose eval` writes: a page of the model's mistakes, and a spreadsheet of its results."""

from collections.abc import Mapping
from pathlib import Path

from ..base.console import say
from ..base.files import write_atomically
from ..base.spreadsheets import as_csv
from ..run_folder.folder import RunFolder, next_free
from ..task.review import Review
from .pages import render


def write_evaluation(out: Path | None, title: str, metrics: Mapping[str, float], review: Review) -> None:
    """Under the names that they have in a run's folder."""
    folder = RunFolder(out or next_free("eval"))
    write_results_table(folder, review)
    write_atomically(
        folder.report_file, render("evaluation.html", title=title, metrics=metrics, review=review)
    )
    say(f"Open {folder.report_file} for the mistakes. Every result is in {folder.results_file}.")


def write_results_table(folder: RunFolder, review: Review) -> None:
    if review.results:
        write_atomically(folder.results_file, as_csv([review.results.header, *review.results.rows]))
