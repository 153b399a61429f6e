"""A run's report: one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..data.images import encode_image
from ..drawing.fonts import legible
from ..pipeline.augment import Augment
from ..pipeline.preview import stage_sheet
from ..plan.schedule import Timeline
from ..recipe import Recipe
from ..task import Heatmap, Job

_STAGE_LABEL: dict[str, Any] = {"ha": "center", "va": "bottom", "color": "grey", "parse_math": False}


def render_report(
    summary: dict[str, Any],
    history: Sequence[dict[str, Any]],
    recipe: Recipe,
    job: Job,
    augment: Augment,
    illustration: tuple[str, np.ndarray | Heatmap],
    findings: Sequence[str],
) -> str:
    caption, shown = illustration
    return render(
        "report.html",
        summary=summary,
        duration=timedelta(seconds=round(summary["seconds"])),
        schedule=str(augment.timeline),
        findings=findings,
        curves=figure_url(_curves(history, list(summary["metrics"]), augment.timeline)),
        stages=_data_url("jpeg", encode_image(stage_sheet(job, augment), ".jpg")),
        caption=caption,
        heatmap=shown if isinstance(shown, Heatmap) else None,
        picture=None if isinstance(shown, Heatmap) else _data_url("jpeg", encode_image(shown, ".jpg")),
        recipe=recipe.toml(),
    )


def render(template: str, **values: Any) -> str:
    return (
        Environment(loader=PackageLoader("nose_core"), autoescape=True).get_template(template).render(values)
    )


def figure_url(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return _data_url("png", png.getvalue())


def _curves(history: Sequence[dict[str, Any]], metrics: list[str], timeline: Timeline) -> Figure:
    losses = [name for name in history[0] if name.startswith("loss")]
    losses = losses if len(losses) > 2 else ["loss"]  # a lone term is the whole
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, title, names in zip(
        figure.subplots(1, 2), ("Training loss", "Validation metrics"), (losses, metrics), strict=True
    ):
        for name in names:
            known = {record["epoch"] + 1: record[name] for record in history if name in record}
            axes.plot(list(known), list(known.values()), marker="." * (len(known) <= 40), label=name)
        for stage, start, end in timeline.spans():
            if start:
                axes.axvline(start, color="grey", linestyle="--", linewidth=1)
            above, (name, font) = axes.get_xaxis_transform(), legible(stage.name)
            axes.text((start + end) / 2, 1.01, name, font=font, transform=above, **_STAGE_LABEL)
        axes.set(xlabel="epochs finished", xlim=(0, len(history) * 1.02), ylim=(0, None))
        axes.set_title(title, pad=18)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
