"""A run's report."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from ..augment import Augment
from ..plan.stage_table import HEADER
from ..recipe import Recipe
from ..task import Job
from ..task.review import Review, Table
from .curves import History, plot_run_curves
from .pages import figure_url, render
from .preview import stage_sheet


def render_report(
    *,
    summary: Mapping[str, Any],
    history: History,
    recipe: Recipe,
    job: Job,
    augment: Augment,
    review: Review,
    findings: Sequence[str],
) -> str:
    """Return the HTML of a finished run's report.

    Args:
        summary: The content of the run's summary.json.
        history: The losses and metrics of each epoch.
        recipe: The recipe that the run followed.
        job: The job, whose images show what each stage trained on.
        augment: The run's augmentation.
        review: The trained model's results and mistakes.
        findings: What `auto` found in the data, in words.
    """
    curves = plot_run_curves(history, list(summary["metrics"]), augment.timeline)
    return render(
        "report.html",
        summary=summary,
        duration=timedelta(seconds=round(summary["seconds"])),
        schedule=Table(HEADER, augment._stage_table()),
        findings=findings,
        curves=figure_url(curves),
        stages=stage_sheet(job, augment),
        review=review,
        recipe=recipe.toml(),
    )
