"""Plots of a run's losses and metrics by epoch."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..drawing.fonts import choose_font
from ..plan.timeline import Timeline

History = Sequence[Mapping[str, Any]]  # A run's metrics.jsonl, which has a record for each epoch.

_MAX_MARKED_POINTS = 40


def plot_run_curves(history: History, metric_names: Sequence[str], timeline: Timeline) -> Figure:
    """Plot a run's training losses and validation metrics side by side, with its stages marked.

    Args:
        history: A dict of losses and metrics for each epoch.
        metric_names: The keys of the metrics to plot.
        timeline: The run's augmentation stages, with the epochs that each spans.
    """
    loss_names = [name for name in history[0] if name.startswith("loss")]
    if len(loss_names) <= 2:  # These are the total and its only term, which are equal.
        loss_names = ["loss"]
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    loss_axes, metric_axes = figure.subplots(1, 2)
    _plot_panel(loss_axes, "Training loss", history, loss_names, timeline)
    _plot_panel(metric_axes, "Validation metrics", history, metric_names, timeline)
    return figure


def point_marker(point_count: int) -> str:
    """Return the Matplotlib marker for a curve: dots, unless the points are too many to tell apart."""
    return "." if point_count <= _MAX_MARKED_POINTS else ""


def add_legend(axes: Axes) -> None:
    """Add a legend to the right of the axes, where it hides no curve."""
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _plot_panel(axes: Axes, title: str, history: History, names: Sequence[str], timeline: Timeline) -> None:
    """Plot losses or metrics by epoch on one pair of axes.

    Args:
        axes: The axes to draw on.
        title: The text above them.
        history: A dict of losses and metrics for each epoch.
        names: The keys in those dicts to plot, as a curve each.
        timeline: The run's augmentation stages, with the epochs that each spans.
    """
    _, _, total_epochs = timeline.spans()[-1]  # This is fractional if the last epoch was cut short.
    for name in names:
        records = [record for record in history if name in record]  # Not every epoch is tested.
        epochs = [min(record["epoch"] + 1, total_epochs) for record in records]
        values = [record[name] for record in records]
        axes.plot(epochs, values, marker=point_marker(len(epochs)), label=name)
    _mark_stages(axes, timeline)
    axes.set(xlabel="epochs finished", xlim=(0, total_epochs * 1.02), ylim=(0, None))
    axes.set_title(title, pad=18)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(axes)


def _mark_stages(axes: Axes, timeline: Timeline) -> None:
    """Draw a dashed line between the run's augmentation stages, and write their names above the axes."""
    for stage, start, end in timeline.spans():
        if start > 0:
            axes.axvline(start, color="grey", linestyle="--", linewidth=1)
        name, font = choose_font(stage.name)
        axes.text(
            x=(start + end) / 2,
            y=1.01,
            s=name,
            transform=axes.get_xaxis_transform(),  # x is in epochs, and y is a share of the axes' height.
            font=font,
            ha="center",
            va="bottom",
            color="grey",
            parse_math=False,
        )
