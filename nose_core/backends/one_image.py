"""A primitive on one sample: its pixels and its polygons."""

from dataclasses import replace

import cv2
import numpy as np

from ..base.sample import Sample
from ..primitives import Crop, Erase, Matrix, PointMap, Primitive, Resample, Warp, matrix
from ..primitives.targets import after_erase, after_move, after_warp
from .cpu import run_on_image
from .instructions import BILINEAR, NEAREST, NOTHING, Program


def apply_primitive(sample: Sample, primitive: Primitive, resample: Resample) -> Sample:
    if isinstance(primitive, Warp) and not _is_affine(primitive.source):
        return after_warp(sample, _remap(sample.image, primitive.source, resample), primitive.source)
    program = Program.of(primitive, sample.size, resample)
    if not len(sample.polygons):
        return replace(sample, image=run_on_image(sample.image, program))
    kinds = program.chains[..., 0]
    kinds[(kinds == NEAREST) | (kinds == BILINEAR)] = NOTHING  # polygons cannot follow several copies at once
    image, numbers = run_on_image(sample.image, program), program.instructions[0, 0, 1:]
    match primitive:
        case Warp(source):
            return after_warp(sample, image, source)
        case Crop():
            corner, extent, new_corner, new_extent = numbers[:8].reshape(4, 2)
            return after_move(sample, image, (sample.polygons - corner) * (new_extent / extent) + new_corner)
        case Erase(colour=colour):
            left, top, right, bottom = numbers[:4].tolist()
            return after_erase(sample, image, Erase(left, top, right, bottom, colour))
        case _:
            return replace(sample, image=image)


def _is_affine(source: Matrix | PointMap) -> bool:
    return not callable(source) and source[2].tolist() == [0, 0, 1]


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
