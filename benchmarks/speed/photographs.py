"""From 24-megapixel JPEGs to batches at 64 px. Each is a mosaic of 120 real photographs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from loaders import decode, epoch_of
from timing import print_rates, seconds_each
from torchvision.datasets import ImageFolder

from nose_core import Augment, Loader
from nose_core.base.entry_points import find_task
from nose_core.recipe import load_recipe

SIDE, BATCH_SIZE, FILES = 64, 32, 36  # of which 4 are held out


def write_photographs(data: Path, folder: Path) -> list[str]:
    tiles = [
        cv2.resize(cv2.imread(str(file)), (500, 400)) for file in sorted((data / "photos").glob("*.JPEG"))
    ]
    files = [folder / "ab"[number % 2] / f"{number}.jpg" for number in range(FILES)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        chosen = np.random.default_rng(number).integers(len(tiles), size=(10, 12))
        mosaic = np.vstack([np.hstack([tiles[tile] for tile in row]) for row in chosen])
        cv2.imwrite(str(file), mosaic, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return list(map(str, files))


def epoch_of_a_run(folder: Path) -> Callable[[], object]:
    recipe = load_recipe("classification", {"augment.size": SIDE, "augment.schedule": "nose"})
    job, steps = find_task("classification").open(recipe, folder, []), count()
    augment, indices = Augment(job.recipe), range(BATCH_SIZE)
    return lambda: job.batch(indices, augment.draw(BATCH_SIZE, epoch=0, step=next(steps)), augment)


def peak_of_a_run(folder: Path) -> float:
    """In GB, of a whole `nose run` that has not seen these files."""
    command = [sys.executable, "-m", "nose_core", "run", "--task", "classification", "--data", str(folder)]
    command += ["--image-size", str(SIDE), "--batch-size", str(BATCH_SIZE), "--epochs", "3"]
    # A small process starts it, since a child's peak starts at its parent's.
    measuring = (
        "import os, sys; _, code, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)"
    )
    measuring += "; print(used.ru_maxrss); sys.exit(code != 0)"
    command = [sys.executable, "-c", measuring, *command, "--out", str(folder.with_name("run"))]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) * 1024 / 1e9


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary, patch.dict(os.environ, NOSE_CACHE="off"):
        files = write_photographs(data, folder := Path(temporary, "photographs"))
        with patch("nose_core.data.checker._MAX_BYTES_IN_MEMORY", 0):
            from_files = epoch_of_a_run(folder)
        augment = Augment("classification", epochs=200, num_classes=2, size=SIDE, schedule="nose")
        rivals = {
            "nose run": epoch_of_a_run(folder),
            "nose run, if too many to keep": from_files,
            "a Loader of an ImageFolder": epoch_of(
                Loader(ImageFolder(folder), augment, BATCH_SIZE, sampler=range(BATCH_SIZE))
            ),
            "decoding in full, no more": lambda: [len(decode(file)) for file in files[:BATCH_SIZE]],
        }
        megabytes = np.mean([Path(file).stat().st_size for file in files]) / 1e6
        title = f"24-megapixel JPEGs of {megabytes:.1f} MB to {SIDE} px, one thread"
        print_rates(title, seconds_each(rivals, rounds=3), BATCH_SIZE, ours="nose run")
        print(f"A run with batches of {BATCH_SIZE} peaks at {peak_of_a_run(folder):.2f} GB.")
