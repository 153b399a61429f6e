"""Measure whether the default recipes help a model of masks, boxes or keypoints.

python benchmarks/targets DATA OUT.jsonl

DATA holds the folders `camvid`, `bccd` and `face-keypoints`. Each run takes one core, and adds a line to OUT.
Runs that are there already are skipped. It needs `pip install '.[benchmark]'`.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import TypedDict

import cv2
import torch
from problems import PROBLEMS, Problem
from training import evaluate, train


class Run(TypedDict):
    """The settings that identify a run."""

    task: str
    split: str
    epochs: int
    augment: str
    seed: int


class Result(Run):
    """A line of OUT."""

    score: float
    seconds: int


def read_results(out: Path) -> list[Result]:
    if not out.exists():
        return []
    return [json.loads(line) for line in out.read_text().splitlines()]


def is_finished(run: Run, out: Path) -> bool:
    """Return whether a line of `out` has all of the run's settings."""
    return any(run.items() <= result.items() for result in read_results(out))


def measure(run: Run, problem: Problem, augmentation: str, out: Path) -> None:
    """Train and score one run, and append its result to `out`."""
    start = time.process_time()
    network = train(problem, augmentation, run["epochs"], run["seed"])
    score = evaluate(network, problem)
    result: Result = {**run, "score": round(score, 3), "seconds": round(time.process_time() - start)}
    with out.open("a") as file:
        print(json.dumps(result), file=file)


def print_table(results: list[Result]) -> None:
    """Print the mean and standard deviation of each setting's scores, over its seeds."""
    scores_by_setting = defaultdict(list)
    for result in results:
        setting = (result["task"], result["split"], result["epochs"], result["augment"])
        scores_by_setting[setting].append(result["score"])
    for (task, split, epochs, augment), scores in sorted(scores_by_setting.items()):
        spread = f"± {statistics.stdev(scores):.2f}" if len(scores) > 1 else ""
        summary = f"{PROBLEMS[task].metric} {statistics.mean(scores):.2f} {spread}"
        print(f"{task:13}{split:9}{epochs:4} epochs  {augment:26}{summary:20}{len(scores)} seeds")


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="*", default=list(PROBLEMS), choices=list(PROBLEMS))
    parser.add_argument(
        "--augment",
        nargs="+",
        default=["none", "albumentations-affine", "albumentations-crop", "nose"],
        help="or a recipe's file",
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument(
        "--held-out", action="store_true", help="score on training images, to choose settings"
    )
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    split = "held-out" if args.held_out else "test"
    for task in args.tasks:
        problem = PROBLEMS[task](args.data, held_out=args.held_out)
        for seed, augment in product(args.seeds, args.augment):
            run = Run(task=task, split=split, epochs=args.epochs, augment=Path(augment).stem, seed=seed)
            if not is_finished(run, args.out):
                # "nose" stands for the task's default recipe, which has the task's name.
                augmentation = task if augment == "nose" else augment
                measure(run, problem, augmentation, args.out)
    print_table(read_results(args.out))


if __name__ == "__main__":
    main()
