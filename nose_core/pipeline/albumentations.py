"""Albumentations both ways: its transforms as our ops, and our stages as its transforms."""

import os
import warnings
from copy import deepcopy
from importlib.metadata import distributions
from typing import Any, cast

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..base.errors import NoseError, needing
from ..base.rng import random_bits
from ..base.sample import Sample, Size, describe
from ..data.images import resize
from ..ops.forms import SampleOp
from ..ops.op import BASELINE, TRANSFORM, Transform
from ..ops.registry import register
from ..primitives.targets import after_move
from ..primitives.trace import Bend
from .compose import StageTransform
from .targets.keypoints import are_missing

if any(distributions(name="albumentationsx")):  # looked for before importing it, which reports to its makers
    raise NoseError(
        "AlbumentationsX is installed under the name albumentations, and nose works only with the original; "
        "run: pip uninstall albumentationsx albumentations && pip install albumentations==2.0.8"
    )
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it goes online
with needing("albumentations"):
    import albumentations as A

_CENTRE = 0.5  # its keypoints put whole numbers at pixel centres, and we put them at pixel corners


def register_albumentations(name: str, transform: Any, *, category: str = TRANSFORM) -> None:
    """Register a transform as an op, or a function that makes one for a magnitude from 0 to 1.

    Being drawn takes the place of the transform's `p`, unless it is a baseline op.
    """
    fixed = isinstance(transform, A.BasicTransform | A.BaseCompose)
    if isinstance(transform, type) or not callable(transform):
        raise NoseError(
            f"pass a transform, such as A.Blur(), or a function that makes one, not {transform!r}"
        )
    function = _AsOp(name, transform, fixed, category == BASELINE)
    register(_AlbumentationsOp(name, function, category, limit=None if fixed else 1))


class _AsOp:
    def __init__(self, name: str, source: Any, fixed: bool, baseline: bool) -> None:
        self.source, self.fixed, self.baseline = source, fixed, baseline
        self.__qualname__ = name
        self.__doc__ = f"{type(source).__name__}, from albumentations." if fixed else source.__doc__ or ""
        self._pipelines: dict[tuple[float, bool], Any] = {}

    def __call__(self, sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
        if magnitude == 0:
            return sample
        pipeline = self.seeded(magnitude, bool(len(sample.polygons)), rng)
        if len(sample.polygons):
            image, polygons, lost = _with_polygons(pipeline, sample)
        else:
            image, polygons, lost = pipeline(image=sample.image)["image"], sample.polygons, sample.ignore
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
            raise NoseError(f"it returned {describe(image)}; leave out Normalize, ToFloat and ToTensorV2")
        if not self.baseline and Size.of(image) != sample.size:  # a drawn op keeps the batch's size
            image, polygons = resize(image, sample.size), polygons * np.divide(sample.size, Size.of(image))
        return after_move(Sample(sample.image, sample.polygons, sample.ignore | lost), image, polygons)

    def seeded(self, magnitude: float, keypoints: bool, rng: np.random.Generator) -> Any:
        if (magnitude, keypoints) not in self._pipelines:
            transform = deepcopy(self.source) if self.fixed else self.source(magnitude)
            transform.p = transform.p if self.baseline else 1
            points = A.KeypointParams("xy", label_fields=["numbers"], remove_invisible=False)
            with warnings.catch_warnings(action="ignore"):  # that a colour transform has no use for keypoints
                pipeline = A.Compose([transform], keypoint_params=points if keypoints else None)
            self._pipelines[magnitude, keypoints] = pipeline
        self._pipelines[magnitude, keypoints].set_random_seed(int(rng.integers(2**32)))
        return self._pipelines[magnitude, keypoints]


def _with_polygons(pipeline: Any, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new image, the polygons moved as keypoints, and which of them lost a corner."""
    points = np.vstack([sample.polygons.reshape(-1, 2), np.divide(sample.size, 2)])
    result = pipeline(image=sample.image, keypoints=points - _CENTRE, numbers=list(range(len(points))))
    moved, numbers = np.reshape(result["keypoints"], (-1, 2)) + _CENTRE, np.array(result["numbers"], int)
    if len(numbers) > len(points):  # a reflected border repeats every point; the middle copy is the real one
        copies = moved.reshape(-1, len(points), 2)
        off_centre = np.linalg.norm(copies[:, -1] - np.divide(Size.of(result["image"]), 2), axis=1)
        moved, numbers = copies[off_centre.argmin()], numbers[: len(points)]
    found = np.zeros(len(points), bool)
    points[numbers], found[numbers] = moved, True
    lost = ~found[:-1].reshape(sample.polygons.shape[:2]).min(axis=1)
    polygons = np.where(lost[:, None, None], sample.polygons, points[:-1].reshape(sample.polygons.shape))
    return result["image"], polygons, lost


class _AlbumentationsOp(SampleOp):
    def _bend(self, sample: Sample, transform: Transform) -> Bend:
        """Read off an image of coordinates, which it is given as a mask."""
        size, points = sample.size, np.mgrid[: sample.size.width, : sample.size.height].T + _CENTRE
        coordinates = np.dstack([points, np.ones(size[::-1])]).astype(
            np.float32
        )  # the third marks what is kept
        pipeline = cast(_AsOp, self.function).seeded(transform.amount, True, transform.rng())
        moved = pipeline(image=sample.image, mask=coordinates, keypoints=[], numbers=[])["mask"]
        if self.category != BASELINE:
            moved = cv2.resize(moved, size, interpolation=cv2.INTER_NEAREST_EXACT)
        rows, columns = np.nonzero(moved[..., 2] == 1)
        places = np.c_[columns, rows] + _CENTRE
        sources, tree = (
            np.where(moved[..., 2:] == 1, moved[..., :2], np.nan),
            KDTree(moved[rows, columns, :2]),
        )

        def source(points: np.ndarray) -> np.ndarray:
            x, y = np.nan_to_num(points).astype(int).clip(0, np.subtract(Size.of(moved), 1)).T
            return sources[y, x]

        def forward(points: np.ndarray) -> np.ndarray:
            """From the nearest pixel that was kept, so that a point which was cut off stays outside."""
            nearest = tree.query(np.nan_to_num(points))[1]
            return places[nearest] + points - tree.data[nearest]

        return Bend(source, forward)


def _shifted(keypoints: np.ndarray, offset: float) -> np.ndarray:
    """Return the points' x and y plus an offset, but leave the marks of missing points as they are."""
    places = keypoints[:, :2]
    return np.where(are_missing(places)[:, None], places, places + offset)


class AlbumentationsStage(A.DualTransform):
    def __init__(self, stage: StageTransform, p: float = 1, swaps_points: bool = False) -> None:
        super().__init__(p=p)
        self.stage, self.swaps_points = stage, swaps_points

    def apply_with_params(self, params: dict[str, Any], *_: Any, **data: Any) -> dict[str, Any]:
        """All targets at once, because one plan moves them all."""
        if "image" not in data:
            raise NoseError(f"a NOSE stage takes one image=, not {', '.join(data)}")
        size, targets = Size.of(data["image"]), dict[Any, np.ndarray]()
        kinds = {key: self._additional_targets.get(key, key) for key in data if key in self._key2func}
        kinds = {
            key: kind
            for key, kind in kinds.items()
            if key != "image" and data[key] is not None and len(data[key])
        }
        for key, kind in kinds.items():
            targets |= self._as_ours(key, kind, np.asarray(data[key]), size)
        image, moved = self.stage.apply(data["image"], targets, params["seed"])
        results = {
            key: self._as_theirs(key, kind, data[key], moved, Size.of(image)) for key, kind in kinds.items()
        }
        return data | results | {"image": image}

    def _as_ours(self, key: str, kind: str, value: np.ndarray, size: Size) -> dict[Any, np.ndarray]:
        if kind == "mask":
            return {(key, "mask"): value}
        if kind == "masks":  # as floats, which never take the ignore index
            return {(key, number, "mask"): mask.astype(float) for number, mask in enumerate(value)}
        if key == "bboxes":  # whose rows go on with their labels
            return {"boxes": value[:, :4] * np.tile(size, 2), "labels": value}
        if key == "keypoints" and self.swaps_points and self.processors[key].params.remove_invisible:
            raise NoseError(
                "mirror_pairs goes by the points' numbers, so pass remove_invisible=False to KeypointParams"
            )
        if key == "keypoints" and not {"a", "s"} & {*self.processors[key].params.format}:
            places = _shifted(value, _CENTRE)
            return {key: np.c_[places, np.ones(len(value))]}
        raise NoseError(
            f"a NOSE stage moves one image, its masks, its bboxes and its keypoints' places, but not {key!r}"
        )

    def _as_theirs(
        self, key: str, kind: str, given: Any, moved: dict[Any, np.ndarray], size: Size
    ) -> np.ndarray:
        if kind == "mask":
            return np.ascontiguousarray(moved[key, "mask"])
        if kind == "masks":
            return np.stack(
                [moved[key, number, "mask"].astype(mask.dtype) for number, mask in enumerate(given)]
            )
        if kind == "bboxes":
            return np.c_[moved["boxes"] / np.tile(size, 2), moved["labels"][:, 4:]].astype(given.dtype)
        places = _shifted(moved[key], -_CENTRE)
        points = np.c_[places, given[:, 2:]].astype(given.dtype)
        return points[moved[key][:, 2] > 0] if self.processors[key].params.remove_invisible else points

    def get_params(self) -> dict[str, int]:
        """Its generator is copied into each worker, and afresh in each epoch, so alone it would repeat."""
        from torch.utils.data import get_worker_info

        worker = get_worker_info()
        return {"seed": int(random_bits(self.py_random.getrandbits(63), worker.seed if worker else 0)[0])}
