import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from nose_core import NoseError, apply_op, register_op
from nose_core.base.polygons import overlap_area, rectangle
from nose_core.ops.op import PAPER_OPS
from nose_core.pipeline.contract import check_op
from nose_core.recipe import load_recipe
from nose_core.recipe.pool import build_pool

from helpers import box, noise


def affine(image, *coefficients):
    return image.transform(image.size, Image.Transform.AFFINE, coefficients)


# Each op at the signed magnitude m, written apart from ours.
COLOUR = {
    "auto_contrast": lambda image, m: ImageOps.autocontrast(image),
    "equalize": lambda image, m: ImageOps.equalize(image),
    "invert": lambda image, m: ImageOps.invert(image),
    "solarize": lambda image, m: ImageOps.solarize(image, 256 - int(256 * abs(m))),
    "posterize": lambda image, m: ImageOps.posterize(image, 8 - round(4 * abs(m))),
    "contrast": lambda image, m: ImageEnhance.Contrast(image).enhance(1 + 0.9 * m),
    "color": lambda image, m: ImageEnhance.Color(image).enhance(1 + 0.9 * m),
    "brightness": lambda image, m: ImageEnhance.Brightness(image).enhance(1 + 0.9 * m),
    "sharpness": lambda image, m: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * m),
}
GEOMETRIC = {
    "shear_x": lambda image, m: affine(image, 1, 0.3 * m, 0, 0, 1, 0),
    "shear_y": lambda image, m: affine(image, 1, 0, 0, 0.3 * m, 1, 0),
    "translate_x": lambda image, m: affine(image, 1, 0, int(150 / 331 * m * image.width), 0, 1, 0),
    "translate_y": lambda image, m: affine(image, 1, 0, 0, 0, 1, int(150 / 331 * m * image.height)),
    "rotate": lambda image, m: image.rotate(30 * m),
}
POOL = build_pool(load_recipe("textdet").augment)


def assert_agrees_with_pillow(name, image, level, sign):
    ours = apply_op(name, image, level / 10, sign=sign).astype(int)
    theirs = np.asarray((COLOUR | GEOMETRIC)[name](Image.fromarray(image), sign * level / 10))
    if name in COLOUR:
        assert np.abs(ours - theirs).max() <= 1, (level, sign)
    else:
        assert (ours == theirs).all(axis=-1).mean() >= 0.99, (level, sign)


def test_pillow_covers_the_papers_ops_but_cutout():
    assert {*COLOUR, *GEOMETRIC, "cutout"} == set(PAPER_OPS)
    assert len(PAPER_OPS) == 15


@pytest.mark.parametrize("name", [*COLOUR, *GEOMETRIC])
def test_agrees_with_pillow_on_photographs(name, real_data):
    files = sorted(real_data("photos").glob("*.JPEG"))
    assert len(files) == 38
    for number, file in enumerate(files):
        photo = np.asarray(Image.open(file).convert("RGB"))
        for level in range(11):
            assert_agrees_with_pillow(name, photo, level, (-1) ** (number + level))


@pytest.mark.parametrize("name", [*COLOUR, *GEOMETRIC])
@given(
    st.integers(3, 70), st.integers(3, 70), st.integers(1, 200), st.integers(0, 10), st.sampled_from([-1, 1])
)
def test_agrees_with_pillow_at_any_size_and_contrast(name, height, width, spread, level, sign):
    assert_agrees_with_pillow(name, noise(height, width) % spread + 40, level, sign)


@pytest.mark.parametrize("op", POOL, ids=lambda op: op.name)
def test_keeps_the_contract(op):
    assert check_op(op) == []


@given(st.sampled_from(POOL), st.integers(1, 9), st.integers(1, 9), st.integers(0, 10), st.integers(0, 999))
def test_takes_the_smallest_images(op, height, width, level, seed):
    result = apply_op(op.name, noise(height, width), level / 10, seed, resample="bilinear")
    assert result.dtype == np.uint8
    assert result.shape == ((512, 512, 3) if op.name == "east_crop" else (height, width, 3))


def test_cutout_greys_a_square_of_a_fifth_of_the_width():
    sides = set()
    for seed in range(40):
        result = apply_op("cutout", np.zeros((200, 100, 3), np.uint8), 1, seed)
        rows, columns = np.nonzero(result.any(axis=-1))
        assert (
            result[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] == (125, 123, 114)
        ).all()
        sides |= {np.ptp(rows) + 1, np.ptp(columns) + 1}
    assert max(sides) == 20
    assert min(sides) >= 10


def test_a_mostly_erased_box_becomes_dont_care():
    words = [rectangle(x, y, x + 20, y + 10) for x in range(0, 100, 20) for y in range(0, 100, 10)]
    flagged = 0
    for seed in range(20):
        result = apply_op("cutout", np.zeros((100, 100, 3), np.uint8), 1, seed, polygons=words)
        erased = result.image.any(axis=-1).reshape(10, 10, 5, 20).mean(axis=(1, 3)).T.ravel()
        assert result.ignore.tolist() == (erased > 0.5).tolist()
        flagged += result.ignore.sum()
    assert flagged > 10


def coverage(polygon, height, width):
    """Return the share of each pixel that a polygon covers, from 4×4 samples."""
    y, x = (np.mgrid[: 4 * height, : 4 * width] + 0.5) / 4
    return shapely.contains_xy(shapely.Polygon(polygon), x, y).reshape(height, 4, width, 4).mean(axis=(1, 3))


def assert_polygon_follows(name, magnitude, seed, resample, drift, overlap):
    quad = box(61, 47, 30, 14, 12)
    image = np.repeat(np.round(255 * coverage(quad, 96, 128)).astype(np.uint8)[..., None], 3, axis=2)
    result = apply_op(name, image, magnitude, seed, polygons=[quad], resample=resample)
    warped = result.image[..., 0] / 255
    drawn = coverage(result.polygons[0], 96, 128)
    assert np.minimum(warped, drawn).sum() / np.maximum(warped, drawn).sum() > overlap
    centres = [(np.mgrid[:96, :128] * mask).sum(axis=(1, 2)) / mask.sum() for mask in (warped, drawn)]
    assert np.abs(centres[0] - centres[1]).max() < drift
    return result


@pytest.mark.parametrize("name", GEOMETRIC)
@given(st.integers(0, 10), st.integers(0, 9))
def test_polygons_follow_the_pixels(name, level, seed):
    assert_polygon_follows(name, level / 10, seed, "bilinear", drift=0.15, overlap=0.9)
    assert_polygon_follows(name, level / 10, seed, "nearest", drift=0.25, overlap=0.85)


@pytest.mark.parametrize(
    "source",
    [
        [[-1, 0, 128], [0, 1, 0]],
        [[1, 0.1, 2], [0, 1.1, -9], [0.001, 0, 1]],
        lambda points: points + 6 * np.sin(points[:, ::-1] / 90),
    ],
    ids=["flip", "homography", "wave"],
)
def test_polygons_follow_a_users_geometric_op(source, scratch_registry):
    register_op("mine", form="geometric")(lambda size, magnitude, rng: source)
    result = assert_polygon_follows("mine", 1, 0, "bilinear", drift=0.15, overlap=0.9)
    assert np.abs(result.polygons[0] - box(61, 47, 30, 14, 12)).max() > 3
    assert not result.ignore.any()


def test_a_cut_polygon_keeps_its_shape_and_its_place_in_line():
    words = np.array([box(70, 20, 16, 8), box(36, 24, 40, 10, 20), box(60, 36, 10, 6)])
    result = apply_op("translate_x", noise(), 1, sign=1, polygons=words, ignore=[False, False, True])
    assert result.polygons == pytest.approx(words - [36, 0])
    assert result.ignore.tolist() == [False, True, True]


def test_a_label_that_already_overhangs_is_not_given_up():
    assert not apply_op("rotate", noise(), 0, polygons=[box(5, 20, 30, 10)]).ignore.any()


boxes = st.builds(box, *[st.floats(0, 50)] * 2, *[st.floats(1, 60)] * 2, st.floats(-180, 180))


@given(boxes, boxes)
def test_compiled_overlap_agrees_with_shapely(a, b):
    shared = shapely.intersection(shapely.Polygon(a), shapely.Polygon(b), grid_size=1e-9).area
    assert overlap_area(a, b) == pytest.approx(shared, abs=1e-5)


def test_wrong_arguments_are_explained():
    with pytest.raises(NoseError, match="did you mean 'rotate'"):
        apply_op("rotat", noise())
    with pytest.raises(NoseError, match="from 0 to 1"):
        apply_op("rotate", noise(), 7)
    with pytest.raises(NoseError, match="N×P×2"):
        apply_op("rotate", noise(), polygons=[[1, 2, 3, 4]])
