"""Opening CIFAR-10's 14,000 PNGs: listing them, checking them, telling copies, and holding them in memory."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from timing import print_rates, seconds_each
from torchvision.datasets import ImageFolder

from nose_core.base.console import console
from nose_core.base.entry_points import find_task
from nose_core.recipe import load_recipe


def main(data: Path) -> None:
    task, recipe, folder = find_task("classification"), load_recipe("classification"), data / "cifar"
    console().quiet = True

    def first_time() -> object:
        shutil.rmtree(cache, ignore_errors=True)
        return task.open(recipe, folder, [])

    def with_torchvision() -> list[np.ndarray]:
        return [np.array(image) for split in ("train", "test") for image, _ in ImageFolder(folder / split)]

    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NOSE_CACHE=cache):
        rivals = {
            "nose": first_time,
            "nose, a second time": lambda: task.open(recipe, folder, []),
            "reading an ImageFolder, no more": with_torchvision,
        }
        print_rates("Opening a set of small PNGs", seconds_each(rivals, rounds=5), len(with_torchvision()))
