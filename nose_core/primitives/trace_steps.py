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
