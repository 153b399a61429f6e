import csv
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from nose_core import NoseError
from nose_core.base.files import File, list_files, write_atomically
from nose_core.data.image_files import image_files
from nose_core.data.images import read_image

from helpers import image_bytes, noise, write_files


def test_reads_every_awkward_image_as_pillow_shows_it(real_data):
    root = real_data("awkward-images")
    rows = list(csv.DictReader((root / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) == len(image_files(list_files(root))) > 30
    for row in rows:
        ours = read_image(File(root / row["file"]), upright=True)
        theirs = ImageOps.exif_transpose(Image.open(root / row["file"]))
        if theirs.mode == "I;16":
            theirs = Image.fromarray((np.asarray(theirs) >> 8).astype(np.uint8))
        shown = (
            Image.alpha_composite(Image.new("RGBA", theirs.size, background), theirs.convert("RGBA"))
            for background in ("white", "black", "grey")
        )
        assert min(np.abs(ours - np.asarray(each, int)[..., :3]).mean() for each in shown) < 2, row["file"]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_only_on_request(orientation, format, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = noise(2, 3).repeat(16, axis=0).repeat(16, axis=1)
    (tmp_path / "a").write_bytes(image_bytes(stored, format, exif=exif))
    tagged = Image.fromarray(stored)
    tagged.getexif()[0x0112] = orientation
    for upright, expected in ((False, stored), (True, np.asarray(ImageOps.exif_transpose(tagged)))):
        image = read_image(File(tmp_path / "a"), upright=upright)
        assert image.shape == expected.shape and np.abs(image - expected.astype(int)).mean() < 10


@pytest.mark.parametrize(
    "content", [b"", b"<html>", image_bytes()[:2000], image_bytes(format="PNG")[:2000]], ids=len
)
def test_an_unreadable_image_is_named(content, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(NoseError, match=r"bad\.jpg: unreadable image"):
        read_image(File(tmp_path / "bad.jpg"), upright=False)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_image_is_refused_by_its_header(side, tmp_path):
    png = bytearray(image_bytes(format="PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    with pytest.raises(NoseError, match="150 million pixels"):
        read_image(File(tmp_path / "huge.png"), upright=False)


def test_listing_skips_hidden_files_unpacked_zips_and_loops(tmp_path):
    write_files(tmp_path, {"a/x.txt": "", ".DS_Store": "", "__MACOSX/a/x.txt": ""})
    write_files(tmp_path / "a.zip", {"x.txt": ""})
    write_files(tmp_path / "b.zip", {"in/y.txt": "why", "__MACOSX/in/._y.txt": ""})
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    files = list_files(tmp_path)
    assert [file.full_path.relative_to(tmp_path).as_posix() for file in files] == [
        "a/x.txt",
        "b.zip/in/y.txt",
    ]
    assert files[1].read() == b"why"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(NoseError, match="No space left"):
        write_atomically(tmp_path / "a", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("exif", [b"Exif\0\0II*\0", b"Exif\0\0junk junk junk"])
def test_damaged_exif_data_does_not_spoil_the_picture(exif, tmp_path):
    (tmp_path / "a.jpg").write_bytes(image_bytes(exif=exif))
    assert read_image(File(tmp_path / "a.jpg"), upright=True).shape == (64, 96, 3)
