"""A dataset that was opened before is not read again, unless anything about it has changed."""

import os
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nose_core.base.files import File, list_files
from nose_core.data import cache, checker
from nose_core.data.images import Reader
from nose_core.data.labelled import LabelledImages
from nose_core.data.ranges import with_range
from nose_core.data.settings import DEFAULTS, ImageSettings

from helpers import noise, write_files

READER = Reader(upright=True, settings=DEFAULTS)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("NOSE_CACHE", str(tmp_path / "cache"))
    return lambda: list(tmp_path.glob("cache/*/*.arrays"))


@pytest.fixture
def reads(monkeypatch):
    files = []
    read = File.read

    def recording_read(file):
        files.append(file)
        return read(file)

    monkeypatch.setattr(File, "read", recording_read)
    return files


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for number in range(4):
        save(folder / f"{number}.bmp", number)
    return folder


def save(path, seed, height=8):
    Image.fromarray(noise(height, 8, seed)).save(path)


def opened(data, read=READER, problems=None):
    files = list_files(data)
    while not cache._fingerprint(files):  # they were written too lately to be trusted
        time.sleep(0.02)
    return LabelledImages.of_files(str(data), {"a": files}, read, [] if problems is None else problems)


def contents(found):
    return (
        found.digest,
        found.all_signatures.tobytes(),
        [found.image(index).tolist() for index in range(len(found))],
    )


def afresh(data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOSE_CACHE", "OFF")
        return contents(opened(data))


@pytest.mark.parametrize("height", [8, 5], ids=["one size", "mixed sizes"])
def test_a_second_opening_reads_no_file_and_gives_the_same(data, reads, height, capsys):
    save(data / "2.bmp", 2, height)
    expected = afresh(data)
    assert contents(opened(data)) == expected and "NOSE_CACHE=off" in capsys.readouterr().err
    reads.clear()
    assert contents(opened(data)) == expected and not reads and not capsys.readouterr().err
    assert expected[2][2] == noise(height, 8, 2).tolist()


def rewritten_with_its_old_size_and_time(data):
    before = (data / "1.bmp").stat()
    save(data / "1.bmp", 9)
    os.utime(data / "1.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))


def linked_elsewhere(data):
    save(data.parent / "other.bmp", 9)
    (data / "1.bmp").unlink()
    (data / "1.bmp").symlink_to(data.parent / "other.bmp")


@pytest.mark.parametrize(
    "change",
    [
        rewritten_with_its_old_size_and_time,
        linked_elsewhere,
        lambda data: save(data / "4.bmp", 4),
        lambda data: (data / "3.bmp").unlink(),
        lambda data: (data / "1.bmp").rename(data / "9.bmp"),
    ],
)
def test_any_change_is_noticed_and_replaces_what_was_kept(data, change, stored):
    before = contents(opened(data))
    change(data)
    assert contents(opened(data)) == afresh(data) != before and len(stored()) == 1


def test_a_change_inside_a_zip_is_noticed(data, tmp_path):
    def zipped(name):
        with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
            archive.write(data / name, "a.bmp")
        return opened(tmp_path / "set.zip").image(0).tolist()

    assert [zipped("0.bmp"), zipped("1.bmp")] == [noise(8, 8, seed).tolist() for seed in (0, 1)]


def test_the_range_is_kept_too_and_the_path_may_be_spelt_otherwise(tmp_path, reads, monkeypatch):
    (tmp_path / "data").mkdir()
    Image.fromarray(np.full((8, 8), 1000, np.uint16).cumsum(0, np.uint16)).save(tmp_path / "data/deep.png")
    monkeypatch.chdir(tmp_path)
    for data in (tmp_path / "data", Path("data")):
        reads.clear()
        opened(data, Reader(upright=True, settings=ImageSettings(range=(0, 9), clip=True)))
        assert with_range(DEFAULTS, list_files(data)).range == (1000, 8000)
    assert not reads


def test_other_settings_are_read_afresh(tmp_path):
    Image.fromarray(np.full((8, 8), 1000, np.uint16)).save(tmp_path / "deep.png")
    readers = (Reader(upright=True, settings=ImageSettings(range=(0, white))) for white in (1000, 5000))
    assert [opened(tmp_path / "deep.png", read).image(0).max() for read in readers] == [255, 51]
    assert (
        opened(
            tmp_path / "deep.png",
            Reader(upright=True, settings=ImageSettings(range=(0, 1000)), shorter_side=4),
        )
        .image(0)
        .shape[0]
        == 4
    )


def test_a_file_that_was_only_just_written_is_not_trusted(data, monkeypatch):
    written = (data / "3.bmp").stat().st_ctime_ns
    for later, trusted in ((10**6, False), (10**10, True)):
        monkeypatch.setattr(cache.time, "time_ns", lambda later=later: written + later)
        assert bool(cache._fingerprint(list_files(data))) == trusted


def test_a_fault_is_named_every_time(data):
    (data / "2.bmp").write_bytes(b"junk")
    for _ in range(2):
        problems = []
        opened(data, problems=problems)
        assert len(problems) == 1 and "2.bmp" in problems[0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: b"",
        lambda old: old[:900],
        lambda old: old.replace(noise(8, 8, 1).tobytes(), bytes(192)),
        lambda old: old.replace(b"(768,)", b"(192,)"),
    ],
)
def test_a_damaged_entry_counts_as_missing(data, stored, damage):
    expected = contents(opened(data))
    [entry] = stored()
    damaged = damage(entry.read_bytes())
    assert damaged != entry.read_bytes()
    entry.write_bytes(damaged)
    assert contents(opened(data)) == expected


@pytest.mark.parametrize("setting", ["", "1", "0", "False"])
def test_no_pixels_are_kept_unless_a_folder_is_named(setting, data, reads, tmp_path, monkeypatch):
    left_by_a_release = write_files(tmp_path / "home/.cache/nose/opened-sets", {"a.npz": "pixels"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOSE_CACHE", setting)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    opened(data)
    for _ in range(2):
        reads.clear()
        checker.check_images(list_files(data), READER, [])
    is_on = setting in ("", "1")
    assert bool(reads) != is_on and left_by_a_release.exists() != is_on
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "home"]
    kept = b"".join(file.read_bytes() for file in tmp_path.glob("home/**/*.arrays"))
    assert bool(kept) == is_on and noise(8, 8, 1).tobytes()[:24] not in kept


def test_it_works_where_nothing_can_be_kept(data, monkeypatch):
    monkeypatch.setenv("NOSE_CACHE", str(data / "0.bmp" / "cache"))
    assert contents(opened(data)) == afresh(data)


@pytest.mark.skipif(os.name == "nt", reason="it has no such modes")
def test_only_its_owner_can_read_it(data, stored):
    opened(data)
    assert not stored()[0].parent.stat().st_mode & 0o077


def test_of_several_at_once_only_one_decodes(data, monkeypatch):
    calls = []
    check_all = checker._check_all

    def slow_check_all(*args, **kwargs):
        calls.append(args)
        time.sleep(0.1)
        return check_all(*args, **kwargs)

    monkeypatch.setattr(checker, "_check_all", slow_check_all)
    threads = [threading.Thread(target=opened, args=[data]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(calls) == 1


def test_old_entries_go_and_so_do_those_past_the_limit(data, stored, monkeypatch):
    opened(data / "0.bmp")
    [first] = stored()
    os.utime(first, (0, time.time() - 31 * 24 * 3600))
    opened(data / "1.bmp")
    [second] = stored()
    os.utime(second, (0, time.time() - 60))
    monkeypatch.setattr(cache, "_MAX_BYTES", 1.5 * Path(second).stat().st_size)
    opened(data / "2.bmp")
    assert len(stored()) == 1 and not first.exists() and not second.exists()
