"""Turning photographs into the aligned crops that recognisers take."""

from pathlib import Path

import cv2
import numpy as np

from nose_core.base.console import logger, track
from nose_core.base.errors import NoseError, collect_problems, join_first_few, raise_problems
from nose_core.base.files import File, list_files, refuse_overwriting, write_atomically
from nose_core.data.image_files import image_files
from nose_core.data.images import encode_image, read_image
from nose_core.data.ranges import with_range
from nose_core.data.settings import DEFAULTS

from .detectors import Detections, Detector, open_detector
from .recipe import FACE_SIZE

# Where InsightFace puts the eyes, the nose and the corners of the mouth.
TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)
_NO_FACE_FILE = "no-face.txt"
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_WRITABLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def align(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return the 112×112 crop, rotated, scaled and shifted so that five landmarks best fit the template.

    `landmarks` is the 5×2 (x, y) of the eyes, the nose and the mouth's corners in the image. `TEMPLATE` holds
    where those belong in the crop.
    """
    # With points as complex numbers, such a transform is `factor * point + shift`: a linear fit.
    to_complex = np.array([1, 1j])
    source = landmarks @ to_complex
    target = TEMPLATE @ to_complex
    design_matrix = np.column_stack([source, np.ones(len(TEMPLATE))])
    factor, shift = np.linalg.lstsq(design_matrix, target)[0]
    matrix = np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
    return cv2.warpAffine(image, matrix, (FACE_SIZE, FACE_SIZE))


def align_main_face(image: np.ndarray, detector: Detector) -> tuple[np.ndarray | None, int]:
    """Return the aligned crop of an RGB image's main face, or None, and the number of faces in the image."""
    upright, faces = _detect_in_best_rotation(image, detector)
    if len(faces.boxes) == 0:
        return None, 0
    main = _largest_central_box(faces.boxes, upright)
    return align(upright, faces.landmarks[main]), len(faces.boxes)


def _detect_in_best_rotation(image: np.ndarray, detector: Detector) -> tuple[np.ndarray, Detections]:
    """Return the quarter turn of the image in which the detector is most confident, and the faces in it.

    A detector also finds a sideways or upside-down face, but with an upright one's landmarks and less
    confidence.
    """

    def detect(quarter_turns: int) -> tuple[np.ndarray, Detections]:
        """Return the RGB image rotated by this many quarter turns, and the faces detected in it."""
        rotated = np.ascontiguousarray(np.rot90(image, quarter_turns))
        return rotated, detector(cv2.cvtColor(rotated, cv2.COLOR_RGB2BGR))

    def confidence(attempt: tuple[np.ndarray, Detections]) -> float:
        """Return the confidence of the surest face found in one rotated image, or 0 if there is none."""
        _, faces = attempt
        return faces.confidences.max(initial=0)

    return max(map(detect, range(4)), key=confidence)


def _largest_central_box(boxes: np.ndarray, image: np.ndarray) -> int:
    """Return the index of the largest and most central box, by insightface's ranking.

    `boxes` is N×4: left, top, right and bottom, in the image's pixels.
    """
    height, width = image.shape[:2]
    top_left = boxes[:, :2]
    bottom_right = boxes[:, 2:]
    areas = (bottom_right - top_left).prod(axis=1)
    offsets_from_centre = (top_left + bottom_right - (width, height)) / 2
    scores = areas - 2 * (offsets_from_centre**2).sum(axis=1)
    return int(scores.argmax())


def align_folder(photos: Path, out: Path, detector_name: str, threshold: float) -> None:
    """Write an aligned crop of the main face of each photograph under `photos` into the folder `out`.

    Names and folders are kept and text files are copied, so that a list of face pairs stays valid.
    `threshold` is the least confidence at which the detector's find counts as a face.
    """
    files = list_files(photos)
    images = image_files(files)
    if not images:
        raise NoseError(f"{photos}: is not an image, and holds none")
    refuse_overwriting(out)
    detector = open_detector(detector_name, threshold)
    settings = with_range(DEFAULTS, images)
    text_files = [file for file in files if _is_text_file(file)]
    writer = _MirrorWriter(photos, out)

    face_counts: list[tuple[File, int]] = []
    problems: list[str] = []
    for file in track([*images, *text_files], "aligning"):
        with collect_problems(problems):
            if _is_text_file(file):
                writer.write(file, file.read())
                continue
            image = read_image(file, upright=True, settings=settings)
            face, count = align_main_face(image, detector)
            if face is not None:
                writer.write_image(file, face)
            face_counts.append((file, count))

    _report(face_counts, len(images), out)
    raise_problems(problems)


def _is_text_file(file: File) -> bool:
    return file.full_path.suffix.lower() in _TEXT_SUFFIXES


class _MirrorWriter:
    """A writer that gives each result the path under `out` that its source has under `root`."""

    def __init__(self, root: Path, out: Path) -> None:
        self.root = root
        self.out = out

    def write(self, source: File, content: bytes, extra_suffix: str = "") -> None:
        """Write `content` at the path under `out` that `source` has under `root`, plus `extra_suffix`.

        Refuse to overwrite a file, or to write outside `out`.
        """
        root_is_the_file = source.full_path == self.root
        relative = Path(self.root.name) if root_is_the_file else source.full_path.relative_to(self.root)
        target = self.out / f"{relative}{extra_suffix}"
        if ".." in relative.parts or target.exists():
            raise NoseError(f"{source}: its name leads out of {self.out}, or to a file that is there already")
        write_atomically(target, content)

    def write_image(self, source: File, image: np.ndarray) -> None:
        """Write the image in its source's format, or as a PNG if that format cannot be written."""
        suffix = source.full_path.suffix.lower()
        if suffix in _WRITABLE_SUFFIXES:
            self.write(source, encode_image(image, suffix))
        else:
            self.write(source, encode_image(image, ".png"), extra_suffix=".png")


def _report(face_counts: list[tuple[File, int]], num_images: int, out: Path) -> None:
    """Log how many images were aligned, and write the names of those without a face to a file in `out`.

    `face_counts` has each image that could be read, with the number of faces found in it.
    """
    missed = [str(file) for file, count in face_counts if count == 0]
    crowded = [str(file) for file, count in face_counts if count > 1]
    num_aligned = len(face_counts) - len(missed)
    logger.info(f"Aligned {num_aligned:,} of {num_images:,} image(s) into {out}.")
    if crowded:
        logger.info(f"Took the largest and most central of several faces in {join_first_few(crowded)}.")
    if missed:
        listing = out / _NO_FACE_FILE
        write_atomically(listing, "".join(f"{name}\n" for name in missed))
        logger.info(
            f"warning: no face in {join_first_few(missed)}; {listing} lists all. Try a lower --threshold"
        )
