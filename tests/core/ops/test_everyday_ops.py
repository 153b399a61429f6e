"""The everyday ops, each against another library or its formula."""

import colorsys
import io

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from nose_core import Augment, NoseError, Sample, Stage, apply_op, register_op
from nose_core.ops.op import PAPER_OPS
from nose_core.ops.plugins import load_plugins

from helpers import noise, uneven

EVERYDAY = [
    "vertical_flip",
    "quarter_turn",
    "wide_rotate",
    "zoom",
    "perspective_warp",
    "blur",
    "motion_blur",
    "noise",
    "jpeg",
    "low_resolution",
    "hue",
    "gamma",
    "grayscale",
]
PICTURE = cv2.resize(noise(25, 37), (203, 200), interpolation=cv2.INTER_CUBIC)


def abs_error(ours, theirs):
    return np.abs(ours.astype(float) - theirs)


def test_flips_and_quarter_turns_are_numpys():
    image = noise(9, 9)
    assert np.array_equal(apply_op("vertical_flip", image), image[::-1])
    turns = {apply_op("quarter_turn", image, seed=seed, resample="bilinear").tobytes() for seed in range(30)}
    assert turns == {np.rot90(image, count).tobytes() for count in range(4)}


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_wide_rotation_is_opencvs(sign):
    matrix = cv2.getRotationMatrix2D((101, 99.5), 135 * sign, 1)
    ours = apply_op("wide_rotate", PICTURE, 1, sign=sign, resample="bilinear")
    assert abs_error(ours, cv2.warpAffine(PICTURE, matrix, (203, 200))).mean() < 0.5


@pytest.mark.parametrize("sign", [-1, 1])
def test_zoom_is_opencvs(sign):
    matrix = cv2.getRotationMatrix2D((101, 99.5), 0, 2 ** (sign / 2))
    ours = apply_op("zoom", PICTURE, 1, sign=sign, resample="bilinear")
    assert abs_error(ours, cv2.warpAffine(PICTURE, matrix, (203, 200))).mean() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_perspective_is_opencvs_for_the_same_corners(seed):
    corners = np.float32([[40, 40], [160, 40], [160, 160], [40, 160]])
    result = apply_op("perspective_warp", PICTURE, 1, seed, polygons=[corners], resample="bilinear")
    matrix = cv2.getPerspectiveTransform(corners - 0.5, np.float32(result.polygons[0] - 0.5))
    assert abs(matrix[2, :2]).max() > 1e-4
    assert abs_error(result.image, cv2.warpPerspective(PICTURE, matrix, (203, 200))).mean() < 0.5


@pytest.mark.parametrize("magnitude", [0.3, 1])
def test_blur_is_opencvs(magnitude):
    theirs = cv2.GaussianBlur(PICTURE.astype(float), (0, 0), 2 * magnitude, borderType=cv2.BORDER_REPLICATE)
    assert abs_error(apply_op("blur", PICTURE, magnitude), theirs).max() < 1.3


def test_motion_blur_draws_a_point_out_into_a_line_at_any_angle():
    point = np.zeros((201, 201, 3), np.float32)
    angles = []
    point[100, 100] = 0.9
    for seed in range(20):
        moments = cv2.moments(apply_op("motion_blur", point, 1, seed)[..., 0].copy())
        spreads, axes = np.linalg.eigh(
            np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / 0.9
        )
        assert spreads == pytest.approx([0.15, 10**2 / 12], abs=0.6)
        assert moments["m00"] == pytest.approx(0.9)
        angles.append(np.arctan(axes[0, 1] / axes[1, 1]))
    assert np.ptp(angles) > 2.5


def test_noise_is_normal_and_independent():
    first, second = (
        apply_op("noise", np.full((100, 100, 3), 128, np.uint8), 0.8, seed) - 128.0 for seed in (0, 1)
    )
    assert (first.mean(), first.std(), stats.skew(first, None)) == pytest.approx((0, 20, 0), abs=0.3)
    others = second, first[..., ::-1][..., [0, 2, 1]], np.roll(first, 1, 0), np.roll(first, 1, 1)
    assert max(abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) for other in others) < 0.03


@pytest.mark.parametrize(("magnitude", "quality"), [(0.3, 50), (1, 10)])
def test_jpeg_is_pillows(magnitude, quality):
    file = io.BytesIO()
    Image.fromarray(PICTURE).save(file, "JPEG", quality=quality, subsampling=0)
    theirs = np.array(Image.open(file))
    assert (
        abs_error(apply_op("jpeg", PICTURE, magnitude), theirs).mean() < abs_error(PICTURE, theirs).mean() / 5
    )


def test_low_resolution_is_opencvs():
    theirs = cv2.resize(cv2.resize(PICTURE, (51, 50), interpolation=cv2.INTER_AREA), (203, 200))
    assert abs_error(apply_op("low_resolution", PICTURE, 1), theirs).max() <= 2


@given(st.floats(0, 1), st.sampled_from([-1, 1]))
def test_hue_turns_the_colour_wheel(hue, sign):
    image = np.uint8([[255 * np.array(colorsys.hsv_to_rgb(hue, 0.6, 0.7)), (90, 90, 90)]])
    turned, grey = apply_op("hue", image, 1, sign=sign)[0]
    change = (colorsys.rgb_to_hsv(*turned / 255)[0] - hue + 0.5) % 1 - 0.5
    assert 360 * change == pytest.approx(45 * sign, abs=4)
    assert grey.tolist() == [90] * 3


def test_gamma_and_grey_follow_their_formulas():
    assert abs_error(apply_op("gamma", PICTURE, 1, sign=1), 255 * (PICTURE / 255) ** 2).max() <= 0.5
    assert np.array_equal(
        apply_op("grayscale", PICTURE), Image.fromarray(PICTURE).convert("L").convert("RGB")
    )


@given(st.integers(1, 50), st.integers(1, 50), st.integers(0, 999))
def test_a_batch_of_everyday_ops_equals_its_images_one_by_one(height, width, seed):
    stage = Stage(name="a", categories=("baseline", "transform"), ops_per_image=3)
    augment = Augment(
        "cifar10", schedule=[stage], extra_ops=EVERYDAY, exclude_ops=PAPER_OPS[1:], size=21, seed=seed
    )
    images = uneven(8, height, width)
    plans = augment.draw(range(8), epoch=0)
    alone = [
        augment.apply(Sample.of(image.permute(1, 2, 0).numpy()), plan).image
        for image, plan in zip(images, plans, strict=True)
    ]
    assert torch.equal(
        augment.apply_batch(images, plans).permute(0, 2, 3, 1), torch.from_numpy(np.stack(alone))
    )


def test_a_users_op_takes_the_place_of_an_everyday_op(scratch_registry, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import nose_core\nnose_core.register_op('blur')(lambda image, *_: ~image)"
    )
    assert load_plugins([tmp_path / "mine.py"]) == ["blur"]
    assert np.array_equal(apply_op("blur", noise()), ~noise())
    forms = [
        {op.name: op.form for op in Augment("segmentation", extra_ops=extra).ops} for extra in ([], ["blur"])
    ]
    assert [each["blur"] for each in forms] == ["image", "image"]
    with pytest.raises(NoseError, match="already registered"):
        register_op("rotate")(lambda image, *_: image)
