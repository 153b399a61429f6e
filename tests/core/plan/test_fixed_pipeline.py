"""Stages that list their ops in order, each with its own probability."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from nose_core import Augment, NoseError, Stage, register_albumentations, register_op
from nose_core.recipe import load_recipe
from nose_core.recipe.pool import with_every_option

from helpers import image_bytes, noise, write_files

pytestmark = pytest.mark.usefixtures("scratch_registry")


def fixed(ops, recipe="classification", stage=None, **arguments):
    return Augment(recipe, schedule=[{"name": "main", "ops": ops, **(stage or {})}], **arguments)


def names(plan):
    return [transform.op.name for transform in plan.transforms]


def test_each_op_comes_in_its_order_and_independently_at_its_own_rate():
    ops = {"blur": 0.1, "flip": 0.8, "rotate": 0.3, "invert": 0, "vertical_flip": 1}
    drawn = [names(plan) for plan in fixed(ops).draw(4000, epoch=0, step=0)]
    assert all(each == [name for name in ops if name in each] for each in drawn)
    for name, probability in ops.items():
        assert np.mean([name in each for each in drawn]) == pytest.approx(probability, abs=0.025)
    assert np.mean(["flip" in each and "rotate" in each for each in drawn]) == pytest.approx(0.24, abs=0.025)


@pytest.mark.parametrize("order", [("invert", "halve"), ("halve", "invert")])
def test_the_pixels_are_pillows_in_either_order(order):
    register_op("halve", category="mine", limit=None)(lambda image, magnitude, rng: image // 2)
    steps = {"invert": ImageOps.invert, "halve": lambda image: image.point(lambda level: level // 2)}
    expected = ImageOps.mirror(steps[order[1]](steps[order[0]](Image.fromarray(noise()))))
    augment = fixed(dict.fromkeys([*order, "flip"], 1))
    assert np.array_equal(augment(noise(), epoch=0, index=0).image, expected)


def test_with_no_length_each_epoch_still_draws_afresh():
    augment = fixed({"rotate": 0.5})
    assert augment.draw(16, epoch=0, step=0) != augment.draw(16, epoch=5000, step=0)
    assert str(augment.timeline) == "main (rotate 50%) throughout"


@pytest.mark.parametrize(
    ("recipe", "ops"),
    [
        ("classification", {}),
        ("classification", {"rotate": 0.5}),
        ("classification", {"rotate": 0.5, "crop": 0.5, "blur": 0.5}),
        ("classification", {"their_crop": 0.5, "flip": 0.5}),
        ("segmentation", {"scale_jitter": 0.5, "crop": 0.5}),
    ],
)
def test_images_and_masks_come_out_at_the_size_in_every_call(recipe, ops):
    import albumentations as A

    register_albumentations("their_crop", A.RandomCrop(30, 30), category="baseline")
    augment = fixed(ops, recipe, size=(20, 24))
    images = [noise(40 + n, 50 - n) for n in range(8)]
    targets = [{"mask": image[..., 0] % 3} for image in images]
    inputs, moved = augment(images, targets, epoch=0, step=0)
    assert inputs.shape == (8, 3, 20, 24) and moved[0]["mask"].shape == (20, 24)
    assert {augment.as_transform()(image).shape for image in images} == {(20, 24, 3)}


def test_without_the_baseline_a_transform_neither_flips_nor_resizes():
    transform = fixed({"flip": 1, "invert": 1}, size=16).as_transform(baseline=False)
    assert np.array_equal(transform(noise()), 255 - noise())


def test_each_mixing_op_has_its_own_share_of_the_batches():
    augment = fixed({"flip": 0.5, "mixup": 0.2, "cutmix": 0.5})
    mixes = [augment.draw(2, epoch=0, step=step).mix for step in range(1000)]
    counts = Counter(mix and mix.op.name for mix in mixes)
    assert [counts["mixup"], counts["cutmix"], counts[None]] == pytest.approx([200, 500, 300], abs=45)


def test_a_mosaic_that_the_recipe_lacks_reports_its_three_partners():
    images = torch.zeros(4, 3, 16, 16, dtype=torch.uint8)
    *_, partners = fixed({"mosaic": 1})(images, None, epoch=0, step=0, return_mix=True)
    assert partners.weight.shape == (4, 3) and partners.weight.min() > 0


def test_magnitudes_and_options_apply():
    stage = {"magnitude": 0.5, "magnitudes": {"blur": 0.2}, "options": {"mean_cutout": {"side": 0.1}}}
    plans = fixed({"rotate": 1, "blur": 1, "mean_cutout": 1}, stage=stage).draw(200, epoch=0, step=0)
    rotations, blurs, cutouts = zip(*(plan.transforms for plan in plans), strict=True)
    assert (min(each.amount for each in rotations), max(each.amount for each in rotations)) == (-15, 15)
    assert max(each.magnitude for each in blurs) == 0.2 and cutouts[0].op.options.side == 0.1


@pytest.mark.parametrize(
    ("ops", "arguments", "message"),
    [
        ({"flip": 1}, {"stage": {"categories": []}}, "`categories` does not go with `ops`"),
        ({"flip": 1}, {"stage": {"probability": 1}}, "`probability` does not go with `ops`"),
        ({"flip": 1}, {"stage": {"magnitudes": {"blur": 0.5}}}, "'blur', which is not in `ops`"),
        (["flip", "blur"], {}, "must give each op its probability"),
        ({"flip": 50}, {}, "less than or equal to 1"),
        ({"flipp": 0}, {}, "did you mean 'flip'"),
        ({"mixup": 1, "flip": 1}, {}, "list it after 'flip'"),
        ({"mixup": 0.6, "cutmix": 0.6}, {}, "add up to at most 1"),
        ({"flip": 1, "pose": 1}, {"recipe": "face"}, "list it before 'flip'"),
        ({"mixup": 1}, {"recipe": "face"}, "faces cannot be mixed"),
        ({"word_paste": 1}, {}, "cannot mix images by 'word_paste'"),
        ({"rotate": 1}, {"recipe": "textdet"}, "must list 'east_crop'"),
        ({"flip": 1}, {"flip": False}, "flip=False leaves it out"),
        ({"blur": 1}, {"exclude_ops": ["blur"]}, "exclude_ops leaves it out"),
        ({"flip": 1}, {"extra_ops": ["blur"]}, "'blur' would never be drawn"),
    ],
)
def test_what_could_not_happen_as_written_is_refused(ops, arguments, message):
    with pytest.raises(NoseError, match=message):
        fixed(ops, **arguments)


def test_an_op_that_does_not_suit_the_batch_is_refused():
    points = [{"keypoints": [(5, 5, 1)]}]
    with pytest.raises(NoseError, match=r"'flip' mirrors.*mirror_pairs"):
        fixed({"flip": 0.01}, "keypoints")([noise()], points, epoch=0, step=0)
    _, [moved] = fixed({"flip": 1}, "keypoints", mirror_pairs=[])([noise()], points, epoch=0, step=0)
    assert moved["keypoints"].tolist() == [[75, 5, 1]]
    with pytest.raises(NoseError, match="'equalize' is for 8-bit"):
        fixed({"equalize": 0.01})([noise().astype(np.uint16) * 200], epoch=0, step=0)


def test_a_stored_recipe_keeps_the_options_of_an_op_that_only_a_stage_has():
    changes = {"augment.options.word_paste.words": 7}
    assert with_every_option(load_recipe("textdet", changes)).augment.options["word_paste"]["words"] == 7


def test_a_run_trains_with_one_and_stores_its_order(nose, tmp_path):
    images = {f"{n % 2}/{n}.png": image_bytes(noise(16, 16, n), "PNG") for n in range(24)}
    recipe = 'extends = "classification"\n[augment]\nschedule = [{ name = "main", ops = { %s } }]'
    write_files(tmp_path / "data", images)
    write_files(tmp_path, {"mine.toml": recipe % "rotate = 0.3, flip = 0.5, blur = 0.1, mixup = 1"})
    arguments = ("run", "--task", "classification", "--data", "data", "--device", "cpu", "--epochs", 1)
    outcome = nose(*arguments, "--recipe", "mine.toml", "--out", "run")
    assert outcome.code == 0, outcome.err
    assert "rotate 30%, flip 50%, blur 10%" in outcome.err and "mixup 100%" in outcome.err

    [stored] = json.loads((tmp_path / "run" / "run.json").read_text())["recipe"]["augment"]["schedule"]
    [loaded] = Augment(tmp_path / "run" / "recipe.toml").stages
    assert list(stored["ops"]) == list(loaded.listed_ops) == ["rotate", "flip", "blur", "mixup"]
    assert loaded == Stage(name="main", ops={"rotate": 0.3, "flip": 0.5, "blur": 0.1, "mixup": 1})
