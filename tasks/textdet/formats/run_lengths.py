"""Turning COCO's masks, which are stored as run lengths (RLE), into outlines."""

import numpy as np
import shapely

_MAX_PIXELS = 150_000_000
_TOLERANCE = 1.0  # Pixels by which the outline may cut the corners of the mask's steps.

# In the compressed form, each character, less an offset, holds five bits of a number and a sixth flag bit.
_CHARACTER_OFFSET = 48
_BITS_PER_CHARACTER = 5
_VALUE_MASK = 0b011111
_SIGN_BIT = 0b010000
_MORE_BIT = 0b100000
_MAX_CODE = _MORE_BIT | _VALUE_MASK
_MAX_SHIFT = 60


def rle_to_outline(counts: list[int] | str, height: int, width: int) -> np.ndarray | None:
    """Return the P×2 outline of a COCO mask, its convex hull if it has several parts, or None if empty.

    `counts` are the run lengths, or their compressed string. The runs go down each column in turn, and
    alternate between background and mask, in that order.
    """
    import cv2  # Scoring can otherwise do without it.

    runs = _decompress(counts) if isinstance(counts, str) else counts
    pixels = height * width
    if not 0 < pixels <= _MAX_PIXELS or min(runs, default=0) < 0 or sum(runs) != pixels:
        raise ValueError(f"the RLE mask's counts do not add up to its size of {width}×{height}")
    mask_runs = runs[1::2]
    if not any(mask_runs):
        return None

    columns, first_column = _draw_columns(runs, height)
    contours, _ = cv2.findContours(columns, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    border_pixels = np.concatenate(contours)[:, 0, ::-1]  # The drawing is transposed, so swap x and y.
    centres = border_pixels + np.array([first_column + 0.5, 0.5])
    is_one_part = len(contours) == 1 and len(centres) > 3
    shape = shapely.polygons(centres) if is_one_part else shapely.multipoints(centres).convex_hull

    # Grow the shape from the pixels' centres to their outer edges.
    grown = shape.buffer(0.5, cap_style="square", join_style="mitre", mitre_limit=2)
    if not isinstance(grown, shapely.Polygon) or grown.is_empty:
        grown = shapely.multipoints(centres).buffer(0.5, cap_style="square").convex_hull
    return shapely.get_coordinates(grown.simplify(_TOLERANCE).exterior)[:-1]


def _draw_columns(runs: list[int], height: int) -> tuple[np.ndarray, int]:
    """Decode a mask's run lengths, which go down columns of `height` pixels and start with background.

    Return the transposed 0/1 mask, with a row for only those columns that the mask spans, and the x of the
    first of them.
    """
    first_column, leading_background = divmod(runs[0], height)
    lengths = [leading_background, *runs[1:]]
    if len(lengths) % 2:  # The last run is background.
        lengths.pop()
    values = (np.arange(len(lengths)) % 2).astype(np.uint8)
    flat = np.repeat(values, lengths)
    padding = -len(flat) % height
    return np.pad(flat, (0, padding)).reshape(-1, height), first_column


def _decompress(text: str) -> list[int]:
    """Decode COCO's compressed string into a mask's run lengths.

    Each signed number takes one or more characters, with its lowest bits first. From the fourth on, a number
    is the change from two runs before.
    """
    runs: list[int] = []
    value = 0
    shift = 0
    for character in text:
        code = ord(character) - _CHARACTER_OFFSET
        if not 0 <= code <= _MAX_CODE or shift > _MAX_SHIFT:
            raise ValueError("the RLE mask's counts are damaged")
        value += (code & _VALUE_MASK) << shift
        shift += _BITS_PER_CHARACTER
        if code & _MORE_BIT:
            continue
        if code & _SIGN_BIT:
            value -= 1 << shift
        if len(runs) > 2:
            value += runs[-2]
        runs.append(value)
        value = 0
        shift = 0
    return runs
