"""The op contract: what the engine relies on, checked the same way for our ops and a user's.

Each `_check_...` function tests one rule. It returns how the op breaks the rule, or None if the op keeps it.
"""

import pickle
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..base.errors import summarise_exception
from ..base.polygons import rectangle
from ..base.sample import Sample
from ..ops.forms import BatchOp, ImageOp, MixOp, SampleOp
from ..ops.op import BASELINE, LEVELS, Op, Transform
from .alignment import map_gains_values, second_image_differs, second_image_strays, stray_targets
from .samples import apply_transform

_SEEDS = range(6)
_IMAGE_HEIGHT = 48
_IMAGE_WIDTH = 80

# A higher magnitude must change the image by at least this share of what a lower one does.
_MIN_CHANGE_RATIO = 0.9

_Check = Callable[[Op], str | None]


def check_op(op: Op) -> list[str]:
    """Test an op against the rules that all ops must keep, and return a sentence for each that it breaks.

    An op must, for example, be deterministic and leave its input alone. An exception ends the checking.
    """
    checks = _MIXING_CHECKS if isinstance(op, MixOp) else _ALL_CHECKS
    faults = []
    for check in checks:
        try:
            fault = check(op)
        except Exception as error:
            faults.append(summarise_exception(error, op.file))
            break
        if fault:
            faults.append(fault)
    return faults


def _test_sample(op: Op) -> Sample:
    """Return an image that any working op changes, with one box. An op may supply its own image."""
    image = op.probe() if op.probe else _textured_ramps()
    return Sample.of(image, [rectangle(10, 12, 70, 36)])


def _textured_ramps() -> np.ndarray:
    """Return an RGB image with a different ramp in each channel, under a faint checkerboard."""
    y, x = np.mgrid[:_IMAGE_HEIGHT, :_IMAGE_WIDTH]
    ramps = np.stack([30 + 2 * x, 40 + y * y / 14, 200 - x - y], axis=-1)
    checkerboard = (x // 3 + y // 5) % 2
    return (ramps + 25 * checkerboard[..., None]).astype(np.uint8)


def _make_transform(op: Op, magnitude: float, seed: int) -> Transform:
    """Return a transform whose sign alternates with the seed, so that both directions are tested."""
    sign = 1 if seed % 2 == 0 else -1
    return Transform(op, magnitude, sign, seed)


def _apply(op: Op, magnitude: float, seed: int, sample: Sample | None = None) -> Sample:
    """Apply the op, at this magnitude and seed, to an image with polygons: by default, a fresh test image."""
    if sample is None:
        sample = _test_sample(op)
    return apply_transform(sample, _make_transform(op, magnitude, seed), "bilinear")


def _samples_equal(first: Sample, second: Sample) -> bool:
    """Return whether two samples have the same pixels, polygons and don't-care flags."""
    return (
        np.array_equal(first.image, second.image)
        and np.array_equal(first.polygons, second.polygons)
        and np.array_equal(first.ignore, second.ignore)
    )


def _mean_change(op: Op, magnitude: float) -> float:
    """Return the mean absolute change that the op makes to the test image's pixels, over several seeds."""
    results = np.array([_apply(op, magnitude, seed).image for seed in _SEEDS], dtype=float)
    return float(np.abs(results - _test_sample(op).image).mean())


def _check_input_unchanged(op: Op) -> str | None:
    """Return a complaint if the op edits its input in place, or else None.

    The op is called directly, since the usual way of applying it would hand it a copy.
    """
    sample = _test_sample(op)
    transform = _make_transform(op, magnitude=1, seed=0)
    if isinstance(op, ImageOp):
        op.edit(sample.image, transform)
    elif isinstance(op, SampleOp):
        op.edit(sample, transform)
    if not _samples_equal(sample, _test_sample(op)):
        return "it edits its input in place; work on a copy"
    return None


def _check_deterministic(op: Op) -> str | None:
    """Return a complaint if the op gives different results for the same seed, or else None."""
    for seed in _SEEDS:
        first = _apply(op, magnitude=1, seed=seed)
        second = _apply(op, magnitude=1, seed=seed)
        if not _samples_equal(first, second):
            return (
                "the same seed gives different results; "
                "draw only from the generator or seeds that it is given"
            )
    return None


def _check_never_flat(op: Op) -> str | None:
    """Return a complaint if the op, at any magnitude, turns the test image into one colour; or None."""
    for level in range(LEVELS):
        magnitude = level / (LEVELS - 1)
        for seed in (0, 1):  # One for each sign.
            image = _apply(op, magnitude, seed).image
            range_by_channel = np.ptp(image, axis=(0, 1))
            if not range_by_channel.any():
                return f"it turns the image into one flat colour at level {level}"
    return None


def _check_grows_with_magnitude(op: Op) -> str | None:
    """Return a complaint if the op's effect does not grow with its magnitude, or else None.

    It must change nothing at magnitude 0, something at 1, and more as the magnitude rises.
    """
    if op.category == BASELINE:  # A baseline op may resize, which leaves nothing to compare with.
        return None
    if _mean_change(op, magnitude=1) == 0:
        return "it changes nothing at magnitude 1"
    if op.limit is None:  # The op has no magnitude.
        return None
    changes = [_mean_change(op, magnitude) for magnitude in (0, 0.2, 0.5, 1)]
    if changes[0] > 0:
        return "it changes the image at magnitude 0; if it has no magnitude, register it with limit=None"
    if any(stronger < _MIN_CHANGE_RATIO * weaker for weaker, stronger in pairwise(changes)):
        return "a higher magnitude changes the image less"
    return None


def _transforms_for_targets(op: Op) -> list[Transform]:
    """Return the op at full magnitude with each test seed, unless it never meets a target."""
    if op.image_size:  # Such an op is made for crops of one subject, which have no targets.
        return []
    return [_make_transform(op, magnitude=1, seed=seed) for seed in _SEEDS]


def _check_targets_follow_pixels(op: Op) -> str | None:
    """Return a complaint if the op moves pixels away from their masks, maps, boxes or points, or else None.

    That catches an op that flips or shifts the image without declaring it, or that declares it wrongly.
    """
    for transform in _transforms_for_targets(op):
        strays = ", ".join(stray_targets(transform))
        if strays:
            return f'it moves pixels away from their {strays}; register it with form="geometric"'
    return None


def _check_second_image_stays_aligned(op: Op) -> str | None:
    """Return a complaint if the op moves a second, aligned image otherwise than the first, or else None."""
    if any(map(second_image_strays, _transforms_for_targets(op))):
        return (
            "where it moves pixels depends on their values, so a second image would not stay aligned; "
            'register it with form="geometric"'
        )
    return None


def _check_second_image_treated_alike(op: Op) -> str | None:
    """Return a complaint if an image gets another result as a second image than as the first, or None."""
    if any(map(second_image_differs, _transforms_for_targets(op))):
        return "it treats a second, aligned image otherwise than the first; go only by the image and its seed"
    return None


def _check_map_keeps_its_values(op: Op) -> str | None:
    """Return a complaint if the op blends or recolours a dense map, such as depth, or else None."""
    if any(map(map_gains_values, _transforms_for_targets(op))):
        return "it gives a map, such as depth, new values; it may move them, but not blend or recolour them"
    return None


def _check_independent_of_batch(op: Op) -> str | None:
    """Return a complaint if a batch op's result for an image depends on the other images, or else None."""
    if not isinstance(op, BatchOp):
        return None
    import torch

    transforms = [_make_transform(op, magnitude, seed) for seed, magnitude in enumerate((0.3, 1, 0.6))]
    image = torch.from_numpy(_test_sample(op).image).permute(2, 0, 1)
    batch = torch.stack([image, image.flip(1), image // 2])
    results_alone = [op.apply_batch(batch[[row]], [transform]) for row, transform in enumerate(transforms)]
    results_together = op.apply_batch(batch, transforms)
    difference = results_together.int() - torch.cat(results_alone)
    if difference.abs().max() <= 1:
        return None
    return "an image's result depends on the others in its batch"


def _check_picklable(op: Op) -> None:
    """Pickle the op, as spawned workers need to. If that fails, `check_op` reports the exception."""
    pickle.dumps(op)


_ALL_CHECKS: tuple[_Check, ...] = (
    _check_input_unchanged,
    _check_deterministic,
    _check_never_flat,
    _check_grows_with_magnitude,
    _check_targets_follow_pixels,
    _check_second_image_stays_aligned,
    _check_second_image_treated_alike,
    _check_map_keeps_its_values,
    _check_independent_of_batch,
    _check_picklable,
)
# The other checks are of one image, which a mixing op does not take.
_MIXING_CHECKS: tuple[_Check, ...] = (
    _check_second_image_treated_alike,
    _check_map_keeps_its_values,
    _check_picklable,
)
