"""Measure what `--from`, `--time` and `--balanced` do for test accuracy. Run it again to resume."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

import numpy as np

SEEDS = range(3)
FROM_SCRATCH = Path(__file__).with_name("domains") / "from-scratch.toml"
FINE_TUNED = Path(__file__).with_name("budgets") / "fine-tuned.toml"

# Takes a class's index and a split's name, and returns how many images to keep, or None for all.
ImageLimit = Callable[[int, str], int | None]


class Summary(TypedDict):
    """The part of a run's summary.json that is read here."""

    epochs: int
    metrics: dict[str, float]


def train(out: Path, data: Path, *options: object) -> Summary:
    """Run `nose run` with these options, unless it has already finished, and return its summary."""
    summary_file = out / "summary.json"
    if not summary_file.exists():
        arguments = ["run", "--task", "classification", "--data", data, "--out", out, "--resume", *options]
        subprocess.run([sys.executable, "-m", "nose_core", *map(str, arguments)], check=True)
    return json.loads(summary_file.read_text())


def link_subset(data: Path, out: Path, limit: ImageLimit) -> Path:
    """Make `out` a dataset of links to the first images of each class, unless it exists."""
    if out.exists():
        return out
    for split in ("train", "test"):
        for class_index, class_folder in enumerate(sorted((data / split).iterdir())):
            linked_folder = out / split / class_folder.name
            for file in sorted(class_folder.iterdir())[: limit(class_index, split)]:
                linked_folder.mkdir(parents=True, exist_ok=True)
                (linked_folder / file.name).symlink_to(file.resolve())
    return out


def keep_twelve_classes(class_index: int, split: str) -> int | None:
    return None if class_index < 12 else 0


def shrink_odd_classes(class_index: int, split: str) -> int | None:
    """Limit every second class to 8 training images."""
    return 8 if class_index % 2 == 1 and split == "train" else None


def report(title: str, summaries: list[Summary]) -> None:
    """Print the accuracy in %: its mean, its standard deviation, and its value in each run."""
    values = [100 * summary["metrics"]["accuracy"] for summary in summaries]
    print(f"{title}: accuracy {np.mean(values):.1f} ± {np.std(values):.1f}", np.round(values, 1))


def measure_warm_start(data: Path, out: Path) -> None:
    """Compare a fresh start with `--from` an earlier run, which knew only twelve of the classes."""
    flowers = data / "flowers"
    twelve_classes = link_subset(flowers, out / "twelve", keep_twelve_classes)
    train(out / "earlier", twelve_classes, "--recipe", FINE_TUNED)
    starts: dict[str, list[object]] = {"fresh": [], "from": ["--from", out / "earlier"]}
    for name, start_options in starts.items():
        options = ["--recipe", FINE_TUNED, "--epochs", 3, *start_options]
        summaries = [train(out / f"{name}-{seed}", flowers, *options, "--seed", seed) for seed in SEEDS]
        report(name, summaries)


def measure_deadline(data: Path, out: Path) -> None:
    """Compare a run of two minutes with one that knows the same number of epochs from the start."""
    cifar = data / "cifar"
    start = time.monotonic()
    timed = train(out / "timed", cifar, "--recipe", FROM_SCRATCH, "--time", "2m")
    report(f"{timed['epochs']} epochs in {time.monotonic() - start:.0f} s", [timed])
    untimed = train(out / "untimed", cifar, "--recipe", FROM_SCRATCH, "--epochs", timed["epochs"])
    report("given those epochs", [untimed])


def measure_balancing(data: Path, out: Path) -> None:
    """Compare ways to train and predict, on datasets in which every second class is tiny."""
    for name, recipe, epochs in (("cifar", FROM_SCRATCH, 30), ("scenes", FINE_TUNED, 15)):
        unbalanced = link_subset(data / name, out / name, shrink_odd_classes)
        class_counts = [len(list(folder.iterdir())) for folder in sorted((unbalanced / "train").iterdir())]
        for balance, flags in (("false", []), ("true", []), ("true", ["--balanced"])):
            options = ["--recipe", recipe, "--epochs", epochs, "--set", f"train.balance={balance}"]
            recalls_by_seed = []
            for seed in SEEDS:
                run = out / f"{name}-{balance}-{seed}"
                train(run, unbalanced, *options, "--seed", seed)
                recalls_by_seed.append(score_recalls(run, unbalanced, flags))
            recalls = np.mean(recalls_by_seed, axis=0)
            print(
                f"{name}, train.balance={balance} {flags}:",
                f"accuracy at the training frequencies {np.average(recalls, weights=class_counts):.1f},",
                f"balanced accuracy {recalls.mean():.1f},",
                f"recall of the large classes {recalls[::2].mean():.1f},",
                f"and of the small {recalls[1::2].mean():.1f}",
                flush=True,
            )


def score_recalls(run: Path, data: Path, flags: list[str]) -> list[float]:
    """Return each class's recall on the test split, in %, from `nose eval` with these flags."""
    command = [sys.executable, "-m", "nose_core", "eval", "classification", "--json", *flags]
    command += ["--model", str(run), "--data", str(data)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return [100 * metrics["recall"] for metrics in json.loads(output)["classes"].values()]


EXPERIMENTS = {"starting": measure_warm_start, "deadline": measure_deadline, "unbalanced": measure_balancing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument(
        "data", type=Path, help="a folder with SET/train and SET/test for flowers, scenes and cifar"
    )
    parser.add_argument("out", type=Path, help="where the runs go")
    args = parser.parse_args()
    EXPERIMENTS[args.experiment](args.data, args.out / args.experiment)


if __name__ == "__main__":
    main()
