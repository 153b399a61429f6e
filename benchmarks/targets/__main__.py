"""Does the default help a model of masks, boxes or keypoints? `python benchmarks/targets DATA OUT.jsonl`.

DATA holds the folders `camvid`, `bccd` and `face-keypoints`. Each run takes one core, and adds a line to OUT;
those that are there already are not run again. It needs `pip install '.[benchmark]'`.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

import cv2
import torch
from problems import PROBLEMS
from training import train_and_score


def finished(out: Path) -> list[dict]:
    return list(map(json.loads, out.read_text().splitlines())) if out.exists() else []


def print_table(runs: list[dict]) -> None:
    scores = defaultdict(list)
    for run in runs:
        scores[run["task"], run["split"], run["epochs"], run["augment"]].append(run["score"])
    for (task, split, epochs, augment), own in sorted(scores.items()):
        spread = f"± {statistics.stdev(own):.2f}" if len(own) > 1 else ""
        figure = f"{PROBLEMS[task].metric} {statistics.mean(own):.2f} {spread}"
        print(f"{task:13}{split:9}{epochs:4} epochs  {augment:26}{figure:20}{len(own)} seeds")


if __name__ == "__main__":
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
    given = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    for task in given.tasks:
        problem = PROBLEMS[task](given.data, given.held_out)
        for seed in given.seeds:
            for augment in given.augment:
                split = "held-out" if given.held_out else "test"
                run = {
                    "task": task,
                    "split": split,
                    "epochs": given.epochs,
                    "augment": Path(augment).stem,
                    "seed": seed,
                }
                if not any(run.items() <= done.items() for done in finished(given.out)):
                    start = time.process_time()
                    score = train_and_score(
                        problem, task if augment == "nose" else augment, given.epochs, seed
                    )
                    with given.out.open("a") as file:
                        print(
                            json.dumps(
                                run
                                | {"score": round(score, 3), "seconds": round(time.process_time() - start)}
                            ),
                            file=file,
                        )
    print_table(finished(given.out))
