"""A comparison's report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..reporting.pages import figure_url, render
from .metrics import NOISE, table

History = Sequence[Mapping[str, Any]]


def render_comparison(
    comparison: Mapping[str, Any], histories: Mapping[str, Sequence[History]], stages: Mapping[str, str]
) -> str:
    metrics = list(comparison["schedules"][comparison["reference"]]["metrics"])
    return render(
        "comparison.html",
        comparison=comparison,
        tables={metric: table(comparison, metric) for metric in metrics},
        noise=NOISE,
        curves=figure_url(_curves(histories, metrics[0])),
        stages=stages,
    )


def _curves(histories: Mapping[str, Sequence[History]], metric: str) -> Figure:
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    for axes, name, title in zip(
        figure.subplots(1, 2), ("loss", metric), ("Training loss", metric), strict=True
    ):
        for schedule, runs in histories.items():
            known = [records for records in zip(*runs, strict=True) if all(name in each for each in records)]
            epochs = [records[0]["epoch"] + 1 for records in known]
            values = np.array([[record[name] for record in records] for records in known]).T
            [line] = axes.plot(epochs, values.mean(axis=0), marker="." * (len(epochs) <= 40), label=schedule)
            axes.fill_between(
                epochs, values.min(axis=0), values.max(axis=0), color=line.get_color(), alpha=0.2, lw=0
            )
        axes.set(xlabel="epochs finished", xlim=(0, None))
        axes.set_title(title, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
