"""Fill a table of training runs: what each ingredient adds, `auto` beside baselines, or the paper's rows.

python benchmarks/ingredients TABLE.toml DATA WORK

A table names a recipe, some datasets of sets.py and some metrics, and has the settings of each row. Each
result is added to TABLE.csv as it comes, and only the runs that are missing there are trained, so the same
command resumes after a stop. A table with a `curve` also keeps that metric for every tested epoch, in
TABLE-curves.csv, and draws it for the rows in `curve_rows`.

The tables here have our results beside them. To measure one afresh, copy its TOML file to another folder, and
run the copy with a new WORK.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from curves import draw_curves, store_curve
from sets import DATASETS

from nose_core.recipe import load_recipe


class Run(NamedTuple):
    """One training run of a table, as the first three columns of TABLE.csv name it."""

    row: str
    dataset: str
    seed: str

    def folder_name(self) -> str:
        """Join the letters and digits of the three fields with hyphens."""
        return "-".join("".join(filter(str.isalnum, field)) for field in self)


class Table:
    """The experiment that a TOML file describes, and its results so far."""

    def __init__(self, file: Path) -> None:
        self.settings = tomllib.loads(file.read_text())
        self.rows = self.settings["rows"]
        self.metrics = self.settings["metrics"]
        self.results_file = file.with_suffix(".csv")
        self.curves_file = file.with_name(f"{file.stem}-curves.csv")
        self._writing = Lock()  # Runs may finish at the same moment.

    def seeds_of(self, row: str) -> list[str]:
        """Return a row's seeds. `more_seeds` overrides their number for the rows that it names."""
        count = self.settings.get("more_seeds", {}).get(row, self.settings["seeds"])
        return [str(seed) for seed in range(count)]

    def read_results(self) -> dict[Run, list[float]]:
        """Return each finished run's metrics, in %, followed by its seconds."""
        if not self.results_file.exists():
            return {}
        results = {}
        for row, dataset, seed, *values in csv.reader(self.results_file.read_text().splitlines()):
            results[Run(row, dataset, seed)] = [float(value) for value in values]
        return results

    def measure(self, run: Run, data_options: list[str], work: Path) -> None:
        """Train one run in `work`, and append its results to the table's files."""
        out = work / self.results_file.stem / run.folder_name()
        self._train(run, data_options, out)
        summary = json.loads((out / "summary.json").read_text())
        values = [round(100 * summary["metrics"][metric], 2) for metric in self.metrics]
        curve_metric = self.settings.get("curve")
        with self._writing:
            if curve_metric:
                store_curve(self.curves_file, run.row, run.seed, out, curve_metric)
                draw_curves(self.curves_file, curve_metric, self.settings["curve_rows"])
            with self.results_file.open("a") as file:
                csv.writer(file, lineterminator="\n").writerow([*run, *values, round(summary["seconds"])])

    def _train(self, run: Run, data_options: list[str], out: Path) -> None:
        """Write the row's recipe beside `out`, and start or resume `nose run` with it, on one thread."""
        changes = self.settings.get("all", {}) | self.rows[run.row]
        recipe = load_recipe(self.settings["recipe"]).changed(changes)
        recipe_file = out.with_suffix(".toml")
        recipe_file.parent.mkdir(parents=True, exist_ok=True)
        recipe_file.write_text(recipe.toml())
        command = [sys.executable, "-m", "nose_core", "run", "--task", recipe.task, *data_options, "--resume"]
        command += ["--recipe", str(recipe_file), "--seed", run.seed, "--out", str(out)]
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"})

    def to_markdown(self) -> str:
        """Return the results as a table, with a column for each dataset and metric."""
        results = self.read_results()
        columns = list(product(self.settings["sets"], self.metrics))
        header = ["", *(f"{dataset}: {metric}" for dataset, metric in columns)]
        lines = [header, ["---"] * len(header)]
        for row in self.rows:
            cells = [row]
            for dataset, metric in columns:
                runs = [run for run in results if run.row == row and run.dataset == dataset]
                metric_index = self.metrics.index(metric)
                cells.append(format_mean([results[run][metric_index] for run in runs]))
            lines.append(cells)
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_mean(values: list[float]) -> str:
    """Return the mean of the values, with its standard error if there are several."""
    if not values:
        return ""
    if len(values) == 1:
        return f"{values[0]:.1f}"
    standard_error = np.std(values, ddof=1) / len(values) ** 0.5
    return f"{np.mean(values):.1f} ± {standard_error:.1f}"


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("data", type=Path, help="holds the sets")
    parser.add_argument("work", type=Path, help="where the runs go")
    for option in ("--rows", "--sets", "--seeds"):
        parser.add_argument(option, nargs="+", help="only these")
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side, on one thread each")
    return parser.parse_args()


def require_known(option: str, names: Iterable[str], known: Collection[str]) -> None:
    """Exit with the valid names, if an option has any other."""
    for name in names:
        if name not in known:
            sys.exit(f"error: {option} {name}: choose from {', '.join(known)}")


def main() -> None:
    args = parse_args()
    table = Table(args.table)
    rows = args.rows or table.rows
    datasets = args.sets or table.settings["sets"]
    require_known("--rows", rows, table.rows)
    require_known("--sets", datasets, DATASETS)
    args.work.mkdir(parents=True, exist_ok=True)
    data_options = {dataset: DATASETS[dataset](args.data, args.work) for dataset in datasets}

    runs = []
    for row, dataset in product(rows, data_options):
        for seed in args.seeds or table.seeds_of(row):
            runs.append(Run(row, dataset, seed))
    runs.sort(key=lambda run: int(run.seed))  # Every row gets a result before any gets two.

    def measure(run: Run) -> None:
        table.measure(run, data_options[run.dataset], args.work)

    finished = table.read_results()
    missing = [run for run in runs if run not in finished]
    print(f"Runs to train: {len(missing)}.", file=sys.stderr)
    print(f"Runs that {table.results_file} already has: {len(runs) - len(missing)}.", file=sys.stderr)
    try:
        with ThreadPoolExecutor(args.jobs) as pool:
            list(pool.map(measure, missing))  # Reading the results raises any run's error.
    except (subprocess.CalledProcessError, KeyboardInterrupt):
        sys.exit("A run did not finish, for the reason above. The same command resumes the table.")
    print(table.to_markdown())


if __name__ == "__main__":
    main()
