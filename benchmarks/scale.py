"""Measure the time and memory that each task's data takes, at its usual size and ten times that. Needs Linux.

The network is left out, since the cost of its step does not depend on the size of the dataset.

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

DATASET_BY_TASK = {"classification": "cifar", "face": "faces-train", "textdet": "icdar2015"}
HEADER = [
    "task",
    "size",
    "samples",
    "open, s (µs each)",
    "again",
    "epoch, s (µs each)",
    "peak, MiB",
    "= before",
    "+ held",
    "+ the rest",
]


class Cost(NamedTuple):
    """What one dataset costs. Times are CPU time, summed over all threads."""

    samples: int
    open_seconds: float
    reopen_seconds: float
    epoch_seconds: float
    baseline_mib: float  # in use before the dataset is opened: libraries and kernels
    cached_mib: float  # decoded images, which a small dataset keeps on purpose
    peak_mib: float

    def format_cells(self) -> list[str]:
        """Return the table's cells, from "samples" on."""
        cells = [f"{self.samples:,}"]
        for seconds in (self.open_seconds, self.reopen_seconds, self.epoch_seconds):
            cells.append(f"{seconds:.2f} ({1e6 * seconds / self.samples:,.0f})")
        other_mib = self.peak_mib - self.baseline_mib - self.cached_mib
        for mib in (self.peak_mib, self.baseline_mib, self.cached_mib, other_mib):
            cells.append(f"{mib:.0f}")
        return cells


def link_dataset(source: Path, target: Path, repeats: int, max_per_folder: int | None = None) -> Path:
    """Mirror a dataset's folders in `target`, with `repeats` links to each file."""
    for folder in filter(Path.is_dir, source.rglob("*")):
        linked_folder = target / folder.relative_to(source)
        linked_folder.mkdir(parents=True, exist_ok=True)
        files = sorted(filter(Path.is_file, folder.iterdir()))
        for file in files[:max_per_folder]:
            for repeat in range(repeats):
                (linked_folder / f"{file.stem}_{repeat}{file.suffix}").symlink_to(file.absolute())
    return target


def run_epoch(job: Job) -> None:
    """Load each sample once, in the first stage, as a run with no workers does."""
    augment = Augment(job.recipe)
    epochs = Epochs(count=1, samples=job.train_size, batch_size=job.recipe.train.batch_size, seed=0)
    for _, batch in load_batches(job, augment, epochs.orders(augment), workers=0):
        if isinstance(batch, NoseError):
            raise batch


def peak_memory_mib() -> float:
    """Return the most memory that this process has used since `reset_peak_memory`."""
    status = Path("/proc/self/status").read_text()
    [kib] = re.findall(r"VmHWM:\s+(\d+) kB", status)
    return int(kib) / 1024


def reset_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")  # Linux's code for resetting the peak resident size.


def cached_images_mib(job: Job) -> float:
    """Return the size of the decoded images that a job keeps in memory."""
    splits = [value for value in vars(job).values() if isinstance(value, LabelledImages)]
    # Splits may share one store of images. A store that reads from files has no `nbytes`.
    bytes_by_store = {id(split.images): getattr(split.images, "nbytes", 0) for split in splits}
    return sum(bytes_by_store.values()) / (1 << 20)


def measure(task_name: str, warm_up_data: Path, data: Path) -> Cost:
    """Open a dataset, load an epoch, and open it again. Call this in a fresh process."""
    console().quiet = True
    os.environ["NOSE_CACHE"] = str(data.with_name("cache"))
    task = find_task(task_name)
    # The larger datasets are made of duplicates, which must not be dropped.
    settings = {"augment.schedule": "nose", "data.keep_copies": True}
    recipe = load_recipe(task.default_recipe(has_data=True), settings)

    run_epoch(task.open(recipe, warm_up_data, []))
    reset_peak_memory()
    baseline_mib = peak_memory_mib()

    start = time.process_time()
    job = task.open(recipe, data, [])
    open_seconds = time.process_time() - start

    start = time.process_time()
    run_epoch(job)
    epoch_seconds = time.process_time() - start
    cached_mib = cached_images_mib(job)
    peak_mib = peak_memory_mib()

    start = time.process_time()
    task.open(recipe, data, [])
    reopen_seconds = time.process_time() - start
    return Cost(
        samples=job.train_size,
        open_seconds=open_seconds,
        reopen_seconds=reopen_seconds,
        epoch_seconds=epoch_seconds,
        baseline_mib=baseline_mib,
        cached_mib=cached_mib,
        peak_mib=peak_mib,
    )


def main(data: Path, task_names: list[str]) -> None:
    rows = [HEADER]
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh_process:
        for task_name in task_names or DATASET_BY_TASK:
            source = data / DATASET_BY_TASK[task_name]
            for repeats in (1, 10):
                with tempfile.TemporaryDirectory() as folder:
                    warm_up_data = link_dataset(source, Path(folder, "few"), repeats=2, max_per_folder=2)
                    linked_data = link_dataset(source, Path(folder, "all"), repeats)
                    cost = fresh_process.submit(measure, task_name, warm_up_data, linked_data).result()
                rows.append([task_name, f"×{repeats}", *cost.format_cells()])
    print_table(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
