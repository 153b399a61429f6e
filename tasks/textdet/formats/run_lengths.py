"""COCO's masks, which are stored as run lengths (RLE), as outlines."""

import numpy as np
import shapely

_MOST_PIXELS = 150_000_000
_TOLERANCE = 1.0  # pixels, by which the outline may cut the corners of the mask's steps


def outline_of(counts: list[int] | str, height: int, width: int) -> np.ndarray | None:
    """Return the mask's outline, or the convex hull if it has several parts. An empty one has none.

    The runs go down each column in turn, and start with one of background.
    """
    import cv2  # which scoring can otherwise do without

    runs = _decompressed(counts) if isinstance(counts, str) else counts
    if not 0 < height * width <= _MOST_PIXELS or min(runs, default=0) < 0 or sum(runs) != height * width:
        raise ValueError(f"the RLE mask's counts do not add up to its size of {width}×{height}")
    if not any(runs[1::2]):
        return None

    # Only the columns that the mask reaches are drawn.
    left, first_run = divmod(runs[0], height)
    lengths = [first_run, *runs[1 : len(runs) // 2 * 2]]
    flat = np.repeat((np.arange(len(lengths)) % 2).astype(np.uint8), lengths)
    columns = np.pad(flat, (0, -len(flat) % height)).reshape(-1, height)
    contours, _ = cv2.findContours(columns, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)

    centres = np.concatenate(contours)[:, 0, ::-1] + np.array([left + 0.5, 0.5])
    is_one_part = len(contours) == 1 and len(centres) > 3
    shape = shapely.polygons(centres) if is_one_part else shapely.multipoints(centres).convex_hull
    edges = shape.buffer(0.5, cap_style="square", join_style="mitre", mitre_limit=2)  # from centres to edges
    if not isinstance(edges, shapely.Polygon) or edges.is_empty:
        edges = shapely.multipoints(centres).buffer(0.5, cap_style="square").convex_hull
    return shapely.get_coordinates(edges.simplify(_TOLERANCE).exterior)[:-1]


def _decompressed(text: str) -> list[int]:
    """Decode the string form.

    Each character, less 48, holds five bits of a signed number, lowest first, and a sixth that says whether
    more follow. From the fourth on, a number is the change from two runs before.
    """
    runs: list[int] = []
    value = 0
    bits = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or bits > 60:
            raise ValueError("the RLE mask's counts are damaged")
        value += (code % 32) << bits
        bits += 5
        if code < 32:
            if code >= 16:
                value -= 1 << bits
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = 0
            bits = 0
    return runs
