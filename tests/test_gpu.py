"""Whole runs on a GPU. The back ends' own tests are in core/backends/test_back_ends.py."""

import json

import pytest
import torch

from nose_core import Augment, Loader, NoseError
from nose_core.backends.dispatch import back_end_on
from nose_tasks.face.augmenters.drawn_face import draw_face

from helpers import image_bytes, needs_gpu, noise, write_files

pytestmark = needs_gpu


def losses(run):
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("task", "other_size"), [("classification", 0), ("classification", 9), ("face", 0)])
def test_the_first_losses_are_those_of_the_cpu(task, other_size, nose, tmp_path):
    """With images of one size the dataset stays on the GPU, and otherwise workers load it."""
    images = []
    for n in range(48):
        face = draw_face() // (1 + n % 4) + noise(112, 112, n) // 16
        images.append(face[other_size:] if n % 2 else face)
    write_files(tmp_path / "data", {f"p{n % 4}/{n}.png": image_bytes(images[n], "PNG") for n in range(48)})
    (tmp_path / "exact.toml").write_text(
        f'extends = "{task}"\n[train]\nprecision = "float32"\nlearning_rate = 1e-6'
    )
    small = ("--model", "small", "--image-size", 32) if task == "classification" else ()
    for device in ("cpu", "cuda"):
        options = ("--data", "data", "--recipe", "exact.toml", "--epochs", 3, "--device", device, *small)
        outcome = nose("run", "--task", task, *options, "--out", device)
        assert outcome.code == 0, outcome.err
    has_triton = back_end_on(torch.device("cuda", 0)) is not None
    assert ("stay on cuda" in outcome.err) == (has_triton and not other_size)
    assert losses(tmp_path / "cuda") == pytest.approx(losses(tmp_path / "cpu"), rel=0.01)
    assert nose("predict", "cuda", "data").code == 0


def test_text_detection_learns_in_mixed_precision(nose, tmp_path):
    outcome = nose("run", "--task", "textdet", "--device", "cuda", "--epochs", 3, "--out", "run")
    assert outcome.code == 0 and "float16" in outcome.err, outcome.err
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["metrics"]["f1"] > 0.4


def test_a_batch_that_is_too_large_for_the_card_is_split(nose, tmp_path):
    write_files(
        tmp_path / "data", {f"{n % 2}/{n}.png": image_bytes(noise(32, 32, n), "PNG") for n in range(64)}
    )
    options = (
        "--model",
        "wrn-28-10",
        "--batch-size",
        512,
        "--set",
        "train.min_epoch_size=1024",
        "--epochs",
        1,
    )
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**31 / torch.cuda.get_device_properties(0).total_memory)
    try:
        outcome = nose("run", "--task", "classification", "--data", "data", "--device", "cuda", *options)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert outcome.code == 0 and "gradients are added up" in outcome.err, outcome.err


def test_an_error_reaches_the_loop_through_the_pinning_thread():
    dataset = [(torch.zeros(3, 32, 32, dtype=torch.uint8), 0)] * 4
    loader = Loader(dataset, Augment("cifar10", mean=(0.1, 0.2)), 2, num_workers=1, pin_memory=True)
    with pytest.raises(NoseError, match="mean has 2 values"):
        list(loader)


def test_the_face_ops_edit_as_on_the_cpu():
    augment = Augment("face", schedule="nose")
    faces = torch.from_numpy(draw_face()).permute(2, 0, 1).expand(200, -1, -1, -1)
    plans = augment.draw(range(200), epoch=0)
    plans = plans.without(~plans.batch_op_mask)
    assert {transform.op.name for plan in plans for transform in plan.transforms} == {
        "age",
        "expression",
        "pose",
    }
    on_cpu = augment.apply_batch(faces, plans).float()
    on_gpu = augment.apply_batch(faces.cuda(), plans).cpu()
    assert (on_cpu - on_gpu).abs().mean() < 0.02 * (on_cpu - faces).abs().mean()
