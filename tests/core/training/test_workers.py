"""Loader workers in a container, when they are stuck, and when they are spawned."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import get_worker_info

from nose_core import Augment, Loader, NoseError
from nose_core.training.batches import Epochs, load_batches
from nose_core.training.sharing import SharedPickle

from helpers import start_nose
from paint import PaintJob

IN_A_CONTAINER = """
import torch
from nose_core import Augment, Loader
from nose_core.training.batches import Epochs, load_batches
from paint import PaintJob

images = torch.randint(256, (96, 3, 256, 256), dtype=torch.uint8)  # A batch is 3 MiB.
dataset = [(image, n % 2, image[0].float()) for n, image in enumerate(images)]
augment = Augment("classification", schedule="baseline", num_classes=2, size=256, seed=0, targets={2: "keep"})
alone, through_workers = (list(Loader(dataset, augment, 16, num_workers=n)) for n in (0, 2))
torch.testing.assert_close(through_workers, alone, rtol=0, atol=0)


class LargeBatches(PaintJob):
    def batch(self, indices, plans, augment):
        return {"images": images[indices].contiguous(memory_format=torch.channels_last)}


paint = Augment("paint")
for order, batch in load_batches(LargeBatches(), paint, Epochs(2, 18, 18, 0).orders(paint), workers=2):
    assert torch.equal(batch["images"], images[order.samples])
    assert batch["images"].is_contiguous(memory_format=torch.channels_last)
"""


def with_shared_memory(size, *command):
    """Return a command that runs with a /dev/shm of its own, as in a container."""
    mount = f'mount -t tmpfs -o size={size} tmpfs /dev/shm && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", *command]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits shared memory")
def test_batches_arrive_whole_though_shared_memory_is_too_small_for_them(tmp_path):
    if subprocess.run(with_shared_memory("2m", "true"), capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system")
    (tmp_path / "load.py").write_text(IN_A_CONTAINER)
    command = with_shared_memory("2m", sys.executable, tmp_path / "load.py")
    finished = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert finished.returncode == 0, finished.stderr


class LargeBatches(PaintJob):
    def batch(self, indices, plans, augment):
        return {"images": torch.zeros(1 << 22)}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems spawn their workers")
def test_a_worker_that_is_killed_with_batches_on_their_way_is_noticed(request):
    # An earlier test's DataLoader may have installed PyTorch's handler, which a run never has.
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGCHLD, handler))
    paint = Augment("paint")
    batches = load_batches(LargeBatches(), paint, Epochs(9, 18, 2, 0).orders(paint), workers=1)
    next(batches)
    time.sleep(0.5)
    workers = multiprocessing.active_children()
    for worker in workers:
        worker.kill()
    *_, (_, error) = batches
    # PyTorch's handler is restored after this test, and raises an error if a killed worker exits only then.
    for worker in workers:
        worker.join()
    assert "worker died" in str(error)


def with_a_lock(items):
    assert get_worker_info()
    return threading.Lock()


def test_a_batch_that_cannot_be_sent_is_an_error_and_not_a_wait():
    dataset = [(torch.zeros(3, 32, 32, dtype=torch.uint8), 0)] * 4
    loader = Loader(dataset, Augment("cifar10"), 2, num_workers=1, collate_fn=with_a_lock, timeout=60)
    with pytest.raises(NoseError, match=r"cannot send its batch.*lock"):
        list(loader)


STUCK_OP = """
import pathlib, time
from nose_core import register_op

@register_op("stuck", category="green")
def stuck(image, magnitude, rng):
    pathlib.Path("stuck").touch()
    time.sleep(600)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM to catch")
def test_a_run_that_waits_for_a_stuck_worker_still_saves_and_stops(tmp_path):
    (tmp_path / "mine.py").write_text(STUCK_OP)
    arguments = ("run", "--task", "paint", "--device", "cpu", "--plugin", "mine.py", "--workers", 2)
    process = start_nose(*arguments, cwd=tmp_path)
    try:
        assert any(line.startswith("epoch 3/") for line in process.stderr)  # The green stage is next.
        while not (tmp_path / "stuck").exists():
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=30)[1]
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130 and "Saved after step" in errors and "Traceback" not in errors, errors
    assert len(workers) == 2 and not any(worker.is_running() for worker in workers)


def test_spawned_processes_share_one_copy_of_a_large_array():
    value = {"pixels": np.arange(1 << 20), "labels": np.arange(5)}
    shared = SharedPickle(value)
    # `exec` needs no import, so the child does not wait for this module's.
    code = "value = shared.load(); value['pixels'][:] *= 2; value['labels'][:] *= 2"
    child = multiprocessing.get_context("spawn").Process(target=exec, args=(code, {"shared": shared}))
    child.start()
    child.join(120)
    after = shared.load()
    assert np.array_equal(after["pixels"], 2 * value["pixels"])  # The child wrote to the same memory.
    assert np.array_equal(after["labels"], value["labels"])
