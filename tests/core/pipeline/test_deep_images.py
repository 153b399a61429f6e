"""uint16, floats and any number of channels."""

import numpy as np
import pytest
import torch
from PIL import Image

from nose_core import Augment, Loader, NoseError, Stage, apply_op, register_op

from helpers import noise

pytestmark = pytest.mark.usefixtures("scratch_registry")
RAW = {"mean": 0, "std": 1}
FOR_ANY = [
    "rotate",
    "shear_x",
    "translate_y",
    "flip",
    "vertical_flip",
    "quarter_turn",
    "zoom",
    "perspective_warp",
]
FOR_ANY += [
    "cutout",
    "crop",
    "scale_jitter",
    "blur",
    "motion_blur",
    "low_resolution",
    "brightness",
    "sharpness",
]


def deep(channels, dtype=np.uint16, seed=0):
    values = np.random.default_rng(seed).integers(0, 65536, (24, 32, channels))
    return (values if dtype == np.uint16 else values / 65535).astype(dtype)


@pytest.mark.parametrize("op", [*FOR_ANY, "contrast", "color", "hue", "grayscale", "gamma", "noise"])
def test_an_op_does_to_16_bits_what_it_does_to_8(op):
    for seed in range(3):
        expected = apply_op(op, noise(), 0.8, seed, resample="bilinear")
        result = apply_op(op, noise().astype(np.uint16) * 257, 0.8, seed, resample="bilinear")
        assert result.dtype == np.uint16 and np.abs(result / 257 - expected).max() < 2.1


@pytest.mark.parametrize("op", FOR_ANY)
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_each_of_many_channels_gets_what_it_would_alone(op, dtype):
    image = deep(7, dtype)
    result = apply_op(op, image, 0.7, 3, resample="bilinear")
    assert result.shape == image.shape and len(np.unique(result)) > 1000
    assert np.array_equal(result[..., 5], apply_op(op, image[..., 5], 0.7, 3, resample="bilinear"))


@pytest.mark.parametrize(
    "image", [deep(2), deep(5, np.float64) * 9000 - 1000, deep(1).astype(np.int16), noise()[..., :2]]
)
def test_a_flip_keeps_every_bit(image):
    register_op("mine", form="geometric")(lambda size, *_: lambda points: points * [-1, 1] + [size.width, 0])
    for name in ("flip", "mine"):
        assert np.array_equal(apply_op(name, image), image[:, ::-1])


@pytest.mark.parametrize("recipe", ["classification", "cifar10", "segmentation"])
@pytest.mark.parametrize("channels", [1, 3, 6])
def test_no_stage_brings_a_faint_image_down_to_8_bits(recipe, channels):
    images = [30000 + deep(channels, seed=n) // 512 for n in range(32)]  # within one level of 8 bits
    augment = Augment(recipe, epochs=200, num_classes=2, size=24, **RAW)
    inputs, _ = augment(images, {"label": [0] * 32, "mask": np.zeros((32, 24, 32), int)}, epoch=0, step=0)
    assert inputs.shape == (32, channels, 24, 24) and min(len(image.unique()) for image in inputs) > 20


def test_units_and_a_mean_for_each_channel():
    scans = torch.tensor([-1000, 0, 1000, 3000], dtype=torch.int16).view(1, 4, 1, 1).expand(2, -1, 8, 8)
    augment = Augment("segmentation", value_range=(-1000, 3000), mean=(0, 0.25, 0, 0.5), std=0.5)
    assert augment.prepare(scans)[0, :, 0, 0].tolist() == [0, 0, 1, 1]
    assert augment.apply_batch(scans, augment.draw(2, epoch=99, step=0)).equal(scans)
    with pytest.raises(NoseError, match="value_range"):
        Augment("segmentation").prepare(scans)
    with pytest.raises(NoseError, match="mean has 4 values, but the images have 2"):
        augment.prepare(scans[:, :2])
    with pytest.raises(NoseError, match="NaN"):
        augment.prepare(scans / 0)


def test_a_loader_keeps_the_depth_of_16_bit_files():
    image = deep(1)[..., 0] // 16
    augment = Augment("classification", epochs=9, value_range=(0, 4095), **RAW)
    [(inputs, _)] = Loader([(Image.fromarray(image), 0)] * 2, augment, train=False)
    assert np.array_equal((4095 * inputs[0, 0]).round(), image)


def test_an_op_for_8_bits_is_refused_unless_it_loses_little():
    register_op("negative", category="own")(lambda image, *_: 255 - image)
    register_op("half", category="own", takes_floats=True)(lambda image, *_: image / 2)

    def result(name, image):
        stage = Stage(
            name="a", categories=["own", "transform"] if name == "jpeg" else ["own"], ops_per_image=1
        )
        return Augment("keypoints", schedule=[stage], extra_ops=[name], **RAW)([image], epoch=0, step=0)[0][
            0
        ].permute(1, 2, 0)

    assert np.allclose(result("negative", deep(3, np.float32)), 1 - deep(3, np.float32), atol=0.002)
    assert np.allclose(result("half", deep(5)), deep(5) / 65535 / 2)
    for name in ("negative", "jpeg"):
        with pytest.raises(NoseError, match=f"op '{name}'.*3-channel uint16"):
            result(name, deep(3))
