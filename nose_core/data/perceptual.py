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

_THUMBNAIL_SIDE = 32
_FREQUENCIES = 16  # along each axis
_MAX_STORED_SIDE = 65535
_MIN_CONTRAST = 0.5  # grey levels, as a standard deviation

# How far a duplicate may be from its original. Resizing and JPEG disturb a smaller image more.
_COARSE_DEGREES = 12
_FINE_DEGREES_TIMES_SIDE = 1600
_MIN_FINE_DEGREES = 5
_MAX_FINE_DEGREES = 55
_COLOUR_LEVELS = 6
# Resizing by nearest neighbour can also shift an image by half a pixel.
_RESIZED_COARSE_DEGREES_TIMES_SIDE = 440
_MAX_RESIZED_COARSE_DEGREES = 22
_RESIZED_FINE_FACTOR = 1.6

# In a dataset of look-alikes, such as one fixed camera takes, many images are that close to each other.
# So a duplicate must also be clearly closer than the neighbour of this rank.
_CROWD_RANK = 8
_CLEARLY_CLOSER = 0.6
_ROUNDING = 0.05  # a few bits, in the units of `_distances`

_NEIGHBOUR_OFFSETS = np.arange(-4, 4)  # the neighbours that are compared, in each sorted order
_MAX_DIFFERING_BITS = 16  # of the first 64, for a pair to be compared in full
_GOLDEN_RATIO = 2654435769  # times 2³²; its multiples scatter evenly
_QUERIES_AT_ONCE = 50_000


def make_thumbnail(image: np.ndarray) -> np.ndarray:
    """Shrink an H×W×3 uint8 image to what `hash_thumbnails` takes."""
    height, width = image.shape[:2]
    if height == width == _THUMBNAIL_SIDE:
        return image
    while min(height, width) >= 8 * _THUMBNAIL_SIDE:  # halving is several times as fast as one resize by area
        height //= 2
        width //= 2
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)


def hash_thumbnails(thumbnails: Sequence[np.ndarray], shorter_sides: Sequence[int]) -> np.ndarray:
    """Return a `HASH` for each thumbnail, given the shorter sides of the images that they came from."""
    pixels = np.reshape(thumbnails, (-1, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE, 3))
    count = len(pixels)
    one_tall_image = pixels.reshape(-1, _THUMBNAIL_SIDE, 3)
    grey = cv2.cvtColor(one_tall_image, cv2.COLOR_RGB2GRAY).reshape(pixels.shape[:3])
    coefficients = _dct_matrix() @ grey.astype(np.float64) @ _dct_matrix().T
    coefficients[:, 0, 0] = 0  # the mean
    contrast = np.linalg.norm(coefficients, axis=(1, 2)) / _THUMBNAIL_SIDE

    hashes = np.zeros(count, HASH)
    hashes["coarse"] = _projection_signs(coefficients, band=8, emphasis=0.5, bits=512)
    hashes["fine"] = _projection_signs(coefficients, band=16, emphasis=1, bits=256)
    hashes["colour"] = cv2.reduce(pixels.reshape(count, -1, 3), 1, cv2.REDUCE_AVG)[:, 0]
    hashes["side"] = np.where(contrast >= _MIN_CONTRAST, np.minimum(shorter_sides, _MAX_STORED_SIDE), 0)
    return hashes


@cache
def _dct_matrix() -> np.ndarray:
    """Return the first rows of the orthogonal discrete cosine transform."""
    frequencies = np.arange(_FREQUENCIES)[:, None]
    pixel_centres = np.arange(_THUMBNAIL_SIDE) + 0.5
    cosines = np.cos(np.pi * frequencies * pixel_centres / _THUMBNAIL_SIDE)
    return cosines / np.linalg.norm(cosines, axis=1, keepdims=True)


def _projection_signs(coefficients: np.ndarray, band: int, emphasis: float, bits: int) -> np.ndarray:
    """Hash the frequencies below `band`. Photographs fall off with frequency, which `emphasis` offsets."""
    vertical, horizontal = np.indices(coefficients.shape[1:])
    frequency = np.hypot(vertical, horizontal)
    in_band = (frequency > 0) & (frequency < band)
    features = coefficients[:, in_band] * frequency[in_band] ** emphasis
    projected = features @ _projection_matrix(features.shape[1], bits)
    return np.packbits(projected > 0, axis=1).view("<u8")


@cache
def _projection_matrix(features: int, bits: int) -> np.ndarray:
    """Return a matrix of ±1 that, unlike NumPy's random numbers, is the same in every version."""
    random_bytes = hashlib.shake_128(b"nose").digest(features * bits // 8)
    random_bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8))
    return 2.0 * random_bits.reshape(features, bits) - 1


def find_near_duplicates(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return N×2 pairs, each the row of a query and the row of a known hash that it duplicates."""
    no_pairs = np.zeros((0, 2), np.int64)
    # Featureless images have a side of 0, and match nothing.
    usable_query_rows = np.flatnonzero(queries["side"])
    usable_known_rows = np.flatnonzero(known["side"])
    if not len(usable_known_rows):
        return no_pairs

    index = _HashIndex(known[usable_known_rows])
    pairs = [no_pairs]
    for start in range(0, len(usable_query_rows), _QUERIES_AT_ONCE):
        chunk_rows = usable_query_rows[start : start + _QUERIES_AT_ONCE]
        rows_in_chunk, rows_in_index = index.find_matches(queries[chunk_rows])
        pairs.append(np.column_stack([chunk_rows[rows_in_chunk], usable_known_rows[rows_in_index]]))
    return np.concatenate(pairs)


class _HashIndex:
    """Hashes sorted by each of their 32-bit words in turn.

    A query is compared with only a few neighbours in each order. So the time grows as n log n, however alike
    the images are.
    """

    def __init__(self, hashes: np.ndarray) -> None:
        words = _coarse_words(hashes)
        self._hashes = hashes
        self._orders = _argsort_with_scattered_ties(words)
        self._sorted_words = np.take_along_axis(words, self._orders, axis=1)

    def find_matches(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of queries, and beside them the rows of the indexed hashes that they duplicate."""
        query_rows, known_rows = self._find_candidates(queries)
        distances = _distances(queries[query_rows], self._hashes[known_rows])
        crowd_rank = int(np.clip(len(self._hashes) // 4, 2, _CROWD_RANK))
        crowd_distances = _distance_at_rank(query_rows, distances, crowd_rank)
        stands_out = distances + _ROUNDING < _CLEARLY_CLOSER * crowd_distances
        is_match = (distances <= 1) & stands_out
        return query_rows[is_match], known_rows[is_match]

    def _find_candidates(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs worth comparing in full, as ascending rows of queries and rows of the index."""
        count = len(self._hashes)
        # The first 64 bits rule out most pairs cheaply.
        query_bits = queries["coarse"][:, :1].copy()
        known_bits = self._hashes["coarse"][:, 0].copy()
        pair_numbers = []  # one number for each pair, so that `np.unique` can drop repeats
        for word, query_words in enumerate(_coarse_words(queries)):
            positions = np.searchsorted(self._sorted_words[word], query_words)[:, None] + _NEIGHBOUR_OFFSETS
            neighbours = self._orders[word][positions.clip(0, count - 1)]
            is_near = np.bitwise_count(query_bits ^ known_bits[neighbours]) <= _MAX_DIFFERING_BITS
            near_query_rows, _ = np.nonzero(is_near)
            pair_numbers.append(near_query_rows * count + neighbours[is_near])
        query_rows, known_rows = np.divmod(np.unique(np.concatenate(pair_numbers)), count)
        return query_rows, known_rows


def _coarse_words(hashes: np.ndarray) -> np.ndarray:
    """Return the coarse hashes as 16×N words of 32 bits."""
    return np.ascontiguousarray(hashes["coarse"]).view("<u4").T


def _argsort_with_scattered_ties(words: np.ndarray) -> np.ndarray:
    """Sort each row. Ties fall differently in each, or a crowd would show the same few members every time."""
    row_count, column_count = words.shape
    odd_numbers = 2 * np.arange(row_count, dtype=np.uint64)[:, None] + 1
    multipliers = odd_numbers * _GOLDEN_RATIO
    tie_breaks = (np.arange(column_count, dtype=np.uint64) * multipliers) % 2**32
    sort_keys = (words.astype(np.uint64) << 32) | tie_breaks
    return np.argsort(sort_keys, axis=1)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how far apart each pair of hashes is, where 1 is the most that a duplicate may be."""
    side = np.minimum(first["side"], second["side"])
    is_resized = first["side"] != second["side"]

    resized_coarse_limit = np.clip(
        _RESIZED_COARSE_DEGREES_TIMES_SIDE / side, _COARSE_DEGREES, _MAX_RESIZED_COARSE_DEGREES
    )
    coarse_limit = np.where(is_resized, resized_coarse_limit, _COARSE_DEGREES)
    same_size_fine_limit = np.clip(_FINE_DEGREES_TIMES_SIDE / side, _MIN_FINE_DEGREES, _MAX_FINE_DEGREES)
    resized_fine_limit = np.minimum(_RESIZED_FINE_FACTOR * same_size_fine_limit, _MAX_FINE_DEGREES)
    fine_limit = np.where(is_resized, resized_fine_limit, same_size_fine_limit)

    coarse = _degrees_between(first["coarse"], second["coarse"]) / coarse_limit
    fine = _degrees_between(first["fine"], second["fine"]) / fine_limit
    colour = np.abs(first["colour"].astype(int) - second["colour"]).max(axis=1) / _COLOUR_LEVELS
    return np.maximum.reduce([coarse, fine, colour])


def _degrees_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Estimate the angle between each pair of images, from the share of their hashes' bits that differ."""
    differing_bits = np.bitwise_count(first ^ second).sum(axis=1)
    total_bits = 64 * first.shape[1]
    return 180 * differing_bits / total_bits


def _distance_at_rank(query_rows: np.ndarray, distances: np.ndarray, rank: int) -> np.ndarray:
    """Return, for each pair, its query's distance to the neighbour of this rank, or infinity if none.

    The pairs must be in the order of `query_rows`. The nearest neighbour has rank 1.
    """
    nearest_first = distances[np.lexsort((distances, query_rows))]
    starts = np.searchsorted(query_rows, query_rows)
    ends = np.searchsorted(query_rows, query_rows, side="right")
    positions = starts + rank - 1
    exists = positions < ends
    result = np.full(len(distances), np.inf)
    result[exists] = nearest_first[positions[exists]]
    return result
