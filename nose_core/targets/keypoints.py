"""Keypoints lose their visibility where they are cut off or hidden, and swap left for right in a mirror."""

from collections.abc import Sequence

import numpy as np

from ..base.errors import NoseError
from .columns import Column, Path, Value, describe_key, split
from .pieces import Pieces
from .reading import Targets
from .values import coordinates_like, require_pixels, to_floats


def read_keypoints(targets: Targets, key: Path) -> list[np.ndarray]:
    """Read and check the keypoints under `key`, as an array of floats for each image.

    An array is K×2 or objects×K×2, with a third value after x and y if the points have a visibility.
    """
    each = [to_floats(points, describe_key(key, row)) for row, points in enumerate(targets.columns[key])]
    shape = _usual_shape(each)
    for row, points in enumerate(each):
        if not points.size:
            each[row] = np.zeros((0, *shape[1:]))
        elif points.ndim not in (2, 3) or points.shape[-1] not in (2, 3):
            forms = "points×3 or objects×points×3: x, y and perhaps visible"
            raise NoseError(f"{describe_key(key, row)} must be {forms}; not {points.shape}")
    coordinates = np.concatenate([points[..., :2].ravel() for points in each])
    require_pixels(coordinates, describe_key(key), targets.sizes[0])
    return each


def _usual_shape(each: Sequence[np.ndarray]) -> tuple[int, ...]:
    """Return the shape of the first image's keypoints that has any, for images with none to imitate."""
    filled = [points.shape for points in each if points.size]
    empty = [points.shape for points in each if points.ndim > 1]
    return [*filled, *empty, (0, 0, 3)][0]


def join_keypoints(each: Sequence[np.ndarray], key: Path) -> np.ndarray:
    """Join each image's objects×K×2 or ×3 keypoints into one array. `key` names them in an error."""
    filled = [points for points in each if points.size] or each[:1]
    if len({points.shape[1:] for points in filled}) > 1:
        raise NoseError(
            f"every object must have as many {describe_key(key)}; give each loose point as an object: P×1×2"
        )
    return np.concatenate(filled)


def lone_keypoints(pieces: Pieces, key: Path) -> Column:
    """Move the keypoints under `key`, which belong to no box, as their images were moved.

    `pieces` has the batch's targets, and where its pixels went. No point is dropped, so each image's
    keypoints come back in the shape that they had.
    """
    given = pieces.targets.columns[key]
    each = read_keypoints(pieces.targets, key)
    objects = [points[None] if points.ndim == 2 and points.size else points for points in each]
    counts = [len(own) for own in objects]
    owners = np.arange(len(each)).repeat(counts)
    moved = move_keypoints(pieces, key, join_keypoints(objects, key), owners)
    results = [points.reshape(old.shape) for points, old in zip(split(moved, counts), each, strict=True)]
    if isinstance(given, list | tuple):
        return pieces.like(key, results)
    return coordinates_like(given, np.stack(results), pieces.size, as_tensor=pieces.as_tensors)


def visible_counts(points: Value) -> np.ndarray:
    """Count the visible keypoints of each of one image's objects, given as …×K×3."""
    return (to_floats(points, "keypoints")[..., 2] > 0).sum(axis=-1)


def are_missing(points: np.ndarray) -> np.ndarray:
    """Return which points are marked as never labelled: by NaN, by (-1, -1), or by COCO's (0, 0, 0)."""
    places = points[..., :2]
    missing = np.isnan(places).any(axis=-1) | (places == -1).all(axis=-1)
    if points.shape[-1] == 3:
        missing |= (places == 0).all(axis=-1) & (points[..., 2] <= 0)
    return missing


def move_keypoints(pieces: Pieces, key: Path, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Move objects' keypoints as their images were moved, in place, and return them.

    Points that no longer show lose their visibility, and left and right swap in a mirrored image.

    Args:
        pieces: The parts of images that the augmented batch is made of, and how each was moved.
        key: The keypoints' key, for errors.
        points: M×K×2, or M×K×3 with visibility.
        owners: For each of the M objects, the index of the piece that it is in.
    """
    if not points.size:
        return points
    moved, shown = pieces.trace.points(points[..., :2].reshape(-1, 2), owners.repeat(points.shape[1]))
    present = ~are_missing(points)
    points[present, :2] = moved.reshape(len(points), -1, 2)[present]
    points[present, 2:] *= shown.reshape(len(points), -1, 1)[present]
    mirrored = pieces.trace.mirrored()[owners]
    pairs = pieces.targets.rules.mirror_pairs
    if pairs is None and mirrored.any():
        raise NoseError(
            f"an op mirrors the image, so {describe_key(key)} must swap left for right; "
            "pass mirror_pairs=[(left, right), ...], or [] if no point has a partner"
        )
    if pairs:
        order = np.arange(points.shape[1])
        sides = np.array(pairs)
        if sides.max() >= len(order):
            raise NoseError(
                f"mirror_pairs names point {sides.max()}, but the last of {describe_key(key)} is {order[-1]}"
            )
        order[sides] = sides[:, ::-1]
        points[mirrored] = points[mirrored][:, order]
    return points
