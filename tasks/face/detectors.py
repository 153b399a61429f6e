"""Face detectors: insightface's, or a YuNet file through OpenCV."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, needing, suggest
from nose_core.base.files import File
from nose_core.base.sample import Size
from nose_core.data.images import resize


class Faces(NamedTuple):
    boxes: np.ndarray  # N×4: left, top, right, bottom
    landmarks: np.ndarray  # N×5×2
    confidences: np.ndarray


Detector = Callable[[np.ndarray], Faces]  # of a BGR image

_PACKS = ("antelopev2", "buffalo_l", "buffalo_m", "buffalo_s", "buffalo_sc")


def open_detector(name: str, threshold: float) -> Detector:
    path = Path(name)
    if not path.exists() and name not in _PACKS:
        raise NoseError(f"--detector {name}: no such file, and no such pack; {suggest(name, _PACKS)}")
    # By the name of one of YuNet's outputs. insightface's loader would take it for SCRFD.
    if path.is_file() and b"obj_8" in File(path).read():
        return _yunet(path, threshold)
    return _insightface(name, threshold)


def _yunet(path: Path, threshold: float) -> Detector:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # or it warns of its own defaults
    try:
        network = cv2.FaceDetectorYN.create(
            "onnx", np.fromfile(path, np.uint8), np.zeros(0, np.uint8), (320, 320), threshold
        )
    except cv2.error:
        raise NoseError(f"--detector {path}: OpenCV cannot load this YuNet file") from None

    def detect(image: np.ndarray) -> Faces:
        # It sees faces of about 10 to 300 pixels, so look for a large one first.
        for longest in (320, 160, 640, 1280):
            size = Size(*(max(1, round(side * longest / max(image.shape[:2]))) for side in Size.of(image)))
            square = np.zeros((longest, longest, 3), np.uint8)
            square[: size.height, : size.width] = resize(image, size)
            network.setInputSize((longest, longest))
            if (found := network.detect(square)[1]) is not None:
                points = found[:, :14].reshape(-1, 7, 2) * np.divide(Size.of(image), size)
                return Faces(
                    np.hstack([points[:, 0], points[:, 0] + points[:, 1]]), points[:, 2:], found[:, 14]
                )
        return Faces(np.zeros((0, 4)), np.zeros((0, 5, 2)), np.zeros(0))

    return detect


def _insightface(name: str, threshold: float) -> Detector:
    with needing("insightface"):
        from insightface import app, model_zoo
    if not Path(name).exists():
        logger.info(
            f"Detecting with insightface's {name}, downloaded from github.com unless cached. "
            "Its models are for non-commercial research only; --detector also takes a YuNet file."
        )
    try:
        with redirect_stdout(sys.stderr):
            if Path(name).is_file():
                model = model_zoo.get_model(name)
            else:
                pack = Path(
                    name if Path(name).is_dir() else app.face_analysis.ensure_available("models", name)
                )
                # antelopev2's zip holds a folder of the same name.
                pack = min(
                    (file.parent for file in pack.rglob("*.onnx")),
                    key=lambda path: len(path.parts),
                    default=pack,
                )
                model = app.FaceAnalysis(str(pack), allowed_modules=["detection"]).det_model
            model.prepare(0, det_thresh=threshold)
        if not model.use_kps:
            raise ValueError("it gives no landmarks")
    except Exception as error:  # of the network, the zip, the runtime or a bare assert
        raise NoseError(
            f"--detector {name}: insightface cannot load it ({type(error).__name__}: {error}). "
            "Offline, unzip a pack into ~/.insightface/models/NAME, or pass a YuNet file"
        ) from error

    def detect(image: np.ndarray) -> Faces:
        for side in (640, 160):  # at the usual size it misses a face that fills the picture
            boxes, landmarks = model.detect(image, input_size=(side, side))
            if len(boxes):
                break
        return Faces(boxes[:, :4], landmarks, boxes[:, 4])

    return detect
