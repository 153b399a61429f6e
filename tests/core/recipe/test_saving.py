"""Saving an `Augment` as a recipe file, and loading it again."""

import tomllib
import warnings

import numpy as np
import pytest
import torch

from nose_core import Augment, Loader, NoseError, register_op
from nose_core.base.entry_points import find_task
from nose_core.ops import registry
from nose_core.recipe import load_recipe

from helpers import noise

IMAGES = [noise(24, 32, seed) for seed in range(4)]
BOXES = [{"boxes": [(0.5, 0.5, 0.4, 0.3)], "labels": [1], "gps": [1, 2]}] * 4


class Shades(list):
    """Dark and light noise, which any flip or turn leaves as it is."""

    classes = ("dark", "light")

    def __init__(self):
        super().__init__((noise(16, 16, seed) // 4 + seed % 2 * 150, seed % 2) for seed in range(60))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "augment.toml"


def reloaded(augment, path, **arguments):
    augment.save(path)
    torch.manual_seed(12345)
    return Augment(path, **arguments)


@pytest.mark.parametrize(
    ("recipe", "arguments", "images", "targets"),
    [
        ("classification", {"epochs": 90, "num_classes": 4, "size": 16}, IMAGES, [0, 1, 2, 3]),
        ("classification", {"steps": 90, "steps_per_epoch": 2, "pretrained": True}, IMAGES, None),
        ("cifar10", {"schedule": [{"name": "a\nb", "ops": {"rotate": 0.5, "blur": 0.5}}]}, IMAGES, None),
        (
            "segmentation",
            {"value_range": (-10, 300), "ignore_index": 9, "mean": 0.2, "exclude_ops": ["cutmix"]},
            [image.astype(np.int16) for image in IMAGES],
            [image[..., 0] % 3 for image in IMAGES],
        ),
        (
            "detection",
            {"box_format": "cxcywh", "normalized_boxes": True, "min_side": 6, "targets": {"gps": "keep"}},
            IMAGES,
            BOXES,
        ),
        ("keypoints", {"mirror_pairs": [(0, 1)]}, IMAGES, [[(5, 5, 1), (20, 9, 1)]] * 4),
        ("textdet", {"size": 64, "epochs": 90}, IMAGES, None),
    ],
)
def test_a_loaded_augment_gives_the_same_batches(recipe, arguments, images, targets, path):
    torch.manual_seed(7)
    original = Augment(recipe, **arguments)
    loaded = reloaded(original, path)
    assert str(loaded.timeline) == str(original.timeline)
    for time in (0, 1, 2, 70, 89):
        expected = original(images, targets, epoch=time, step=time)
        torch.testing.assert_close(loaded(images, targets, epoch=time, step=time), expected, rtol=0, atol=0)
    first_text = path.read_text()
    loaded.save(path)
    assert path.read_text() == first_text


def test_a_loaders_copy_is_saved_with_its_findings_and_looks_no_more(path, monkeypatch):
    original = Augment("classification", steps=100)
    loader = Loader(Shades(), original, 30)
    assert "flip" in loader.augment.findings.symmetries
    with pytest.warns(UserWarning, match=r"save loader\.augment"):
        original.save(path)
    with warnings.catch_warnings(action="error"):
        loaded = reloaded(loader.augment, path)

    monkeypatch.setattr("nose_core.augment.analyse_examples", None)
    with warnings.catch_warnings(action="error"):
        again = Loader(Shades(), loaded, 30)
    assert again.augment.findings == loader.augment.findings and loaded.classes == Shades.classes
    torch.testing.assert_close(list(again), list(loader), rtol=0, atol=0)


def test_arguments_override_the_file(path):
    data = Shades()
    saved = Augment("classification", steps=50, data=data, seed=3)
    assert reloaded(saved, path, epochs=300).stages == Augment("classification", epochs=300, data=data).stages
    assert (Augment(path, seed=4).seed, Augment(path).seed, Augment(path).steps) == (4, 3, 50)
    assert Augment(path, num_classes=5)(IMAGES, [0, 1, 2, 4], step=0)[1].shape == (4, 5)
    assert Augment(path, data=data[:3]).findings.symmetries == ()

    boxes = reloaded(Augment("detection", box_format="xywh", size=(48, 64)), path, box_format="xyxy")
    assert boxes.prepare(IMAGES[0], {"boxes": [(40 / 2, 4, 30, 9)]})[1]["boxes"].tolist() == [[40, 8, 60, 18]]
    points = reloaded(Augment("keypoints"), path, mirror_pairs=[])
    assert "flip" in str(points.draw(20, epoch=0, step=0)) and "flip" not in str(Augment(path).ops)


def test_roles_by_position_survive(path):
    transform = reloaded(Augment("detection", targets={1: "keep", "2": "map"}), path).as_transform("base")
    assert transform(IMAGES[0], np.arange(3))[1].tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["darken", "blur"])
def test_an_op_of_the_users_must_be_registered_again(name, path, monkeypatch, scratch_registry):
    without = registry.all_ops()
    register_op(name)(lambda image, magnitude, rng: image // 2)
    reloaded(Augment("classification", schedule=[{"name": "main", "ops": {name: 1}}]), path)
    monkeypatch.setattr(registry, "_ops", without)
    with pytest.raises(NoseError, match=f"your own op '{name}'.*register that op first"):
        Augment(path)
    Augment(path, schedule="baseline")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("box_format", "box_formt", "augment.toml: library: targets: .*did you mean 'box_format'"),
        ('symmetries = [\n    "flip"', 'symmetries = [\n    "flop"', "augment.toml: .*did you mean 'flip'"),
        ("findings.limits]", "findings.limits]\nrotat = 0.5", "augment.toml: .*did you mean 'rotate'"),
    ],
)
def test_a_wrong_edit_is_refused(old, new, message, path):
    Augment("classification", epochs=9, data=Shades()).save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(NoseError, match=message):
        Augment(path)


def test_the_file_is_a_recipe_that_a_run_takes_too(path):
    Augment("classification", epochs=9, size=20).save(path)
    assert tomllib.loads(path.read_text())["train"]["epochs"] == 9
    assert "library" not in load_recipe(path, task=find_task("classification")).table()
    with pytest.raises(NoseError, match=r"ends in \.toml"):
        Augment("detection").save(path.with_name("detection"))
