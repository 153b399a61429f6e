import hashlib
import json

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from nose_core import NoseError
from nose_tasks.face.data.records import open_records

from helpers import MAGIC, face_bytes, write_records

FACE = face_bytes()
PADDED = FACE + bytes(-len(FACE) % 4)


@pytest.mark.parametrize("name", ["rec-plain", "rec-with-header"])
def test_mxnets_own_files_yield_exactly_their_images_and_labels(name, real_data):
    folder = real_data("insightface") / name
    faces = open_records(folder / "train.rec")
    expected = json.loads((folder / "expected.json").read_text())
    found = [
        [int(faces.classes[label]), hashlib.sha256(faces.images.record(row).image).hexdigest()]
        for row, label in enumerate(faces.labels)
    ]
    assert found == expected["label_and_sha256"] and len(faces.classes) == expected["identities"]


def test_cut_records_lists_of_labels_and_gaps_in_the_numbers(tmp_path):
    tails = PADDED + MAGIC + b"abcd" + MAGIC + MAGIC
    records = {0: ([7, 0], FACE), 5: (900, tails), 0xCED7230A: ([7, 1], FACE), 2: (3, FACE)}
    faces = open_records(write_records(tmp_path, records))
    assert [faces.classes[label] for label in faces.labels] == ["7", "3", "900", "7"]
    assert faces.labels.max() == 2
    assert faces.images.record(2).image == tails
    assert all(faces.image(row)[0, 0].tolist() == [255, 0, 0] for row in range(4))


def write_six_faces(folder):
    """Write six faces of two people, with a header record and a record for each identity."""
    images = {key: (key // 4, FACE) for key in range(1, 7)}
    return write_records(folder, images | {0: ([7, 9], b""), 7: ([1, 4], b""), 8: ([4, 7], b"")})


def test_an_index_as_windows_saves_it_reads_the_same(tmp_path):
    clean = open_records(write_six_faces(tmp_path))
    index = tmp_path / "train.idx"
    lines = index.read_text().replace("\t", "  ").splitlines()[::-1]
    index.write_text("\n\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    assert open_records(tmp_path / "train.rec").digest == clean.digest
    assert clean.labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_an_index_that_is_cut_short_is_noticed_without_a_header_too(tmp_path):
    path = write_records(tmp_path, {key: (key, FACE) for key in range(4)})
    index = tmp_path / "train.idx"
    index.write_text("\n".join(index.read_text().splitlines()[:3]))
    with pytest.raises(NoseError, match=r"train\.idx: is cut short"):
        open_records(path)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("train.rec", lambda data: data[:-5], "record 8: the file is cut short"),
        ("train.rec", lambda data: b"", "cut short"),
        ("train.rec", lambda data: b"x" + data[1:], "record 1: no record starts there"),
        (
            "train.rec",
            lambda data: data[:4] + b"\xff\xff\xff\x1f" + data[8:],
            "record 1: it is over the limit",
        ),
        ("train.rec", lambda data: data[:12] + b"\0\0\0\x3f" + data[16:], "record 1: its label 0.5 is not"),
        ("train.idx", lambda data: data + b"9 nine\n", "train.idx, line 10: expected a key"),
        ("train.idx", lambda data: data + b"#N/A\n", "train.idx, line 10: expected a key"),
        ("train.idx", lambda data: data + b"1\t0\n", "the key 1 is listed twice"),
        ("train.idx", lambda data: data.split(b"\n", 1)[1], "lists 5 of the 6 images"),
        ("train.idx", lambda data: b"", "lists no records"),
        ("train.idx", lambda data: data.decode().encode("utf-16"), "UTF-16"),
    ],
)
def test_a_fault_is_named_on_opening(file, change, message, tmp_path):
    write_six_faces(tmp_path)
    (tmp_path / file).write_bytes(change((tmp_path / file).read_bytes()))
    with pytest.raises(NoseError, match=message):
        open_records(tmp_path / "train.rec")


@given(place=st.integers(-130, 40), byte=st.integers(0, 255))
def test_any_damage_gives_only_a_clean_error(tmp_path_factory, place, byte):
    path = write_six_faces(tmp_path_factory.mktemp("damaged"))
    data = bytearray(path.read_bytes())
    data[place] = byte
    path.write_bytes(data)
    try:
        assert open_records(path).image(0).shape == (112, 112, 3)
    except NoseError as error:
        assert "train." in str(error)


def test_unaligned_records_are_refused(tmp_path):
    with pytest.raises(NoseError, match=r"record 1: is 250×250.*nose face align"):
        open_records(write_records(tmp_path, {0: (0, FACE), 1: (1, face_bytes(side=250))}))


class MemoryProbe:
    """A dataset whose items each read a fifth of the records, and give the memory then in use."""

    def __init__(self, records):
        self.records = records

    def __len__(self):
        return 5

    def __getitem__(self, part):
        assert all(self.records.record(row).image == FACE for row in range(part, 100_000, 5))
        return psutil.Process().memory_info().rss


def test_a_workers_memory_stays_flat_through_every_record(tmp_path):
    faces = open_records(write_records(tmp_path, {key: (key // 50, FACE) for key in range(100_000)}))
    first, *_, last = DataLoader(
        MemoryProbe(faces.images), batch_size=None, num_workers=1, multiprocessing_context="fork"
    )
    assert len(faces.classes) == 2000 and last - first < 2 << 20
