"""The loops behind `Borders`. They do work only for the few pixels that a warp uncovered."""

import numpy as np

from ..base.compiled import compiled

_FAR = 1 << 28  # a row and column beyond any image
_RUN = 32  # pixels that are searched for zeros together


@compiled
def find_origins(kept: np.ndarray, usable: np.ndarray, reflect: bool) -> tuple[np.ndarray, np.ndarray]:  # noqa: FBT001
    """Choose, for each blank pixel that a warp left, the pixel to fill it from.

    Args:
        kept: H×W flags of the pixels that are not blank.
        usable: H×W flags of the kept pixels that may be copied.
        reflect: Whether to copy the mirror image across the nearest usable pixel, if that is usable too.
            Otherwise the nearest is copied.

    Returns:
        The flat indices of the blank pixels, and those of the pixels to copy into them.
    """
    height, width = kept.shape
    ys, xs = _zeros_of(usable)
    nearest = np.empty((height, width, 2), np.int32)
    for n in range(len(ys)):
        nearest[ys[n], xs[n], 0] = _FAR
        nearest[ys[n], xs[n], 1] = _FAR
    _spread(nearest, usable, ys, xs, 1)
    _spread(nearest, usable, ys, xs, -1)

    places = np.empty(len(ys), np.int64)
    origins = np.empty(len(ys), np.int64)
    count = 0
    for n in range(len(ys)):
        y = ys[n]
        x = xs[n]
        if kept[y, x]:
            continue
        from_y = nearest[y, x, 0]
        from_x = nearest[y, x, 1]
        mirror_y = min(max(2 * from_y - y, 0), height - 1)
        mirror_x = min(max(2 * from_x - x, 0), width - 1)
        if reflect and usable[mirror_y, mirror_x]:
            from_y = mirror_y
            from_x = mirror_x
        places[count] = y * width + x
        origins[count] = from_y * width + from_x
        count += 1
    return places[:count], origins[:count]


@compiled
def _zeros_of(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the zeros, in reading order."""
    height, width = flags.shape
    ys = np.empty(flags.size, np.int32)
    xs = np.empty(flags.size, np.int32)
    count = 0
    for y in range(height):
        row = flags[y]
        for start in range(0, width, _RUN):
            run = row[start : start + _RUN]
            least = np.uint8(1)
            for i in range(len(run)):
                least = min(least, run[i])
            if least:  # Most runs have no zero, and the loop above tells that for many pixels at once.
                continue
            for i in range(len(run)):
                ys[count] = y
                xs[count] = start + i
                count += run[i] == 0
    return ys[:count], xs[:count]


@compiled
def _spread(nearest: np.ndarray, usable: np.ndarray, ys: np.ndarray, xs: np.ndarray, way: int) -> None:
    """Do one sweep of a distance transform, which finds each unusable pixel's nearest usable one.

    Args:
        nearest: H×W×2: the (y, x) of the nearest found so far, or `_FAR`. It is updated in place.
        usable: H×W flags.
        ys: The rows of the unusable pixels, in reading order.
        xs: Their columns.
        way: 1 to sweep in reading order, or -1 to sweep backwards.
    """
    height, width = usable.shape
    for step in range(len(ys)):
        n = step if way == 1 else len(ys) - 1 - step
        y = np.int64(ys[n])
        x = np.int64(xs[n])
        best_y = np.int64(nearest[y, x, 0])
        best_x = np.int64(nearest[y, x, 1])
        least = (best_y - y) ** 2 + (best_x - x) ** 2
        for up, left in ((0, 1), (1, 1), (1, 0), (1, -1)):  # the neighbours that the sweep has passed
            near_y = y - way * up
            near_x = x - way * left
            if not (0 <= near_y < height and 0 <= near_x < width):
                continue
            if not usable[near_y, near_x]:
                its_y = np.int64(nearest[near_y, near_x, 0])
                near_x = np.int64(nearest[near_y, near_x, 1])
                near_y = its_y
            distance = (near_y - y) ** 2 + (near_x - x) ** 2
            if near_y != _FAR and distance < least:
                least = distance
                best_y = near_y
                best_x = near_x
        nearest[y, x, 0] = best_y
        nearest[y, x, 1] = best_x


@compiled
def copy_pixels(planes: np.ndarray, places: np.ndarray, origins: np.ndarray) -> None:
    """Copy the pixels at the indices `origins` to those at `places`, in each flattened image plane."""
    for plane in planes:
        for n in range(len(places)):
            plane[places[n]] = plane[origins[n]]
