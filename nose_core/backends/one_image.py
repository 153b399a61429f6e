"""A primitive or a warp on one sample: its pixels and its polygons."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ..base.sample import Sample
from ..primitives.geometry import Affine, Matrix, matrix
from ..primitives.primitive import Primitive, Resample
from ..primitives.program import Program
from ..primitives.targets import PointMap, after_primitive, after_warp
from .cpu import interpreter, launch


def apply_primitive(sample: Sample, primitive: Primitive, resample: Resample) -> Sample:
    if len(sample.polygons):
        primitive = primitive.for_targets()
    program = Program.of(primitive, sample.size, resample)
    if sample.image.dtype != np.uint8 or program.unsupported(interpreter.OPCODES):
        image = with_pytorch(program.run_reference, sample.image)
    else:
        [image] = launch.run(sample.image.transpose(2, 0, 1)[None], program, threads=1, to_planar=False)
    return after_primitive(sample, image, primitive) if len(sample.polygons) else replace(sample, image=image)


def with_pytorch(function: Callable[[Any], Any], image: np.ndarray) -> np.ndarray:
    """A function of N×3×H×W tensors, on one H×W×3 array."""
    import torch

    return function(torch.tensor(image[None]).permute(0, 3, 1, 2))[0].permute(1, 2, 0).contiguous().numpy()


def apply_warp(sample: Sample, source: Matrix | PointMap, resample: Resample) -> Sample:
    """By any map from output to source points. OpenCV does those that are not affine."""
    if not callable(source) and source[2].tolist() == [0, 0, 1]:
        return apply_primitive(sample, Affine(source), resample)
    fours = np.split(
        sample.image, range(4, sample.image.shape[2], 4), axis=2
    )  # the most channels that it takes
    return after_warp(sample, np.dstack([_remap(part, source, resample) for part in fours]), source)


def _remap(image: np.ndarray, source: Matrix | PointMap, resample: Resample) -> np.ndarray:
    height, width, _ = image.shape
    interpolation = cv2.INTER_NEAREST if resample == "nearest" else cv2.INTER_LINEAR
    # OpenCV puts whole numbers at pixel centres, and we put them at pixel corners.
    if callable(source):
        centres = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(-1, 2) + 0.5
        points = (source(centres) - 0.5).reshape(height, width, 2).astype(np.float32)
        return cv2.remap(image, points[..., 0], points[..., 1], interpolation)
    centred = matrix(1, 0, -0.5, 0, 1, -0.5) @ source @ matrix(1, 0, 0.5, 0, 1, 0.5)
    return cv2.warpPerspective(image, centred, (width, height), flags=interpolation | cv2.WARP_INVERSE_MAP)
