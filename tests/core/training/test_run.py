"""The training loop, driven by the paint task: 6 epochs of 3 steps, in stages of 3, 2 and 1 epochs."""

import errno
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from nose_core import NoseError
from nose_core.plan import Plan
from nose_core.recipe import TrainSettings, load_recipe
from nose_core.run_folder.folder import RunFolder
from nose_core.run_folder.results import load_weights
from nose_core.training.losses import LossBuffer
from nose_core.training.optimizer import Optimizer, learning_rate

from helpers import run_nose, start_nose, torchrun
from paint import PaintJob, interrupt_at

RUN = ("run", "--task", "paint", "--device", "cpu")


def outcome(folder):
    """All of a run but its timing."""
    lines = [
        json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()
    ]
    return (folder / "model.safetensors").read_bytes(), lines


def logged(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def environment(**variables):
    return os.environ | {name: str(value) for name, value in variables.items()}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    code, errors = run_nose(*RUN, "--out", folder, env=environment(PAINT_LOG=folder / "log"))
    assert code == 0, errors
    return folder


def test_the_run_folder(unbroken):
    summary, (_, lines) = json.loads((unbroken / "summary.json").read_text()), outcome(unbroken)
    assert summary["format_version"] == 3 and summary["metrics"] == {"tested": 7, "index_sum": 21}
    assert [(line["epoch"], line["stage"]) for line in lines] == [
        *enumerate(["red"] * 3 + ["green"] * 2 + ["blue"])
    ]
    assert load_recipe(unbroken / "recipe.toml") == load_recipe("paint")
    report = (unbroken / "report.html").read_text()
    assert report.count('src="data:image/') == report.count("src=") == 3
    assert "Noise &lt;b&gt;images" in report


def test_killed_in_every_epoch_it_sees_the_same_batches_and_ends_the_same(unbroken, tmp_path):
    arguments = (*RUN, "--out", tmp_path / "run", "--resume", "--checkpoint-every", 0)
    codes = []
    for workers, fatal_step in enumerate([2, 5, 3, 5, 3, 4, 99]):
        variables = environment(PAINT_SIGNAL=f"SIGKILL:{fatal_step}", PAINT_LOG=tmp_path / "log")
        codes.append(run_nose(*arguments, "--workers", workers % 3, env=variables)[0])
    assert codes == [-signal.SIGKILL] * 6 + [0]
    assert logged(tmp_path / "log") == logged(unbroken / "log")
    assert outcome(tmp_path / "run") == outcome(unbroken)


@pytest.mark.slow
def test_killed_at_twenty_random_moments_it_always_ends_the_same(tmp_path):
    launcher = [sys.executable, Path(__file__).with_name("kill_often.py")]
    arguments = (*RUN, "--epochs", 20, "--checkpoint-every", 0, "--resume", "--out")
    code, errors = run_nose(20, *arguments, launcher=launcher, cwd=tmp_path)
    assert code == 0 and "Traceback" not in errors and errors.count("Resuming after step") >= 5, errors
    whole = outcome(tmp_path / "whole")
    assert all(outcome(folder) == whole for folder in tmp_path.glob("killed-*"))


def test_a_full_disk_loses_only_the_work_since_the_last_checkpoint(unbroken, nose, tmp_path, monkeypatch):
    def full(descriptor):
        os.ftruncate(descriptor, 100)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:
        interrupt_at(8, monkeypatch, lambda: disk.setattr(os, "fsync", full))
        failed = nose(*RUN, "--out", "run")
    assert failed.code == 1 and "No space left" in failed.err and "--resume" in failed.err
    assert not [*(tmp_path / "run").glob("*.partial")]
    assert "Resuming after step 6" in nose(*RUN, "--out", "run", "--resume").err
    assert outcome(tmp_path / "run") == outcome(unbroken)


@pytest.mark.parametrize("damage", ["cut short", "ending in zeros", "missing"])
def test_a_half_written_checkpoint_gives_way_to_the_one_before(damage, unbroken, nose, tmp_path, monkeypatch):
    interrupt_at(8, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    assert "Saved after step 8" in nose(*RUN, "--out", "run").err
    file = tmp_path / "run" / "checkpoint.safetensors"
    content = file.read_bytes()
    file.unlink()
    if damage != "missing":
        file.write_bytes(content[:-2000] + bytes(2000 * (damage != "cut short")))
    errors = nose(*RUN, "--out", "run", "--resume").err
    assert "Resuming after step 6" in errors and ("damaged" in errors) == (damage != "missing")
    assert outcome(tmp_path / "run") == outcome(unbroken)


@pytest.mark.parametrize("damage", ["changed", "cut short", "missing"])
@pytest.mark.parametrize("format_version", [1, 2])
def test_spoilt_weights_are_never_used_and_the_checkpoint_restores_them(
    format_version, damage, unbroken, nose, tmp_path
):
    folder, model = RunFolder(shutil.copytree(unbroken, tmp_path / "run")), PaintJob().build_model(fresh=True)
    if format_version == 1:
        summary = {key: value for key, value in folder.summary().items() if key != "weights_sha256"}
        folder.summary_file.write_text(json.dumps(summary))
    content = folder.weights_file.read_bytes()
    folder.weights_file.unlink()
    if damage != "missing":
        folder.weights_file.write_bytes(content[:-900] + b"junk" + content[-896:] * (damage == "changed"))

    load_weights(folder, model)
    torch.testing.assert_close(model.state_dict(), load_file(unbroken / "model.safetensors"), rtol=0, atol=0)
    folder.checkpoint_file.rename("aside")
    if (format_version, damage) != (1, "changed"):  # which then has nothing to be checked against
        with pytest.raises(NoseError, match=r"model\.safetensors: (damaged|missing).*no last checkpoint"):
            load_weights(folder, model)
    Path("aside").rename(folder.checkpoint_file)
    assert "Restored it" in nose(*RUN, "--out", "run", "--resume").err
    assert outcome(folder.path) == outcome(unbroken)


def test_an_edited_recipe_is_not_resumed_as_if_it_were_the_old_one(unbroken, nose, tmp_path, monkeypatch):
    interrupt_at(4, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    nose(*RUN, "--out", "run")
    file = tmp_path / "run" / "recipe.toml"
    written = file.read_text()
    file.write_text(written.replace("epochs = 6", "epochs = 9"))
    refused = nose(*RUN, "--out", "run", "--resume")
    assert refused.code == 1 and "recipe.toml was edited: train.epochs was 6, and is now 9" in refused.err
    file.write_bytes(f"\ufeff# A note.\n{written}".replace("\n", "\r\n").encode())
    assert nose(*RUN, "--out", "run", "--resume").code == 0
    assert outcome(tmp_path / "run") == outcome(unbroken)


def test_a_run_folder_from_elsewhere_runs_nothing_and_writes_nowhere_else(nose, tmp_path, monkeypatch):
    interrupt_at(2, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    nose(*RUN, "--out", "run")
    file, precious = tmp_path / "run" / "checkpoint.safetensors", tmp_path / "precious"
    good = file.read_bytes()
    file.write_bytes(b"cos\nmkdir\n(Vran\ntR.")
    assert "damaged" in nose(*RUN, "--out", "run", "--resume").err and not (tmp_path / "ran").exists()
    file.write_bytes(good)
    precious.write_text("mine")
    for name in (".model.safetensors.partial", "report.html"):
        (tmp_path / "run" / name).symlink_to(precious)
    assert nose(*RUN, "--out", "run", "--resume").code == 0 and precious.read_text() == "mine"


def test_a_worker_that_dies_ends_the_run_with_a_message(tmp_path):
    source = "register_op('fatal', category='green')(lambda *_: os.kill(os.getpid(), 9))"
    (tmp_path / "mine.py").write_text(f"import os\nfrom nose_core import register_op\n{source}")
    code, errors = run_nose(*RUN, "--plugin", "mine.py", "--workers", 2, cwd=tmp_path)
    assert code == 1 and "error: a DataLoader worker died" in errors and "--resume" in errors, errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_to_the_group_saves_part_way_through_an_epoch(name, unbroken, tmp_path):
    arguments = (*RUN, "--workers", 2)
    code, errors = run_nose(*arguments, cwd=tmp_path, env=environment(PAINT_SIGNAL=f"{name}:5"))
    assert code == 130 and "Saved after step 5" in errors and "Traceback" not in errors
    code, errors = run_nose(*arguments, "--resume", cwd=tmp_path)
    assert code == 0 and "Resuming after step 5" in errors
    assert outcome(tmp_path / "runs" / "paint") == outcome(unbroken)


@pytest.mark.slow
def test_torchrun_shares_out_the_samples_and_resumes_exactly(tmp_path):
    # Three processes, because with two the order of a sum cannot matter.
    launcher = [*torchrun(3), "-m", "nose_core"]
    arguments = (*RUN, "--resume", "--checkpoint-every", 0, "--out")
    code, errors = run_nose(
        *arguments, tmp_path / "a", launcher=launcher, env=environment(PAINT_LOG=tmp_path / "log")
    )
    assert code == 0 and errors.count("Finished") == 1, errors
    assert sorted(index for _, indices in logged(tmp_path / "log") for index in indices) == sorted(
        [*range(18)] * 6
    )
    assert json.loads((tmp_path / "a" / "summary.json").read_text())["metrics"] == {
        "tested": 7,
        "index_sum": 21,
    }

    assert run_nose(*arguments, tmp_path / "b", launcher=launcher, env=environment(PAINT_SIGNAL="SIGKILL:8"))[
        0
    ]
    assert "Resuming after step" in run_nose(*arguments, tmp_path / "b", launcher=launcher)[1]
    assert outcome(tmp_path / "a") == outcome(tmp_path / "b")

    errors = run_nose(*arguments, tmp_path / "b", "--seed", 5, launcher=launcher)[1]
    assert "seed was 0" in errors and "RuntimeError" not in errors


def test_killing_the_trainer_alone_frees_the_folder_at_once(tmp_path):
    process = start_nose(*RUN, "--epochs", 9999, "--workers", 2, "--out", tmp_path)
    assert any(line.startswith("epoch 1/") for line in process.stderr)
    process.kill()
    process.wait()
    with FileLock(tmp_path / ".lock", timeout=0):  # though its workers are still there
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def test_a_job_may_augment_on_the_device_in_place_of_the_workers(unbroken, nose, tmp_path, monkeypatch):
    def clean(job, indices, plans, augment):
        return augmented(job, indices, [Plan("clean", ())] * len(plans), augment)

    def on_device(job, batch, order, augment):
        assert order.plans == augment.draw(order.samples, epoch=order.epoch, step=order.step)
        return batch | {"images": augment.apply_batch(batch["images"], order.plans)}

    augmented = PaintJob.batch
    monkeypatch.setattr(PaintJob, "batch", clean)
    monkeypatch.setattr(PaintJob, "on_device", on_device)
    monkeypatch.setenv("PAINT_LOG", str(tmp_path / "log"))
    assert nose(*RUN).code == 0
    assert logged(tmp_path / "log") == logged(unbroken / "log")


def test_an_ops_error_ends_the_run_without_a_workers_traceback(tmp_path):
    source = "from nose_core import register_op\nregister_op('bad', category='red')(lambda *_: None)"
    (tmp_path / "mine.py").write_text(source)
    code, errors = run_nose(*RUN, "--plugin", "mine.py", "--workers", 2, cwd=tmp_path)
    assert code == 1 and "op 'bad' failed: it must return" in errors and "Traceback" not in errors


def test_one_epoch_passes_through_every_stage(nose, tmp_path, monkeypatch):
    monkeypatch.setenv("PAINT_LOG", str(tmp_path / "log"))
    assert nose(*RUN, "--epochs", 1).code == 0
    assert [seen for seen, _ in logged(tmp_path / "log")] == [["red"], ["green"], ["blue"]]


def test_a_run_is_never_overwritten_or_resumed_as_something_else(nose, tmp_path):
    assert nose(*RUN).code == nose(*RUN, "--seed", 1).code == 0
    first, second = tmp_path / "runs" / "paint", tmp_path / "runs" / "paint-2"
    before = outcome(first)
    assert before != outcome(second)
    assert "already holds a run" in nose(*RUN, "--out", first).err
    assert "train.epochs was 6, and is now 9" in nose(*RUN, "--out", first, "--resume", "--epochs", 9).err
    assert "already finished" in nose(*RUN, "--out", first, "--resume").err
    with FileLock(first / ".lock"):
        assert "in use" in nose(*RUN, "--out", first, "--resume").err
    assert outcome(first) == before

    (tmp_path / "recipe.toml").write_text("mine")
    assert "would overwrite" in nose(*RUN, "--out", ".", "--resume").err
    assert (tmp_path / "recipe.toml").read_text() == "mine"


def test_resuming_never_runs_a_plugin_unasked(nose, tmp_path, scratch_registry):
    source = "from nose_core import register_op\nregister_op('mine', category='red')(lambda image, *_: image)"
    (tmp_path / "mine.py").write_text(source)
    assert nose(*RUN, "--plugin", "mine.py").code == 0
    assert "pass its --plugin file again" in nose(*RUN, "--resume").err
    assert nose(*RUN, "--resume", "--plugin", "mine.py").code == 0


def test_losses_on_a_device_are_read_seldom_and_add_up_the_same(nose, unbroken, tmp_path, monkeypatch):
    reads, read = [], LossBuffer.read
    monkeypatch.setattr("nose_core.training.losses.devices", SimpleNamespace(on_host=lambda tensor: False))
    monkeypatch.setattr(
        LossBuffer, "read", lambda self, progress: reads.append(progress.step) or read(self, progress)
    )
    assert nose(*RUN, "--out", "run").code == 0 and outcome(tmp_path / "run") == outcome(unbroken)
    assert sorted(set(reads)) == [1, 3, 6, 9, 12, 15, 18]  # the first step, and each epoch's last

    losses = PaintJob.losses
    monkeypatch.setattr(
        PaintJob,
        "losses",
        lambda job, *given: {
            "error": losses(job, *given)["error"] * (torch.nan if job.steps_taken == 5 else 1)
        },
    )
    assert "the loss is not finite after 4 steps" in nose(*RUN, "--out", "diverged").err


def test_a_loss_of_nan_stops_the_run_with_its_checkpoint_intact(nose, tmp_path, monkeypatch):
    losses = PaintJob.losses

    def diverging(job, model, batch):
        return {"error": losses(job, model, batch)["error"] * (torch.nan if job.steps_taken == 5 else 1)}

    monkeypatch.setattr(PaintJob, "losses", diverging)
    assert "the loss is not finite after 4 steps" in nose(*RUN, "--out", "run", "--checkpoint-every", 0).err
    assert all(
        tensor.isfinite().all() for tensor in load_file(tmp_path / "run" / "checkpoint.safetensors").values()
    )


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("kind", ["adamw", "sgd"])
def test_mixed_precision_learns_and_its_state_restores(precision, kind):
    settings = TrainSettings(precision=precision, optimizer=kind, clip_norm=1)

    def train(model, optimizer):
        for _ in range(30):
            with optimizer.autocast():
                output = model(torch.eye(4))
            optimizer.zero_grad()
            optimizer.backward((output.float() - 1).square().mean())
            optimizer.step(learning_rate=0.05)
        return output

    model, twin = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)
    optimizer, restored = (Optimizer(each, settings, torch.device("cpu")) for each in (model, twin))
    assert train(model, optimizer).dtype == getattr(torch, precision)
    twin.load_state_dict(model.state_dict())
    tensors, scaler = optimizer.state()
    restored.restore({key: value.clone() for key, value in tensors.items()}, scaler)
    output = train(model, optimizer)
    assert torch.equal(output, train(twin, restored)) and (output - 1).abs().max() < 0.2


def test_the_rate_warms_up_and_then_follows_one_cosine():
    rates = [learning_rate(TrainSettings(learning_rate=1, warmup=0.2), step, 10) for step in range(10)]
    assert (
        rates[:3] == [0.5, 1, 1] and rates[6] == pytest.approx(0.5) and rates[9] == pytest.approx(0.0380602)
    )


def test_the_rate_drops_tenfold_where_the_imagenet_recipe_says():
    rates = [learning_rate(load_recipe("imagenet").train, epoch, 320) for epoch in (4, 89, 90, 179, 180, 240)]
    assert rates == pytest.approx([0.05, 0.05, 0.005, 0.005, 5e-4, 5e-5])
