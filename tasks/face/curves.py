"""Drawing ROC curves."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from nose_core.drawing.fonts import legible
from nose_core.drawing.sheets import figure_pixels

from .verification import roc


def draw_roc(sets: Mapping[str, tuple[np.ndarray, np.ndarray]], far: float) -> np.ndarray:
    """An RGB picture, from each set's distances and flags."""
    figure = Figure(figsize=(7.5, 5.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    lines = [axes.plot(*roc(distances, same))[0] for distances, same in sets.values()]
    axes.axvline(far, color="grey", linestyle="--", linewidth=1)
    axes.set(
        xscale="log",
        xlim=(min(1e-4, far / 2), 1),
        ylim=(0, 1.01),
        xlabel="false accept rate",
        ylabel="true accept rate",
    )
    axes.grid(alpha=0.3)
    names = [f"{name} ({len(same):,} pairs)" for name, (_, same) in sets.items()]
    for text in axes.legend(lines, names, loc="lower right").get_texts():
        name, font = legible(text.get_text())
        text.set(text=name, fontproperties=font, parse_math=False)
    return figure_pixels(figure)
