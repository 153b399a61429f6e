"""Albumentations both ways: its transforms as our ops, and our stages as its transforms."""

import os
import warnings
from copy import deepcopy
from importlib.metadata import distributions
from typing import Any

import numpy as np

from ..base.errors import NoseError, needing
from ..base.polygons import rectangle
from ..base.rng import random_bits
from ..base.sample import Sample, Size, describe
from ..data.images import resize
from ..ops.op import BASELINE, TRANSFORM
from ..ops.registry import register_op
from ..primitives.targets import after_move
from .compose import StageTransform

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
    register_op(name, category=category, form="sample", limit=None if fixed else 1)(function)


class _AsOp:
    def __init__(self, name: str, source: Any, fixed: bool, baseline: bool) -> None:
        self.source, self.fixed, self.baseline = source, fixed, baseline
        self.__qualname__ = name
        self.__doc__ = f"{type(source).__name__}, from albumentations." if fixed else source.__doc__ or ""
        self._pipelines: dict[tuple[float, bool], Any] = {}

    def __call__(self, sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
        if magnitude == 0:
            return sample
        pipeline = self._pipeline(magnitude, bool(len(sample.polygons)))
        pipeline.set_random_seed(int(rng.integers(2**32)))
        if len(sample.polygons):
            image, polygons, lost = _with_polygons(pipeline, sample)
        else:
            image, polygons, lost = pipeline(image=sample.image)["image"], sample.polygons, sample.ignore
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
            raise NoseError(f"it returned {describe(image)}; leave out Normalize, ToFloat and ToTensorV2")
        if not self.baseline and Size.of(image) != sample.size:  # a drawn op keeps the batch's size
            image, polygons = resize(image, sample.size), polygons * np.divide(sample.size, Size.of(image))
        return after_move(Sample(sample.image, sample.polygons, sample.ignore | lost), image, polygons)

    def _pipeline(self, magnitude: float, keypoints: bool) -> Any:
        if (magnitude, keypoints) not in self._pipelines:
            transform = deepcopy(self.source) if self.fixed else self.source(magnitude)
            transform.p = transform.p if self.baseline else 1
            points = A.KeypointParams("xy", label_fields=["numbers"], remove_invisible=False)
            with warnings.catch_warnings(action="ignore"):  # that a colour transform has no use for keypoints
                pipeline = A.Compose([transform], keypoint_params=points if keypoints else None)
            self._pipelines[magnitude, keypoints] = pipeline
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


class AlbumentationsStage(A.DualTransform):
    def __init__(self, stage: StageTransform, p: float = 1) -> None:
        super().__init__(p=p)
        self.stage = stage

    def apply_with_params(self, params: dict[str, Any], *_: Any, **data: Any) -> dict[str, Any]:
        """All targets at once, because one plan moves them all."""
        for key, value in data.items():
            if key in self._key2func and key not in ("image", "bboxes", "keypoints") and value is not None:
                raise NoseError(
                    f"a NOSE stage moves one image, its bboxes and its keypoints, but not {key!r}"
                )
        boxes, points = (
            np.array(data.get(key, np.zeros((0, 4))), np.float32) for key in ("bboxes", "keypoints")
        )
        size = Size.of(data["image"])
        polygons: list[Any] = [rectangle(*box[:4]) * size for box in boxes]
        polygons += [[point[:2] + _CENTRE] * 4 for point in points]
        image, sample = self.stage.apply(data["image"], polygons, params["seed"])
        moved_boxes, moved_points = np.split(sample.polygons, [len(boxes)])
        if len(boxes):
            corners = np.hstack([moved_boxes.min(axis=1), moved_boxes.max(axis=1)])
            boxes[:, :4] = corners / np.tile(sample.size, 2)
        if len(points):
            points[:, :2] = moved_points[:, 0] - _CENTRE
        results = {"image": image, "bboxes": boxes, "keypoints": points}
        return {key: results.get(key, value) for key, value in data.items()}

    def get_params(self) -> dict[str, int]:
        """Its generator is copied into each worker, and afresh in each epoch, so alone it would repeat."""
        from torch.utils.data import get_worker_info

        worker = get_worker_info()
        return {"seed": int(random_bits(self.py_random.getrandbits(63), worker.seed if worker else 0)[0])}
