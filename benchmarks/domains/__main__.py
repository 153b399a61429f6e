"""Compare `auto` with baselines from scratch, on seven real datasets or on generated ones with one cue.

It trains with `nose compare`, so the same command resumes after a stop. The tables go to standard output.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from cues import CUES, write_folders

from nose_core.comparing.metrics import paired_t_test

DATASETS = ("signs", "flowers", "steel", "scenes", "cifar", "leaves", "mri")
RECIPE = Path(__file__).with_name("from-scratch.toml")
BASELINES = ("none", "baseline", "trivial-wide")
SCHEDULES = [*BASELINES, "auto"]

# For each schedule, the accuracy of each seed, in %.
Accuracies = dict[str, np.ndarray]


def compare(data: Path, schedules: list[str], out: Path, options: list[str]) -> Accuracies:
    """Train each schedule with `nose compare`, which also gets `options`."""
    command = [sys.executable, "-m", "nose_core", "compare", "--task", "classification", "--json"]
    command += ["--data", str(data), "--recipe", str(RECIPE)]
    command += ["--augment", ",".join(schedules), "--out", str(out), *options]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    results = json.loads(output)["schedules"]
    return {name: 100 * np.array(results[name]["metrics"]["accuracy"]["values"]) for name in schedules}


def format_row(title: str, accuracies: Accuracies) -> str:
    """Return a Markdown row: each schedule's mean accuracy, and the lead of `auto` over the best baseline."""
    best_baseline = max(BASELINES, key=lambda name: accuracies[name].mean())
    lead = paired_t_test(accuracies["auto"].tolist(), accuracies[best_baseline].tolist())
    standard_error = lead["standard_error"] or np.nan
    means = " | ".join(f"{accuracies[name].mean():.1f}" for name in SCHEDULES)
    return f"| {title} | {means} | {lead['difference']:+.1f} ± {standard_error:.1f} |"


def compare_on_real_datasets(data: Path, out: Path, datasets: list[str], options: list[str]) -> None:
    """Print a table with a row for each dataset, and one for their mean."""
    rows: dict[str, Accuracies] = {}
    for dataset in datasets:
        rows[f"`{dataset}`"] = compare(data / dataset, SCHEDULES, out / dataset, options)

    mean: Accuracies = {}
    for schedule in SCHEDULES:
        mean[schedule] = np.mean([accuracies[schedule] for accuracies in rows.values()], axis=0)

    print("| | `none` | `baseline` | `trivial-wide` | `auto` | `auto` − the best |")
    print("|---|---|---|---|---|---|")
    for title, accuracies in rows.items():
        print(format_row(title, accuracies))
    print(format_row("The mean", mean))


def compare_on_cues(out: Path, options: list[str]) -> None:
    """Print a table with a row for each generated dataset."""
    print("| The classes differ by | `baseline` | `auto` |")
    print("|---|---|---|")
    for cue in CUES:
        data = write_folders(cue, out / "cues" / cue)
        accuracies = compare(data, ["baseline", "auto"], out / cue, options)
        baseline = accuracies["baseline"].mean()
        auto = accuracies["auto"].mean()
        print(f"| {cue} | {baseline:.1f} | {auto:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder with each set's class folders, in SET/train and SET/test"
    )
    parser.add_argument("out", type=Path, help="where the runs go")
    parser.add_argument("--sets", nargs="+", default=DATASETS)
    parser.add_argument("--cues", action="store_true", help="the generated sets, in place of the real ones")
    parser.add_argument("--seeds", default="3")
    parser.add_argument("--jobs", default="2")
    args = parser.parse_args()
    options = ["--seeds", args.seeds, "--jobs", args.jobs]
    if args.cues:
        compare_on_cues(args.out, options)
    else:
        compare_on_real_datasets(args.data, args.out, args.sets, options)


if __name__ == "__main__":
    main()
