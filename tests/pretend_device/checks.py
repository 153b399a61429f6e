"""Training steps and batch calls on the pretend device. test_devices.py runs these in their own process."""

from contextlib import closing

import numpy as np
import pytest
import torch
from pretend import DEVICE, counting_waits

from nose_core import Augment
from nose_core.backends import dispatch
from nose_core.base.entry_points import find_task
from nose_core.recipe import load_recipe
from nose_core.run_folder.folder import RunFolder
from nose_core.task import labelled_job
from nose_core.training.distributed import World
from nose_core.training.loop import Trainer
from nose_tasks.face.augmenters.drawn_face import draw_face

from helpers import image_bytes, noise, uneven, write_files

FETCH = "nose_core.targets.transfer._move_together"
MEASURE = "nose_core.targets.instances.Extents.of"
LOAD_ONCE = "nose_tasks.face.augmenters.stored._load_cached_generator"
SIDE = 48


def test_the_device_notices_a_mix_up_and_a_wait():
    ones = torch.ones(3, device=DEVICE)
    with pytest.raises(RuntimeError, match="same device"):
        ones + torch.ones(3)
    with counting_waits() as waits:
        ones.sum().item()
        ones[torch.tensor([0, 1])]
        torch.ones(3).to(DEVICE)
    assert waits.total() == 3


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    images = [draw_face() // (1 + n % 4) + noise(112, 112, n) // 16 for n in range(24)]
    files = {f"p{n % 4}/{n}.png": image_bytes(image, "PNG") for n, image in enumerate(images)}
    return write_files(tmp_path_factory.mktemp("faces"), files)


def train_and_test(job, device, folder, *, keeps_images):
    """Return the losses of four steps, the waits in the last three, and the first test results."""
    torch.manual_seed(0)
    trainer = Trainer(job.recipe, job, job.build_model(fresh=False), RunFolder(folder), World(device))
    if keeps_images:
        assert job.keep_on(device)
    with closing(trainer.batches(workers=0)) as batches:
        trainer.train_step(trainer.to_device(*next(batches)))
        with counting_waits() as waits:
            for _ in range(3):
                trainer.train_step(trainer.to_device(*next(batches)))
    trainer.catch_up()
    with torch.no_grad():
        results = job.test(trainer.model.eval(), range(2))
    return trainer.progress.loss_sums, waits, results


CLASSIFIER = {"model.name": "small", "augment.size": 32, "train.balance": True}


@pytest.mark.parametrize(
    ("recipe", "settings", "keeps_images"),
    [
        ("classification", CLASSIFIER | {"augment.schedule": "nose"}, False),
        ("classification", CLASSIFIER | {"augment.schedule": "nose"}, True),
        ("face", {"model.name": "tiny", "augment.schedule": "nose"}, False),
        ("textdet-demo", {"model.reach": 3, "train.clip_norm": 5}, False),
    ],
)
def test_a_training_step_never_waits_and_gives_the_cpus_losses(
    recipe, settings, keeps_images, faces, tmp_path, monkeypatch
):
    monkeypatch.setattr(labelled_job, "back_end_on", lambda device: dispatch.CPU)  # as if it had Triton
    recipe = load_recipe(recipe, settings | {"train.batch_size": 4, "train.learning_rate": 1e-6})
    job = find_task(recipe.task).open(recipe, None if recipe.task == "textdet" else faces, [])
    job = job.changed({"train.precision": "float32"})
    expected, _, _ = train_and_test(job, torch.device("cpu"), tmp_path, keeps_images=False)
    losses, waits, results = train_and_test(job, DEVICE, tmp_path, keeps_images=keeps_images)
    assert set(waits) <= {LOAD_ONCE}
    assert losses == pytest.approx(expected, rel=0.01) and len(results) == 2


def on(device, value):
    if isinstance(value, dict):
        return {key: on(device, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [on(device, inner) for inner in value]
    return value.to(device) if torch.is_tensor(value) else value


def tensors_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for inner in value for tensor in tensors_in(inner)]
    return [value] if torch.is_tensor(value) else []


def objects(count, *keys):
    """Return one image's targets. With no objects, they are empty lists, as in torchvision's COCO."""
    if not count:
        return {key: [] for key in keys}
    corners = torch.from_numpy(np.random.default_rng(count).uniform(2, 20, (count, 2))).float()
    boxes = torch.cat([corners, corners + 20], dim=1)
    masks = torch.zeros(count, SIDE, SIDE, dtype=torch.bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes.int().tolist(), strict=True):
        mask[top:bottom, left:right] = True
    every = {
        "boxes": boxes,
        "labels": torch.arange(count),
        "area": torch.full((count,), 400.0),
        "masks": masks,
        "keypoints": torch.cat([corners + 5, torch.ones(count, 1)], dim=1)[:, None],
        "num_keypoints": torch.ones(count, dtype=torch.int64),
        "polygons": boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].view(count, 4, 2),
        "ignore": torch.zeros(count, dtype=torch.bool),
    }
    return {key: every[key] for key in keys}


def batch_of(*keys):
    return [objects(count, *keys) for count in (0, 3, 1, 2, 0, 5, 2, 4)]


def masks_of(dtype):
    return {"mask": (uneven(8, SIDE, SIDE)[:, 0] // 40).to(dtype)}


@pytest.mark.parametrize(
    ("recipe", "options", "targets", "allowed_waits"),
    [
        ("cifar10", {}, torch.arange(8), {}),
        ("segmentation", {}, masks_of(torch.int64), {}),
        ("segmentation", {}, masks_of(torch.uint16), {}),
        ("segmentation", {"ignore_index": 65535}, masks_of(torch.uint16), {}),
        ("detection", {}, batch_of("boxes", "labels"), {FETCH: 1}),
        ("detection", {}, batch_of("boxes", "labels", "area", "masks"), {FETCH: 2, MEASURE: 2}),
        ("keypoints", {"mirror_pairs": []}, batch_of("boxes", "keypoints", "num_keypoints"), {FETCH: 2}),
        ("detection", {}, batch_of("polygons", "ignore"), {FETCH: 2}),
    ],
)
def test_the_batch_call_waits_once_for_each_kind_of_coordinate(recipe, options, targets, allowed_waits):
    augment = Augment(recipe, epochs=50, size=40, **options)
    images = uneven(8, SIDE, SIDE)
    given = on(DEVICE, (images, targets))
    for step in range(4):
        expected = augment(images, targets, epoch=0, step=step)
        with counting_waits() as waits:
            results = augment(*given, epoch=0, step=step)
        assert dict(waits) == allowed_waits
        assert {tensor.device for tensor in tensors_in(results)} == {DEVICE}
        torch.testing.assert_close(on("cpu", results), on("cpu", expected), atol=1e-4, rtol=0)

    prepared = augment.prepare(*given)
    assert {tensor.device for tensor in tensors_in(prepared)} == {DEVICE}
    torch.testing.assert_close(on("cpu", prepared), on("cpu", augment.prepare(images, targets)))
