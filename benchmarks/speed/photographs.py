"""The speed from 24-megapixel JPEGs to batches at 64 px. Each JPEG is a mosaic of 120 real photographs."""

import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from loaders import read_rgb, run_epoch
from timing import Candidate, print_rates, time_by_turns
from torchvision.datasets import ImageFolder

from nose_core import Augment, Loader
from nose_core.base.entry_points import find_task
from nose_core.recipe import load_recipe

SIDE = 64
BATCH_SIZE = 32
FILES = 36  # A run holds 4 out, which leaves one batch.
CLASSES = ("a", "b")

# Runs the command in its arguments, and prints that command's peak memory in KiB.
PRINT_PEAK_MEMORY = """
import os
import sys

pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
_, status, usage = os.wait4(pid, 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def write_mosaics(data: Path, folder: Path) -> list[str]:
    """Write 6000×4000 mosaics of the photographs into two class folders, and return their paths."""
    photos = sorted((data / "photos").glob("*.JPEG"))
    tiles = [cv2.resize(read_rgb(str(photo)), (500, 400)) for photo in photos]
    files = []
    for index in range(FILES):
        grid = np.random.default_rng(index).integers(len(tiles), size=(10, 12))
        strips = [np.hstack([tiles[tile] for tile in row]) for row in grid]
        mosaic_bgr = cv2.cvtColor(np.vstack(strips), cv2.COLOR_RGB2BGR)
        file = folder / CLASSES[index % len(CLASSES)] / f"{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(file), mosaic_bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])
        files.append(str(file))
    return files


def open_as_run(folder: Path) -> Candidate:
    """Open the folder as `nose run` does, and return a function that loads its one batch with new draws."""
    recipe = load_recipe("classification", {"augment.size": SIDE, "augment.schedule": "nose"})
    job = find_task("classification").open(recipe, folder, [])
    augment = Augment(job.recipe)
    steps = count()

    def load_batch() -> object:
        plans = augment.draw(BATCH_SIZE, epoch=0, step=next(steps))
        return job.batch(range(BATCH_SIZE), plans, augment)

    return load_batch


def measure_peak_gigabytes(folder: Path) -> float:
    """Return the peak memory of a whole `nose run` that has not seen these files."""
    run = [sys.executable, "-m", "nose_core", "run", "--task", "classification", "--data", str(folder)]
    run += ["--image-size", str(SIDE), "--batch-size", str(BATCH_SIZE), "--epochs", "3"]
    run += ["--out", str(folder.with_name("run"))]
    # A small process starts the run, since a child's peak starts at its parent's.
    finished = subprocess.run(
        [sys.executable, "-c", PRINT_PEAK_MEMORY, *run], check=True, capture_output=True
    )
    return int(finished.stdout) * 1024 / 1e9


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary, patch.dict(os.environ, NOSE_CACHE="off"):
        folder = Path(temporary, "photographs")
        files = write_mosaics(data, folder)
        with patch("nose_core.data.checker._MAX_BYTES_IN_MEMORY", 0):
            load_from_files = open_as_run(folder)
        load_from_memory = open_as_run(folder)
        augment = Augment("classification", epochs=200, num_classes=2, size=SIDE, schedule="nose")
        loader = Loader(ImageFolder(folder), augment, BATCH_SIZE, sampler=range(BATCH_SIZE))
        candidates = {
            "nose run": load_from_memory,
            "nose run, if too many to keep": load_from_files,
            "a Loader of an ImageFolder": lambda: run_epoch(loader),
            "decoding in full, no more": lambda: [len(read_rgb(file)) for file in files[:BATCH_SIZE]],
        }
        megabytes = np.mean([Path(file).stat().st_size for file in files]) / 1e6
        title = f"24-megapixel JPEGs of {megabytes:.1f} MB to {SIDE} px, one thread"
        print_rates(title, time_by_turns(candidates, rounds=3), BATCH_SIZE, ours="nose run")
        print(f"A run with batches of {BATCH_SIZE} peaks at {measure_peak_gigabytes(folder):.2f} GB.")
