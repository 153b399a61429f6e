"""High-bit-depth and transparent images."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nose_core import Augment, NoseError
from nose_core.base.files import Encoded
from nose_core.base.sample import Size
from nose_core.data.images import points_as_stored, read_image, read_size
from nose_core.data.pixels import turn_upright
from nose_core.data.ranges import with_range
from nose_core.data.settings import DEFAULTS, ImageSettings

from helpers import image_bytes, noise

RAMP = np.arange(256).reshape(8, 32).repeat(4, axis=0)


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return Encoded("a.tif", stream.getvalue())


def read_together(*files):
    settings = with_range(DEFAULTS, files)
    return [read_image(file, upright=True, settings=settings).astype(int) for file in files]


@pytest.mark.parametrize(
    ("kind", "black", "step"),
    [
        ("u2", 0, 16),
        ("u2", 30_000, 2),
        (">u2", 0, 257),
        ("i2", -1024, 12),
        ("i1", -128, 1),
        ("i4", -9, 999),
        ("f4", -1, 0.01),
        ("f8", 1e9, 1),
    ],
)
@pytest.mark.parametrize("colour", [False, True])
def test_a_dataset_fills_the_8_bits_and_keeps_its_brightnesses_apart(kind, black, step, colour):
    bright = np.dstack([RAMP, 255 - RAMP, RAMP // 3]) if colour else RAMP
    levels = (bright, bright // 4)
    options = {"photometric": "rgb"} if colour else {}
    images = read_together(*(tiff((black + step * each).astype(kind), **options) for each in levels))
    for image, expected in zip(images, levels, strict=True):
        assert np.abs(image - np.atleast_3d(expected)).max() <= 1


@pytest.mark.parametrize("format", ["PNG", "PPM"])
def test_twelve_bits_in_other_formats(format):
    [image] = read_together(Encoded("a", image_bytes((16 * RAMP).astype(np.uint16), format)))
    assert np.array_equal(image[..., 0], RAMP)


@pytest.mark.parametrize(
    ("kind", "stray"),
    [("u2", 60_000), ("u2", 65_535), ("f4", np.nan), ("f4", -3.4028235e38), ("f4", -9999), ("u2", 0)],
)
def test_stray_values_do_not_flatten_the_rest(kind, stray):
    values = (29_000 + 4 * RAMP).astype(kind)
    values[0, : 1 if stray == 60_000 else 30] = stray
    assert np.ptp(read_together(tiff(values))[0][1:]) > 190


@pytest.mark.parametrize("spot", [np.s_[9:11, 9:11], np.s_[9, :]], ids=["dot", "line"])
def test_a_small_bright_thing_is_no_stray(spot):
    images = [100 + noise(256, 256)[..., 0].astype("u2") // 64 for _ in range(2)]
    images[0][spot] = 700
    images[1][spot] = 3160
    assert [image[spot].max() for image in read_together(*map(tiff, images))] == [50, 255]


def test_opencvs_tiff_with_an_unmarked_alpha_channel():
    file = Encoded("a.tif", cv2.imencode(".tif", np.array(drawn_in_alpha(0)))[1].tobytes())
    assert read_image(file, upright=True)[10, [0, 7], 0].tolist() == [255, 0]


def test_a_tiff_whose_zero_is_white():
    assert np.array_equal(
        read_together(tiff(RAMP.astype("u2"), photometric="miniswhite"))[0][..., 0], 255 - RAMP
    )


def test_floats_and_whole_numbers_get_no_common_range():
    with pytest.raises(NoseError, match=r"floats and a\.tif whole numbers"):
        read_together(tiff(RAMP.astype("u2")), tiff(RAMP.astype("f4")))


def test_without_a_range_only_an_evident_one_is_assumed():
    twelve_bits = (16 * RAMP).astype("u2")
    augment = Augment("classification", mean=0, std=1)
    assert np.array_equal(read_image(tiff((257 * RAMP).astype("u2")), upright=True)[..., 0], RAMP)
    with pytest.raises(NoseError, match=r"a\.tif: its uint16 values run from 0 to 4080"):
        read_image(tiff(twelve_bits), upright=True)
    with pytest.raises(NoseError, match=r"value_range=\(0, 4095\)"):
        augment.prepare(Image.fromarray(twelve_bits))


@given(st.integers(0, 400), st.binary(max_size=3))
def test_any_damage_to_a_tiff_gives_pixels_or_a_clean_error(place, piece):
    content = tiff(RAMP.astype("f4")).content
    try:
        [image] = read_together(Encoded("a.tif", content[:place] + piece + content[place + len(piece) :]))
        assert image.shape[2] == 3
    except NoseError as error:
        assert "a.tif" in str(error)


def drawn_in_alpha(*inks, mode="RGBA"):
    """A bar for each ink, on a transparent ground that hides the first one's colour."""
    values = np.full((20, 30, 4), (*[inks[0]] * 3, 0), np.uint8)
    for number, ink in enumerate(inks):
        values[5:15, 5 + 10 * number : 10 + 10 * number] = (ink, ink, ink, 255)
    return Image.fromarray(values).convert(mode)


@pytest.mark.parametrize("inks", [[0], [255], [128], [230], [0, 255]], ids=str)
@pytest.mark.parametrize(
    ("format", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("TIFF", "RGBA"), ("TIFF", "LA"), ("WEBP", "RGBA")]
)
def test_any_ink_shows_on_its_transparent_ground(inks, format, mode):
    picture = drawn_in_alpha(*inks, mode=mode)
    stream = io.BytesIO()
    picture.save(stream, format, lossless=True)
    in_the_library = Augment("classification", mean=0, std=1).prepare(picture)[0].mul(255).round().numpy()
    for image in (read_image(Encoded("a", stream.getvalue()), upright=True)[..., 0], in_the_library):
        assert [image[10, 7 + 10 * number] for number in range(len(inks))] == inks
        assert min(abs(int(image[0, 0]) - ink) for ink in inks) > 100


def test_a_fourth_channel_that_is_no_transparency_changes_no_colour():
    colours = noise()
    band = noise(seed=1)[..., :1]
    infrared = tiff(np.dstack([colours, band]), photometric="rgb", extrasamples=["unspecified"])
    unused, dropped = (
        Encoded("a", image_bytes(np.dstack([colours, each]), "PNG")) for each in (0 * band, band)
    )
    for file, settings in (
        (infrared, DEFAULTS),
        (unused, DEFAULTS),
        (dropped, ImageSettings(drop_alpha=True)),
    ):
        assert np.array_equal(read_image(file, upright=True, settings=settings), colours)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_point_goes_back_to_its_stored_pixel(orientation):
    stored = noise(5, 7)
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = turn_upright(stored, orientation)
    x, y = points_as_stored(np.array([1.5, 3.5]), Size.of(upright), orientation).astype(int)
    assert np.array_equal(stored[y, x], upright[3, 1])
    for format in ("PNG", "TIFF"):
        assert read_size(Encoded("a", image_bytes(stored, format, exif=exif)), upright=True) == Size.of(
            upright
        )
