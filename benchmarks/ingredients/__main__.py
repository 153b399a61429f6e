"""Tables of training runs: what each ingredient adds for text and faces, and the paper's own rows.

python benchmarks/ingredients TABLE.toml DATA WORK

A table names a recipe, some sets of sets.py and some metrics, and has the settings of each row. Each figure
is added to TABLE.csv as it comes, and only those that are missing there are trained for, so the same command
goes on after a stop. Delete that file to measure afresh. A table with a `curve` also keeps that metric for
every tested epoch, in TABLE-curves.csv, and draws it.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from curves import add_curve, draw_curves
from sets import SETS

from nose_core.recipe import load_recipe

Cell = tuple[str, str, str]  # a row's name, a set and a seed


class Table:
    def __init__(self, file: Path) -> None:
        self.settings, self.figures_file = tomllib.loads(file.read_text()), file.with_suffix(".csv")
        self.rows, self.metrics = self.settings["rows"], self.settings["metrics"]
        self.curves_file = file.with_name(f"{file.stem}-curves.csv")

    def seeds_of(self, row: str) -> list[str]:
        count = self.settings.get("more_seeds", {}).get(row, self.settings["seeds"])
        return [str(seed) for seed in range(count)]

    def figures(self) -> dict[Cell, list[float]]:
        lines = self.figures_file.read_text().splitlines() if self.figures_file.exists() else []
        return {(row, name, seed): list(map(float, values)) for row, name, seed, *values in csv.reader(lines)}

    def measure(self, cell: Cell, options: list[str], work: Path) -> None:
        row, _, seed = cell
        out = work / self.figures_file.stem / "-".join("".join(filter(str.isalnum, part)) for part in cell)
        out.parent.mkdir(parents=True, exist_ok=True)
        recipe = load_recipe(self.settings["recipe"]).changed(self.settings.get("all", {}) | self.rows[row])
        (recipe_file := out.with_suffix(".toml")).write_text(recipe.toml())
        command = [sys.executable, "-m", "nose_core", "run", "--task", recipe.task, *options, "--resume"]
        command += ["--recipe", str(recipe_file), "--seed", seed, "--out", str(out)]
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"})
        summary = json.loads((out / "summary.json").read_text())
        values = [round(100 * summary["metrics"][metric], 2) for metric in self.metrics]
        if metric := self.settings.get("curve"):
            add_curve(self.curves_file, row, seed, out, metric)
            draw_curves(self.curves_file, metric, staged_row=next(iter(self.rows)))
        with self.figures_file.open("a") as file:
            csv.writer(file, lineterminator="\n").writerow([*cell, *values, round(summary["seconds"])])

    def markdown(self) -> str:
        """Means over the seeds, and their standard errors."""
        figures, columns = self.figures(), list(product(self.settings["sets"], enumerate(self.metrics)))

        def mean(row: str, name: str, column: int) -> str:
            values = [found[column] for cell, found in figures.items() if cell[:2] == (row, name)]
            error = f" ± {np.std(values, ddof=1) / len(values) ** 0.5:.1f}" if len(values) > 1 else ""
            return f"{np.mean(values):.1f}{error}" if values else ""

        lines = [["", *(f"{name}: {metric}" for name, (_, metric) in columns)], ["---"] * (1 + len(columns))]
        lines += [[row, *(mean(row, name, column) for name, (column, _) in columns)] for row in self.rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("table", type=Path)
parser.add_argument("data", type=Path, help="holds the sets")
parser.add_argument("work", type=Path, help="where the runs go")
for part in ("rows", "sets", "seeds"):
    parser.add_argument(f"--{part}", nargs="+", help="only these")
parser.add_argument("--jobs", type=int, default=2, help="runs side by side, on one thread each")
given = parser.parse_args()

table = Table(given.table)
given.work.mkdir(parents=True, exist_ok=True)
sets = {name: SETS[name](given.data, given.work) for name in given.sets or table.settings["sets"]}
cells = [
    (row, name, seed)
    for row, name in product(given.rows or table.rows, sets)
    for seed in given.seeds or table.seeds_of(row)
]
cells.sort(key=lambda cell: int(cell[2]))  # so that every row has a result before any has two
measured = table.figures()
missing = [cell for cell in cells if cell not in measured]
with ThreadPoolExecutor(given.jobs) as pool:
    list(pool.map(lambda cell: table.measure(cell, sets[cell[1]], given.work), missing))
print(table.markdown())
