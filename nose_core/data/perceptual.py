"""Perceptual hashes, which stay nearly the same when an image is resized or saved again as JPEG.

An image is shrunk to 32×32 grey pixels and taken to cosine coefficients. Each bit of a hash is the sign of a
fixed random projection of those, so the share of bits that differ estimates the angle between two images.
Run folders store these hashes, so any change to how they are made needs a new format.
"""

import hashlib
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

HASH = np.dtype(
    [
        ("coarse", "<u8", 8),  # of the lowest frequencies, which survive in the smallest images
        ("fine", "<u8", 4),  # of higher ones too, which tell apart large images of one layout
        ("colour", "u1", 3),  # the mean of each channel
        ("side", "<u2"),  # the shorter one; 0 if the image is featureless, or has no hash
    ]
)

_SIDE = 32
_LEAST_CONTRAST = 0.5  # grey levels, as a standard deviation

# How far a duplicate may be from its original. Resizing and JPEG disturb a smaller image more.
_COARSE_DEGREES = 12
_FINE_DEGREES_TIMES_SIDE = 1600
_FINE_DEGREES = (5, 55)  # the least and the most
# Resizing by nearest neighbour can also shift an image by half a pixel.
_RESIZED_COARSE_DEGREES_TIMES_SIDE = 440
_RESIZED_COARSE_DEGREES = (12, 22)
_RESIZED_FINE_FACTOR = 1.6
_COLOUR_LEVELS = 6

# In a set of look-alikes, such as one fixed camera takes, many images are that close to each other.
# So a duplicate must also be clearly closer than the neighbour of this rank.
_CROWD_RANK = 8
_CLEARLY_CLOSER = 0.6
_ROUNDING = 0.05  # a few bits, in the units of `_distances`

_WINDOW = np.arange(-4, 4)  # the neighbours that are compared, in each sorted order
_MOST_BITS_IN_A_WORD = 16  # of 64 that may differ, for a pair to be compared in full
_GOLDEN_RATIO = 2654435769  # times 2³²; its multiples scatter evenly
_QUERIES_AT_ONCE = 50_000


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Shrink an H×W×3 uint8 image to what `hash_thumbnails` takes."""
    height, width = image.shape[:2]
    if height == width == _SIDE:
        return image
    while min(height, width) >= 8 * _SIDE:  # halving is several times as fast as one resize by area
        height //= 2
        width //= 2
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def hash_thumbnails(thumbnails: Sequence[np.ndarray], shorter_sides: Sequence[int]) -> np.ndarray:
    """Return a `HASH` for each thumbnail, given the shorter sides of the images that they came from."""
    pixels = np.reshape(thumbnails, (-1, _SIDE, _SIDE, 3))
    grey = cv2.cvtColor(pixels.reshape(-1, _SIDE, 3), cv2.COLOR_RGB2GRAY).reshape(pixels.shape[:3])
    coefficients = _cosines() @ grey.astype(np.float64) @ _cosines().T
    coefficients[:, 0, 0] = 0  # the mean
    has_features = np.linalg.norm(coefficients, axis=(1, 2)) / _SIDE >= _LEAST_CONTRAST

    hashes = np.zeros(len(pixels), HASH)
    hashes["coarse"] = _projection_signs(coefficients, band=8, emphasis=0.5, bits=512)
    hashes["fine"] = _projection_signs(coefficients, band=16, emphasis=1, bits=256)
    hashes["colour"] = cv2.reduce(pixels.reshape(len(pixels), -1, 3), 1, cv2.REDUCE_AVG)[:, 0]
    hashes["side"] = np.where(has_features, np.minimum(shorter_sides, 65535), 0)
    return hashes


def find_near_duplicates(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return N×2 rows, each of a query and of a known image that it duplicates.

    The known hashes are sorted by each of their 32-bit words in turn, and a query is compared with a few
    neighbours in each order. So the time grows as n log n, however alike the images are.
    """
    query_rows = np.flatnonzero(queries["side"])
    known_rows = np.flatnonzero(known["side"])
    known = known[known_rows]
    found = [np.zeros((0, 2), np.int64)]
    if not len(known):
        return found[0]

    orders = _sorting_orders(_words(known))
    sorted_words = np.take_along_axis(_words(known), orders, axis=1)
    for start in range(0, len(query_rows), _QUERIES_AT_ONCE):
        rows = query_rows[start : start + _QUERIES_AT_ONCE]
        query, neighbour = _candidates(queries[rows], known, orders, sorted_words)
        distances = _distances(queries[rows[query]], known[neighbour])
        crowd = _distance_of_rank(query, distances, int(np.clip(len(known) // 4, 2, _CROWD_RANK)))
        matches = (distances <= 1) & (distances + _ROUNDING < _CLEARLY_CLOSER * crowd)
        found.append(np.column_stack([rows[query[matches]], known_rows[neighbour[matches]]]))
    return np.concatenate(found)


@cache
def _cosines() -> np.ndarray:
    """Return the first 16 rows of the orthogonal cosine transform."""
    frequencies = np.arange(16)[:, None]
    cosines = np.cos(np.pi * frequencies * (np.arange(_SIDE) + 0.5) / _SIDE)
    return cosines / np.linalg.norm(cosines, axis=1, keepdims=True)


def _projection_signs(coefficients: np.ndarray, band: int, emphasis: float, bits: int) -> np.ndarray:
    """Hash the frequencies below `band`. Photographs fall off with frequency, which `emphasis` offsets."""
    frequency = np.hypot(*np.indices(coefficients.shape[1:]))
    used = (frequency > 0) & (frequency < band)
    features = coefficients[:, used] * frequency[used] ** emphasis
    signs = features @ _projections(features.shape[1], bits) > 0
    return np.packbits(signs, axis=1).view("<u8")


@cache
def _projections(features: int, bits: int) -> np.ndarray:
    """Return a matrix of ±1 that, unlike NumPy's random numbers, is the same in every version."""
    noise = hashlib.shake_128(b"nose").digest(features * bits // 8)
    return 2.0 * np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(features, bits) - 1


def _words(hashes: np.ndarray) -> np.ndarray:
    """Return the coarse hashes as 16×N words."""
    return np.ascontiguousarray(hashes["coarse"]).view("<u4").T


def _sorting_orders(words: np.ndarray) -> np.ndarray:
    """Sort each row. Ties fall differently in each, or a crowd would show the same few members every time."""
    odd_numbers = (2 * np.arange(len(words), dtype=np.uint64)[:, None] + 1) * _GOLDEN_RATIO
    tie_breaks = np.arange(words.shape[1], dtype=np.uint64) * odd_numbers % 2**32
    return np.argsort(words.astype(np.uint64) << 32 | tie_breaks, axis=1)


def _candidates(
    queries: np.ndarray, known: np.ndarray, orders: np.ndarray, sorted_words: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the queries, rising, and of the known images that are worth comparing with them."""
    query_bits = queries["coarse"][:, :1].copy()
    known_bits = known["coarse"][:, 0].copy()
    pairs = []
    for order, words, query_words in zip(orders, sorted_words, _words(queries), strict=True):
        places = np.searchsorted(words, query_words)[:, None] + _WINDOW
        neighbours = order[places.clip(0, len(known) - 1)]
        near = np.bitwise_count(query_bits ^ known_bits[neighbours]) <= _MOST_BITS_IN_A_WORD
        pairs.append(np.nonzero(near)[0] * len(known) + neighbours[near])
    query, neighbour = np.divmod(np.unique(np.concatenate(pairs)), len(known))
    return query, neighbour


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how far apart each pair of hashes is, where 1 is the most that a duplicate may be."""
    side = np.minimum(first["side"], second["side"])
    is_resized = first["side"] != second["side"]
    resized_limit = np.clip(_RESIZED_COARSE_DEGREES_TIMES_SIDE / side, *_RESIZED_COARSE_DEGREES)
    coarse_limit = np.where(is_resized, resized_limit, _COARSE_DEGREES)
    fine_limit = np.clip(_FINE_DEGREES_TIMES_SIDE / side, *_FINE_DEGREES)
    fine_limit = np.where(
        is_resized, np.minimum(_RESIZED_FINE_FACTOR * fine_limit, _FINE_DEGREES[1]), fine_limit
    )
    coarse = _degrees(first["coarse"], second["coarse"]) / coarse_limit
    fine = _degrees(first["fine"], second["fine"]) / fine_limit
    colour = np.abs(first["colour"].astype(int) - second["colour"]).max(axis=1) / _COLOUR_LEVELS
    return np.maximum.reduce([coarse, fine, colour])


def _degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 180 * np.bitwise_count(first ^ second).sum(axis=1) / (64 * first.shape[1])


def _distance_of_rank(query: np.ndarray, distances: np.ndarray, rank: int) -> np.ndarray:
    """Return, for each pair, its query's distance to the neighbour of this rank, or infinity if none."""
    ascending = distances[np.lexsort((distances, query))]
    places = np.searchsorted(query, query) + rank - 1
    exists = places < np.searchsorted(query, query, side="right")
    return np.where(exists, ascending[np.where(exists, places, 0)], np.inf)
