"""`kill_often.py KILLS ARGUMENT...` runs nose into `whole`, then into `killed-N` with that many kills.

Each try is a fork of this process, so that none pays to import PyTorch again.
"""

import random
import sys
import time
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

from nose_core.cli import main


def run(folder):
    with suppress(SystemExit):
        main([*sys.argv[2:], folder])


run("warm-up")
start = time.monotonic()
run("whole")
length, delays, kills, folders = time.monotonic() - start, random.Random(0), 0, 0
while kills < int(sys.argv[1]):
    process = get_context("fork").Process(target=run, args=[f"killed-{folders}"])
    process.start()
    process.join(delays.uniform(0, length * (1 if kills % 4 == 3 else 0.3)))
    process.kill()
    process.join()
    if Path(f"killed-{folders}", "summary.json").exists():
        folders += 1
    else:
        kills += 1
run(f"killed-{folders}")
