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
from ..plan import Plan, Plans
from ..targets import TargetRules
from .batch import Pipeline
from .samples import apply_transform

_SEEDS = range(6)
_IMAGE_HEIGHT = 48
_IMAGE_WIDTH = 80

# A higher magnitude must change the image by at least this share of what a lower one does.
_MIN_CHANGE_RATIO = 0.9

# To see where an op moves pixels, it is run on a grey image with and without a bright patch.
_BACKGROUND_GREY = 60
_PATCH_GREY = 160
_PATCH_BOX = (20, 12, 32, 22)  # Left, top, right and bottom, so it has 120 pixels.
_PATCH_CENTRE = (26, 17)
# With an area outside this range, the op has cropped, hidden or smeared the patch too much to locate it.
_MIN_PATCH_AREA = 90
_MAX_PATCH_AREA = 240
# How many pixels a target's centre may be from the patch's.
_TIGHT_TOLERANCE = 1
_LOOSE_TOLERANCE = 3

_Check = Callable[[Op], str | None]


def check_op(op: Op) -> list[str]:
    """Test an op against the rules that all ops must keep, and return a sentence for each that it breaks.

    An op must, for example, be deterministic and leave its input alone. An exception ends the checking.
    """
    checks = (_check_picklable,) if isinstance(op, MixOp) else _ALL_CHECKS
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


def _check_targets_follow_pixels(op: Op) -> str | None:
    """Return a complaint if the op moves pixels away from their masks, boxes or points, or else None.

    That catches an op that flips or shifts the image without declaring it, or that declares it wrongly.
    """
    if op.image_size:  # Such an op is made for crops of one subject, which have no targets.
        return None
    for seed in _SEEDS:
        stray_target = "polygons" if _polygon_strays(op, seed) else _find_stray_target(op, seed)
        if stray_target:
            return f'it moves pixels away from their {stray_target}; register it with form="geometric"'
    return None


def _polygon_strays(op: Op, seed: int) -> bool:
    """Apply the op to a bright test patch in a polygon, and return whether the two end up apart."""
    plain_image, patched_image = _images_without_and_with_patch()
    plain = _apply(op, 1, seed, Sample.of(plain_image, [rectangle(*_PATCH_BOX)]))
    patched = _apply(op, 1, seed, Sample.of(patched_image, [rectangle(*_PATCH_BOX)]))
    patch_centre = _locate_patch(patched.image, plain.image)
    if patch_centre is None or patched.ignore[0]:
        return False
    polygon_centre = patched.polygons[0].mean(axis=0)
    return bool(np.abs(patch_centre - polygon_centre).max() > _LOOSE_TOLERANCE)


def _find_stray_target(op: Op, seed: int) -> str | None:
    """Apply the op to a bright test patch that has a mask, a box and a keypoint on it.

    Returns:
        The key of the first target that ends up away from the patch; or None if all of them follow it, or if
        the op leaves too little of it to tell.
    """
    if isinstance(op, SampleOp):  # Such an op moves only polygons.
        return None
    plain_image, patched_image = _images_without_and_with_patch()
    mask = _patch_mask()
    visible_keypoint = (*_PATCH_CENTRE, 1)
    targets = {"mask": mask, "boxes": [_PATCH_BOX], "keypoints": [[visible_keypoint]]}
    plans = Plans.of([Plan("", (_make_transform(op, 1, seed),))])
    pipeline = Pipeline("bilinear", TargetRules(mirror_pairs=(), min_visibility=0.95))
    plain_result, _ = pipeline.apply_to_one(plain_image, targets, plans)
    patched_result, moved = pipeline.apply_to_one(patched_image, targets, plans)

    patch_centre = _locate_patch(patched_result, plain_result)
    if patch_centre is None or len(moved["boxes"]) == 0:
        return None
    target_centres = {
        "mask": _centroid(moved["mask"] == 1),
        "boxes": moved["boxes"].reshape(2, 2).mean(axis=0),
        "keypoints": moved["keypoints"][0, 0, :2],
    }
    # An op that moves no target gets more room, because a lopsided blur shifts the patch a little too.
    tolerance = _LOOSE_TOLERANCE if np.array_equal(moved["mask"], mask) else _TIGHT_TOLERANCE
    for key, centre in target_centres.items():
        distance = np.abs(patch_centre - centre).max()
        if np.isnan(distance) or distance > tolerance:  # A mask that has vanished has a centre of NaN.
            return key
    return None


def _patch_mask() -> np.ndarray:
    """Return a mask of the test image that is 1 on its rectangular bright patch, and 0 elsewhere."""
    left, top, right, bottom = _PATCH_BOX
    mask = np.zeros((_IMAGE_HEIGHT, _IMAGE_WIDTH), np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


def _images_without_and_with_patch() -> tuple[np.ndarray, np.ndarray]:
    """Return a flat grey RGB image, and a copy with a bright rectangle that shows where ops move pixels."""
    plain = np.full((_IMAGE_HEIGHT, _IMAGE_WIDTH, 3), _BACKGROUND_GREY, np.uint8)
    patched = plain.copy()
    patched[_patch_mask() == 1] = _PATCH_GREY
    return plain, patched


def _locate_patch(patched_result: np.ndarray, plain_result: np.ndarray) -> np.ndarray | None:
    """Find the (x, y) centre of a bright test patch after an op, or return None if it cannot be found.

    The arguments are the op's H×W×3 results on an image with the patch and on one without. Whatever the op
    does to colours, the patch is where the two differ most.
    """
    difference = patched_result.sum(axis=2, dtype=int) - plain_result.sum(axis=2, dtype=int)
    difference = np.abs(difference - np.median(difference))
    is_patch = difference > difference.max() / 2
    if not _MIN_PATCH_AREA <= np.count_nonzero(is_patch) <= _MAX_PATCH_AREA:
        return None
    return _centroid(is_patch)


def _centroid(is_inside: np.ndarray) -> np.ndarray:
    """Return the mean (x, y) of a boolean mask's pixels, in continuous coordinates."""
    return np.argwhere(is_inside.T).mean(axis=0) + 0.5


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
    _check_independent_of_batch,
    _check_picklable,
)
