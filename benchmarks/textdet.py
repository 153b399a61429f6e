"""The text detection figures of docs/results.md that no single `nose` command prints.

python benchmarks/textdet.py --scoring DIR RUN...
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from nose_core.base.sample import Size
from nose_tasks.textdet.east.decode import decode
from nose_tasks.textdet.east.targets import encode
from nose_tasks.textdet.icdar import read_labels, score_icdar
from nose_tasks.textdet.icdar.results import as_submitted
from nose_tasks.textdet.recipe import DataSettings, DetectSettings


def seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def scoring_time(labels: Path, results: Path) -> str:
    """Beside the floor for any scorer built on these libraries: starting Python and importing them."""
    command = ("-m", "nose_core", "eval", "icdar", "--gt", labels, "--pred", results)
    pairs = [(seconds(*command), seconds("-c", "import numpy, shapely")) for _ in range(7)]
    ours, floor = map(statistics.median, zip(*pairs, strict=True))
    return f"scoring: {ours:.2f} s, {ours / floor:.1f} times importing NumPy and Shapely ({floor:.2f} s)"


def round_trip(labels: Path) -> str:
    images = list(read_labels(labels).images.values())
    maps = (encode(each.quads, each.ignore, Size(1280, 720), DataSettings().smallest_text) for each in images)
    found = [
        as_submitted(*decode(each.score.astype(float), each.geometry, DetectSettings())) for each in maps
    ]
    return f"labels to maps and back: {score_icdar(images, found)}"


def e_score_against_f1(run: Path) -> str:
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    e_scores, f1s = ([epoch[name] for epoch in epochs] for name in ("e_score", "f1"))
    half = len(epochs) // 2
    whole, late = (statistics.correlation(e_scores[start:], f1s[start:]) for start in (0, half))
    return f"{run}: E-Score and F1 correlate at r = {whole:.2f}, and {late:.2f} over the last half"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scoring", type=Path, help="holds ic15-test-gt.zip and submissions/east-b.zip")
    parser.add_argument("runs", type=Path, nargs="*")
    options = parser.parse_args()
    if options.scoring:
        print(
            scoring_time(options.scoring / "ic15-test-gt.zip", options.scoring / "submissions" / "east-b.zip")
        )
        print(round_trip(options.scoring / "ic15-test-gt.zip"))
    for run in options.runs:
        print(e_score_against_f1(run))
