"""A test metric over the epochs of each run: kept as CSV, and drawn with the stages' boundaries."""

import csv
import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure

_HEADER = ("row", "seed", "epochs", "stage", "value")


def add_curve(file: Path, row: str, seed: str, run: Path, metric: str) -> None:
    """Append the tested epochs of a finished run, in %."""
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    is_new = not file.exists()
    with file.open("a") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        if is_new:
            writer.writerow(_HEADER)
        for record in records:
            if metric in record:
                epochs_finished = record["epoch"] + 1
                percent = round(100 * record[metric], 2)
                writer.writerow([row, seed, epochs_finished, record["stage"], percent])


def draw_curves(file: Path, metric: str, rows: list[str]) -> None:
    """Draw the first seed of these rows beside the file, and mark where the first row's stages change."""
    curves = defaultdict(list)
    for point in csv.DictReader(file.read_text().splitlines()):
        if point["seed"] == "0" and point["row"] in rows:
            curves[point["row"]].append(point)

    figure = Figure(figsize=(8, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    for row, points in curves.items():
        epochs = [int(point["epochs"]) for point in points]
        values = [float(point["value"]) for point in points]
        axes.plot(epochs, values, label=row)
    staged_row = rows[0]
    for before, after in pairwise(curves[staged_row]):
        if before["stage"] != after["stage"]:
            boundary = int(before["epochs"])
            axes.axvline(boundary, color="grey", linestyle="--", linewidth=1)
            transform = axes.get_xaxis_transform()  # x is in epochs, and y a fraction of the height.
            axes.text(boundary, 0.02, f" {after['stage']}", rotation=90, color="grey", transform=transform)
    axes.set(xlabel="epochs finished", ylabel=f"test {metric}, %")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="lower center")
    figure.savefig(file.with_suffix(".png"))
