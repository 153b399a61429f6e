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
    """Resize an H×W×3 uint8 image to the 32×32 thumbnail from which its perceptual hash is made."""
    height, width = image.shape[:2]
    if height == width == _THUMBNAIL_SIDE:
        return image
    while min(height, width) >= 8 * _THUMBNAIL_SIDE:  # halving is several times as fast as one resize by area
        height //= 2
        width //= 2
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)


def hash_thumbnails(thumbnails: Sequence[np.ndarray], shorter_sides: Sequence[int]) -> np.ndarray:
    """Return a perceptual hash of each 32×32 RGB thumbnail, which changes little with resizing or JPEG.

    `shorter_sides` are those of the full images, in pixels. Each `HASH` has "coarse" and "fine" bits, from
    the lowest cosine frequencies and from higher ones too; the mean "colour"; and that "side", which is 0 for
    an image too featureless to match.
    """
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
    """Return the frequencies×pixels matrix of the orthogonal cosine transform, for low frequencies."""
    frequencies = np.arange(_FREQUENCIES)[:, None]
    pixel_centres = np.arange(_THUMBNAIL_SIDE) + 0.5
    cosines = np.cos(np.pi * frequencies * pixel_centres / _THUMBNAIL_SIDE)
    return cosines / np.linalg.norm(cosines, axis=1, keepdims=True)


def _projection_signs(coefficients: np.ndarray, band: int, emphasis: float, bits: int) -> np.ndarray:
    """Hash each image's cosine coefficients, with one bit for the sign of each fixed random projection.

    Args:
        coefficients: N×F×F coefficients of the discrete cosine transform.
        band: Only the frequencies below this are used, and never the mean.
        emphasis: Each coefficient is multiplied by its frequency to this power, since photographs fall off
            with frequency.
        bits: The length of a hash.

    Returns:
        The hashes, packed as N×(bits / 64) uint64.
    """
    vertical, horizontal = np.indices(coefficients.shape[1:])
    frequency = np.hypot(vertical, horizontal)
    in_band = (frequency > 0) & (frequency < band)
    features = coefficients[:, in_band] * frequency[in_band] ** emphasis
    projected = features @ _projection_matrix(features.shape[1], bits)
    return np.packbits(projected > 0, axis=1).view("<u8")


@cache
def _projection_matrix(features: int, bits: int) -> np.ndarray:
    """Return a features×bits matrix of random ±1 that, unlike NumPy's, is the same in every version."""
    random_bytes = hashlib.shake_128(b"nose").digest(features * bits // 8)
    random_bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8))
    return 2.0 * random_bits.reshape(features, bits) - 1


def find_near_duplicates(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Find the query images that are near-duplicates of known images, given the perceptual `HASH` of each.

    Returns:
        N×2 pairs, each of an index in `queries` and the index in `known` of an image that it duplicates.
    """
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
        """Sort the perceptual hashes once by each 32-bit word of their coarse bits, for binary search."""
        words = _coarse_words(hashes)
        self._hashes = hashes
        self._orders = _argsort_with_scattered_ties(words)
        self._sorted_words = np.take_along_axis(words, self._orders, axis=1)

    def find_matches(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the indexed images that each query image duplicates, given the queries' perceptual hashes.

        A match must be within the distance of 1 that a duplicate may have. It must also be clearly closer
        than the query's crowd of other neighbours, since a fixed camera takes many images that look alike.

        Returns:
            Two arrays of equal length: each match's row in `queries`, and its row in the indexed hashes.
        """
        query_rows, known_rows = self._find_candidates(queries)
        distances = _distances(queries[query_rows], self._hashes[known_rows])
        crowd_rank = int(np.clip(len(self._hashes) // 4, 2, _CROWD_RANK))
        crowd_distances = _distance_at_rank(query_rows, distances, crowd_rank)
        stands_out = distances + _ROUNDING < _CLEARLY_CLOSER * crowd_distances
        is_match = (distances <= 1) & stands_out
        return query_rows[is_match], known_rows[is_match]

    def _find_candidates(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cheaply find the pairs of a query's perceptual hash and an indexed one that are worth comparing.

        The index is sorted once by each 32-bit word of the hashes. A query is paired with its few neighbours
        in each such order, if their first 64 bits are alike.

        Returns:
            Two arrays of equal length: each pair's row in `queries`, ascending, and its row in the index.
        """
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
    """Split the 512 low-frequency ("coarse") bits of N perceptual hashes into a 16×N array of uint32."""
    return np.ascontiguousarray(hashes["coarse"]).view("<u4").T


def _argsort_with_scattered_ties(words: np.ndarray) -> np.ndarray:
    """Return the argsort of each row of 32-bit hash words, breaking ties in a different order in each row.

    Otherwise, among many images with equal words, a search would meet the same few neighbours in every row.
    """
    row_count, column_count = words.shape
    odd_numbers = 2 * np.arange(row_count, dtype=np.uint64)[:, None] + 1
    multipliers = odd_numbers * _GOLDEN_RATIO
    tie_breaks = (np.arange(column_count, dtype=np.uint64) * multipliers) % 2**32
    # The word fills the top 32 bits of a key, so the low 32 matter only between equal words.
    sort_keys = (words.astype(np.uint64) << 32) | tie_breaks
    return np.argsort(sort_keys, axis=1)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distance between each perceptual hash of `first` and the one in the same row of `second`.

    It is the largest of three differences: in the coarse bits, the fine bits and the mean colour. Each is
    divided by the most that a duplicate may have, so a duplicate's distance is at most 1. The limits are
    looser for small images, and for a pair whose shorter sides, in the field "side", differ.
    """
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
    """Estimate the angle between each pair of images, from the share of their hashes' bits that differ.

    The arguments are N×words uint64 hashes, whose bits are the signs of random projections of the images.
    """
    differing_bits = np.bitwise_count(first ^ second).sum(axis=1)
    total_bits = 64 * first.shape[1]
    return 180 * differing_bits / total_bits


def _distance_at_rank(query_rows: np.ndarray, distances: np.ndarray, rank: int) -> np.ndarray:
    """Return, for each pair of a query and a neighbour, that query's distance to its `rank`th nearest one.

    The result is infinity where a query has fewer neighbours than that.

    Args:
        query_rows: The index of each pair's query, in ascending order.
        distances: The distance between each pair's two images.
        rank: Which neighbour to take. The nearest has rank 1.
    """
    nearest_first = distances[np.lexsort((distances, query_rows))]
    starts = np.searchsorted(query_rows, query_rows)
    ends = np.searchsorted(query_rows, query_rows, side="right")
    positions = starts + rank - 1
    exists = positions < ends
    result = np.full(len(distances), np.inf)
    result[exists] = nearest_first[positions[exists]]
    return result
