"""From photographs to the aligned crops that recognisers take."""

from pathlib import Path

import cv2
import numpy as np

from nose_core.base.console import logger, track
from nose_core.base.errors import NoseError, noting, raise_problems, some_of
from nose_core.base.files import File, list_files, refuse_overwriting, write_atomically
from nose_core.data.image_files import image_files
from nose_core.data.images import encode_image, read_image
from nose_core.data.ranges import with_range
from nose_core.data.settings import DEFAULTS

from .detectors import Detector, open_detector
from .recipe import SIDE

# Where InsightFace puts the eyes, the nose and the corners of the mouth.
TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)
MISSED = "no-face.txt"
_LISTS, _WRITABLE = (".txt", ".csv", ".tsv"), (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def align(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Turn, scale and shift five landmarks as near as they go to the template."""
    found, wanted = (points @ np.array([1, 1j]) for points in (landmarks, TEMPLATE))
    (turn, shift), *_ = np.linalg.lstsq(np.column_stack([found, np.ones(5)]), wanted)
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    return cv2.warpAffine(image, matrix, (SIDE, SIDE))


def main_face(image: np.ndarray, detector: Detector) -> tuple[np.ndarray | None, int]:
    """The largest and most central face, by insightface's ranking, aligned; and how many there were.

    A detector also finds a sideways or upside-down face, but with an upright one's landmarks and less
    confidence. So it sees all four quarter turns, and the one that it is surest of counts.
    """
    turns = (np.ascontiguousarray(np.rot90(image, quarters)) for quarters in range(4))
    image, (boxes, landmarks, _) = max(
        ((turned, detector(cv2.cvtColor(turned, cv2.COLOR_RGB2BGR))) for turned in turns),
        key=lambda seen: seen[1].confidences.max(initial=0),
    )
    if not len(boxes):
        return None, 0
    off_centre = (boxes[:, :2] + boxes[:, 2:] - image.shape[1::-1]) / 2
    best = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) - 2 * (off_centre**2).sum(axis=1)).argmax()
    return align(image, landmarks[best]), len(boxes)


def align_folder(photos: Path, out: Path, detector_name: str, threshold: float) -> None:
    """Keeps names and folders, and copies text files, so that a list of pairs still holds."""
    files = list_files(photos)
    images = image_files(files)
    if not images:
        raise NoseError(f"{photos}: is not an image, and holds none")
    refuse_overwriting(out)
    detector, settings = open_detector(detector_name, threshold), with_range(DEFAULTS, images)

    def write(file: File, content: bytes, suffix: str = "") -> None:
        name = file.place.relative_to(photos) if file.place != photos else Path(photos.name)
        if ".." in name.parts or (target := out / f"{name}{suffix}").exists():
            raise NoseError(f"{file}: its name leads out of {out}, or to a file that is there already")
        write_atomically(target, content)

    aligned, missed, crowded, problems = 0, [], [], list[str]()
    lists = [file for file in files if file.place.suffix.lower() in _LISTS]
    for file in track([*images, *lists], "aligning"):
        with noting(problems):
            if file.place.suffix.lower() in _LISTS:
                write(file, file.read())
                continue
            face, count = main_face(read_image(file, True, settings), detector)
            if face is None:
                missed.append(str(file))
            elif (suffix := file.place.suffix.lower()) in _WRITABLE:
                write(file, encode_image(face, suffix))
            else:
                write(file, encode_image(face, ".png"), ".png")
            aligned += count > 0
            crowded += [str(file)] * (count > 1)

    logger.info(f"Aligned {aligned:,} of {len(images):,} image(s) into {out}.")
    if crowded:
        logger.info(f"Took the largest and most central of several faces in {some_of(crowded)}.")
    if missed:
        write_atomically(out / MISSED, "".join(f"{name}\n" for name in missed))
        logger.info(
            f"warning: no face in {some_of(missed)}; {out / MISSED} lists all. Try a lower --threshold"
        )
    raise_problems(problems)
