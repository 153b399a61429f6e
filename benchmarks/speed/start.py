"""Start-up times: of the command line, and of the kernels with and without Numba's cache."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import time_by_turns

USE_EVERY_KERNEL = """
import time

import numpy as np
import torch

from nose_core import Augment
from nose_core.recipe import load_recipe
from nose_tasks.textdet.east.decode import decode
from nose_tasks.textdet.east.targets import encode

start = time.perf_counter()
Augment("cifar10")(torch.zeros(64, 3, 32, 32).byte(), [0] * 64, epoch=0, step=0)
batch_seconds = time.perf_counter() - start

start = time.perf_counter()
augment = Augment("textdet")
image = np.zeros((99, 99, 3), "uint8")
for index in range(100):
    sample = augment(image, polygons=[[(9, 9), (80, 9), (80, 40), (9, 40)]], epoch=0, index=index)
    maps = encode(sample.polygons, sample.ignore, sample.size, smallest_text=6)
    decode(maps.score.astype("float32"), maps.geometry, load_recipe("textdet").detect)
text_seconds = time.perf_counter() - start

print(f"the first batch {batch_seconds:.1f} s, then 100 text samples {text_seconds:.1f} s")
"""


def run_python_quietly(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


def main(data: Path) -> None:
    print()
    candidates = {
        "nose --help": lambda: run_python_quietly("-m", "nose_core", "--help"),
        "importing Typer": lambda: run_python_quietly("-c", "import typer"),
    }
    for name, seconds in time_by_turns(candidates).items():
        print(f"{name:34}{seconds:9.2f} s")

    with TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for state in ("empty", "filled"):
            print(f"With the kernel cache {state}: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", USE_EVERY_KERNEL], env=environment, check=True)
