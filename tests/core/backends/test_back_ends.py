"""Whole batches, on every back end. Pillow vouches for single images, and these must give the same bytes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nose_core import Augment, NoseError, Sample, apply_op, register_op
from nose_core.backends.cpu import launch
from nose_core.backends.dispatch import run_program
from nose_core.base import devices
from nose_core.base.sample import Size
from nose_core.primitives.geometry import Crop
from nose_core.primitives.program import Program
from nose_core.recipe import load_recipe

from helpers import needs_gpu, noise, uneven

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
EVERY_OP = {"augment.extra_ops": ["color_jitter", "lighting"]}


@st.composite
def cases(draw, count):
    """Draw images, and an Augment whose first stage holds every primitive."""
    sides = st.one_of(st.integers(1, 40), st.sampled_from([32, 70, 97]))
    images = uneven(count, draw(sides), draw(sides))
    recipe = load_recipe(
        draw(st.sampled_from(["classification", "cifar10"])),  # the crop first, and after the drawn ops
        EVERY_OP | {"augment.resample": draw(st.sampled_from(["nearest", "bilinear"]))},
    )
    augment = Augment(
        recipe,
        epochs=9,
        seed=draw(st.integers(0, 999)),
        size=draw(st.none() | st.tuples(sides, sides)),
        schedule=draw(st.sampled_from(["nose", "nose", "trivial"])),
        num_classes=10,
    )
    return images.contiguous() if draw(st.booleans()) else images, augment


def one_by_one(augment, images, plans):
    results = []
    for image, plan in zip(images, plans, strict=True):
        sample = augment.apply(Sample.of(image.permute(1, 2, 0).numpy()), plan)
        results.append(torch.from_numpy(sample.image).permute(2, 0, 1))
    return results


@contextmanager
def as_if_on_a_device():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "on_host", lambda tensor: False)
        yield


@given(cases(24))
def test_a_batch_equals_its_images_one_by_one(case):
    images, augment = case
    plans = augment.draw(range(24), epoch=0)
    expected = torch.stack(one_by_one(augment, images, plans))
    assert torch.equal(augment.apply_batch(images, plans), expected)
    assert torch.equal(augment.apply_batch(images, list(plans)), expected)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=25)
@given(cases(8), st.sampled_from([1, 3]))
def test_the_whole_call_gives_the_same_on_a_device(device, case, channels):
    images, augment = case
    labels = torch.arange(8)
    images = images[:, :channels]
    expected = *augment(images, labels, epoch=0, step=0), augment.prepare(images)
    with as_if_on_a_device():
        results = (
            *augment(images.to(device), labels.to(device), epoch=0, step=0),
            augment.prepare(images.to(device)),
        )
    assert {result.device.type for result in results} == {device}
    assert results[0].is_contiguous()
    torch.testing.assert_close([result.cpu() for result in results], expected)


@contextmanager
def never_waiting(device):
    """Make any read from the device an error. On "meta" it always is, as such a tensor has no values."""
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_gpu)])
def test_nothing_is_read_back_from_a_device(device):
    augment = Augment(load_recipe("cifar10", EVERY_OP), size=70)
    images = uneven(40, 90, 80).to(device)
    labels = torch.arange(40).to(device) % 10
    augment(images, labels, epoch=0, step=9)  # the first call tries the Triton kernel out
    for step, given_labels in enumerate((labels, torch.arange(40) % 10)):
        with never_waiting(device):
            inputs, targets = augment(images, given_labels, epoch=0, step=step)
        assert (inputs.shape, inputs.device.type, targets.device.type) == ((40, 3, 70, 70), device, device)


@pytest.mark.parametrize("device", DEVICES)
def test_only_the_images_that_drew_a_numpy_op_visit_the_host(device, scratch_registry, monkeypatch):
    register_op("upside_down")(lambda image, magnitude, rng: image[::-1])
    augment = Augment("cifar10", extra_ops=["upside_down"])
    images = uneven(100, 20, 24)
    plans = augment.draw(range(100), epoch=0)
    expected = torch.stack(one_by_one(augment, images, plans))
    fetched = []
    real_cpu = torch.Tensor.cpu

    def counting_cpu(tensor):
        fetched.append(len(tensor))
        return real_cpu(tensor)

    monkeypatch.setattr(torch.Tensor, "cpu", counting_cpu)
    with as_if_on_a_device():
        result = augment.apply_batch(images.to(device), plans)
    assert 5 < sum(fetched) == sum(str(plan).count("upside_down") for plan in plans) < 25
    assert torch.equal(result.cpu(), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recipe", ["classification", "cifar10"])
def test_images_of_mixed_sizes_get_what_each_would_alone(device, recipe):
    images = [uneven(1, 30 + 9 * n, 100 - 7 * n)[0] for n in range(12)]
    augment = Augment(
        recipe, epochs=9, size=66, num_classes=2, mean=0, std=1, exclude_ops=["mixup", "cutmix"]
    )
    together, _ = augment([image.to(device) for image in images], [0] * 12, epoch=0, step=0)
    for row, image in enumerate(images):
        alike, _ = augment(image.expand(12, -1, -1, -1), [0] * 12, epoch=0, step=0)
        torch.testing.assert_close(together[row].cpu(), alike[row])


def test_an_op_may_leave_sizes_for_the_crop_to_settle(scratch_registry):
    register_op("trim", category="baseline")(lambda image, magnitude, rng: image[rng.integers(9) :])
    images = uneven(9, 32, 32)
    trimming = Augment(load_recipe("cifar10", {"augment.ops": ["trim", "rotate", "crop", "flip"]}), size=20)
    plans = trimming.draw(range(9), epoch=0)
    assert torch.equal(trimming.apply_batch(images, plans), torch.stack(one_by_one(trimming, images, plans)))
    with pytest.raises(NoseError, match="different sizes"):
        trimming.apply_batch(images, plans[:, :2])


def test_any_number_of_threads_gives_the_same(monkeypatch):
    augment = Augment("cifar10")
    images = uneven(301, 32, 32)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append([augment(images, torch.arange(301) % 10, epoch=0, step=step)[0] for step in range(5)])
    assert all(map(torch.equal, *results))


def test_a_call_works_once_no_thread_can_be_started(monkeypatch):
    augment = Augment("cifar10")
    images = uneven(301, 32, 32)
    closed = ThreadPoolExecutor()
    expected, _ = augment(images, [0] * 301, epoch=0, step=0)
    closed.shutdown()  # as every pool is when the main thread ends
    monkeypatch.setattr(launch, "_thread_pool", lambda process: closed)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert torch.equal(augment(images, [0] * 301, epoch=0, step=0)[0], expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("image", [noise()[..., :1].copy()[..., ::-1], np.broadcast_to(noise(), (48, 80, 3))])
def test_arrays_that_pytorch_cannot_share_are_taken(image):
    assert torch.equal(Augment("cifar10").prepare(image), Augment("cifar10").prepare(image.copy()))


@given(*[st.integers(1, 120)] * 2, st.floats(0.05, 3))
def test_scaling_agrees_with_opencv(height, width, scale):
    image = noise(height, width)
    size = Size(max(1, round(scale * width)), max(1, round(scale * height)))
    program = Program.of(Crop(0, 0, width, height, size), Size(width, height), "bilinear")
    ours = run_program(torch.from_numpy(image).permute(2, 0, 1)[None], program)[0].permute(1, 2, 0).numpy()
    method = cv2.INTER_AREA if size.width < 0.6 * width else cv2.INTER_LINEAR
    assert np.abs(ours.astype(int) - cv2.resize(image, size, interpolation=method)).max() <= 2


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 10))
def test_bilinear_warps_agree_with_opencv(height, width, level):
    image = noise(height, width)
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 3 * level, 1)
    theirs = cv2.warpAffine(image.astype(np.float32), turn, (width, height))
    # OpenCV 4 rounds positions to 32nds of a pixel.
    assert np.abs(apply_op("rotate", image, level / 10, sign=1, resample="bilinear") - theirs).mean() < 1.5
