"""The speed of opening CIFAR-10's 14,000 PNGs: listing, checking, finding duplicates, and caching them."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from timing import print_rates, time_by_turns
from torchvision.datasets import ImageFolder

from nose_core.base.console import console
from nose_core.base.entry_points import find_task
from nose_core.recipe import load_recipe


def read_with_torchvision(folder: Path) -> list[np.ndarray]:
    """Decode every training and test image."""
    images = []
    for split in ("train", "test"):
        images += [np.array(image) for image, _ in ImageFolder(folder / split)]
    return images


def main(data: Path) -> None:
    task = find_task("classification")
    recipe = load_recipe("classification")
    folder = data / "cifar"
    console().quiet = True

    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NOSE_CACHE=cache):

        def open_with_empty_cache() -> object:
            shutil.rmtree(cache, ignore_errors=True)
            return task.open(recipe, folder, [])

        candidates = {
            "nose": open_with_empty_cache,
            "nose, a second time": lambda: task.open(recipe, folder, []),
            "reading an ImageFolder, no more": lambda: read_with_torchvision(folder),
        }
        seconds = time_by_turns(candidates, rounds=5)
        print_rates("Opening a set of small PNGs", seconds, len(read_with_torchvision(folder)))
