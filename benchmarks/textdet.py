"""Print the text detection results of docs/results.md that no single `nose` command prints.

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

ICDAR_2015_SIZE = Size(1280, 720)
TIMING_ROUNDS = 7


def time_python(*arguments: str | Path) -> float:
    """Return the seconds that a new Python process with these arguments takes."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def print_scoring_time(labels: Path, predictions: Path) -> None:
    """Time `nose eval icdar` beside the floor for any such scorer: importing the libraries that it needs."""
    command = ("-m", "nose_core", "eval", "icdar", "--gt", labels, "--pred", predictions)
    scoring_times = []
    import_times = []
    for _ in range(TIMING_ROUNDS):
        scoring_times.append(time_python(*command))
        import_times.append(time_python("-c", "import numpy, shapely"))
    scoring = statistics.median(scoring_times)
    floor = statistics.median(import_times)
    print(
        f"scoring: {scoring:.2f} s, {scoring / floor:.1f} times importing NumPy and Shapely ({floor:.2f} s)"
    )


def print_round_trip_score(labels: Path) -> None:
    """Encode the labels as EAST's target maps, decode those, and score the boxes that come back."""
    images = list(read_labels(labels).images.values())
    detections = []
    for image in images:
        maps = encode(image.quads, image.ignore, ICDAR_2015_SIZE, DataSettings().smallest_text)
        quads, confidences = decode(maps.score.astype(float), maps.geometry, DetectSettings())
        detections.append(as_submitted(quads, confidences))
    print(f"labels to maps and back: {score_icdar(images, detections)}")


def print_e_score_correlation(run: Path) -> None:
    """Print how closely E-Score follows F1 over a run's epochs."""
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    e_scores = [epoch["e_score"] for epoch in epochs]
    f1_scores = [epoch["f1"] for epoch in epochs]
    half = len(epochs) // 2
    overall = statistics.correlation(e_scores, f1_scores)
    late = statistics.correlation(e_scores[half:], f1_scores[half:])
    print(f"{run}: E-Score and F1 correlate at r = {overall:.2f}, and {late:.2f} over the last half")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scoring", type=Path, help="holds ic15-test-gt.zip and submissions/east-b.zip")
    parser.add_argument("runs", type=Path, nargs="*")
    args = parser.parse_args()
    if args.scoring:
        labels = args.scoring / "ic15-test-gt.zip"
        print_scoring_time(labels, args.scoring / "submissions" / "east-b.zip")
        print_round_trip_score(labels)
    for run in args.runs:
        print_e_score_correlation(run)


if __name__ == "__main__":
    main()
