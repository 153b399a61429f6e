"""What `--from`, `--time` and `train.balance` do for test accuracy. The same command goes on after a stop."""

import argparse
import csv
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

SEEDS = range(3)
FROM_SCRATCH, FINE_TUNED = (
    Path(__file__).with_name("domains") / f"{name}.toml" for name in ("from-scratch", "fine-tuned")
)


def train(out: Path, data: Path, *options: object) -> dict:
    """The run's summary."""
    if not (out / "summary.json").exists():
        command = ["run", "--task", "classification", "--data", data, "--out", out, "--resume", *options]
        subprocess.run([sys.executable, "-m", "nose_core", *map(str, command)], check=True)
    return json.loads((out / "summary.json").read_text())


def subset(data: Path, out: Path, kept: Callable[[int, str], int | None]) -> Path:
    """Links to so many images of each class, by its number and the split."""
    for split in ("train", "test") if not out.exists() else ():
        for number, folder in enumerate(sorted((data / split).iterdir())):
            for file in sorted(folder.iterdir())[: kept(number, split)]:
                (out / split / folder.name).mkdir(parents=True, exist_ok=True)
                (out / split / folder.name / file.name).symlink_to(file.resolve())
    return out


def report(title: str, runs: list[dict], metric: str = "accuracy") -> None:
    values = [100 * run["metrics"][metric] for run in runs]
    print(f"{title}: {metric} {np.mean(values):.1f} ± {np.std(values):.1f}", np.round(values, 1))


def starting(data: Path, out: Path) -> None:
    twelve = subset(data / "flowers", out / "twelve", lambda number, _: None if number < 12 else 0)
    train(out / "earlier", twelve, "--recipe", FINE_TUNED)
    for name, more in {"fresh": (), "from": ("--from", out / "earlier")}.items():
        options = "--recipe", FINE_TUNED, "--epochs", 3, *more
        report(
            name,
            [train(out / f"{name}-{seed}", data / "flowers", *options, "--seed", seed) for seed in SEEDS],
        )


def deadline(data: Path, out: Path) -> None:
    options, began = (data / "cifar", "--recipe", FROM_SCRATCH), time.monotonic()
    timed = train(out / "timed", *options, "--time", "2m")
    report(f"{timed['epochs']} epochs in {time.monotonic() - began:.0f} s", [timed])
    report("given those epochs", [train(out / "untimed", *options, "--epochs", timed["epochs"])])


def unbalanced(data: Path, out: Path) -> None:
    for name, recipe, epochs in (("cifar", FROM_SCRATCH, 30), ("scenes", FINE_TUNED, 15)):
        cut = subset(
            data / name, out / name, lambda number, split: 8 if number % 2 and split == "train" else None
        )
        for balance in ("false", "true"):
            options = "--recipe", recipe, "--epochs", epochs, "--set", f"train.balance={balance}"
            runs = [train(out / f"{name}-{balance}-{seed}", cut, *options, "--seed", seed) for seed in SEEDS]
            report(f"{name}, balance {balance}", runs, "balanced_accuracy")
            recalls = [recall(out / f"{name}-{balance}-{seed}") for seed in SEEDS]
            print(f"  recall of the large classes, and of the small: {np.mean(recalls, axis=0).round(1)}")


def recall(run: Path) -> list[float]:
    with (run / "results.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    classes = sorted({row["label"] for row in rows})
    each = [100 * np.mean([int(row["correct"]) for row in rows if row["label"] == name]) for name in classes]
    return [np.mean(each[::2]), np.mean(each[1::2])]


EXPERIMENTS = {each.__name__: each for each in (starting, deadline, unbalanced)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("experiment", choices=EXPERIMENTS)
parser.add_argument(
    "data", type=Path, help="a folder with SET/train and SET/test for flowers, scenes and cifar"
)
parser.add_argument("out", type=Path, help="where the runs go")
arguments = parser.parse_args()
EXPERIMENTS[arguments.experiment](arguments.data, arguments.out / arguments.experiment)
