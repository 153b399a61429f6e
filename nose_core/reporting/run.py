"""A run's report."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..augment import Augment
from ..drawing.fonts import legible
from ..plan.schedule import Timeline
from ..recipe import Recipe
from ..task import Job
from ..task.review import Review
from .pages import figure_url, render
from .preview import stage_sheet

_STAGE_LABEL: dict[str, Any] = {"ha": "center", "va": "bottom", "color": "grey", "parse_math": False}


def render_report(
    summary: dict[str, Any],
    history: Sequence[dict[str, Any]],
    recipe: Recipe,
    job: Job,
    augment: Augment,
    review: Review,
    findings: Sequence[str],
) -> str:
    return render(
        "report.html",
        summary=summary,
        duration=timedelta(seconds=round(summary["seconds"])),
        schedule=str(augment.timeline),
        findings=findings,
        curves=figure_url(_curves(history, list(summary["metrics"]), augment.timeline)),
        stages=stage_sheet(job, augment),
        review=review,
        recipe=recipe.toml(),
    )


def _curves(history: Sequence[dict[str, Any]], metrics: list[str], timeline: Timeline) -> Figure:
    losses = [name for name in history[0] if name.startswith("loss")]
    losses = losses if len(losses) > 2 else ["loss"]  # a lone term is the whole
    *_, (_, _, length) = timeline.spans()  # in epochs, of which the last may not be whole
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, title, names in zip(
        figure.subplots(1, 2), ("Training loss", "Validation metrics"), (losses, metrics), strict=True
    ):
        for name in names:
            known = {min(record["epoch"] + 1, length): record[name] for record in history if name in record}
            axes.plot(list(known), list(known.values()), marker="." * (len(known) <= 40), label=name)
        for stage, start, end in timeline.spans():
            if start:
                axes.axvline(start, color="grey", linestyle="--", linewidth=1)
            above, (name, font) = axes.get_xaxis_transform(), legible(stage.name)
            axes.text((start + end) / 2, 1.01, name, font=font, transform=above, **_STAGE_LABEL)
        axes.set(xlabel="epochs finished", xlim=(0, length * 1.02), ylim=(0, None))
        axes.set_title(title, pad=18)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
