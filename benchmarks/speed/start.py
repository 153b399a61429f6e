"""How long it takes to get going."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import seconds_each

EVERY_KERNEL = """
import numpy as np, torch, time
from nose_core import Augment
from nose_core.recipe import load_recipe
from nose_tasks.textdet.east.decode import decode
from nose_tasks.textdet.east.targets import encode

start = time.perf_counter()
Augment("cifar10")(torch.zeros(64, 3, 32, 32).byte(), [0] * 64, epoch=0, step=0)
first, text, image = time.perf_counter(), Augment("textdet"), np.zeros((99, 99, 3), "uint8")
for index in range(100):
    sample = text(image, polygons=[[(9, 9), (80, 9), (80, 40), (9, 40)]], epoch=0, index=index)
    maps = encode(sample.polygons, sample.ignore, sample.size, 6)
    decode(maps.score.astype("float32"), maps.geometry, load_recipe("textdet").detect)
print(f"the first batch {first - start:.1f} s, then 100 text samples {time.perf_counter() - first:.1f} s")
"""


def main(data: Path) -> None:
    commands = {"nose --help": ["-m", "nose_core", "--help"], "importing Typer": ["-c", "import typer"]}
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    print()
    for name, taken in seconds_each(
        {name: partial(run, [sys.executable, *rest]) for name, rest in commands.items()}
    ).items():
        print(f"{name:34}{taken:9.2f} s")
    with TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            print(f"With the kernel cache {state}: ", end="", flush=True)
            subprocess.run(
                [sys.executable, "-c", EVERY_KERNEL], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
            )
