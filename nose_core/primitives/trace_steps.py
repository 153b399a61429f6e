"""The steps that a `Trace` is made of.

A step is a row of 17 numbers: a matrix from output points to source points, the frame outside which nothing
is left, and a box that is then hidden. Boxes are left, top, right and bottom.
"""

import numpy as np

from ..base.compiled import compiled, compiled_inline

SOURCE = slice(0, 9)
FRAME = slice(9, 13)
HIDDEN = slice(13, 17)

# An identity matrix, bounds too wide to cut anything, and an empty hidden box.
NO_STEP = np.array([*np.eye(3).flat, -1e7, -1e7, 1e7, 1e7, 0, 0, 0, 0])

NUDGE = 1e-6  # so that a point on the line between two pixels reads the second, whatever the rounding


@compiled_inline
def box_of(step: np.ndarray, part: slice) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of a step's `FRAME` or of its `HIDDEN` box."""
    return step[part.start], step[part.start + 1], step[part.start + 2], step[part.start + 3]


@compiled
def idle_steps(image_count: int, count: int) -> np.ndarray:
    """Return `count` steps that do nothing for each of `image_count` images, as image_count×count×17."""
    steps = np.empty((image_count, count, len(NO_STEP)))
    for image in range(image_count):
        for step in range(count):
            for field in range(len(NO_STEP)):
                steps[image, step, field] = NO_STEP[field]
    return steps


@compiled
def framing_steps(image_count: int, sizes: np.ndarray) -> np.ndarray:
    """Return, for each of `image_count` images, K steps that only frame it, as image_count×K×17.

    `sizes` has the K frames' widths and heights by turns.
    """
    steps = idle_steps(image_count, len(sizes) // 2)
    for image in range(image_count):
        for step in range(steps.shape[1]):
            for axis in range(2):
                steps[image, step, FRAME.start + axis] = 0
                steps[image, step, FRAME.start + 2 + axis] = sizes[2 * step + axis]
    return steps


@compiled
def append_steps(
    steps: np.ndarray, lengths: np.ndarray, rows: np.ndarray, new_steps: np.ndarray, is_acting: np.ndarray
) -> np.ndarray:
    """Append steps to those of some images, and return all the steps, in a longer array if need be.

    Args:
        steps: N×K×17.
        lengths: How many of the K each image has taken. It is updated.
        rows: The R images to append to.
        new_steps: R×count×17.
        is_acting: R×count flags. A step that acts on none of the images is left out.
    """
    kept = [step for step in range(new_steps.shape[1]) if is_acting[:, step].any()]
    needed = max([lengths[row] for row in rows]) + len(kept)
    if needed > steps.shape[1]:
        longer = idle_steps(len(steps), needed)
        for image in range(len(steps)):
            for step in range(steps.shape[1]):
                for field in range(len(NO_STEP)):
                    longer[image, step, field] = steps[image, step, field]
        steps = longer
    for index, row in enumerate(rows):
        for step in kept:
            for field in range(len(NO_STEP)):
                steps[row, lengths[row], field] = new_steps[index, step, field]
            lengths[row] += 1
    return steps


@compiled
def backward_matrices(steps: np.ndarray) -> np.ndarray:
    """Return N×K×3×3 matrices, each from points of an image's final result to its points after step k.

    `steps` is the N×K×17 steps.
    """
    count, length, _ = steps.shape
    matrices = np.zeros((count, length, 3, 3))
    for image in range(count):
        for i in range(3):
            matrices[image, length - 1, i, i] = 1
        # Each is the next step's own matrix times the next one of these.
        for step in range(length - 1, 0, -1):
            for i in range(3):
                for j in range(3):
                    for k in range(3):
                        product = steps[image, step, 3 * i + k] * matrices[image, step, k, j]
                        matrices[image, step - 1, i, j] += product
    return matrices


@compiled_inline
def _cofactor(matrix: np.ndarray, row: int, column: int) -> float:
    """Return the cofactor of one entry of a 3×3 matrix, which is given as 9 numbers, row by row."""
    first_row = 3 * ((row + 1) % 3)
    second_row = 3 * ((row + 2) % 3)
    first_column = (column + 1) % 3
    second_column = (column + 2) % 3
    diagonal = matrix[first_row + first_column] * matrix[second_row + second_column]
    return diagonal - matrix[first_row + second_column] * matrix[second_row + first_column]


@compiled_inline
def _determinant(matrix: np.ndarray) -> float:
    """Return the determinant of a 3×3 matrix, which is given as 9 numbers, row by row."""
    total = 0.0
    for column in range(3):
        total += matrix[column] * _cofactor(matrix, 0, column)
    return total


@compiled
def determinants(matrices: np.ndarray) -> np.ndarray:
    """Return the determinants of N×3×3 contiguous matrices. NumPy's own call takes longer for a few."""
    return np.array([_determinant(matrix.ravel()) for matrix in matrices])


@compiled
def forward_matrices(steps: np.ndarray) -> np.ndarray:
    """Return the N×K×3×3 matrices from source points to output points: the inverses of the steps' own."""
    count, length, _ = steps.shape
    matrices = np.empty((count, length, 3, 3))
    for image in range(count):
        for step in range(length):
            source = steps[image, step]
            determinant = _determinant(source)
            for row in range(3):
                for column in range(3):
                    matrices[image, step, row, column] = _cofactor(source, column, row) / determinant
    return matrices


@compiled
def acting_steps(steps: np.ndarray) -> np.ndarray:
    """Return N×K flags of the N×K×17 steps that may move, cut off or hide something.

    A step may cut if its frame is tighter than the one before, and the first always may.
    """
    count, length, _ = steps.shape
    acting = np.ones((count, length), np.bool_)
    for image in range(count):
        for step in range(1, length):
            own = steps[image, step]
            moves = False
            for field in range(SOURCE.stop):
                moves |= own[field] != NO_STEP[field]
            hides = box_of(own, HIDDEN) != (0, 0, 0, 0)
            left, top, right, bottom = box_of(own, FRAME)
            old_left, old_top, old_right, old_bottom = box_of(steps[image, step - 1], FRAME)
            cuts = left > old_left or top > old_top or right < old_right or bottom < old_bottom
            acting[image, step] = moves or hides or cuts
    return acting
