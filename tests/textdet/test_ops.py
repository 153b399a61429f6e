import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, apply_op
from nose_core.base.polygons import rectangle
from nose_tasks.textdet.ops.warps import _moving_least_squares

from helpers import box, noise

WARPS = ["distort", "stretch", "perspective"]


def inside(polygon, height, width):
    y, x = np.mgrid[:height, :width] + 0.5
    return shapely.intersects_xy(shapely.Polygon(polygon), x, y)


@pytest.mark.parametrize("name", WARPS)
@pytest.mark.parametrize("degrees", [0, 25, 90])
def test_a_warp_visibly_changes_a_60_pixel_word_and_nothing_else(name, degrees):
    image, words = noise(100, 200), np.array([box(50, 50, 60, 18, degrees), box(150, 50, 60, 18)])
    result = apply_op(name, image, 1, polygons=words, ignore=[False, True])
    change, word = np.abs(result.image - image.astype(int)).mean(axis=2), inside(words[0], 100, 200)
    assert change[word].mean() > 25 and not change[~word].any()
    assert np.array_equal(result.polygons, words) and result.ignore.tolist() == [False, True]


@pytest.mark.parametrize("name", WARPS)
def test_a_warp_reads_only_from_inside_the_word(name):
    image = np.zeros((60, 120, 3), np.uint8)
    image[20:40, 20:100] = 255
    for seed in range(10):
        assert np.array_equal(
            apply_op(name, image, 1, seed, polygons=[rectangle(20, 20, 100, 40)]).image, image
        )


@given(
    st.sampled_from(WARPS),
    st.floats(-20, 100),
    st.floats(-20, 70),
    st.integers(0, 12),
    st.integers(0, 30),
    st.floats(-90, 90),
)
def test_warps_take_tiny_boxes_anywhere(name, x, y, width, height, degrees):
    word = box(x, y, width, height, degrees)
    changed = (apply_op(name, noise(), 1, polygons=[word]).image != noise()).any(axis=2)
    assert not changed[~inside(box(x, y, width + 0.1, height + 0.1, degrees), 48, 80)].any()


def test_moving_least_squares_hits_its_control_points_and_keeps_similarities():
    original = np.array([0, 40, 40 + 10j, 10j])
    moved = original + np.array([1, -2j, 3, 1 + 1j])
    hit = [_moving_least_squares(point, moved, original) for point in moved]
    assert hit == pytest.approx(original, abs=1e-5)
    for pixel in (5 + 5j, 33 + 1j):
        assert _moving_least_squares(pixel, original * 2j + 3, original) == pytest.approx((pixel - 3) / 2j)


def test_local_gamma_is_a_gamma_in_one_region_with_a_soft_edge():
    grey = np.full((200, 200, 3), 128, np.uint8)
    darker, lighter = (apply_op("local_gamma", grey, 1, sign=sign)[..., 0].astype(int) for sign in (1, -1))
    assert (darker.min(), darker.max()) == (round(255 * (128 / 255) ** 2**1.5), 128)
    assert (lighter.min(), lighter.max()) == (128, round(255 * (128 / 255) ** 2**-1.5))
    assert np.abs(np.diff(darker)).max() < 10


@given(st.integers(0, 10_000), st.integers(100, 500))
def test_a_crop_moves_polygons_with_the_pixels_and_gives_up_the_cut_ones(index, width):
    words = np.array([box(50, 40, 50, 20, 20), box(width - 30, 110, 40, 16, -30), box(40, 150, 44, 24)])
    image = np.stack([255 * inside(word, 180, width) for word in words], axis=-1).astype(np.uint8)
    result = Augment("mlt2017", size=96, schedule="baseline")(image, polygons=words, epoch=0, index=index)
    assert result.image.shape == (96, 96, 3)
    for channel, (word, ignored) in enumerate(zip(result.polygons, result.ignore, strict=True)):
        assert word[0] + word[2] == pytest.approx(word[1] + word[3])  # still a parallelogram
        shape = shapely.Polygon(word)
        assert ignored == ((shape & shapely.box(0, 0, 96, 96)).area < 0.95 * shape.area)
        if shapely.box(1, 1, 95, 95).contains(shape):
            ink = result.image[..., channel] / 255
            centre = ((np.mgrid[:96, :96] + 0.5) * ink).sum(axis=(1, 2))[::-1] / ink.sum()
            assert centre == pytest.approx(word.mean(axis=0), abs=0.3)
            assert ink.sum() == pytest.approx(shape.area, rel=0.05)


@pytest.mark.parametrize("word", [box(900, 500, 40, 15), box(600, 400, 1000, 200)], ids=["small", "huge"])
def test_most_crops_hold_a_whole_word(word):
    augment, image = Augment("textdet", schedule="baseline"), np.zeros((720, 1280, 3), np.uint8)
    assert (
        sum(not augment(image, polygons=[word], epoch=0, index=index).ignore[0] for index in range(100)) > 75
    )
