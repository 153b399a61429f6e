"""A test metric over the epochs of each run: kept as CSV, and drawn with the stages' boundaries."""

import csv
import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure

_HEADER = ("row", "seed", "epochs", "stage", "value")


def store_curve(file: Path, row: str, seed: str, run: Path, metric: str) -> None:
    """Store the tested epochs of a finished run, in %, in place of any earlier curve of that row and seed."""
    points = [point for point in _read_points(file) if (point["row"], point["seed"]) != (row, seed)]
    for line in (run / "metrics.jsonl").read_text().splitlines():
        record = json.loads(line)
        if metric in record:
            epochs_finished = record["epoch"] + 1
            percent = round(100 * record[metric], 2)
            values = (row, seed, epochs_finished, record["stage"], percent)
            points.append(dict(zip(_HEADER, values, strict=True)))
    with file.open("w") as stream:
        writer = csv.DictWriter(stream, _HEADER, lineterminator="\n")
        writer.writeheader()
        writer.writerows(points)


def _read_points(file: Path) -> list[dict[str, str]]:
    """Return the stored points of every curve."""
    if not file.exists():
        return []
    return list(csv.DictReader(file.read_text().splitlines()))


def draw_curves(file: Path, metric: str, rows: list[str]) -> None:
    """Draw the first seed of these rows beside the file, and mark where the first row's stages change."""
    curves = defaultdict(list)
    for point in _read_points(file):
        if point["seed"] == "0" and point["row"] in rows:
            curves[point["row"]].append(point)

    figure = Figure(figsize=(8, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    for position, row in enumerate(rows):
        points = curves[row]
        if not points:
            continue
        epochs = [int(point["epochs"]) for point in points]
        values = [float(point["value"]) for point in points]
        # Where two curves coincide, the gaps in one show the other.
        line_style = "-" if position < 2 else (0, (4, 2))
        axes.plot(epochs, values, label=row, linestyle=line_style, marker=".", markersize=4)
    staged_row = rows[0]
    for before, after in pairwise(curves[staged_row]):
        if before["stage"] != after["stage"]:
            boundary = int(before["epochs"])
            axes.axvline(boundary, color="grey", linestyle=":", linewidth=1)
            transform = axes.get_xaxis_transform()  # x is in epochs, and y a fraction of the height.
            axes.text(boundary, 0.02, f" {after['stage']}", rotation=90, color="grey", transform=transform)
    axes.set(xlabel="epochs finished", ylabel=f"test {metric}, %")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="lower center", ncols=2)
    figure.savefig(file.with_suffix(".png"))
