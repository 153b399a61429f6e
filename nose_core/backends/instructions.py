"""Primitives as rows of whole numbers, which is all that a back end is told.

| Kind | The numbers that follow it |
|---|---|
| NEAREST, BILINEAR | a to f: pixel (x, y) reads (ax + by + c, dx + ey + f), in 65,536ths of a pixel |
| CROP | a box of the image, its place in the result (each as left, top, width, height), the result's |
| | width and height, and whether to average all the pixels that each new one covers |
| TONE | the threshold, the mask of the bits that stay, and the three tints |
| BLACK, MEAN, GREY, SMOOTH | the factor of a blend with that image, in 65,536ths |
| ERASE | left, top, right, bottom, and the three channels |
| CHAINS | a place in the program's `chains`, and the four weights, in 256ths |
"""

from typing import NamedTuple

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size
from ..primitives import (
    ALIASES_BELOW,
    Blend,
    Chains,
    Crop,
    Erase,
    Matrix,
    Primitive,
    Resample,
    Spread,
    Tone,
    Warp,
)

NOTHING, NEAREST, BILINEAR, CROP, TONE, STRETCH, EQUALIZE, BLACK, MEAN, GREY, SMOOTH, ERASE, CHAINS = range(
    13
)
WIDTH = 12  # of an instruction
ONE = 1 << 16
NO_CHAINS = np.zeros((0, 3, 3, WIDTH), np.int64)

_FARTHEST = np.array([2e3, 2e3, 1e8])  # that a warp may step or start, so that it cannot overflow
_BLENDS = {"black": BLACK, "mean": MEAN, "grey": GREY, "smooth": SMOOTH}


class Program(NamedTuple):
    """What to do to each of N images of one size. A crop to another size takes up a whole column."""

    instructions: np.ndarray  # N×S×WIDTH, carried out from left to right
    chains: np.ndarray  # M×3×3×WIDTH
    size: Size  # of the results

    @classmethod
    def of(cls, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> "Program":
        instructions = np.zeros((count, 1, WIDTH), np.int64)
        for place, number in enumerate(_numbers(primitive, resample)):
            instructions[:, 0, place] = number
        if isinstance(primitive, Crop):
            _place_windows(instructions.reshape(count, WIDTH), size.column())
            return cls(instructions, NO_CHAINS, primitive.size)
        if isinstance(primitive, Chains):
            return cls(instructions, primitive.menu.instructions(primitive.picks, size, "bilinear"), size)
        return cls(instructions, NO_CHAINS, size)

    def row(self, row: int) -> "Program":
        return self._replace(instructions=self.instructions[row : row + 1])

    def then(self, more: "Program") -> "Program":
        instructions = np.concatenate([self.instructions, more.instructions], axis=1)
        if len(self.chains):
            later = instructions[:, self.instructions.shape[1] :]
            later[later[..., 0] == CHAINS, 1] += len(self.chains)
        return Program(instructions, np.concatenate([self.chains, more.chains]), more.size)

    def most_pixels(self, source: Size) -> int:
        """That an image has at any point."""
        first = self.instructions[0]
        crops = first[first[:, 0] == CROP, 9:11].tolist()
        return max(width * height for width, height in (source, *crops))


def _numbers(primitive: Primitive, resample: Resample) -> tuple:
    match primitive:
        case Warp(source):
            assert not callable(source), "only a matrix fits in an instruction"
            return _warp(source, resample)
        case Crop(left, top, width, height, size):
            return CROP, left, top, width, height, 0, 0, 0, 0, *size
        case Tone(invert_from, dropped_bits, tint):
            return TONE, invert_from, 255 >> dropped_bits << dropped_bits, *tint
        case Spread(flatten):
            return (EQUALIZE if flatten else STRETCH,)
        case Blend(degenerate, factor):
            return _BLENDS[degenerate], round(factor * ONE)
        case Erase(left, top, right, bottom, colour):
            return ERASE, left, top, right, bottom, *colour
        case _:
            return CHAINS, np.arange(len(primitive.weights)), *_in_256ths(primitive.weights)


def _warp(source: Matrix, resample: Resample) -> tuple:
    """Fixed point, as in Pillow, settles the reads that fall exactly between two pixels."""
    fixed = source[:2].copy()
    fixed[:, 2] += 0.5 * fixed[:, 0] + 0.5 * fixed[:, 1]  # sample at pixel centres
    fixed = np.floor(fixed.clip(-_FARTHEST, _FARTHEST) * ONE + 0.5).astype(np.int64)
    centred = fixed - (0, 0, ONE // 2)
    if resample == "nearest" or not (centred % ONE).any():
        return NEAREST, *fixed.flat
    centred[:, 2] += 128  # weights are rounded to 256ths
    return BILINEAR, *centred.flat


@compiled
def _in_256ths(weights: np.ndarray) -> np.ndarray:
    """4×N from N×4. Running totals are rounded, so that each image's weights add up exactly."""
    whole = np.empty(weights.shape[::-1], np.int64)
    for row in range(len(weights)):
        total, before = 0.0, 0
        for i in range(weights.shape[1]):
            total += weights[row, i]
            whole[i, row], before = round(256 * total) - before, round(256 * total)
    return whole


@compiled
def _place_windows(crops: np.ndarray, sides: np.ndarray) -> None:
    """Cut each window to the part that lies in the image, and find that part's place in the result."""
    for row in range(len(crops)):
        for axis in range(2):
            corner, window, output = crops[row, 1 + axis], crops[row, 3 + axis], crops[row, 9 + axis]
            side = sides[axis, row % sides.shape[1]]
            start = min(max(corner, 0), side - 1)
            extent = min(max(corner + window, start + 1), side) - start
            offset = min(max((start - corner) * output // window, 0), output - 1)
            crops[row, 1 + axis], crops[row, 3 + axis], crops[row, 5 + axis] = start, extent, offset
            crops[row, 7 + axis] = min(max(round(extent * output / window), 1), output - offset)
        crops[row, 11] = crops[row, 7] < ALIASES_BELOW * crops[row, 3]
