"""The primitives that no built-in op holds to Pillow, against OpenCV; and their way through the pipeline."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, NoseError, Sample, Stage, apply_op
from nose_core.base.sample import Size
from nose_core.ops.define import fixed_op, seeded_op
from nose_core.pipeline.contract import check_op
from nose_core.primitives.chains import Chains
from nose_core.primitives.colour import Equalize
from nose_core.primitives.convolve import Convolve
from nose_core.primitives.geometry import Crop
from nose_core.primitives.lookup import LookUp
from nose_core.primitives.primitive import Primitive
from nose_core.primitives.program import Program

from helpers import box, noise, uneven

sides = st.integers(1, 40)


def run_reference(primitive, images):
    program = Program.of(primitive, Size.of(images[0]), "nearest", len(images))
    batch = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)
    return program.run_reference(batch).permute(0, 2, 3, 1).numpy()


@given(sides, sides, st.integers(0, 99))
def test_each_image_and_channel_goes_through_its_own_curve(height, width, seed):
    images = [noise(height, width, n) for n in range(3)]
    curves = np.random.default_rng(seed).integers(0, 256, (3, 3, 256))
    expected = [
        cv2.LUT(image, own.T[None].astype(np.uint8)) for image, own in zip(images, curves, strict=True)
    ]
    assert np.array_equal(run_reference(LookUp(curves), images), expected)


@given(sides, sides, st.sampled_from([1, 3, 7]), st.integers(0, 99))
def test_each_image_is_filtered_as_opencv_does(height, width, side, seed):
    images = [noise(height, width, n) for n in range(2)]
    kernels = np.random.default_rng(seed).normal(1 / side**2, 0.3 / side, (2, side, side))
    expected = [
        cv2.filter2D(image.astype(float), -1, kernel, borderType=cv2.BORDER_REPLICATE).clip(0, 255)
        for image, kernel in zip(images, kernels, strict=True)
    ]
    assert np.abs(run_reference(Convolve(kernels), images) - np.array(expected)).max() < 0.6


def test_a_mean_of_the_largest_size_keeps_white_white():
    white = np.full((5, 6, 3), 255, np.uint8)
    assert (run_reference(Convolve(np.full((31, 31), 1 / 961)), [white]) == 255).all()


@pytest.mark.parametrize(
    "kernel",
    [np.ones((2, 2)), np.ones((1, 4)), np.zeros((33, 33)), np.full((3, 3), 12.0), np.full((1, 1), np.nan)],
)
def test_a_kernel_that_cannot_be_applied_is_refused(kernel):
    with pytest.raises(ValueError, match="a kernel"):
        Convolve(kernel)


@dataclass(frozen=True)
class UpsideDown(Primitive):
    """A primitive that moves pixels, and has no kernel."""

    def arguments(self, size, resample):
        return (size.height,)

    @classmethod
    def sources(cls, arguments):
        return np.array([[[1, 0, 0], [0, -1, height], [0, 0, 1]] for height in arguments[0]])

    @classmethod
    def reference(cls, images, arguments):
        return images.flip(2)


@pytest.fixture
def augment(scratch_registry):
    @fixed_op(limit=1, signed=True)
    def curve(stops, size):
        return LookUp(255 * np.linspace(0, 1, 256) ** 2**stops)

    @fixed_op(limit=3)
    def box_blur(radius, size):
        side = 2 * round(radius) + 1
        return Convolve(np.full((side, side), 1 / side**2))

    @seeded_op()
    def streak(params, size):
        return Convolve(np.stack([np.eye(3), np.eye(3)[::-1]])[(params.uniform(1)[0] < 0.5).astype(int)] / 3)

    @fixed_op()
    def upside_down(amount, size):
        return UpsideDown()

    stage = Stage(name="all", categories=("baseline", "transform", "mix"), ops_per_image=4)
    ops = ["curve", "box_blur", "streak", "upside_down"]
    return Augment("cifar10", schedule=[stage], extra_ops=ops, size=(20, 24))


def test_ops_made_of_primitives_give_the_same_in_a_batch_alone_and_run_reference(augment):
    images = uneven(60, 30, 37)
    plans = augment.draw(range(60), epoch=0)
    alone = [
        augment.apply(Sample.of(image.permute(1, 2, 0).numpy()), plan).image
        for image, plan in zip(images, plans, strict=True)
    ]
    assert all(name in str(plans) for name in augment.recipe.augment.extra_ops)
    for result in (
        augment.apply_batch(images, plans),
        plans.program(Size(37, 30), "nearest").run_reference(images),
    ):
        assert np.array_equal(result.permute(0, 2, 3, 1), alone)
    assert augment.apply_batch(images.to("meta"), plans).shape == (60, 3, 20, 24)  # so nothing is read back


def test_ops_made_of_primitives_keep_the_op_contract_and_polygons_follow(augment):
    ops = [op for op in augment.ops if op.name in augment.recipe.augment.extra_ops]
    assert [fault for op in ops for fault in check_op(op) if "pickled" not in fault] == []
    flipped = apply_op("upside_down", noise(), polygons=[box(20, 10, 8, 4)])
    assert np.array_equal(flipped.image, noise()[::-1])
    assert flipped.polygons.mean(axis=1).tolist() == [[20, 38]]


@pytest.mark.parametrize("define", [fixed_op, seeded_op])
def test_an_op_that_resizes_without_saying_so_is_refused(define, scratch_registry):
    @define(category="baseline")
    def grow(amount, size):
        return Crop(0, 0, *size, Size(128, 128))

    with pytest.raises(NoseError, match="op 'grow' resizes"):
        Augment("cifar10", extra_ops=["grow"])(uneven(4, 32, 32), [0] * 4, epoch=0, step=0)


@pytest.mark.parametrize(("link", "slots"), [(Crop(0, 0, 2, 2, Size(4, 4)), 3), (Equalize(), 2)])
def test_links_that_no_kernel_could_run_are_refused(link, slots):
    links = reduce(Program.then, [Program.of(link, Size(4, 4), "nearest", 3)] * slots)
    with pytest.raises(ValueError, match="3×3 links"):
        Program.of(Chains(links, np.full((1, 4), 0.25)), Size(4, 4), "nearest")
