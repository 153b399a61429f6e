"""Albumentations both ways: its transforms as our ops, and our stages as its transforms."""

import os
import warnings
from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import replace
from importlib.metadata import distributions
from typing import TypeAlias, cast

import cv2
import numpy as np
from scipy.spatial import KDTree
from torch.utils.data import get_worker_info

from ..base.errors import NoseError, require_extra
from ..base.polygons import project
from ..base.rng import random_bits
from ..base.sample import Size, describe
from ..data.images import resize
from ..ops.forms import ImageOp
from ..ops.op import BASELINE, TRANSFORM, Transform
from ..ops.registry import register
from ..primitives.geometry import Matrix
from ..primitives.trace import Bend
from ..targets import Value
from ..targets.keypoints import are_missing
from ..targets.rules import Role
from .torchvision import StageTransform

if any(distributions(name="albumentationsx")):  # looked for before importing it, which reports to its makers
    raise NoseError(
        "AlbumentationsX is installed under the name albumentations, and nose works only with the original; "
        "run: pip uninstall albumentationsx albumentations && pip install albumentations==2.0.8"
    )
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it goes online
with require_extra("albumentations"):
    import albumentations as A

_CENTRE = 0.5  # its keypoints put whole numbers at pixel centres, and we put them at pixel corners
_GRID_SIDE = 9  # keypoints that show whether a transform is one matrix
_MATRIX_WITHIN = 0.25  # pixels of where that matrix would put them

# The last parts of the keys under which an additional target reaches our pipeline, and their roles.
_SECOND_IMAGE = "albumentations' image"
_MAP = "albumentations' map"
_OWN_ROLES: dict[str | int, Role] = {_SECOND_IMAGE: "image", _MAP: "map"}

TheirTransform: TypeAlias = A.BasicTransform | A.BaseCompose


def register_albumentations(
    name: str, transform: TheirTransform | Callable[[float], TheirTransform], *, category: str = TRANSFORM
) -> None:
    """Register an albumentations transform as an op. Every target follows it.

    Args:
        name: The op's name.
        transform: A transform or a `Compose`; or a function that makes one for a magnitude from 0 to 1.
        category: Which stages draw it. Being drawn takes the place of its `p`, unless this is "baseline".

    Examples:
        >>> register_albumentations("clahe", A.CLAHE())
    """
    if isinstance(transform, type) or not callable(transform):
        raise NoseError(
            f"pass a transform, such as A.Blur(), or a function that makes one, not {transform!r}"
        )
    function = _OpFunction(name, transform, is_baseline=category == BASELINE)
    register(_AlbumentationsOp(name, function, category, limit=None if function.is_fixed else 1))


class _OpFunction:
    """An image op's function, which runs an albumentations transform with our seed."""

    def __init__(self, name: str, source: Value, *, is_baseline: bool) -> None:
        """Wrap an albumentations transform as the function of the op called `name`.

        Args:
            name: The op's name.
            source: The transform, or a function that makes one for a magnitude from 0 to 1.
            is_baseline: Whether it is a baseline op, such as a crop, which keeps its `p` and may resize.
        """
        self.is_fixed = isinstance(source, TheirTransform)
        self._source = source
        self._is_baseline = is_baseline
        self._pipelines: dict[tuple[float, bool], A.Compose] = {}
        self.invents_borders = False  # known once it has run with keypoints
        self.__qualname__ = name
        if self.is_fixed:
            self.__doc__ = f"{type(source).__name__}, from albumentations."
        else:
            self.__doc__ = source.__doc__ or ""

    def __call__(self, image: np.ndarray, magnitude: float, rng: np.random.Generator) -> np.ndarray:
        """Return an H×W×C image after the transform at this magnitude, at which 0 changes nothing."""
        if magnitude == 0:
            return image
        result = self.run(magnitude, rng, image=image)["image"]
        return self.at_final_size(result, Size.of(image))

    def run(self, magnitude: float, rng: np.random.Generator, **data: object) -> dict[str, np.ndarray]:
        """Run the albumentations transform at this magnitude, with a seed from `rng`.

        `data` is its keywords: `image`, and perhaps `keypoints` and `mask`. The result has the same keys.
        With keypoints, any border is left blank, since a reflection would show each point several times.
        """
        pipeline = self._pipeline(magnitude, with_keypoints="keypoints" in data)
        pipeline.set_random_seed(int(rng.integers(2**32)))
        results = pipeline(**data)
        image = results["image"]
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
            raise NoseError(f"it returned {describe(image)}; leave out Normalize, ToFloat and ToTensorV2")
        return results

    def at_final_size(self, result: np.ndarray, size: Size) -> np.ndarray:
        """Resize a result back to the original's `size`, unless this is a baseline op, which may crop."""
        if self._is_baseline or Size.of(result) == size:
            return result
        return resize(result, size)

    def _pipeline(self, magnitude: float, *, with_keypoints: bool) -> A.Compose:
        """Return a cached `A.Compose` of the transform at this magnitude, which may take keypoints too."""
        key = magnitude, with_keypoints
        if key not in self._pipelines:
            transform = deepcopy(self._source) if self.is_fixed else self._source(magnitude)
            if not self._is_baseline:
                transform.p = 1  # the op has already been drawn at random, so it must act
            if with_keypoints:
                transform = deepcopy(transform)
                self.invents_borders |= _make_borders_blank(transform)
            points = A.KeypointParams("xy", label_fields=["numbers"], remove_invisible=False)
            with warnings.catch_warnings(action="ignore"):  # it warns if a transform ignores keypoints
                self._pipelines[key] = A.Compose(
                    [transform], keypoint_params=points if with_keypoints else None
                )
        return self._pipelines[key]


def _make_borders_blank(transform: TheirTransform) -> bool:
    """Have a transform, and any within it, leave blank what it uncovers. Return whether any did otherwise."""
    changed = getattr(transform, "border_mode", cv2.BORDER_CONSTANT) != cv2.BORDER_CONSTANT
    if changed:
        transform.border_mode = cv2.BORDER_CONSTANT
    if hasattr(transform, "fill_mask"):
        transform.fill_mask = 0
    for inner in getattr(transform, "transforms", ()):
        changed |= _make_borders_blank(inner)
    return changed


class _AlbumentationsOp(ImageOp):
    """An op whose transform does not say how it moves pixels. That is read off keypoints, or a mask."""

    form = "albumentations"

    def edit_with_map(
        self, image: np.ndarray, transform: Transform
    ) -> tuple[np.ndarray, Matrix | Bend | None]:
        """Apply the transform to an image, and work out how it moved the pixels from a grid of keypoints.

        Returns:
            The new image, and the map from its points to the old image's: a 3×3 matrix, a `Bend` (a pair of
            functions) if no matrix fits, or None if no pixel moved.
        """
        if transform.amount == 0:
            return image, None
        function = cast(_OpFunction, self.function)
        size = Size.of(image)
        grid = (np.mgrid[:_GRID_SIDE, :_GRID_SIDE].T.reshape(-1, 2) + 0.5) * size / _GRID_SIDE
        numbers = list(range(len(grid)))
        results = function.run(
            transform.amount, transform.rng(), image=image, keypoints=grid - _CENTRE, numbers=numbers
        )
        if function.invents_borders:  # which that run left out
            result = self.edit(image, transform)
        else:
            result = self._checked_image(function.at_final_size(results["image"], size), image)

        moved = np.reshape(results["keypoints"], (-1, 2)).astype(float) + _CENTRE
        if len(moved) == len(grid):
            moved *= np.divide(Size.of(result), Size.of(results["image"]))
            if Size.of(result) == size and np.allclose(moved, grid, atol=1e-3):
                return result, None
            matrix, _ = cv2.findHomography(moved, grid)
            if matrix is not None and np.abs(project(matrix, moved) - grid).max() < _MATRIX_WITHIN:
                return result, matrix
        return result, self._read_bend(image, transform)

    def _read_bend(self, image: np.ndarray, transform: Transform) -> Bend:
        """Measure a warp that no matrix describes, by running it again on a mask of pixel coordinates.

        Returns:
            Two functions of N×2 points: from the warped image to the original, and from the original to the
            warped image.
        """
        size = Size.of(image)
        centres = np.mgrid[: size.width, : size.height].T + _CENTRE
        coordinates = np.dstack([centres, np.ones(centres.shape[:2])]).astype(np.float32)
        function = cast(_OpFunction, self.function)
        moved = function.run(
            transform.amount, transform.rng(), image=image, mask=coordinates, keypoints=[], numbers=[]
        )["mask"]
        if self.category != BASELINE:
            moved = cv2.resize(moved, size, interpolation=cv2.INTER_NEAREST_EXACT)

        is_kept = moved[..., 2] == 1  # the third channel is still 1 wherever a pixel came from the image
        sources = np.where(is_kept[..., None], moved[..., :2], np.nan)
        rows, columns = np.nonzero(is_kept)
        places = np.c_[columns, rows] + _CENTRE
        tree = KDTree(sources[is_kept])

        def source(points: np.ndarray) -> np.ndarray:
            """Map N×2 (x, y) points of the warped image to the original, or to NaN where it is blank."""
            x, y = np.nan_to_num(points).astype(int).clip(0, np.subtract(Size.of(moved), 1)).T
            return sources[y, x]

        def forward(points: np.ndarray) -> np.ndarray:
            """Map N×2 (x, y) points of the original image to the warped one.

            Each moves as the nearest surviving pixel did, so a point that was cut off stays outside.
            """
            _, nearest = tree.query(np.nan_to_num(points))
            return places[nearest] + points - tree.data[nearest]

        return Bend(source, forward)


class AlbumentationsStage(A.DualTransform):
    """A schedule, or one stage, as an albumentations transform. `Augment.as_albumentations` makes one."""

    def __init__(self, stage: StageTransform, p: float = 1) -> None:
        """Take over a transform of our stages, to be applied with probability `p`."""
        super().__init__(p=p)
        rules = stage.pipeline.rules
        # Albumentations converts boxes from the user's format itself, so they reach the pipeline as corners.
        changes = {"box_format": "xyxy", "normalized_boxes": False, "roles": {**rules.roles, **_OWN_ROLES}}
        stage.pipeline = replace(stage.pipeline, rules=rules.model_copy(update=changes))
        self.stage = stage
        self.swaps_points = bool(rules.mirror_pairs)

    def set_epoch(self, epoch: int) -> None:
        """Move to the stage of an epoch, which counts from 0, in every worker too."""
        self.stage.set_epoch(epoch)

    def set_step(self, step: int) -> None:
        """Move to the stage of a batch, which counts from 0 at the start of training, in every worker too."""
        self.stage.set_step(step)

    def get_params(self) -> dict[str, int]:
        """Draw the seed that chooses one image's random ops, and return it under "seed"."""
        # Each worker gets a copy of `py_random` in each epoch, so without the worker's seed it would repeat.
        worker = get_worker_info()
        bits = random_bits(self.py_random.getrandbits(63), worker.seed if worker else 0)
        return {"seed": int(bits[0])}

    def apply_with_params(self, params: dict[str, int], *_: object, **data: Value) -> dict[str, Value]:
        """Augment the image and all its targets at once, because one random draw moves them all.

        `params` holds the seed. `data` is albumentations' `image`, `mask`, `bboxes` and so on, and the result
        has the same keys.
        """
        if "image" not in data:
            raise NoseError(f"a NOSE stage takes one image=, not {', '.join(data)}")
        kinds = {}
        for key, value in data.items():
            if key != "image" and key in self._key2func and value is not None and len(value):
                kinds[key] = self._additional_targets.get(key, key)
        targets = {}
        for key, kind in kinds.items():
            targets.update(self._to_targets(key, kind, np.asarray(data[key]), Size.of(data["image"])))
        image, moved = self.stage.apply(data["image"], targets, params["seed"])
        results = {
            key: self._from_targets(key, kind, data[key], moved, Size.of(image))
            for key, kind in kinds.items()
        }
        return {**data, **results, "image": image}

    def _to_targets(self, key: str, kind: str, value: np.ndarray, size: Size) -> dict[Hashable, np.ndarray]:
        """Convert one of albumentations' targets into entries of the dict of targets that NOSE takes.

        Args:
            key: The target's keyword in the call.
            kind: The built-in target that it is treated as, such as "mask" or "bboxes".
            value: The target. A row of boxes is four normalised corners, followed by labels.
            size: The image's width and height.
        """
        if kind in ("image", "mask"):
            return {self._dense_key(key, kind): value}
        if kind == "masks":  # as floats, which never take the ignore index
            return {(key, number, "mask"): mask.astype(float) for number, mask in enumerate(value)}
        if key == "bboxes":  # whole rows go along as "labels", so that they are dropped with their boxes
            return {"boxes": value[:, :4] * np.tile(size, 2), "labels": value}
        if key == "keypoints" and self.swaps_points and self.processors[key].params.remove_invisible:
            raise NoseError(
                "mirror_pairs goes by the points' numbers, so pass remove_invisible=False to KeypointParams"
            )
        # Keypoints whose format has an angle ("a") or a scale ("s") cannot be moved.
        if key == "keypoints" and not {"a", "s"} & set(self.processors[key].params.format):
            return {key: np.c_[_shift(value, _CENTRE), np.ones(len(value))]}
        raise NoseError(f"a NOSE stage moves images, masks, bboxes and keypoints' places, but not {key!r}")

    def _dense_key(self, key: str, kind: str) -> tuple[str, str]:
        """Return the key under which our pipeline takes the "image" or "mask" that has this keyword.

        Albumentations has no kind for maps, so a mask is one if `Augment` was given that role for it.
        """
        if kind == "image":
            return key, _SECOND_IMAGE
        is_map = self.stage.pipeline.rules.role_of((key,)) == "map"
        return key, _MAP if is_map else "mask"

    def _from_targets(
        self, key: str, kind: str, given: Value, moved: dict[Hashable, np.ndarray], size: Size
    ) -> np.ndarray:
        """Convert one augmented target back to albumentations' format.

        Args:
            key: The target's keyword in the call.
            kind: The built-in target that it is treated as, such as "mask" or "bboxes".
            given: The target before augmenting, which gives the type and the keypoints' extra columns.
            moved: All the augmented targets. Boxes are in pixels, "labels" has each box's original row (four
                corners, then labels), and keypoints are (x, y, visible).
            size: The augmented image's width and height.
        """
        if kind in ("image", "mask"):
            return np.ascontiguousarray(moved[self._dense_key(key, kind)])
        if kind == "masks":
            return np.stack(
                [moved[key, number, "mask"].astype(mask.dtype) for number, mask in enumerate(given)]
            )
        if kind == "bboxes":
            return np.c_[moved["boxes"] / np.tile(size, 2), moved["labels"][:, 4:]].astype(given.dtype)
        points = np.c_[_shift(moved[key], -_CENTRE), given[:, 2:]].astype(given.dtype)
        if self.processors[key].params.remove_invisible:
            return points[moved[key][:, 2] > 0]
        return points


def _shift(keypoints: np.ndarray, offset: float) -> np.ndarray:
    """Return the points' x and y plus an offset, but leave the marks of missing points as they are."""
    places = keypoints[:, :2]
    return np.where(are_missing(places)[:, None], places, places + offset)
