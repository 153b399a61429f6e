"""`Augment` on batches with labels."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import v2

from nose_core import Augment, NoseError, Sample, Stage

from helpers import noise

RAW = {"mean": 0, "std": 1}
NO_OPS = [Stage(name="none", categories=())]


def batch(count=8, channels=3, height=32, width=32):
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (count, channels, height, width), dtype=torch.uint8, generator=generator)
    return images, torch.arange(count) % 10


def mixing_only(**options):
    stage = Stage(name="mix", categories=("mix",), ops_per_image=0, mix_probability=1)
    return Augment("cifar10", num_classes=2, schedule=[stage], **RAW, **options)


def test_the_papers_three_stages_last_170_20_and_10_epochs():
    augment = Augment("classification", epochs=200, schedule="nose")
    names = [augment.stage(epoch).name for epoch in range(200)]
    assert names == ["super"] * 170 + ["advanced"] * 20 + ["base"] * 10


@given(
    st.integers(1, 5), st.sampled_from([1, 3]), st.integers(1, 90), st.integers(1, 90), st.integers(0, 199)
)
def test_any_shape_comes_back_as_that_shape_with_targets_that_sum_to_one(
    count, channels, height, width, epoch
):
    images, labels = batch(count, channels, height, width)
    inputs, targets = Augment("cifar10", epochs=200)(images, labels, epoch=epoch, step=0)
    assert (inputs.shape, inputs.dtype, targets.shape) == (images.shape, torch.float32, (count, 10))
    assert inputs.isfinite().all() and targets.min() >= 0
    assert targets.sum(dim=1) == pytest.approx(torch.ones(count))
    assert torch.equal(images, batch(count, channels, height, width)[0])


@pytest.mark.parametrize(("size", "shape"), [(24, (24, 24)), ((20, 100), (20, 100))])
@pytest.mark.parametrize("schedule", ["nose", NO_OPS])
def test_a_given_size_is_the_size_of_the_result(size, shape, schedule):
    images = [noise(40, 90), Image.new("L", (200, 70)), batch()[0][0]]
    augment = Augment("cifar10", size=size, schedule=schedule)
    assert (
        augment(images, [0, 1, 2], epoch=0, step=0)[0].shape
        == augment.prepare(images).shape
        == (3, 3, *shape)
    )


def test_normalising_agrees_with_torchvision():
    images, labels = batch()
    colours = {"mean": (0.1, 0.5, 0.7), "std": (0.2, 0.3, 0.4)}
    augment = Augment("classification", epochs=1, num_classes=10, schedule=NO_OPS, **colours)
    expected = v2.Normalize(**colours)(images / 255)
    inputs, targets = augment(images, labels, epoch=0, step=0)
    for result in (inputs, augment.prepare(images), torch.stack([*map(augment.prepare, images)])):
        torch.testing.assert_close(result, expected)
    assert torch.equal(targets, torch.eye(10)[labels])
    grey = Augment("classification", mean=0.5, std=0.25).prepare(images[:, :1])
    torch.testing.assert_close(grey, (images[:, :1] / 255 - 0.5) / 0.25)


def test_imagenet_is_tested_on_the_central_seven_eighths():
    image = np.zeros((256, 400, 3), np.uint8)
    image[16:240, 88:312] = noise(224, 224)
    assert np.array_equal(
        (255 * Augment("imagenet", **RAW).prepare(image)).round().permute(1, 2, 0), noise(224, 224)
    )


@pytest.mark.parametrize("other", ["mixup", "cutmix"])
@given(height=st.integers(1, 60), width=st.integers(1, 60), step=st.integers(0, 1000))
def test_mixing_black_and_white_gives_the_white_labels_weight_as_the_mean_pixel(other, height, width, step):
    labels = torch.tensor([0, 1, 1, 0, 1])
    images = (255 * labels).byte()[:, None, None, None].expand(-1, 3, height, width)
    inputs, targets = mixing_only(exclude_ops=[other])(images, labels, epoch=0, step=step)
    torch.testing.assert_close(inputs.mean(dim=(1, 2, 3)), targets[:, 1])


def test_mixing_really_mixes_and_takes_soft_labels():
    images = torch.tensor([0, 255]).byte()[:, None, None, None].expand(-1, 3, 32, 32)
    for other, typical in (("cutmix", 0.5), ("mixup", 0.32)):  # the border clips CutMix's box
        augment = mixing_only(exclude_ops=[other])
        shares = [augment(images, torch.eye(2), epoch=0, step=step)[1][0, 1] for step in range(400)]
        assert np.mean(shares) == pytest.approx(typical, abs=0.04)


def test_each_stage_draws_what_the_paper_says():
    augment = Augment("cifar10", epochs=250)
    for epoch, augmix, mixes in ((0, 0.125, 1 / 3), (200, 0.121, 1 / 3), (230, 0, 0)):
        ops = Counter(
            transform.op.name
            for plan in augment.draw(range(6000), epoch=epoch)
            for transform in plan.transforms
        )
        assert ops["crop"] == ops["mean_cutout"] == 6000 and ops["flip"] == pytest.approx(3000, abs=120)
        assert ops["augmix"] / 6000 == pytest.approx(augmix, abs=0.015)
        assert len(ops) == {0: 19, 200: 4, 230: 3}[epoch]
        batches = Counter(str(augment.draw([first], epoch=epoch).mix) for first in range(1500))
        assert [batches["mixup"] / 1500, batches["cutmix"] / 1500] == pytest.approx([mixes] * 2, abs=0.04)


@pytest.mark.parametrize("length", [{"epochs": 200}, {"steps": 900}])
def test_the_plans_that_can_be_printed_are_the_ones_that_are_applied(length):
    augment = Augment("classification", schedule="nose", num_classes=8, mean=0, std=1, rank=2, **length)
    images, labels, mixers = (
        torch.from_numpy(np.stack([noise(9, 12, n) for n in range(8)])),
        torch.arange(8),
        set(),
    )
    for step in range(12):
        plans = augment.draw(8, epoch=0, step=step)
        inputs, targets = augment(images.permute(0, 3, 1, 2), labels, epoch=0, step=step)
        assert torch.equal(inputs, augment(images.permute(0, 3, 1, 2), labels, plans=plans)[0])
        alone = np.stack(
            [
                augment.apply(Sample.of(image.numpy()), plan).image
                for image, plan in zip(images, plans, strict=True)
            ]
        )
        if "cutmix" not in str(plans):  # then each input is its targets' blend of the images
            blended = targets @ torch.from_numpy(alone).flatten(1).float()
            torch.testing.assert_close(
                255 * inputs.permute(0, 2, 3, 1).flatten(1), blended, atol=1e-3, rtol=0
            )
        assert (targets.diag() < 1).any() <= (plans.mix is not None)
        mixers.update(str(plans).split("\n")[8:])
    assert mixers == {"then mixup", "then cutmix"}
    with pytest.raises(NoseError, match="what `draw` returned"):
        augment(images.permute(0, 3, 1, 2), labels, plans=list(plans))


def test_copies_of_one_image_in_a_batch_are_augmented_apart():
    images = torch.from_numpy(noise(16, 16)).permute(2, 0, 1).expand(256, -1, -1, -1)
    augment = Augment("cifar10", schedule=[Stage(name="ops", categories=("transform",))])
    inputs, _ = augment(images, [0] * 256, epoch=0, step=0)
    assert len(inputs.unique(dim=0)) > 200


def test_draws_repeat_for_the_same_moment_and_for_no_other(monkeypatch):
    def result(epoch=0, step=0, **options):
        return Augment("cifar10", **options)(*batch(), epoch=epoch, step=step)[0].numpy().tobytes()

    assert len({result(), result(), result(rank=0)}) == 1
    assert len({result(), result(epoch=1), result(step=1), result(rank=1), result(seed=1)}) == 5
    second = result(rank=1)
    monkeypatch.setenv("RANK", "1")
    assert result() == second


def test_flip_and_exclusions_are_honoured():
    augment = Augment("cifar10", flip=False, exclude_ops=["invert", "solarize", "mixup", "cutmix"])
    drawn = {transform.op.name for plan in augment.draw(range(500), epoch=0) for transform in plan.transforms}
    assert "rotate" in drawn and not drawn & {"flip", "invert", "solarize"}
    assert not any(augment.draw([first], epoch=0).mix for first in range(20))
    assert ["flip" in {op.name for op in Augment("svhn", flip=flip).ops} for flip in (None, True)] == [
        False,
        True,
    ]


IMAGES, LABELS = batch()


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES / 64 - 2, LABELS, "leave out Normalize"),
        (IMAGES.permute(0, 2, 3, 1), LABELS, r"images.permute\(0, 3, 1, 2\)"),
        (IMAGES.permute(0, 2, 3, 1).numpy(), LABELS, r"torch.from_numpy\(images\).permute"),
        (IMAGES[:, 0], LABELS, r"images\[:, None\]"),
        (IMAGES[:0], LABELS[:0], "N×C×H×W"),
        ("cat.jpg", [0], "N×C×H×W"),
        ([noise(), noise(9, 9)], [0, 1], "pass size="),
        ([noise() - 128.0], [0], "floats from 0 to 1"),
        ([noise().transpose(2, 0, 1)], [0], "H×W×C array"),
        (IMAGES, LABELS + 5, "from 5 to 12, but with num_classes=10"),
        (IMAGES, LABELS[:3], "8 whole class numbers"),
        (IMAGES, torch.eye(8), "8×10 soft targets"),
        (IMAGES, ["cat"] * 8, "number any names"),
    ],
)
def test_wrong_input_is_told_what_to_be(images, labels, message):
    with pytest.raises(NoseError, match=message):
        Augment("cifar10")(images, labels, epoch=0, step=0)


@pytest.mark.parametrize(
    ("recipe", "options", "moment", "message"),
    [
        ("cifar10", {}, {"epoch": 0}, "pass step="),
        ("cifar10", {}, {"step": 0}, "pass epoch="),
        ("cifar10", {"epochs": 2}, {"epoch": 0, "step": 0}, "steps_per_epoch"),
        ("cifar10", {"mean": (125, 123, 114)}, {}, "augment.mean"),
        ("cifar10", {"std": 0}, {}, "augment.std"),
        ("classification", {"epochs": 9}, {"epoch": 0, "step": 0}, "pass num_classes="),
        ("classification", {"num_classes": 10}, {"epoch": 0, "step": 0}, "epochs=N"),
    ],
)
def test_what_is_missing_is_asked_for(recipe, options, moment, message):
    with pytest.raises(NoseError, match=message):
        Augment(recipe, **options)(IMAGES, LABELS, **moment)
