"""What `nose eval` writes: a page of the model's mistakes, and a spreadsheet of its results."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..base.console import logger
from ..base.files import write_atomically
from ..base.spreadsheets import as_csv
from ..data.left_out import LeftOut, summarise
from ..run_folder.folder import RunFolder, next_free_run_path
from ..task.review import Review
from .pages import render


def write_evaluation(
    out: Path | None, title: str, metrics: Mapping[str, float], review: Review, left_out: Sequence[LeftOut]
) -> None:
    """Write an evaluation's report and spreadsheets, under the names that they have in a run folder.

    Args:
        out: The folder to write to. By default, a new one in runs/.
        title: The report's title.
        metrics: The metrics to show at the top of the report.
        review: The model's results and mistakes.
        left_out: The files that count in no metric.
    """
    folder = RunFolder(out or next_free_run_path("eval"))
    write_results_table(folder, review)
    write_left_out(folder, left_out)
    page = render(
        "evaluation.html", title=title, metrics=metrics, review=review, left_out=summarise(left_out)
    )
    write_atomically(folder.report_file, page)
    logger.info(f"Open {folder.report_file} for the mistakes. Every result is in {folder.results_file}.")


def write_left_out(folder: RunFolder, left_out: Sequence[LeftOut]) -> None:
    """Write left-out.csv, which lists each file of the data that was not used and why, if there are any."""
    if left_out:
        header = LeftOut._fields
        write_atomically(folder.left_out_file, as_csv([header, *left_out]))


def write_results_table(folder: RunFolder, review: Review) -> None:
    """Write results.csv, which has a row for each test sample, if the model's review has such a table."""
    if review.results:
        write_atomically(folder.results_file, as_csv([review.results.header, *review.results.rows]))
