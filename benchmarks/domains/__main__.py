"""`auto` against its rivals on sets from seven fields, and on generated sets that hang on one cue.

It trains with `nose compare`, so the same command goes on after a stop. The tables go to standard output.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from cues import CUES, write_folders

from nose_core.comparing.metrics import paired_t_test

SETS = ("signs", "flowers", "steel", "scenes", "cifar", "leaves", "mri")
RECIPES = ("from-scratch", "fine-tuned")
RIVALS = ("none", "baseline", "trivial-wide")

Accuracies = dict[str, np.ndarray]  # in %, by schedule and seed


def compare(data: Path, recipe: str, schedules: list[str], out: Path, *more: str) -> Accuracies:
    command = [sys.executable, "-m", "nose_core", "compare", "--task", "classification", "--json"]
    command += ["--data", str(data), "--recipe", str(Path(__file__).with_name(f"{recipe}.toml"))]
    command += ["--augment", ",".join(schedules), "--out", str(out), *more]
    figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["schedules"]
    return {name: 100 * np.array(figures[name]["metrics"]["accuracy"]["values"]) for name in schedules}


def row(title: str, accuracies: Accuracies) -> str:
    best = max(RIVALS, key=lambda name: accuracies[name].mean())
    gap = paired_t_test(accuracies["auto"].tolist(), accuracies[best].tolist())
    means = " | ".join(f"{accuracies[name].mean():.1f}" for name in (*RIVALS, "auto"))
    return f"| {title} | {means} | {gap['difference']:+.1f} ± {gap['standard_error'] or np.nan:.1f} |"


def real_sets(data: Path, out: Path, sets: list[str], recipes: list[str], *more: str) -> None:
    cells = {
        f"`{name}`, {recipe}": compare(
            data / name, recipe, [*RIVALS, "auto"], out / f"{name}-{recipe}", *more
        )
        for recipe in recipes
        for name in sets
        if (name, recipe) != ("cifar", "fine-tuned")  # its images are too small
    }
    mean = {name: np.mean([cell[name] for cell in cells.values()], axis=0) for name in (*RIVALS, "auto")}
    print(
        "| | `none` | `baseline` | `trivial-wide` | `auto` | `auto` − the best |\n|---|---|---|---|---|---|"
    )
    print(*(row(title, cell) for title, cell in (cells | {"The mean": mean}).items()), sep="\n")


def generated_sets(out: Path, recipes: list[str], *more: str) -> None:
    print("| The classes differ by | `baseline` | `auto` |\n|---|---|---|")
    for recipe in recipes:
        for cue in CUES:
            data = write_folders(cue, out / "cues" / cue)
            accuracies = compare(data, recipe, ["baseline", "auto"], out / f"{cue}-{recipe}", *more)
            print(f"| {cue}, {recipe} |", *(f"{each.mean():.1f} |" for each in accuracies.values()))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "data", type=Path, help="a folder with each set's class folders, in SET/train and SET/test"
)
parser.add_argument("out", type=Path, help="where the runs go")
parser.add_argument("--sets", nargs="+", default=SETS)
parser.add_argument("--recipes", nargs="+", default=RECIPES, choices=RECIPES)
parser.add_argument("--cues", action="store_true", help="the generated sets, in place of the real ones")
parser.add_argument("--seeds", default="3")
parser.add_argument("--jobs", default="2")
arguments = parser.parse_args()
options = "--seeds", arguments.seeds, "--jobs", arguments.jobs
if arguments.cues:
    generated_sets(arguments.out, arguments.recipes, *options)
else:
    real_sets(arguments.data, arguments.out, arguments.sets, arguments.recipes, *options)
