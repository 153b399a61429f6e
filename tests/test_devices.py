"""What goes wrong with GPUs, as far as it can be shown without one."""

import json
import os
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file
from torch import nn
from torch.utils import backend_registration

from nose_core import NoseError
from nose_core.base import device_choice
from nose_core.recipe import TrainSettings
from nose_core.task import Job
from nose_core.task.labelled_job import LabelledJob
from nose_core.training import distributed, optimizer, validation
from nose_core.training.distributed import World
from nose_core.training.interrupts import StopRequest
from nose_tasks.classification.job import ClassificationJob

from helpers import ROOT, image_bytes, noise, torchrun, write_files
from paint import PaintJob

RUN = ("run", "--task", "paint")
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040).\nPlease update it."


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend") or torch.cuda.is_available(),
    reason="this torch cannot pretend to have a device, or has a real one",
)
def test_training_and_the_batch_call_on_a_pretend_device():
    folder = Path(__file__).with_name("pretend_device")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", folder / "checks.py"]
    variables = os.environ | {"PYTHONPATH": str(folder)}
    finished = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout


@pytest.fixture
def broken_gpu(monkeypatch):
    real_ones = torch.ones

    def ones(*sizes, device=None, **options):
        if str(device).startswith("cuda"):
            raise RuntimeError(OLD_DRIVER)
        return real_ones(*sizes, device=device, **options)

    monkeypatch.setattr(device_choice, "_device_count", lambda kind: int(kind == "cuda"))
    monkeypatch.setattr(torch, "ones", ones)


def test_a_gpu_that_does_not_work_gives_way_to_the_cpu_unless_it_was_asked_for(broken_gpu, nose, monkeypatch):
    fallen_back = nose(*RUN, "--epochs", 1)
    assert fallen_back.code == 0 and "on cpu" in fallen_back.err
    assert "using the CPU, because PyTorch cannot use cuda:0: The NVIDIA driver" in fallen_back.err
    refused = nose(*RUN, "--device", "cuda")
    assert refused.code == 1 and "too old (found version 12040). Fix that, or use --device cpu" in refused.err
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(NoseError, match="too old"):
        device_choice.pick_device("auto")


def test_mps_needs_a_recent_torch(monkeypatch):
    monkeypatch.setattr(device_choice, "_device_count", lambda kind: int(kind == "mps"))
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.7.1"))
    assert device_choice.pick_device("auto").type == "cpu"
    with pytest.raises(NoseError, match=r"before torch 2\.8"):
        device_choice.pick_device("mps")


def with_memory_for(most_images, monkeypatch):
    """Make the paint task run out of memory after its forward pass, and use no batch norm or dropout."""
    losses = PaintJob.losses

    def limited(job, model, batch):
        terms = losses(job, model, batch)
        if len(batch["images"]) > most_images:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        return terms

    monkeypatch.setattr(PaintJob, "losses", limited)
    monkeypatch.setattr(
        PaintJob, "build_model", lambda job, fresh: nn.Sequential(nn.Flatten(), nn.Linear(192, 1))
    )


def test_a_batch_that_does_not_fit_is_split_and_trains_the_same_weights(nose, monkeypatch):
    # Parts of 3, 2, 2 and 2 images, which must be weighted by their sizes.
    arguments = (*RUN, "--device", "cpu", "--batch-size", 9, "--set", "train.optimizer=sgd", "--out")
    with_memory_for(9, monkeypatch)
    assert "parts" not in nose(*arguments, "whole").err
    with_memory_for(3, monkeypatch)
    assert "added up over 4 parts" in nose(*arguments, "split").err
    torch.testing.assert_close(load_file("split/model.safetensors"), load_file("whole/model.safetensors"))
    last_losses = [
        json.loads(Path(run, "metrics.jsonl").read_text().splitlines()[-1])["loss"]
        for run in ("split", "whole")
    ]
    assert last_losses[0] == pytest.approx(last_losses[1], rel=1e-4)


def test_if_not_even_two_images_fit_it_says_so_and_can_be_resumed(nose, monkeypatch):
    with monkeypatch.context() as small_card:
        with_memory_for(1, small_card)
        failed = nose(*RUN, "--device", "cpu", "--out", "run")
    assert failed.code == 1 and "error: the GPU ran out of memory" in failed.err and "2.00 GiB" in failed.err
    assert nose(*RUN, "--device", "cpu", "--out", "run", "--resume").code == 0


TWO_PROCESSES = """
import gc, pathlib, torch
from torch import nn
from nose_core.cli import main
from nose_core.recipe import TrainSettings
from nose_core.training import run
from nose_core.training.distributed import World
from nose_core.training.gradients import GradientAccumulator
from nose_core.training.loop import Trainer
from nose_core.training.optimizer import Optimizer


class Job:
    def losses(self, model, batch):
        if len(batch["x"]) > self.most_images:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        return {"error": model(batch["x"]).square().mean()}


def check_that_one_process_may_split_its_batch(world):
    torch.manual_seed(0)
    model, inputs, job = nn.Linear(3, 1), torch.randn(16, 3), Job()
    [expected] = torch.autograd.grad(model(inputs).square().mean(), model.weight)
    job.most_images = (8, 2)[world.rank]
    accumulator = GradientAccumulator(job, model, Optimizer(model, TrainSettings(), world.device), world)
    batch = {"x": inputs[world.rank :: 2]}
    accumulator.rehearse(batch)
    for seed in range(2):
        accumulator.compute(batch, seed)
        torch.testing.assert_close(model.weight.grad, expected)
    assert accumulator.parts == (1, 4)[world.rank]


exchanges = []
any_of_each, next_batch, train = World.any_of_each, Trainer._next_batch, run.Run.train


def counted_next_batch(*arguments):
    before = len(exchanges)
    batch = next_batch(*arguments)
    assert len(exchanges) == before + 1
    return batch


def check_and_train(self, world, **options):
    check_that_one_process_may_split_its_batch(world)
    train(self, world, **options)


World.any_of_each = lambda world, conditions: exchanges.append(1) or any_of_each(world, conditions)
Trainer._next_batch = counted_next_batch
run.Run.train = check_and_train
gc.disable()
try:
    main(["run", "--task", "paint", "--device", "cpu", "--epochs", "2", "--out", "run"])
except SystemExit as stop:
    assert not stop.code

# A thread of Gloo that outlived the run could abort the process as Python shuts down.
threads = [file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")]
assert threads and not [name for name in threads if "gloo" in name], threads
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names from /proc")
def test_processes_split_their_batches_apart_agree_once_a_step_and_leave_no_thread(tmp_path):
    (tmp_path / "train.py").write_text(TWO_PROCESSES)
    subprocess.run([*torchrun(2), "train.py"], cwd=tmp_path, check=True, timeout=240)
    assert (tmp_path / "run" / "summary.json").exists()


def test_nccl_is_used_only_where_it_exists(monkeypatch):
    gpu = torch.device("cuda", 0)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: True)
    assert "nccl" in distributed._backend_for(gpu)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: False)
    assert distributed._backend_for(gpu) == "gloo"


def test_a_torch_without_distributed_trains_alone_and_refuses_torchrun(nose, monkeypatch):
    monkeypatch.setattr(dist, "is_available", lambda: False)
    monkeypatch.delattr(dist, "is_initialized")
    assert nose(*RUN, "--device", "cpu", "--epochs", 1).code == 0
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "has no torch.distributed" in nose(*RUN, "--device", "cpu").err


@pytest.fixture
def small_dataset(tmp_path):
    files = {f"{n % 2}/{n}.png": image_bytes(noise(16, 16, n), "PNG") for n in range(20)}
    data = write_files(tmp_path / "data", files)
    return "--task", "classification", "--data", data, "--epochs", 1, "--device", "cpu"


@pytest.fixture
def resident_copies(monkeypatch):
    """Keep the images "on the device" on the CPU too, and note how many copies are alive as each is made."""
    copies = []
    alive = []

    def keep_on(job, device):
        job._resident = torch.tensor(job.train.images)
        copies.append(weakref.ref(job._resident))
        alive.append(sum(copy() is not None for copy in copies))
        return True

    monkeypatch.setattr(LabelledJob, "keep_on", keep_on)
    return alive


def test_a_comparison_holds_one_copy_of_the_images_at_a_time(small_dataset, resident_copies, nose):
    assert nose("compare", *small_dataset, "--augment", "none,baseline", "--seeds", 2).code == 0
    assert resident_copies == [1, 1, 1, 1]


def test_workers_that_were_asked_for_are_used(small_dataset, resident_copies, nose):
    outcome = nose("run", *small_dataset, "--augment", "baseline", "--workers", 1)
    assert outcome.code == 0 and "stay on" not in outcome.err and not resident_copies


def test_the_fused_optimiser_takes_the_same_steps():
    models = [nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    inputs = torch.randn(2, 3, 5, 5)
    for model, fused in zip(models, (True, False), strict=True):
        parameters = list(model.parameters())
        adamw = optimizer._build_torch_optimizer(parameters, TrainSettings(weight_decay=0.1), fused=fused)
        for _ in range(5):
            adamw.zero_grad()
            model(inputs).square().mean().backward()
            adamw.step()
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


def test_on_a_gpu_two_batches_are_tested_at_once_and_come_back_in_order():
    both_have_begun = threading.Barrier(2, timeout=20)

    class Concurrent(PaintJob):
        tests_concurrently = True

        def test(self, model, indices):
            both_have_begun.wait()
            return [(index, torch.is_grad_enabled()) for index in indices]

    world = World(torch.device("cuda", 0))
    batches = validation.test_in_batches(Concurrent(), None, world, torch.float32, StopRequest())
    assert [pair for batch in batches for pair in batch.items()] == [(n, (n, False)) for n in range(7)]
    assert not Job.tests_concurrently  # Another package's job must ask for it.


def test_a_validation_batch_that_does_not_fit_is_tested_an_image_at_a_time(nose, monkeypatch):
    def test(job, model, indices):
        if len(indices) > 1:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        return list(indices)

    monkeypatch.setattr(PaintJob, "test", test)
    assert "tested 7.0000, index_sum 21.0000" in nose(*RUN, "--device", "cpu", "--epochs", 1).err


def test_a_classifier_can_be_tested_in_mixed_precision(small_dataset, nose, monkeypatch):
    real_test, dtypes = ClassificationJob.test, []

    def test(job, model, indices):
        dtypes.append(torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None)
        return real_test(job, model, indices)

    def in_bfloat16(job, model, world, dtype, stop):
        return validation.test_in_batches(job, model, world, torch.bfloat16, stop)

    monkeypatch.setattr(ClassificationJob, "test", test)
    monkeypatch.setattr("nose_core.training.loop.test_in_batches", in_bfloat16)
    assert nose("run", *small_dataset, "--augment", "baseline").code == 0 and dtypes == [torch.bfloat16]
