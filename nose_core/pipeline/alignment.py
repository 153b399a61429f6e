"""The op contract's experiments on targets: whether each kind stays aligned with the pixels under one op.

Each public function takes a `Transform`, which is the op with a magnitude, a sign and a seed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..base.polygons import rectangle
from ..base.sample import Sample
from ..ops.forms import MixOp, SampleOp
from ..ops.op import Transform
from ..plan import Plan, Plans
from ..recipe import LabelledAugmentSettings
from ..targets import TargetRules
from ..types import TargetDict
from .batch import Pipeline
from .finish import NetworkInput
from .samples import apply_transform

_IMAGE_SHAPE = (48, 80)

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

_GREY_TOLERANCE = 1.5 / 255  # A network may round otherwise in another row of its batch.
_MOST_PARTNERS = 3  # As in a mosaic.


def stray_targets(transform: Transform) -> list[str]:
    """Apply an op to a bright test patch that has every kind of target on it.

    Returns:
        The names of the targets that end up away from the patch. There are none if the op leaves too little
        of it to tell.
    """
    strays = ["polygons"] if _polygon_strays(transform) else []
    if isinstance(transform.op, SampleOp):  # Such an op moves only polygons.
        return strays
    plain_image, patched_image = _images_without_and_with_patch()
    mask = _patch_mask()
    visible_keypoint = (*_PATCH_CENTRE, 1)
    targets = {
        "mask": mask,
        "map": mask.astype(np.float32),
        "boxes": [_PATCH_BOX],
        "keypoints": [[visible_keypoint]],
    }
    plain_result, _ = _apply_to_one(transform, plain_image, targets)
    patched_result, moved = _apply_to_one(transform, patched_image, targets)

    patch_centre = _locate_patch(patched_result, plain_result)
    if patch_centre is None or len(moved["boxes"]) == 0:
        return strays
    target_centres = {
        "mask": _centroid(moved["mask"] == 1),
        "map": _centroid(moved["map"] == 1),
        "boxes": moved["boxes"].reshape(2, 2).mean(axis=0),
        "keypoints": moved["keypoints"][0, 0, :2],
    }
    # An op that moves no target gets more room, because a lopsided blur shifts the patch a little too.
    tolerance = _LOOSE_TOLERANCE if np.array_equal(moved["mask"], mask) else _TIGHT_TOLERANCE
    for name, centre in target_centres.items():
        distance = np.abs(patch_centre - centre).max()
        if np.isnan(distance) or distance > tolerance:  # A mask that has vanished has a centre of NaN.
            strays.append(name)
    return strays


def second_image_strays(transform: Transform) -> bool:
    """Return whether an op moves a second, aligned image otherwise than the first, as their pixels differ."""
    return _declared_move_depends_on_pixels(transform) or _patches_end_up_apart(transform)


def second_image_differs(transform: Transform) -> bool:
    """Return whether an op gives an image another result as a second, aligned image than as the first.

    Two images make a batch, and each is the other's second image.
    """
    images = _unlike_images()
    inputs, results = _apply_to_batch(transform, images, [{"second": image} for image in reversed(images)])
    as_seconds = torch.stack([targets["second"] for targets in reversed(results)])
    return not torch.allclose(as_seconds, inputs, rtol=0, atol=_GREY_TOLERANCE)


def map_gains_values(transform: Transform) -> bool:
    """Return whether an op gives a dense map, such as depth, any value that it did not have.

    The test maps are noise, so blending neighbours or changing them as colours is sure to make new values.
    """
    if isinstance(transform.op, SampleOp):  # Such an op is refused beside a map.
        return False
    maps = np.random.default_rng(0).uniform(1, 100, (2, *_IMAGE_SHAPE)).astype(np.float32)
    _, results = _apply_to_batch(transform, _unlike_images(), [{"map": own} for own in maps])
    return not all(np.isin(targets["map"], maps).all() for targets in results)


def _polygon_strays(transform: Transform) -> bool:
    """Apply an op to a bright test patch in a polygon, and return whether the two end up apart."""
    plain_image, patched_image = _images_without_and_with_patch()
    plain = _apply_with_polygon(transform, plain_image)
    patched = _apply_with_polygon(transform, patched_image)
    patch_centre = _locate_patch(patched.image, plain.image)
    if patch_centre is None or patched.ignore[0]:
        return False
    polygon_centre = patched.polygons[0].mean(axis=0)
    return bool(np.abs(patch_centre - polygon_centre).max() > _LOOSE_TOLERANCE)


def _declared_move_depends_on_pixels(transform: Transform) -> bool:
    """Return whether an op takes one polygon to different places on two images that differ only in pixels."""
    first, second = (_apply_with_polygon(transform, image) for image in _unlike_images())
    return not np.allclose(first.polygons, second.polygons, rtol=0, atol=_TIGHT_TOLERANCE)


def _patches_end_up_apart(transform: Transform) -> bool:
    """Apply an op to a test patch, with its negative as a second image, and return whether the two part.

    That shows a move which the op does not declare, and makes on only one of them.
    """
    firsts = []
    seconds = []
    for image in _images_without_and_with_patch():
        targets = {"second": 255 - image, "polygons": [rectangle(*_PATCH_BOX)], "ignore": [False]}
        result, moved = _apply_to_one(transform, image, targets)
        firsts.append(result)
        seconds.append(moved["second"])
    first_centre = _locate_patch(patched_result=firsts[1], plain_result=firsts[0])
    second_centre = _locate_patch(patched_result=seconds[1], plain_result=seconds[0])
    if first_centre is None or second_centre is None:
        return False
    return bool(np.abs(first_centre - second_centre).max() > _LOOSE_TOLERANCE)


def _pipeline() -> Pipeline:
    """Return a pipeline that knows the keys "second" and "map", and normalises pixels to run from 0 to 1."""
    rules = TargetRules(roles={"second": "image", "map": "map"}, mirror_pairs=(), min_visibility=0.95)
    network_input = NetworkInput(LabelledAugmentSettings(mean=(0,), std=(1,)))
    return Pipeline("bilinear", rules, network_input=network_input, most_partners=_MOST_PARTNERS)


def _apply_with_polygon(transform: Transform, image: np.ndarray) -> Sample:
    """Apply an op to an image that has one polygon, round the place of the test patch."""
    return apply_transform(Sample.of(image, [rectangle(*_PATCH_BOX)]), transform, "bilinear")


def _apply_to_one(
    transform: Transform, image: np.ndarray, targets: TargetDict
) -> tuple[np.ndarray, TargetDict]:
    """Apply an op to one image and its targets, and return both."""
    return _pipeline().apply_to_one(image, targets, Plans.of([Plan("", (transform,))]))


def _apply_to_batch(
    transform: Transform, images: Sequence[np.ndarray], targets: list[TargetDict]
) -> tuple[Tensor, list[TargetDict]]:
    """Apply an op alike to each image of a batch or, if it is a mixing op, mix the batch with it.

    Returns:
        The images as floats from 0 to 1, and each one's targets.
    """
    plans = Plans.of([Plan("", (transform,))] * len(images))
    if isinstance(transform.op, MixOp):
        plans = replace(plans[:, :0], mix_id=int(plans.ids[0, 0]), mix_seed=transform.seed)
    pipeline = _pipeline()
    # Asking for the partners lets a batch be mixed though it has no labels.
    inputs, results, _ = pipeline.begin(
        pipeline.read_images(images), targets, plans, return_mix=True
    ).finish()
    return inputs, results


def _patch_mask() -> np.ndarray:
    """Return a mask of the test image that is 1 on its rectangular bright patch, and 0 elsewhere."""
    left, top, right, bottom = _PATCH_BOX
    mask = np.zeros(_IMAGE_SHAPE, np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


def _images_without_and_with_patch() -> tuple[np.ndarray, np.ndarray]:
    """Return a flat grey RGB image, and a copy with a bright rectangle that shows where ops move pixels."""
    plain = np.full((*_IMAGE_SHAPE, 3), _BACKGROUND_GREY, np.uint8)
    patched = plain.copy()
    patched[_patch_mask() == 1] = _PATCH_GREY
    return plain, patched


def _unlike_images() -> list[np.ndarray]:
    """Return a dark image with a bright patch, and a bright one with a dark patch in the opposite corner."""
    _, patched = _images_without_and_with_patch()
    return [patched, 255 - patched[::-1, ::-1]]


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
