"""Small files that ask for much. One process opens them all, under caps on its memory and its time."""

import json
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import PureWindowsPath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nose_core import NoseError
from nose_core.base.files import list_files
from nose_core.recipe import load_recipe
from nose_tasks.face.data.pairs import open_pairs
from nose_tasks.face.data.records import open_records

from helpers import MAGIC, face_bytes, image_bytes, write_files, write_records

OPEN_EACH = """
import json, resource, sys
from pathlib import Path
import psutil
from nose_core import NoseError
from nose_core.base.files import File
from nose_core.data.images import read_stored
from nose_tasks.face.data.pairs import open_pairs
from nose_tasks.face.data.records import open_records
from nose_tasks.textdet.formats import coco, coco_text, labelme, paddleocr
from nose_tasks.textdet.icdar import read_labels

readers = {".bin": open_pairs, ".csv": open_pairs, ".rec": open_records}
readers[".png"] = lambda path: read_stored(File(path))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (400 << 20), -1))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
messages = {}
for path in map(Path, sys.argv[1:]):
    try:
        readers.get(path.suffix, read_labels)(path)
    except NoseError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def huge_png():
    content = bytearray(image_bytes(format="PNG"))
    content[16:24] = struct.pack(">II", 13_000, 13_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def doubling_tuples():
    value = ()
    for _ in range(7):
        value = (value,) * 60
    return pickle.dumps(value, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="caps a process's memory")
def test_each_limit_refuses_within_the_caps(tmp_path):
    polygon = {"image_id": 1, "segmentation": [[1] * 1_000_000]}
    cases = {
        "pixels.png": (huge_png(), "150 million pixels"),
        "gt_boxes.txt": ("1\n" * 8_000_000, "limit of 20,000 boxes"),
        "points.json": (json.dumps([polygon]), "at most 20000"),
        "faults.json": ("[" + "0," * 1_000_000 + "0]", "should be an object"),
        "pairs.csv": ("a\n" * 8_000_000, "limit of 1,000,000 lines"),
        "memo.bin": (b"\x80\x02Nr\xff\xff\xff\x7f.", "uses a value twice"),
        "length.bin": (b"\x80\x04\x8e" + struct.pack("<Q", 1 << 40), "damaged"),
        "doubling.bin": (doubling_tuples(), "uses a value twice"),
        "deep.bin": (b"\x80\x02})" + b"\x85" * 1_000_000 + b"Ns.", "nests over the limit"),
        "frame.bin": (b"\x80\x04\x95" + b"\xff" * 8 + b"N.", "damaged"),
        "keys.bin": (pickle.dumps({number * (2**61 - 1) for number in range(2000)}), "1,000 keys"),
        "boxes.json": (json.dumps([{"image_id": 1}] * 1_000_001), "limit of 1,000,000 boxes"),
        "repeats.bin": (pickle.dumps(([bytes(1 << 20)] * 20_000, [True] * 10_000), 2), "limit of 2 GiB"),
        "long.rec": (MAGIC + struct.pack("<I", (1 << 29) - 1) + bytes(99), "limit of 64 MiB"),
    }
    write_files(tmp_path, {name: content for name, (content, _) in cases.items()} | {"long.idx": "0\t0"})
    write_files(tmp_path / "bomb.zip", {f"gt_{n}.txt": b" " * (15 << 20) for n in range(5)})
    with zipfile.ZipFile(tmp_path / "bzip2.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("gt_a.txt", "")
    causes = {name: cause for name, (_, cause) in cases.items()}
    causes |= {"bomb.zip": "expands over the limit", "bzip2.zip": "other than Deflate"}

    done = subprocess.run(
        [sys.executable, "-c", OPEN_EACH, *causes], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for name, cause in causes.items():
        message = json.loads(done.stdout)[name]
        assert name in message and cause in message


def test_no_member_of_a_zip_lies_outside_it(tmp_path):
    names = ["../a.jpg", "b/../../a.jpg", "..\\a.jpg", "/c.jpg", "C:\\d.jpg", "e/D:f.jpg", "\\\\host\\g.jpg"]
    archive = write_files(tmp_path / "a.zip", dict.fromkeys(names, ""))
    inside = [PureWindowsPath(file.full_path.relative_to(archive)).as_posix() for file in list_files(archive)]
    assert sorted(inside) == ["c.jpg", "d.jpg", "e/f.jpg", "host/g.jpg"]


def test_a_refused_zip_is_passed_over_once_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("b.txt", "")
        archive.extractall(tmp_path / "a")
    assert [file.full_path for file in list_files(tmp_path)] == [tmp_path / "a" / "b.txt"]


def test_a_zips_names_are_utf_8_whether_or_not_it_says_so(tmp_path):
    content = write_files(tmp_path / "a.zip", {"XX.txt": ""}).read_bytes()
    write_files(
        tmp_path,
        {"mac.zip": content.replace(b"XX", "é".encode()), "dos.zip": content.replace(b"XX", b"\x82s")},
    )
    assert [file.full_path.name for file in list_files(tmp_path / "mac.zip")] == ["é.txt"]
    with pytest.raises(NoseError, match="not UTF-8"):
        list_files(tmp_path / "dos.zip")


def damaged(content, edits):
    for share, length, piece in edits:
        start = int(share * len(content))
        content = content[:start] + piece + content[start + length :]
    return content


def edits_of(pieces):
    return st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), pieces), min_size=1, max_size=3)


def opens_or_names_the_file(read, path):
    try:
        read(path)
    except NoseError as error:
        assert path.stem in str(error)


WORDS = st.sampled_from([*'0-.e\t\n\r ,=[]{}"#\0²٣', "9" * 5000, "true", "nan", "auto", "\ufeff"]).map(
    str.encode
)


@given(edits_of(st.binary(max_size=3)), st.sampled_from([2, 4, 5]))
def test_any_damage_to_a_bin_gives_only_a_clean_error(tmp_path_factory, edits, protocol):
    images = [np.frombuffer(b"ab", np.uint8), b"cd"] * 10
    content = damaged(pickle.dumps((images, [True, False] * 5), protocol), edits)
    opens_or_names_the_file(
        open_pairs, write_files(tmp_path_factory.mktemp("a"), {"set.bin": content}) / "set.bin"
    )


@given(edits_of(WORDS))
def test_any_damage_to_an_index_gives_only_a_clean_error(tmp_path_factory, edits):
    path = write_records(tmp_path_factory.mktemp("a"), {key: (key, face_bytes()) for key in range(3)})
    path.with_suffix(".idx").write_bytes(damaged(path.with_suffix(".idx").read_bytes(), edits))
    opens_or_names_the_file(open_records, path)


@given(edits_of(WORDS), st.sampled_from(["classification", "face", "textdet"]))
def test_any_damage_to_a_recipe_gives_only_a_clean_error(tmp_path_factory, edits, name):
    content = damaged(load_recipe(name).toml().encode(), edits)
    opens_or_names_the_file(
        load_recipe, write_files(tmp_path_factory.mktemp("a"), {"mine.toml": content}) / "mine.toml"
    )


@given(edits_of(st.binary(max_size=3)))
def test_any_damage_to_a_zip_gives_only_a_clean_error(tmp_path_factory, edits):
    path = write_files(tmp_path_factory.mktemp("a") / "set.zip", {"é/a.txt": "abc" * 9, "b.txt": ""})
    path.write_bytes(damaged(path.read_bytes(), edits))
    opens_or_names_the_file(lambda path: [file.read() for file in list_files(path)], path)
