"""CIFAR and SVHN, read from the files that their authors publish."""

import io
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nose_core.base.errors import NoseError
from nose_core.base.files import MAX_FILE_BYTES, File
from nose_core.base.pickles import PICKLE_FAULTS, as_text, load_plain_pickle
from nose_core.data.labelled import Labelled

TrainAndTest = tuple[Labelled, Labelled]
_FAULTS: tuple[type[Exception], ...] = (*PICKLE_FAULTS, OSError, zlib.error)
_PIXELS = 3 * 32 * 32


class _Cifar(NamedTuple):
    folder: str
    archive: str
    train: tuple[str, ...]
    test: str
    names: str
    label_bytes: int = 0  # in each record of the binary version; the last of them is the class


_BATCHES = [f"data_batch_{number}" for number in range(1, 6)]
_CIFARS = {
    "cifar10": (
        _Cifar("cifar-10-batches-py", "cifar-10-python.tar.gz", (*_BATCHES,), "test_batch", "batches.meta"),
        _Cifar(
            "cifar-10-batches-bin",
            "cifar-10-binary.tar.gz",
            (*(f"{b}.bin" for b in _BATCHES),),
            "test_batch.bin",
            "batches.meta.txt",
            1,
        ),
    ),
    "cifar100": (
        _Cifar("cifar-100-python", "cifar-100-python.tar.gz", ("train",), "test", "meta"),
        _Cifar(
            "cifar-100-binary",
            "cifar-100-binary.tar.gz",
            ("train.bin",),
            "test.bin",
            "fine_label_names.txt",
            2,
        ),
    ),
}
SVHN_FILES = ("train_32x32.mat", "test_32x32.mat")


def find_official(data: Path) -> dict[str, Callable[[], TrainAndTest]]:
    """A reader for each set that `data` is or holds, unpacked or not."""
    found: dict[str, Callable[[], TrainAndTest]] = {}
    for name, versions in _CIFARS.items():
        for version in versions:
            folders = [each for each in (data, data / version.folder) if (each / version.train[0]).is_file()]
            files = filter(Path.is_file, (data, data / version.archive))
            archives = [file for file in files if file.name == version.archive]
            if places := archives + folders:  # an archive first, since unpacking may have been cut short
                found.setdefault(name, partial(_read_cifar, places[0], version))
    home = data.parent if data.name == SVHN_FILES[0] else data
    if (home / SVHN_FILES[0]).is_file():
        found["svhn"] = lambda: (_read_svhn(home / SVHN_FILES[0]), _read_svhn(home / SVHN_FILES[1]))
    return found


def _read_cifar(place: Path, version: _Cifar) -> TrainAndTest:
    wanted = (*version.train, version.test, version.names)
    files = {name: File(place / name).read() for name in wanted} if place.is_dir() else _untar(place, wanted)
    with _reading(place / version.names):
        if version.label_bytes:
            classes = files[version.names].decode("utf-8-sig").split()
        else:
            table = _unpickle(files[version.names])
            classes = [as_text(name) for name in table.get("fine_label_names") or table["label_names"]]

    def batch(name: str) -> tuple[np.ndarray, np.ndarray]:
        with _reading(place / name):
            if version.label_bytes:
                records = np.frombuffer(files[name], np.uint8).reshape(-1, version.label_bytes + _PIXELS)
                pixels, labels = records[:, version.label_bytes :], records[:, version.label_bytes - 1]
            else:
                table = _unpickle(files[name])
                pixels = table["data"]
                labels = np.fromiter(table.get("fine_labels") or table["labels"], np.int64)
            return _checked(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels, len(classes))

    def split(*names: str) -> Labelled:
        images, labels = map(np.concatenate, zip(*map(batch, names), strict=True))
        return Labelled.of_arrays(str(place), images, labels, classes)

    return split(*version.train), split(version.test)


def _read_svhn(file: Path) -> Labelled:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    content = io.BytesIO(File(file).read())
    with _reading(file, MatReadError):
        table = loadmat(content, variable_names=("X", "y"))
        images, labels = _checked(table["X"].transpose(3, 0, 1, 2), table["y"].ravel(), 11)
    return Labelled.of_arrays(str(file), images, labels % 10, "0123456789")  # the digit 0 has the label 10


def _checked(images: np.ndarray, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    if images.dtype != np.uint8 or images.shape != (len(labels), 32, 32, 3):
        raise ValueError(f"{len(labels)} labels, but {images.dtype} images of shape {images.shape}")
    if not 0 <= labels.min() <= labels.max() < classes:
        raise ValueError(f"labels from {labels.min()} to {labels.max()}")
    return images, labels


def _untar(archive: Path, wanted: tuple[str, ...]) -> dict[str, bytes]:
    files = {}
    with _reading(archive, tarfile.TarError), tarfile.open(archive) as members:
        for member in members:
            if member.size > MAX_FILE_BYTES:
                raise ValueError(f"{member.name} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
            if (name := member.name.rpartition("/")[2]) in wanted and (stream := members.extractfile(member)):
                files[name] = stream.read()
        return {name: files[name] for name in wanted}


@contextmanager
def _reading(file: Path, *more: type[Exception]) -> Iterator[None]:
    try:
        yield
    except _FAULTS + more as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise NoseError(f"{file}: damaged, or not in the official format: {cause}") from None


def _unpickle(content: bytes) -> dict[str, Any]:
    return {as_text(key): value for key, value in load_plain_pickle(content).items()}
