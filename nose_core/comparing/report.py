"""A comparison's report, as one self-contained HTML file."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..reporting.curves import History, add_legend, point_marker
from ..reporting.pages import figure_url, render
from .metrics import NOISE_NOTE, ComparisonResults, metric_names, metric_table


def render_comparison(
    results: ComparisonResults,
    histories: Mapping[str, Sequence[History]],
    stage_descriptions: Mapping[str, str],
) -> str:
    """Return the HTML of a comparison's report.

    Args:
        results: The content of comparison.json.
        histories: By schedule, each seed's history: its losses and metrics for each epoch.
        stage_descriptions: By schedule, its augmentation stages in words.
    """
    metrics = metric_names(results)
    return render(
        "comparison.html",
        comparison=results,
        tables={metric: metric_table(results, metric) for metric in metrics},
        noise=NOISE_NOTE,
        curves=figure_url(_plot_curves(histories, metrics[0])),
        stages=stage_descriptions,
    )


def _plot_curves(histories: Mapping[str, Sequence[History]], metric: str) -> Figure:
    """Plot each schedule's training loss and one metric by epoch, side by side.

    `histories` holds, by schedule, each seed's history: its losses and metrics for each epoch.
    """
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    loss_axes, metric_axes = figure.subplots(1, 2)
    for axes, key, title in ((loss_axes, "loss", "Training loss"), (metric_axes, metric, metric)):
        for schedule, seed_histories in histories.items():
            _plot_mean_and_range(axes, seed_histories, key, label=schedule)
        axes.set(xlabel="epochs finished", xlim=(0, None))
        axes.set_title(title, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(metric_axes)
    return figure


def _plot_mean_and_range(axes: Axes, seed_histories: Sequence[History], key: str, label: str) -> None:
    """Plot a loss or metric by epoch: its mean over the seeds, in a band from its lowest to its highest.

    Args:
        axes: The axes to draw on.
        seed_histories: For each seed, a dict of losses and metrics for each epoch.
        key: The name of the loss or metric in those dicts.
        label: The curve's name in the legend.
    """
    epochs = []
    values_by_epoch = []
    for records in zip(*seed_histories, strict=True):
        if all(key in record for record in records):  # Not every epoch is tested.
            epochs.append(records[0]["epoch"] + 1)
            values_by_epoch.append([record[key] for record in records])
    values = np.array(values_by_epoch).T  # seeds × epochs
    [line] = axes.plot(epochs, values.mean(axis=0), marker=point_marker(len(epochs)), label=label)
    axes.fill_between(epochs, values.min(axis=0), values.max(axis=0), color=line.get_color(), alpha=0.2, lw=0)
