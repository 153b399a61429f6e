"""Telling whether two images are the same picture: as files, as pixels, or after resizing and compression."""

import hashlib
from collections.abc import Sequence

import numpy as np

from .perceptual import HASH, find_near_duplicates, hash_thumbnails, make_thumbnail

# What is kept of each image. Run folders store arrays of it, byte for byte.
SIGNATURE = np.dtype([("file", "<u8"), ("pixels", "<u8"), ("perceptual", HASH)])
NO_SIGNATURES = np.zeros(0, SIGNATURE)
NO_MATCH = -1
HASHED_AT_ONCE = 256  # this many thumbnails stay in the CPU's cache


def digest_key(sha256: bytes) -> int:
    """Shorten a SHA-256 digest to a 64-bit key."""
    return int.from_bytes(sha256[:8], "little")


def pixel_key(image: np.ndarray) -> int:
    """Return a 64-bit hash of an image's shape and pixels."""
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest_key(digest.digest())


def signatures_of(images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Return the signature of each H×W×3 uint8 image: its hashes, for finding duplicates.

    A `SIGNATURE` has a hash of the file, one of the pixels, and a perceptual one that survives resizing.
    These images have no files, so the hash of the pixels stands in for the first.
    """
    signatures = np.zeros(len(images), SIGNATURE)
    signatures["pixels"] = [pixel_key(image) for image in images]
    signatures["file"] = signatures["pixels"]
    for start in range(0, len(images), HASHED_AT_ONCE):
        rows = slice(start, start + HASHED_AT_ONCE)
        thumbnails = [make_thumbnail(image) for image in images[rows]]
        shorter_sides = [min(image.shape[:2]) for image in images[rows]]
        signatures["perceptual"][rows] = hash_thumbnails(thumbnails, shorter_sides)
    return signatures


def distinct_rows(signatures: np.ndarray) -> np.ndarray:
    """Return the index of the first image of each set with identical pixels, in ascending order.

    `signatures` is a structured array with each image's hashes.
    """
    _, first_rows = np.unique(signatures["pixels"], return_index=True)
    return np.sort(first_rows)


def find_identical(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return, for each query image, the index of a known one with the same file or pixels, or `NO_MATCH`.

    Both arguments are `SIGNATURE` arrays, which hold each image's hashes.
    """
    matches = np.full(len(queries), NO_MATCH)
    for field in ("pixels", "file"):
        known_keys, known_rows = np.unique(known[field], return_index=True)
        is_known = np.isin(queries[field], known_keys)
        positions = np.searchsorted(known_keys, queries[field][is_known])
        matches[is_known] = known_rows[positions]
    return matches


def find_duplicates(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return, for each query image, the index of a known one that is the same picture, or `NO_MATCH`.

    Both arguments are `SIGNATURE` arrays, which hold each image's hashes. An identical image is preferred to
    a near-duplicate, such as a resized or recompressed copy.
    """
    query_rows, known_rows = _near_duplicate_pairs(queries, known)
    near_matches = np.full(len(queries), NO_MATCH)
    near_matches[query_rows] = known_rows
    exact_matches = find_identical(queries, known)
    return np.where(exact_matches == NO_MATCH, near_matches, exact_matches)


def flag_near_duplicated(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return a flag for each known image: whether some query image is a near-duplicate, as a resized copy is.

    Both arguments are `SIGNATURE` arrays, which hold each image's hashes. Known images with identical pixels
    are flagged together.
    """
    _, known_rows = _near_duplicate_pairs(queries, known)
    return np.isin(known["pixels"], known["pixels"][known_rows])


def _near_duplicate_pairs(queries: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the pairs of a query image and a known image whose perceptual hashes nearly match.

    Both arguments are `SIGNATURE` arrays, which hold each image's hashes.

    Returns:
        Two arrays of equal length: each pair's index in `queries`, and its index in `known`.
    """
    # Exact duplicates are searched once, or they would pass for a crowd of look-alikes.
    distinct = distinct_rows(known)
    pairs = find_near_duplicates(queries["perceptual"], known["perceptual"][distinct])
    return pairs[:, 0], distinct[pairs[:, 1]]
