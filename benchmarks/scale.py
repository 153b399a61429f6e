"""Time and memory of each task's data, from its usual size to ten times that. It needs Linux.

The network is left out: what a step costs it does not depend on the size of the set.

python benchmarks/scale.py DATA [TASK...]
"""

import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from nose_core import Augment, NoseError
from nose_core.base.console import console, print_table
from nose_core.base.entry_points import find_task
from nose_core.data.labelled import LabelledImages
from nose_core.recipe import load_recipe
from nose_core.task import Job
from nose_core.training.batches import Epochs, load_batches

SETS = {"classification": "cifar", "face": "faces-train", "textdet": "icdar2015"}


class Cost(NamedTuple):
    samples: int
    opening: float  # seconds of CPU time, over all threads
    again: float
    epoch: float
    before: float  # MiB in use before the set is opened: libraries and kernels
    held: float  # decoded images, which a small set keeps on purpose
    peak: float

    def row(self) -> list[str]:
        times = (
            f"{seconds:.2f} ({1e6 * seconds / self.samples:,.0f})"
            for seconds in (self.opening, self.again, self.epoch)
        )
        sizes = (self.peak, self.before, self.held, self.peak - self.before - self.held)
        return [f"{self.samples:,}", *times, *(f"{size:.0f}" for size in sizes)]


def link_copies(source: Path, target: Path, copies: int, most_in_a_folder: int | None = None) -> Path:
    """Every split of the set, with each file under that many names."""
    for folder in filter(Path.is_dir, source.rglob("*")):
        place = target / folder.relative_to(source)
        place.mkdir(parents=True, exist_ok=True)
        for file in sorted(filter(Path.is_file, folder.iterdir()))[:most_in_a_folder]:
            for copy in range(copies):
                (place / f"{file.stem}_{copy}{file.suffix}").symlink_to(file.absolute())
    return target


def run_epoch(job: Job) -> None:
    """Each sample once, in the first stage, as a run with no workers loads them."""
    augment, epochs = Augment(job.recipe), Epochs(1, job.train_size, job.recipe.train.batch_size, seed=0)
    for _, batch in load_batches(job, augment, epochs.orders(augment), workers=0):
        if isinstance(batch, NoseError):
            raise batch


def peak_memory() -> float:
    return int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def forget_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def held_memory(job: Job) -> float:
    images = {id(part.images): part.images for part in vars(job).values() if isinstance(part, LabelledImages)}
    return sum(getattr(each, "nbytes", 0) for each in images.values()) / (1 << 20)


def measure(task_name: str, warm_up: Path, data: Path) -> Cost:
    console().quiet, os.environ["NOSE_CACHE"] = True, str(data.with_name("cache"))
    task = find_task(task_name)
    settings = {"augment.schedule": "nose", "data.keep_copies": True}  # the larger sets are made of copies
    recipe = load_recipe(task.default_recipe(has_data=True), settings)
    run_epoch(task.open(recipe, warm_up, []))
    forget_peak_memory()
    before, start = peak_memory(), time.process_time()
    job = task.open(recipe, data, [])
    opened = time.process_time()
    run_epoch(job)
    epoch = time.process_time() - opened
    cost = Cost(job.train_size, opened - start, 0, epoch, before, held_memory(job), peak_memory())
    start = time.process_time()
    task.open(recipe, data, [])
    return cost._replace(again=time.process_time() - start)


def main(data: Path, task_names: list[str]) -> None:
    rows = [["task", "size", "samples", "open, s (µs each)", "again", "epoch, s (µs each)"]]
    rows[0] += ["peak, MiB", "= before", "+ held", "+ the rest"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh_process:
        for name in task_names or SETS:
            pack = SETS[name]
            for copies in (1, 10):
                with tempfile.TemporaryDirectory() as folder:
                    warm_up = link_copies(data / pack, Path(folder, "few"), copies=2, most_in_a_folder=2)
                    linked = link_copies(data / pack, Path(folder, "all"), copies)
                    cost = fresh_process.submit(measure, name, warm_up, linked).result()
                rows.append([name, f"×{copies}", *cost.row()])
    print_table(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
