"""Telling whether two images are the same picture: as files, as pixels, or after resizing and compression."""

import hashlib
from collections.abc import Sequence

import numpy as np

from .perceptual import HASH, find_near_duplicates, hash_thumbnails, thumbnail

# What is kept of each image. Run folders store arrays of it, byte for byte.
SIGNATURE = np.dtype([("file", "<u8"), ("pixels", "<u8"), ("perceptual", HASH)])
NO_SIGNATURES = np.zeros(0, SIGNATURE)
NO_MATCH = -1
HASHED_AT_ONCE = 256  # thumbnails, which then stay in the CPU's cache


def key_of(sha256: bytes) -> int:
    return int.from_bytes(sha256[:8], "little")


def pixel_key(image: np.ndarray) -> int:
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return key_of(digest.digest())


def signatures_of(images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Return a `SIGNATURE` for each H×W×3 uint8 image. They have no files, so their pixels stand in."""
    signatures = np.zeros(len(images), SIGNATURE)
    signatures["pixels"] = [pixel_key(image) for image in images]
    signatures["file"] = signatures["pixels"]
    for start in range(0, len(images), HASHED_AT_ONCE):
        some = images[start : start + HASHED_AT_ONCE]
        sides = [min(image.shape[:2]) for image in some]
        signatures["perceptual"][start : start + len(some)] = hash_thumbnails([*map(thumbnail, some)], sides)
    return signatures


def first_of_each(signatures: np.ndarray) -> np.ndarray:
    """Return the rows, in rising order, whose pixels no earlier row has."""
    return np.sort(np.unique(signatures["pixels"], return_index=True)[1])


def find_identical(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return, for each query, the row of a known image with the same file or pixels, or `NO_MATCH`."""
    matches = np.full(len(queries), NO_MATCH)
    for field in ("pixels", "file"):
        keys, rows = np.unique(known[field], return_index=True)
        found = np.isin(queries[field], keys)
        matches[found] = rows[np.searchsorted(keys, queries[field][found])]
    return matches


def find_duplicates(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return, for each query, the row of a known image that is the same picture, or `NO_MATCH`."""
    query, original = _near_pairs(queries, known)
    matches = np.full(len(queries), NO_MATCH)
    matches[query] = original
    identical = find_identical(queries, known)
    return np.where(identical == NO_MATCH, matches, identical)


def duplicated_by(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Flag every known image that some query is a near-duplicate of."""
    _, original = _near_pairs(queries, known)
    return np.isin(known["pixels"], known["pixels"][original])


def _near_pairs(queries: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct = first_of_each(known)  # or the copies of one image would pass for a crowd of look-alikes
    query, original = find_near_duplicates(queries["perceptual"], known["perceptual"][distinct]).T
    return query, distinct[original]
