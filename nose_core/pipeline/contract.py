"""The op contract: what the engine relies on, checked the same way for our ops and a user's."""

import pickle
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..base.errors import explain
from ..base.polygons import rectangle
from ..base.sample import Sample
from ..ops.forms import BatchOp, ImageOp, MixOp, SampleOp
from ..ops.op import BASELINE, LEVELS, Op, Transform
from ..plan import Plan, Plans
from ..targets import TargetRules
from .batch import Pipeline
from .samples import apply_transform

_SEEDS = range(6)


def check_op(op: Op) -> list[str]:
    """How the op breaks the contract; empty if it keeps it."""
    faults: list[str] = []
    for rule in (_pickles,) if isinstance(op, MixOp) else _RULES:
        try:
            fault = rule(op)
        except Exception as error:
            return [*faults, explain(error, op.file)]
        if fault:
            faults.append(fault)
    return faults


def _probe(op: Op) -> Sample:
    """An image that every honest op changes: uneven ramps with some texture, and one box."""
    y, x = np.mgrid[:48, :80]
    ramps = np.stack([30 + 2 * x, 40 + y * y / 14, 200 - x - y], axis=-1)
    texture = 25 * ((x // 3 + y // 5) % 2)[..., None]
    image = op.probe() if op.probe else (ramps + texture).astype(np.uint8)
    return Sample.of(image, [rectangle(10, 12, 70, 36)])


def _transform(op: Op, magnitude: float, seed: int) -> Transform:
    return Transform(op, magnitude, (-1) ** seed, seed)


def _run(op: Op, magnitude: float, seed: int, sample: Sample | None = None) -> Sample:
    return apply_transform(sample or _probe(op), _transform(op, magnitude, seed), "bilinear")


def _same(a: Sample, b: Sample) -> bool:
    return all(np.array_equal(vars(a)[part], vars(b)[part]) for part in vars(a))


def _change(op: Op, magnitude: float) -> float:
    images = [_run(op, magnitude, seed).image for seed in _SEEDS]
    return float(np.mean(np.abs(np.array(images, float) - _probe(op).image)))


def _leaves_its_input_alone(op: Op) -> str | None:
    sample = _probe(op)
    if isinstance(op, ImageOp):
        op.edit(sample.image, _transform(op, 1, 0))
    elif isinstance(op, SampleOp):
        op.edit(sample, _transform(op, 1, 0))
    return None if _same(sample, _probe(op)) else "it edits its input in place; work on a copy"


def _repeats(op: Op) -> str | None:
    if all(_same(_run(op, 1, seed), _run(op, 1, seed)) for seed in _SEEDS):
        return None
    return "the same seed gives different results; draw only from the generator or seeds that it is given"


def _keeps_a_picture(op: Op) -> str | None:
    for level in range(LEVELS):
        for seed in (0, 1):
            if not np.ptp(_run(op, level / (LEVELS - 1), seed).image, axis=(0, 1)).any():
                return f"it turns the image into one flat colour at level {level}"
    return None


def _follows_its_magnitude(op: Op) -> str | None:
    if op.category == BASELINE:  # which may resize, so that there is nothing to compare with
        return None
    if _change(op, 1) == 0:
        return "it changes nothing at magnitude 1"
    if op.limit is None:
        return None
    changes = [_change(op, magnitude) for magnitude in (0, 0.2, 0.5, 1)]
    if changes[0] > 0:
        return "it changes the image at magnitude 0; if it has no magnitude, register it with limit=None"
    if any(stronger < 0.9 * weaker for weaker, stronger in pairwise(changes)):
        return "a higher magnitude changes the image less"
    return None


def _keeps_targets_on_their_pixels(op: Op) -> str | None:
    """Catches an op that flips or shifts the image without saying so, or says so wrongly."""
    if op.image_size:  # it is made for crops of one thing, which have no targets
        return None
    mask = np.zeros((48, 80), np.uint8)
    mask[12:22, 20:32] = 1
    plain, marked = (np.dstack([60 + 100 * patch] * 3) for patch in (0 * mask, mask))
    targets = {"mask": mask, "boxes": [(20, 12, 32, 22)], "keypoints": [[(26, 17, 1)]]}
    for seed in _SEEDS:
        without, result = (
            _run(op, 1, seed, Sample.of(image, [rectangle(20, 12, 32, 22)])) for image in (plain, marked)
        )
        found = _centre_of_patch(result.image, without.image)
        if (
            found is not None
            and not result.ignore[0]
            and np.abs(found - result.polygons[0].mean(axis=0)).max() > 3
        ):
            return 'it moves pixels away from their polygons; register it with form="geometric"'
        if isinstance(op, SampleOp):
            continue
        plans, rules = (
            Plans.of([Plan("", (_transform(op, 1, seed),))]),
            TargetRules(mirror_pairs=(), min_visibility=0.95),
        )
        (before, _), (image, moved) = (
            Pipeline("bilinear", rules).apply_to_one(each, targets, plans) for each in (plain, marked)
        )
        found = _centre_of_patch(image, before)
        if found is not None and len(moved["boxes"]):
            centres = {
                "mask": np.argwhere(moved["mask"].T == 1).mean(axis=0) + 0.5,
                "boxes": moved["boxes"].reshape(2, 2).mean(axis=0),
                "keypoints": moved["keypoints"][0, 0, :2],
            }
            within = 3 if np.array_equal(moved["mask"], mask) else 1  # a lopsided blur shifts the patch too
            for name, centre in centres.items():
                if not np.abs(found - centre).max() <= within:
                    return f'it moves pixels away from their {name}; register it with form="geometric"'
    return None


def _centre_of_patch(image: np.ndarray, without: np.ndarray) -> np.ndarray | None:
    """Whatever an op does to colours, the patch, if it is left, is where its two results differ most."""
    difference = image.sum(axis=2, dtype=int) - without.sum(axis=2, dtype=int)
    difference = np.abs(difference - np.median(difference))
    places = np.argwhere(difference.max() / 2 < difference.T)
    return places.mean(axis=0) + 0.5 if 90 <= len(places) <= 240 else None


def _treats_a_batch_as_single_images(op: Op) -> str | None:
    if not isinstance(op, BatchOp):
        return None
    import torch

    transforms = [_transform(op, magnitude, seed) for seed, magnitude in enumerate((0.3, 1, 0.6))]
    images = torch.from_numpy(_probe(op).image).permute(2, 0, 1)
    batch = torch.stack([images, images.flip(1), images // 2])
    singly = torch.cat(
        [op.apply_batch(batch[[row]], [transform]) for row, transform in enumerate(transforms)]
    )
    if (op.apply_batch(batch, transforms).int() - singly).abs().max() <= 1:
        return None
    return "an image's result depends on the others in its batch"


def _pickles(op: Op) -> None:
    pickle.dumps(op)


_RULES: tuple[Callable[[Op], str | None], ...] = (
    _leaves_its_input_alone,
    _repeats,
    _keeps_a_picture,
    _follows_its_magnitude,
    _keeps_targets_on_their_pixels,
    _treats_a_batch_as_single_images,
    _pickles,
)
