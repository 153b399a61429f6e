"""Files whose pixels would be misread or passed over: each is read as it is meant, or refused by name."""

import io

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps

from nose_core import Augment, Loader, NoseError
from nose_core.base.files import Encoded, File
from nose_core.data.image_files import images_in
from nose_core.data.images import read_image
from nose_core.data.in_memory import as_array
from nose_core.data.settings import ImageSettings

from helpers import image_bytes, noise, write_files

COLOURS = noise(8, 12)
BAND = noise(8, 12, seed=1)[..., :1]


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return Encoded("a.tif", stream.getvalue())


def read(file, **settings):
    return read_image(file, upright=True, settings=ImageSettings(**settings))


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
@pytest.mark.parametrize("kind", ["u1", "u2", "i2", "f2", "f4"])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_three_bands_tagged_as_grey_keep_their_colours(planes, kind, compression):
    values = (COLOURS if planes == "contig" else COLOURS.transpose(2, 0, 1)).astype(kind)
    file = tiff(values, photometric="minisblack", planarconfig=planes, compression=compression)
    assert np.array_equal(read(file, range=(0, 255)), COLOURS)


@pytest.mark.parametrize("count", [2, 4, 13])
def test_of_other_numbers_of_bands_the_user_chooses(count):
    values = np.dstack([noise(8, 12, seed)[..., 0] for seed in range(count)])
    file = tiff(values, photometric="minisblack", planarconfig="contig")
    with pytest.raises(NoseError, match=rf"a\.tif: has {count} bands.*data\.bands"):
        read(file)
    assert np.array_equal(read(file, bands=(2, 1, 2)), values[..., [1, 0, 1]])
    with pytest.raises(NoseError, match="asks for band 20"):
        read(file, bands=(20,))


@pytest.mark.parametrize("kind", ["u1", "u2"])
@pytest.mark.parametrize("alpha", ["unassalpha", "assocalpha"])
def test_a_band_tagged_as_alpha_is_never_multiplied_in_unasked(alpha, kind):
    file = tiff(np.dstack([COLOURS, BAND]).astype(kind), photometric="rgb", extrasamples=[alpha])
    assert np.array_equal(read(file, range=(0, 255), drop_alpha=True), COLOURS)
    with pytest.raises(NoseError, match="band 4 is tagged as alpha, but little is opaque"):
        read(file, range=(0, 255))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_of_bands_is_turned_as_pillow_turns_a_picture(orientation):
    tags = [(274, "H", 1, orientation, True)]
    picture = Image.fromarray(COLOURS)
    picture.getexif()[0x0112] = orientation
    file = tiff(COLOURS, photometric="minisblack", planarconfig="contig", extratags=tags)
    assert np.array_equal(read(file), ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("format", ["TIFF", "GIF", "WEBP", "PNG"])
def test_no_page_or_frame_is_dropped_unasked(format):
    first, second = (np.full((8, 8, 3), grey, np.uint8) for grey in (0, 255))
    file = Encoded("a", image_bytes(first, format, save_all=True, append_images=[Image.fromarray(second)]))
    with pytest.raises(NoseError, match="a: has several pages or frames"):
        read(file)
    assert read(file, first_page=True).max() < 5


def test_a_thumbnail_is_no_page():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(COLOURS)
        writer.write(COLOURS[::2, ::2], subfiletype=1)
    assert np.array_equal(read(Encoded("a.tif", stream.getvalue())), COLOURS)


@pytest.mark.parametrize("name", ["a.HEIF", "a.heic", "a.jxl", "a.jp2", "a.dcm", "a.nii.gz", "a.NEF"])
def test_an_image_that_cannot_be_decoded_is_refused_by_name(name, tmp_path):
    [file] = images_in(
        write_files(tmp_path, {name: tiff(COLOURS).content, "notes.txt": "", "Thumbs.db": "x"})
    )
    with pytest.raises(NoseError, match=f"{name}: .* cannot be decoded"):
        read(file)


def test_an_image_is_known_without_its_suffix_and_a_raw_file_yields_to_its_jpeg(tmp_path):
    files = dict.fromkeys(["a", "b.jpg_large", "c.JPG", "c.CR2", "c.JPG.bak"], image_bytes())
    found = images_in(write_files(tmp_path, files | {"LICENSE": "MIT"}))
    assert found == [File(tmp_path / name) for name in ("a", "b.jpg_large", "c.JPG")]


RAMP = np.linspace(0, 1, 400).reshape(20, 20)


@pytest.mark.parametrize(
    "values",
    [
        (RAMP * 65000).astype("u2"),
        (np.where(RAMP < 0.8, 0, RAMP) * 65000).astype("u2"),
        (RAMP * 100 - 9000).astype("i2"),
        RAMP.astype("f4"),
    ],
    ids=["16 bits", "on black", "negative", "from 0 to 1"],
)
def test_an_image_far_outside_the_range_is_refused_unless_clipping_is_asked_for(values):
    with pytest.raises(NoseError, match=r"a\.tif: .* far outside the run's range of 0 to 4095"):
        read(tiff(values), range=(0, 4095))
    assert read(tiff(values), range=(0, 4095), clip=True).shape == (20, 20, 3)


def test_an_image_far_below_a_range_that_starts_above_0_is_refused():
    with pytest.raises(NoseError, match="far outside"):
        read(tiff((RAMP * 3900).astype("u2")), range=(11_000, 62_000))


def test_a_tiff_is_read_whatever_its_compression():
    assert np.array_equal(read(tiff(COLOURS, compression="zstd")), COLOURS)


def test_an_array_far_outside_the_range_is_refused_but_a_windowed_scan_is_not():
    with pytest.raises(NoseError, match="far outside"):
        as_array((RAMP * 65000).astype("u2"), ImageSettings(range=(0, 4095)))
    air_tissue_and_bone = np.select([RAMP < 0.6, RAMP < 0.9], [-1000, 40], 1200).astype("i2")
    assert np.unique(read(tiff(air_tissue_and_bone), range=(-160, 240))).tolist() == [0, 128, 255]


def photograph(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return Image.open(io.BytesIO(image_bytes(noise(16, 24), exif=exif)))


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_the_library_turns_a_photograph_upright(orientation):
    augment = Augment("classification", size=16, num_classes=2, schedule="none", epochs=1)
    expected = augment.prepare(np.asarray(ImageOps.exif_transpose(photograph(orientation))))
    as_an_image_folder_gives_it = photograph(orientation).convert("RGB")
    [(inputs, _)] = Loader([(as_an_image_folder_gives_it, 0)], augment, batch_size=1)
    assert torch.equal(augment.prepare(photograph(orientation)), expected)
    assert torch.allclose(inputs[0], expected, atol=1e-5)


def test_boxes_on_a_turned_photograph_could_be_in_either_frame():
    augment = Augment("detection", size=16, epochs=30)
    target = {"boxes": torch.tensor([[1.0, 1, 9, 9]]), "labels": torch.tensor([1])}
    with pytest.raises(NoseError, match=r"EXIF rotation.*exif_transpose"):
        augment([photograph(6)], [target], epoch=0, step=0)
    with pytest.warns(UserWarning, match="cannot look"), pytest.raises(NoseError, match="EXIF rotation"):
        list(Loader([(photograph(3), target)], augment, batch_size=1))
    assert len(augment([ImageOps.exif_transpose(photograph(6))], [target], epoch=0, step=0)[0]) == 1
