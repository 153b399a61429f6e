"""Counter-based random numbers: the same key gives the same numbers, in any process and in any order.

A key is a series of integers, such as a seed, a `Stream`, an epoch and an image's index. Its parts are
hashed one after another, so there is no generator whose state could be advanced or lost.
"""

from enum import IntEnum
from functools import partial

import numpy as np
from numba import vectorize
from numpy.typing import ArrayLike

from .compiled import compiled

# A float64 has 53 significant bits, so a number in [0, 1) is made from the top 53 of the 64.
_UNUSED_BITS = 11
_FLOAT_STEP = 2.0**-53


class Stream(IntEnum):
    """The purpose of a draw. As a part of the key, it keeps apart the draws that share a seed."""

    PLANS = 1
    ORDER = 2
    NETWORK = 3
    HOLD_OUT = 4
    MIXING = 5
    SUBSET = 6
    ROWS = 7
    VIEWS = 8
    PROBE = 9


def random_bits(*key: ArrayLike) -> np.ndarray:
    """Return a random uint64 for each key. The key's parts are integers, or arrays of them that broadcast."""
    # The leading Python integers are hashed in one call, which is faster than a call for each.
    leading: list[int] = []
    for part in key:
        if not isinstance(part, int):
            break
        leading.append(part % 2**64)
    state = _hash_all(np.array(leading, np.uint64))

    for part in key[len(leading) :]:
        state = _hash(state, np.asarray(part).astype(np.uint64, copy=False))
    return state


def uniform(*key: ArrayLike) -> np.ndarray:
    """Return a repeatable random number in [0, 1) for each key.

    A key is a series of integers, such as a seed and an image's index. Its parts may be arrays that
    broadcast.
    """
    return (random_bits(*key) >> _UNUSED_BITS) * _FLOAT_STEP


def uniform_table(seeds: np.ndarray, first: int, count: int) -> np.ndarray:
    """Return `uniform(seeds, n)` for `count` values of n from `first` on, stacked along a new first axis."""
    table = _uniform_table(seeds.ravel(), first, count)
    return table if seeds.ndim == 1 else table.reshape(count, *seeds.shape)


def permutation(count: int, *key: int) -> np.ndarray:
    """Return the numbers from 0 to `count` − 1, in a random order that depends only on the key."""
    # There are no ties, because `_hash` is one to one.
    return np.argsort(random_bits(*key, np.arange(count)))


@partial(compiled, compiler=vectorize)
def _hash(state: np.uint64, part: np.uint64) -> np.uint64:
    """Mix a part of a key into the state by SplitMix64. Each input bit changes about half of the output."""
    state = (state ^ part) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@compiled
def _hash_all(parts: np.ndarray) -> np.ndarray:
    """Hash the uint64 parts of a random key in turn, and return the hash as an array of one element."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state[0] = _hash(state[0], part)
    return state


@compiled
def _uniform_table(seeds: np.ndarray, first: int, count: int) -> np.ndarray:
    """Return count×seeds random numbers in [0, 1). Row r holds draw number `first` + r of each seed."""
    table = np.empty((count, len(seeds)))
    for row in range(count):
        for i in range(len(seeds)):
            table[row, i] = nth_uniform(seeds[i], first + row)
    return table


@compiled
def bits_of(key: tuple[np.uint64, ...]) -> np.uint64:
    """Return the random uint64 of one key. It is `random_bits(*key)`, for Numba kernels."""
    state = np.uint64(0)
    for part in key:
        state = _hash(state, part)
    return state


@compiled
def nth_uniform(seed: np.uint64, n: int) -> float:
    """Return the nth random number in [0, 1) of one seed. It is `uniform(seed, n)`, for Numba kernels."""
    state = _hash(np.uint64(0), seed)
    bits = _hash(state, np.uint64(n))
    return np.int64(bits >> np.uint64(_UNUSED_BITS)) * _FLOAT_STEP
