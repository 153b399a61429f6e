"""CIFAR and SVHN, read from the files that their authors publish."""

import io
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nose_core.base.errors import NoseError
from nose_core.base.files import MAX_FILE_BYTES, File
from nose_core.base.pickles import PICKLE_ERRORS, as_text, load_plain_pickle
from nose_core.data.labelled import LabelledImages

OfficialReader = Callable[
    [], tuple[LabelledImages, LabelledImages]
]  # It returns the training split and the test split.

_READ_ERRORS: tuple[type[Exception], ...] = (*PICKLE_ERRORS, OSError, zlib.error)
_BYTES_PER_IMAGE = 3 * 32 * 32
_SVHN_TRAIN_FILE = "train_32x32.mat"
_SVHN_TEST_FILE = "test_32x32.mat"


class _CifarFormat(NamedTuple):
    """The files of one published version of CIFAR: either pickled or binary."""

    folder: str
    archive: str
    train_files: tuple[str, ...]
    test_file: str
    class_names_file: str
    label_bytes: int = 0  # before each image of a binary version; the last of them is the class

    @property
    def is_binary(self) -> bool:
        """True for a binary version of CIFAR, with label bytes before each image; False if it is pickled."""
        return self.label_bytes > 0


_CIFAR_FORMATS = {
    "cifar10": (
        _CifarFormat(
            folder="cifar-10-batches-py",
            archive="cifar-10-python.tar.gz",
            train_files=tuple(f"data_batch_{number}" for number in range(1, 6)),
            test_file="test_batch",
            class_names_file="batches.meta",
        ),
        _CifarFormat(
            folder="cifar-10-batches-bin",
            archive="cifar-10-binary.tar.gz",
            train_files=tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
            test_file="test_batch.bin",
            class_names_file="batches.meta.txt",
            label_bytes=1,
        ),
    ),
    "cifar100": (
        _CifarFormat(
            folder="cifar-100-python",
            archive="cifar-100-python.tar.gz",
            train_files=("train",),
            test_file="test",
            class_names_file="meta",
        ),
        _CifarFormat(
            folder="cifar-100-binary",
            archive="cifar-100-binary.tar.gz",
            train_files=("train.bin",),
            test_file="test.bin",
            class_names_file="fine_label_names.txt",
            label_bytes=2,
        ),
    ),
}


def find_official(data: Path) -> dict[str, OfficialReader]:
    """Find the official CIFAR-10, CIFAR-100 or SVHN files that `data` is or holds, unpacked or not.

    Returns:
        By dataset name, a function that reads the training split and the test split.
    """
    readers: dict[str, OfficialReader] = {}
    for name, formats in _CIFAR_FORMATS.items():
        for cifar_format in formats:
            source = _find_cifar(data, cifar_format)
            if source is not None:
                readers[name] = partial(_read_cifar, source, cifar_format)
                break
    svhn_folder = data.parent if data.name == _SVHN_TRAIN_FILE else data
    if (svhn_folder / _SVHN_TRAIN_FILE).is_file():
        readers["svhn"] = partial(_read_svhn, svhn_folder)
    return readers


def _find_cifar(data: Path, cifar_format: _CifarFormat) -> Path | None:
    """Return the archive or folder of this format that `data` is or holds, if there is one."""
    # An archive comes first, since unpacking it may have been cut short.
    for archive in (data, data / cifar_format.archive):
        if archive.name == cifar_format.archive and archive.is_file():
            return archive
    for folder in (data, data / cifar_format.folder):
        if (folder / cifar_format.train_files[0]).is_file():
            return folder
    return None


def _read_cifar(source: Path, cifar_format: _CifarFormat) -> tuple[LabelledImages, LabelledImages]:
    """Read the training and test splits from an archive or a folder."""
    names = (*cifar_format.train_files, cifar_format.test_file, cifar_format.class_names_file)
    if source.is_dir():
        contents = {name: File(source / name).read() for name in names}
    else:
        contents = _read_from_tar(source, names)

    with _reporting_damage(source / cifar_format.class_names_file):
        classes = _parse_class_names(contents[cifar_format.class_names_file], cifar_format)
    train = _read_cifar_split(source, cifar_format.train_files, contents, cifar_format, classes)
    test = _read_cifar_split(source, [cifar_format.test_file], contents, cifar_format, classes)
    return train, test


def _read_cifar_split(
    source: Path,
    names: Sequence[str],
    contents: Mapping[str, bytes],
    cifar_format: _CifarFormat,
    classes: Sequence[str],
) -> LabelledImages:
    """Parse some of CIFAR's batch files, and join them into one split.

    Args:
        source: The archive or folder that they came from, to name in messages.
        names: The names of the split's batch files.
        contents: The bytes of each file, by name.
        cifar_format: The version of CIFAR, pickled or binary.
        classes: The class names, in the order of their labels.
    """
    all_images = []
    all_labels = []
    for name in names:
        with _reporting_damage(source / name):
            images, labels = _parse_batch(contents[name], cifar_format)
            _check_arrays(images, labels, len(classes))
        all_images.append(images)
        all_labels.append(labels)
    return LabelledImages.of_arrays(
        str(source), np.concatenate(all_images), np.concatenate(all_labels), classes
    )


def _parse_class_names(content: bytes, cifar_format: _CifarFormat) -> list[str]:
    """Return the class names in CIFAR's metadata file, which is text or a pickle, in label order."""
    if cifar_format.is_binary:
        return content.decode("utf-8-sig").split()
    table = _unpickle(content)
    names = table.get("fine_label_names") or table["label_names"]  # CIFAR-100's key, or CIFAR-10's
    return [as_text(name) for name in names]


def _parse_batch(content: bytes, cifar_format: _CifarFormat) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×32×32×3 images and the N labels of one batch file."""
    if cifar_format.is_binary:
        label_bytes = cifar_format.label_bytes
        records = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + _BYTES_PER_IMAGE)
        pixels = records[:, label_bytes:]
        labels = records[:, label_bytes - 1]
    else:
        table = _unpickle(content)
        pixels = table["data"]
        labels = np.fromiter(table.get("fine_labels") or table["labels"], np.int64)
    images = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return images, labels


def _read_svhn(folder: Path) -> tuple[LabelledImages, LabelledImages]:
    """Read SVHN's training and test splits from the .mat files in a folder."""
    return _read_svhn_split(folder / _SVHN_TRAIN_FILE), _read_svhn_split(folder / _SVHN_TEST_FILE)


def _read_svhn_split(file: Path) -> LabelledImages:
    """Read one of SVHN's .mat files, in which `X` is 32×32×3×N images and `y` their labels from 1 to 10."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    content = io.BytesIO(File(file).read())
    with _reporting_damage(file, MatReadError):
        table = loadmat(content, variable_names=("X", "y"))
        images = table["X"].transpose(3, 0, 1, 2)
        labels = table["y"].ravel()
        _check_arrays(images, labels, num_labels=11)
    digits = labels % 10  # The digit 0 has the label 10.
    return LabelledImages.of_arrays(str(file), images, digits, classes=list("0123456789"))


def _check_arrays(images: np.ndarray, labels: np.ndarray, num_labels: int) -> None:
    """Raise ValueError unless there is a 32×32 RGB image for each label, and each is below `num_labels`."""
    if images.dtype != np.uint8 or images.shape != (len(labels), 32, 32, 3):
        raise ValueError(f"{len(labels)} labels, but {images.dtype} images of shape {images.shape}")
    if not 0 <= labels.min() <= labels.max() < num_labels:
        raise ValueError(f"labels from {labels.min()} to {labels.max()}")


def _read_from_tar(archive: Path, names: Sequence[str]) -> dict[str, bytes]:
    """Return the contents of the files with these names, in whichever folder of the archive they are."""
    contents = {}
    with _reporting_damage(archive, tarfile.TarError), tarfile.open(archive) as tar:
        for member in tar:
            if member.size > MAX_FILE_BYTES:
                raise ValueError(f"{member.name} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
            name = member.name.split("/")[-1]
            if name not in names:
                continue
            stream = tar.extractfile(member)
            if stream is not None:
                contents[name] = stream.read()
        # A missing file raises KeyError here, where it is reported as damage.
        return {name: contents[name] for name in names}


def _unpickle(content: bytes) -> dict[str, Any]:
    """Load a pickled dictionary. Python 2 wrote the official ones, so their keys arrive as bytes."""
    return {as_text(key): value for key, value in load_plain_pickle(content).items()}


@contextmanager
def _reporting_damage(file: Path, *other_errors: type[Exception]) -> Iterator[None]:
    """Turn the errors that a damaged file causes into a `NoseError` that names it."""
    try:
        yield
    except _READ_ERRORS + other_errors as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise NoseError(f"{file}: damaged, or not in the official format: {cause}") from None
