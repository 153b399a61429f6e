"""Digests of what fixed seeds give: pixels, polygons and targets, for every named schedule of every task.

A change that is meant to move them writes them anew, with NOSE_WRITE_GOLDEN=1, and says why in its commit.
The face ops are networks, whose pixels differ between processors, so only their plans are pinned.
"""

import hashlib
import json
import os
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from nose_core import Augment, Loader, register_op
from nose_core.recipe import load_recipe

from helpers import box, image_bytes, noise, write_files

DIGESTS = Path(__file__).with_name("digests.json")
FACE_OPS = ["age", "expression", "pose"]
WORDS = np.array([box(40, 30, 50, 16, 10), box(100, 70, 60, 20, -25), box(125, 12, 30, 10)])
needs_opencv_5 = pytest.mark.skipif(not cv2.__version__.startswith("5."), reason="OpenCV 4 warps otherwise")


def picture(height, width, seed):
    """Ramps under noise, so that colour ops and warps both show."""
    y, x = np.mgrid[:height, :width]
    ramps = np.stack([x * 150 // width, y * 120 // height, (x + y + 9 * seed) % 170], axis=-1)
    return (20 + ramps + noise(height, width, seed) // 4).astype(np.uint8)


def batch_of(count, height, width):
    return torch.from_numpy(np.stack([picture(height, width, n) for n in range(count)])).permute(0, 3, 1, 2)


def digest(results):
    """Floats count to a thousandth, as their last bits depend on the processor."""
    total = hashlib.sha256()
    for result in results:
        values = np.asarray(result)
        if values.dtype.kind == "f":
            values = np.floor(values.astype(np.float64) * 1024 + 0.3).astype(np.int64)
        total.update(str(values.shape).encode() + values.tobytes())
    return total.hexdigest()[:16]


@pytest.fixture
def pinned(request):
    def check(results):
        name, known = request.node.name.removeprefix("test_"), json.loads(DIGESTS.read_text())
        if os.environ.get("NOSE_WRITE_GOLDEN"):
            known[name] = digest(results)
            DIGESTS.write_text(json.dumps(known, indent=2, sort_keys=True) + "\n")
        assert digest(results) == known[name]

    return check


def each_schedule(*recipes):
    cases = [(recipe, "auto", epochs) for recipe in recipes for epochs in (10, 30, 150, 200)]
    cases += [
        (recipe, name, 200) for recipe in recipes for name in load_recipe(recipe).augment.named_schedules()
    ]
    return pytest.mark.parametrize(("recipe", "schedule", "epochs"), cases)


def first_epochs(augment):
    """One in each stage."""
    return [int(start) for _, start, _ in augment.timeline.spans()]


def calls(augment, images):
    labels = torch.arange(len(images)) % 10
    return [
        part
        for epoch in first_epochs(augment)
        for step in range(4)
        for part in augment(images, labels, epoch=epoch, step=step)
    ]


@pytest.fixture
def darken(scratch_registry):
    """A batch op in whole numbers, which stands in for the face ops."""

    @register_op("darken", form="batch")
    def darken(images, magnitudes, seeds):
        amounts = (magnitudes * 40).round() + torch.tensor(seeds) % 7
        return (images - amounts[:, None, None, None]).clamp(min=0).byte()


@each_schedule("classification", "cifar10")
def test_small_images(recipe, schedule, epochs, pinned):
    augment = Augment(recipe, schedule=schedule, epochs=epochs, num_classes=10, seed=1)
    pinned(calls(augment, batch_of(32, 32, 32)))


@each_schedule("imagenet")
def test_photographs_of_mixed_sizes(recipe, schedule, epochs, pinned):
    augment = Augment(recipe, schedule=schedule, epochs=epochs, num_classes=10, size=(72, 80), seed=2)
    images = [picture(60 + 23 * n, 220 - 17 * n, n) for n in range(10)]
    pinned([*calls(augment, images), augment.prepare(images)])


@each_schedule("face", "age-augmenter")
def test_faces(recipe, schedule, epochs, pinned):
    augment = Augment(recipe, schedule=schedule, epochs=epochs, num_classes=10, seed=3)
    plans = [str(plan) for epoch in first_epochs(augment) for plan in augment.draw(range(99), epoch=epoch)]
    others = Augment(augment.recipe, epochs=epochs, exclude_ops=FACE_OPS * (recipe == "face"))
    pinned([plans, *calls(others, batch_of(12, 112, 112))])


@needs_opencv_5
@each_schedule("textdet")
def test_text(recipe, schedule, epochs, pinned):
    augment = Augment(recipe, schedule=schedule, epochs=epochs, size=96, seed=4)
    samples = [
        augment(picture(100, 150, index), polygons=WORDS, ignore=[0, 0, 1], epoch=epoch, index=index)
        for epoch in first_epochs(augment)
        for index in range(150)
    ]
    pinned([part for sample in samples for part in (sample.image, sample.polygons, sample.ignore)])


@pytest.mark.parametrize("recipe", ["classification", "imagenet"])
def test_polygons_under_the_ops_of_classification(recipe, pinned):
    augment = Augment(recipe, schedule="nose", epochs=200, size=80, seed=5)
    samples = [augment(picture(100, 150, n), polygons=WORDS, epoch=0, index=n) for n in range(150)]
    pinned([part for sample in samples for part in (sample.image, sample.polygons, sample.ignore)])


def test_grey_images_in_a_run_counted_in_steps(pinned):
    augment = Augment("classification", schedule="nose", steps=100, num_classes=10, rank=1, seed=0)
    images, soft = batch_of(16, 28, 20)[:, :1], torch.eye(10)[torch.arange(16) % 10] / 2 + 0.05
    pinned([part for step in (0, 1, 2, 90, 99) for part in augment(images, soft, step=step)])


def test_users_ops(pinned, darken):
    register_op("static")(lambda image, magnitude, rng: image ^ rng.integers(0, 9, image.shape, np.uint8))
    register_op("slant", form="geometric")(lambda size, amount, rng: [[1, amount / 4, -2], [0, 1, 1]])
    augment = Augment("cifar10", epochs=200, extra_ops=["static", "slant", "darken"], seed=0)
    pinned(calls(augment, batch_of(48, 32, 32)))


@pytest.mark.parametrize("length", [{"epochs": 3}, {"epochs": 1}, {"steps": 12}], ids=str)
def test_the_loader(length, pinned):
    dataset = [(picture(30 + n, 60 - n, n), n % 10) for n in range(22)]
    augment = Augment("classification", schedule="nose", num_classes=10, size=32, seed=6, **length)
    loader, batches = Loader(dataset, augment, 6), list(Loader(dataset, augment, 6, train=False))
    for epoch in range(length.get("epochs", 3)):
        loader.set_epoch(epoch)
        batches += loader
    pinned([part for batch in batches for part in batch])


def test_a_stage_as_a_transform(pinned):
    transform = Augment("classification", schedule="nose", size=32, seed=0).as_transform("super")
    torch.manual_seed(7)
    pinned([transform(picture(40, 50, n)) for n in range(60)])


@pytest.mark.parametrize(
    ("task", "job", "settings"),
    [
        ("classification", "ClassificationJob", '[model]\nname = "small"\n[train]\nmin_epoch_size = 40'),
        ("face", "FaceJob", f'[augment]\nexclude_ops = {FACE_OPS}\nextra_ops = ["darken"]'),
        pytest.param("textdet", "TextJob", "", marks=needs_opencv_5),
    ],
    ids=["classification", "face", "textdet"],
)
def test_the_batches_of_a_run(task, job, settings, pinned, darken, nose, tmp_path, monkeypatch):
    seen, side = [], 112 if task == "face" else 24

    def record(job, model, batch):
        seen.extend(batch.values())
        return {"nothing": 0 * next(model.parameters()).sum()}

    monkeypatch.setattr(getattr(import_module(f"nose_tasks.{task}.job"), job), "losses", record)
    if task == "textdet":
        files = {f"img_{n}.png": image_bytes(picture(100, 150, n), "PNG") for n in range(24)}
        lines = "".join(",".join(map(str, word.round().astype(int).flat)) + ",word\n" for word in WORDS)
        files |= {f"gt_img_{n}.txt": lines for n in range(24)}
    else:
        files = {f"c{n % 6}/{n}.png": image_bytes(picture(side, side, n), "PNG") for n in range(30)}
    (tmp_path / "recipe.toml").write_text(f'extends = "{task}{"-demo" * (task == "textdet")}"\n{settings}')
    options = ("--recipe", "recipe.toml", "--augment", "nose", "--epochs", 4, "--batch-size", 8)
    outcome = nose(
        "run", "--task", task, "--data", write_files(tmp_path / "data", files), "--device", "cpu", *options
    )
    assert outcome.code == 0, outcome.err
    pinned(seen)


def labelled_scene(number):
    """Return every kind of target for a 64×80 image with two objects."""
    y, x = np.mgrid[:64, :80]
    disc = (x - 22 - number) ** 2 + (y - 24) ** 2 < 14**2
    bar = (abs(x - y - 14) < 5) & (y > 20) & (y < 58)
    return {
        "mask": torch.from_numpy(1 + disc + 2 * bar),
        "masks": torch.from_numpy(np.stack([disc, bar])),
        "boxes": torch.tensor([[9.0 + number, 11, 36 + number, 38], [31, 21, 76, 58]]),
        "keypoints": torch.tensor([[[16.0, 20, 2], [28, 20, 1]], [[40, 26, 2], [68, 54, 2]]]),
        "labels": torch.tensor([1, 2]),
    }


@pytest.mark.parametrize(
    ("recipe", "keys", "options"),
    [
        pytest.param("segmentation", ["mask"], {}, id="mask"),
        pytest.param("segmentation", ["mask"], {"ignore_index": 255}, id="mask-with-ignore-index"),
        pytest.param("detection", ["boxes", "labels"], {}, id="boxes"),
        pytest.param("detection", ["boxes", "masks", "labels"], {}, id="instances"),
        pytest.param("detection", ["boxes", "keypoints"], {"mirror_pairs": [(0, 1)]}, id="people"),
        pytest.param("keypoints", ["keypoints"], {"mirror_pairs": [(0, 1)]}, id="keypoints"),
    ],
)
def test_targets(recipe, keys, options, pinned):
    augment = Augment(recipe, epochs=100, size=(48, 56), flip=True, seed=7, **options)
    images = batch_of(8, 64, 80)
    targets = [{key: labelled_scene(number)[key] for key in keys} for number in range(8)]
    batches = [augment.prepare(images, targets)]
    for epoch in first_epochs(augment):
        batches += [augment(images, targets, epoch=epoch, step=step) for step in range(8)]
    results = []
    for inputs, moved in batches:
        results.append(inputs)
        results += [target[key] for target in moved for key in keys]
    pinned(results)
