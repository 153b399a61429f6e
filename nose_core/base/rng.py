"""Counter-based random numbers: the same key gives the same numbers, in any process and order."""

from enum import IntEnum
from functools import partial
from itertools import takewhile
from typing import Any, cast

import numpy as np
from numba import vectorize
from numpy.typing import ArrayLike

from .compiled import compiled


class Stream(IntEnum):
    """Keeps apart the draws that share a seed."""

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
    """64 random bits for each key. Its parts are whole numbers, or arrays of them that broadcast."""
    plain = [part % 2**64 for part in takewhile(lambda part: isinstance(part, int), cast(Any, key))]
    state = _absorb_all(np.array(plain, np.uint64))
    for part in key[len(plain) :]:
        state = _absorb(state, np.asarray(part).astype(np.uint64, copy=False))
    return state


def uniform(*key: ArrayLike) -> np.ndarray:
    """A number in [0, 1) for each key."""
    return (random_bits(*key) >> 11) * 2.0**-53


def uniform_table(seeds: np.ndarray, first: int, count: int) -> np.ndarray:
    """`uniform(seeds, n)` for `count` values of n from `first` on, along a new first axis."""
    return _uniform_table(np.ascontiguousarray(seeds).ravel(), first, count).reshape(count, *seeds.shape)


def permutation(count: int, *key: int) -> np.ndarray:
    return np.argsort(random_bits(*key, np.arange(count)))  # no two are equal: `_absorb` is one to one


@partial(compiled, compiler=vectorize)
def _absorb(state: np.uint64, part: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: each input bit changes about half of the output bits."""
    state = (state ^ part) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@compiled
def _absorb_all(parts: np.ndarray) -> np.ndarray:
    state = np.zeros(1, np.uint64)
    for part in parts:
        state[0] = _absorb(state[0], part)
    return state


@compiled
def _uniform_table(seeds: np.ndarray, first: int, count: int) -> np.ndarray:
    table = np.empty((count, len(seeds)))
    for row in range(count):
        for i in range(len(seeds)):
            table[row, i] = nth_uniform(seeds[i], first + row)
    return table


@compiled
def nth_uniform(seed: np.uint64, n: int) -> float:
    """`uniform(seed, n)`, for kernels."""
    return np.int64(_absorb(_absorb(np.uint64(0), seed), np.uint64(n)) >> np.uint64(11)) * 2.0**-53
