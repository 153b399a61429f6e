"""Face detectors: insightface's, or a YuNet file through OpenCV."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, require_extra, suggest
from nose_core.base.files import File
from nose_core.base.sample import Size
from nose_core.data.images import resize


class Detections(NamedTuple):
    """The N faces found in one image."""

    boxes: np.ndarray  # N×4: left, top, right, bottom
    landmarks: np.ndarray  # N×5×2
    confidences: np.ndarray


Detector = Callable[[np.ndarray], Detections]  # takes a BGR image

_INSIGHTFACE_PACKS = ("antelopev2", "buffalo_l", "buffalo_m", "buffalo_s", "buffalo_sc")
# The name of one of YuNet's outputs, which identifies its file. insightface's loader would take it for SCRFD.
_YUNET_MARKER = b"obj_8"


def open_detector(name: str, threshold: float) -> Detector:
    """Load a detector from a YuNet file, or from an insightface pack's name, folder or detector file.

    `threshold` is the least confidence that counts as a face. A pack is a named set of insightface's models.
    """
    path = Path(name)
    if not path.exists() and name not in _INSIGHTFACE_PACKS:
        hint = suggest(name, _INSIGHTFACE_PACKS)
        raise NoseError(f"--detector {name}: no such file, and no such pack; {hint}")
    if path.is_file() and _YUNET_MARKER in File(path).read():
        return _YuNetDetector(path, threshold)
    return _InsightFaceDetector(name, threshold)


class _YuNetDetector:
    """A YuNet file, run by OpenCV."""

    # YuNet sees faces of about 10 to 300 pixels, so this order looks for a large face first.
    _INPUT_SIDES = (320, 160, 640, 1280)

    def __init__(self, path: Path, threshold: float) -> None:
        """Load YuNet's ONNX file. `threshold` is the least confidence that counts as a face."""
        # Otherwise OpenCV warns about its own defaults.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        model = np.fromfile(path, np.uint8)
        no_config = np.zeros(0, np.uint8)
        try:
            self.network = cv2.FaceDetectorYN.create("onnx", model, no_config, (320, 320), threshold)
        except cv2.error:
            raise NoseError(f"--detector {path}: OpenCV cannot load this YuNet file") from None

    def __call__(self, image: np.ndarray) -> Detections:
        """Return the faces in a BGR image, at the first input size that finds any. There may be none."""
        for side in self._INPUT_SIDES:
            faces = self._detect_at(image, side)
            if faces is not None:
                return faces
        return Detections(np.zeros((0, 4)), np.zeros((0, 5, 2)), np.zeros(0))

    def _detect_at(self, image: np.ndarray, side: int) -> Detections | None:
        """Detect faces with the image fitted into a square of this side. Return None if there is no face.

        The boxes and landmarks are in the original image's pixels.
        """
        original = Size.of(image)
        width = max(1, round(original.width * side / max(original)))
        height = max(1, round(original.height * side / max(original)))
        fitted = Size(width, height)
        square = np.zeros((side, side, 3), np.uint8)
        square[:height, :width] = resize(image, fitted)

        self.network.setInputSize((side, side))
        _, rows = self.network.detect(square)
        if rows is None:
            return None
        # A row holds seven (x, y) pairs and a confidence: the box's corner and size, then five landmarks.
        points = rows[:, :14].reshape(-1, 7, 2) * np.divide(original, fitted)
        top_left = points[:, 0]
        bottom_right = top_left + points[:, 1]
        boxes = np.hstack([top_left, bottom_right])
        return Detections(boxes, landmarks=points[:, 2:], confidences=rows[:, 14])


class _InsightFaceDetector:
    """The detector of an insightface pack, or a file that insightface can load."""

    # At the usual size, which comes first, it misses a face that fills the picture.
    _INPUT_SIDES = (640, 160)

    def __init__(self, name: str, threshold: float) -> None:
        """Load the detector in an ONNX file or a pack (a set of insightface's models), given by path or name.

        A pack is downloaded if need be. `threshold` is the least confidence that counts as a face.
        """
        with require_extra("insightface"):
            from insightface import app, model_zoo
        path = Path(name)
        if not path.exists():
            logger.info(
                f"Detecting with insightface's {name}, downloaded from github.com unless cached. "
                "Its models are for non-commercial research only; --detector also takes a YuNet file."
            )
        try:
            with redirect_stdout(sys.stderr):
                if path.is_file():
                    self.model = model_zoo.get_model(name)
                else:
                    pack = path if path.is_dir() else Path(app.face_analysis.ensure_available("models", name))
                    analysis = app.FaceAnalysis(str(_model_folder(pack)), allowed_modules=["detection"])
                    self.model = analysis.det_model
                self.model.prepare(0, det_thresh=threshold)
            if not self.model.use_kps:
                raise ValueError("it gives no landmarks")
        except Exception as error:  # It may come from the download, the zip, the runtime or a bare assert.
            raise NoseError(
                f"--detector {name}: insightface cannot load it ({type(error).__name__}: {error}). "
                "Offline, unzip a pack into ~/.insightface/models/NAME, or pass a YuNet file"
            ) from error

    def __call__(self, image: np.ndarray) -> Detections:
        """Return the faces in a BGR image, at the first input size that finds any. There may be none."""
        for side in self._INPUT_SIDES:
            rows, landmarks = self.model.detect(image, input_size=(side, side))
            if len(rows) > 0:
                break
        # A row holds a box's left, top, right and bottom, and then its confidence.
        return Detections(boxes=rows[:, :4], landmarks=landmarks, confidences=rows[:, 4])


def _model_folder(pack: Path) -> Path:
    """Return the shallowest folder of ONNX files in an unzipped pack of insightface's models.

    That is usually the pack's own folder, but antelopev2's zip nests them one level deeper.
    """
    folders = [file.parent for file in pack.rglob("*.onnx")]
    return min(folders, key=lambda folder: len(folder.parts), default=pack)
