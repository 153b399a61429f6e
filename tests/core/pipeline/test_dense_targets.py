"""Masks, maps and aligned images: they gain no value, and stay true of the pixels."""

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from nose_core import Augment, Loader, NoseError, Stage, apply_op, register_albumentations, register_op
from nose_core.base import devices
from nose_core.recipe import load_recipe
from nose_core.targets.border_kernels import find_origins

from helpers import noise

pytestmark = [
    pytest.mark.usefixtures("scratch_registry"),
    pytest.mark.filterwarnings("ignore:the same images"),
]
WARPS = ("crop", "rotate", "shear_x", "translate_y", "perspective_warp", "zoom")


def warping(*ops, mix=0, **options):
    recipe = load_recipe("segmentation", {"augment.ops": ops, "augment.resample": "nearest"})
    stage = Stage(name="a", categories=("baseline", "transform", "mix"), mix_probability=mix)
    return Augment(recipe, schedule=[stage], mean=0, std=1, **options)


def tiles(count, seed=0):
    """Return images of flat tiles, whose greys, from 100 to 199, can serve as their own labels."""
    greys = torch.randint(100, 200, (count, 1, 3, 4), generator=torch.Generator().manual_seed(seed))
    return greys.repeat_interleave(20, 2).repeat_interleave(20, 3).byte().expand(-1, 3, -1, -1)


def agreement(inputs, labels):
    return ((255 * inputs[:, 0]).round() == labels).float().mean(dim=(1, 2)).min()


@settings(max_examples=25)
@given(st.integers(0, 9999), st.sampled_from([0, 1]), st.booleans())
def test_a_mask_gains_no_value_and_stays_true_of_every_part_of_the_image(seed, mix, on_host):
    images = tiles(6, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "on_host", lambda tensor: on_host)
        inputs, masks = warping(*WARPS, "cutmix", mix=mix, seed=seed)(images, images[:, 0], epoch=0, step=0)
    assert torch.isin(masks, images).all()
    assert (inputs == 0).float().mean() < 0.002  # rounding in two warps may leave a stray pixel
    assert agreement(inputs, masks) > 0.8  # the tiles' edges may be a pixel off


@given(st.integers(0, 9999), st.integers(1, 20), st.integers(1, 20), st.floats(0, 0.5), st.booleans())
def test_every_uncovered_pixel_copies_one_that_was_kept(seed, height, width, share, reflect):
    rng = np.random.default_rng(seed)
    kept = (rng.random((height, width)) < share).astype(np.uint8)
    kept[rng.integers(height), rng.integers(width)] = 1
    places, origins = find_origins(kept, kept, reflect)
    assert places.tolist() == np.flatnonzero(kept == 0).tolist() and kept.ravel()[origins].all()
    if not reflect:
        ours = np.hypot(*np.subtract(np.divmod(places, width), np.divmod(origins, width)))
        exact = cv2.distanceTransform(1 - kept, cv2.DIST_L2, cv2.DIST_MASK_PRECISE).ravel()[places]
        assert (ours <= 1.5 * exact + 1e-3).all()


def test_one_hot_planes_stay_one_hot():
    planes = torch.nn.functional.one_hot(tiles(8)[:, 0].long() % 3).permute(0, 3, 1, 2)
    _, results = warping(*WARPS)(tiles(8), planes, epoch=0, step=0)
    assert (results.sum(dim=1) == 1).all()


def test_the_border_is_a_reflection():
    register_op("right", form="geometric")(lambda *_: [[1, 0, -10], [0, 1, 0]])
    image = noise(30, 50)
    moved, targets = apply_op("right", image, targets={"mask": image[..., 0]})
    assert np.array_equal(moved, np.pad(image[:, 2:40], [(0, 0), (12, 0), (0, 0)], "reflect"))
    assert np.array_equal(targets["mask"], moved[..., 0])


def test_an_object_is_not_copied_into_the_border_without_its_box():
    register_op("right", form="geometric")(lambda *_: [[1, 0, -20], [0, 1, 0]])
    image = np.full((40, 60, 3), 80, np.uint8)
    image[10:25, :12] = 255
    moved, targets = apply_op("right", image, targets={"mask": image[..., 0], "boxes": [(0, 10, 12, 25)]})
    assert targets["boxes"].tolist() == [[20, 10, 32, 25]]
    assert (moved[:, :20] == 80).all() and np.array_equal(targets["mask"], moved[..., 0])


def test_a_mask_that_leaves_the_image_altogether_gains_no_value():
    register_op("away", form="geometric")(lambda *_: [[1, 0, 999], [0, 1, 0]])
    _, targets = apply_op("away", noise(9, 9), targets={"mask": np.full((9, 9), 4)})
    assert (targets["mask"] == 4).all()


def test_the_border_of_a_warp_that_no_matrix_describes_is_filled_too():
    register_albumentations("turn", A.Affine(rotate=(25, 25)))
    inputs, masks = warping("turn")(tiles(4), tiles(4)[:, 0], epoch=0, step=0)
    assert inputs.min() > 0 and agreement(inputs, masks) > 0.7


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_a_map_keeps_its_type_and_never_takes_the_ignore_index(dtype):
    images = tiles(8)
    depths = list(30 * images[:, 0].numpy().astype(dtype))
    augment = warping(*WARPS, "cutmix", mix=1, ignore_index=255, targets={"depth": "map"})
    inputs, results = augment(images, {"mask": images[:, 0], "depth": depths}, epoch=0, step=0)
    assert results["depth"].numpy().dtype == dtype and np.isin(results["depth"], depths).all()
    assert agreement(inputs, results["depth"].float() / 30) > 0.8
    assert (results["mask"] == 255).any()


@pytest.mark.parametrize("step", range(4))
def test_an_aligned_image_goes_through_all_that_the_first_does(step):
    images = torch.from_numpy(np.stack([noise(40, 50, seed) for seed in range(8)])).permute(0, 3, 1, 2)
    augment = Augment("segmentation", size=32, flip=True, seed=step, targets={"after": "image"})
    targets = {"after": images.clone(), "mask": images[:, 0] // 64}
    for inputs, results in (augment(images, targets, epoch=0, step=step), augment.prepare(images, targets)):
        torch.testing.assert_close(results["after"], inputs)


def test_an_aligned_image_keeps_its_own_pixels_and_its_type():
    before, after = Image.fromarray(noise(20, 30, 0)), Image.fromarray(noise(20, 30, 1))
    _, results = apply_op("vertical_flip", before, targets={"after": after}, roles={"after": "image"})
    assert np.array_equal(results["after"], np.array(after)[::-1]) and results["after"].mode == "RGB"

    augment = Augment("segmentation", mean=0, std=1, targets={"after": "image"})
    [(_, targets)] = Loader([{"image": before, "after": after}] * 2, augment, train=False)
    assert np.allclose(255 * targets["after"][0].permute(1, 2, 0).numpy(), after, atol=0.01)
    with pytest.raises(NoseError, match="'after' must have the size"):
        augment.prepare(before, {"after": after.resize((15, 10))})
