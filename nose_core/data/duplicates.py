"""Leakage: validation or test images that are copies of training images, and so count in no metric."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..base.errors import NoseError

# A row for each image, of two 64-bit hashes: its file's and its pixels'. Images that share either are copies.
Keys = np.ndarray
Names = Callable[[int], object]
NO_KEYS: Keys = np.zeros((0, 2), np.uint64)


def key_of(sha256: bytes) -> int:
    return int.from_bytes(sha256[:8], "little")


def file_key(content: bytes) -> int:
    return key_of(hashlib.sha256(content).digest())


def pixel_key(image: np.ndarray) -> int:
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return key_of(digest.digest())


def as_keys(rows: list[tuple[int, int]]) -> Keys:
    return np.array(rows, np.uint64).reshape(-1, 2)


def copies_in(test: Keys, train: Keys) -> np.ndarray:
    """A flag for each test image."""
    return np.asarray(np.isin(test, train).any(axis=1))


def with_earlier(train: Keys, train_name: Names, earlier: Keys) -> tuple[Keys, Names]:
    """Training images, followed by those of the run that this one starts from."""

    def name(index: int) -> object:
        return train_name(index) if index < len(train) else "one that the run of --from was trained on"

    return np.concatenate([train, earlier]), name


def require_enough_unseen(held: int, wanted: float, place: object) -> None:
    """With far fewer, they would be just what was added since, and say nothing of the rest."""
    if 2 * held <= wanted:
        raise NoseError(
            f"{place}: the run of --from was trained on too much of it to hold out a fair validation set; "
            "pass other images as --val"
        )


def refuse_copies(test: Keys, test_name: Names, train: Keys, train_name: Names | Path) -> NoseError:
    """For a test set that is too small without them. A finished run's folder stands for its images' names."""
    copies = copies_in(test, train)
    copy = int(copies.argmax())
    if isinstance(train_name, Path):
        pair, fix = f"{train_name} was trained on {test_name(copy)}", "or pass --keep-copies"
    else:
        original = train_name(int(copies_in(train, test[copy]).argmax()))
        pair, fix = f"{test_name(copy)} is the same image as {original}", "and keep the splits apart"
    return NoseError(
        f"{copies.sum():,} of the {len(test):,} test images would be both trained and "
        f"tested on, which leaves too few to score: {pair}. Test on other images, {fix}"
    )


def left_out(copies: np.ndarray, name: Names) -> str:
    """A sentence to follow the description of a run's data, if any were."""
    if not copies.any():
        return ""
    example = name(int(copies.argmax()))
    return f" Left out {copies.sum():,} test image(s) that are also training images, such as {example}."


def left_out_of_training(count: int) -> str:
    """The same, where the test images were held out."""
    return f" Left out {count:,} copies of those, so as not to train on them." if count else ""


def first_of_each(keys: Keys) -> np.ndarray:
    """The places, in rising order, of the images that are no copy of an earlier one."""
    return np.sort(np.unique(keys[:, 1], return_index=True)[1])
