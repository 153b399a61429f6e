"""Reading and encoding image files."""

import io
import struct
import threading
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from .errors import NoseError
from .files import File, list_files
from .primitives import ALIASES_BELOW
from .sample import Size

# HEIC cannot be decoded, but is listed so that it is reported and not passed over.
IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".mpo", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"),
}
MAX_PIXELS = 150_000_000

# Threads that overlap in `catch_warnings` restore each other's filters, and leave all warnings silenced.
_WARNING_FILTERS = threading.Lock()

# By EXIF orientation: whether to swap the axes, then whether to reverse the rows and the columns.
_TO_UPRIGHT = {
    2: (0, 0, 1),
    3: (0, 1, 1),
    4: (0, 1, 0),
    5: (1, 0, 0),
    6: (1, 0, 1),
    7: (1, 1, 1),
    8: (1, 1, 0),
}


class Encoded(NamedTuple):
    """An image file's content, from inside some other file."""

    name: str
    content: bytes

    def read(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return self.name


def is_image(file: File) -> bool:
    return file.place.suffix.lower() in IMAGE_SUFFIXES


def images_in(path: Path) -> list[File]:
    """The image at `path`, or those in that folder or zip."""
    if files := list(filter(is_image, list_files(path))):
        return files
    raise NoseError(f"{path}: is not an image, and holds none")


def read_image(file: File | Encoded, upright: bool) -> np.ndarray:
    """H×W×3 uint8 RGB: the pixels as stored or, if `upright`, turned as the file's EXIF data asks."""
    image, orientation = read_stored(file)
    return turn_upright(image, orientation) if upright else image


def read_stored(file: File | Encoded) -> tuple[np.ndarray, int]:
    """The pixels as stored, and their EXIF orientation."""
    data = file.read()
    size, orientation = _read_header(file, data)
    if size.width * size.height > MAX_PIXELS:
        raise _too_large(file)
    return _decode(file, data), orientation


def read_again(file: File | Encoded, upright: bool) -> np.ndarray:
    """`read_image` for a file that has passed it before, whose header is needed only to turn it."""
    return read_image(file, upright) if upright else _decode(file, file.read())


def turn_upright(image: np.ndarray, orientation: int) -> np.ndarray:
    swap, reverse_rows, reverse_columns = _TO_UPRIGHT.get(orientation, (0, 0, 0))
    image = image.swapaxes(0, 1) if swap else image
    return np.ascontiguousarray(image[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1])


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    shrinks_much = size.width < ALIASES_BELOW * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks_much else cv2.INTER_LINEAR)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def _decode(file: File | Encoded, data: bytes) -> np.ndarray:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise NoseError(f"{file}: unreadable image: it is damaged or cut short")
    return image


def _read_header(file: File | Encoded, data: bytes) -> tuple[Size, int]:
    """Pillow reads the header alone, and finds the orientation in formats where OpenCV does not."""
    try:
        with (
            _WARNING_FILTERS,
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data)) as header,
        ):
            return Size(*header.size), _orientation(header.info.get("exif", b""))
    except Image.DecompressionBombError:
        raise _too_large(file) from None
    except (OSError, SyntaxError, ValueError):
        raise NoseError(
            f"{file}: unreadable image: it is empty, damaged or in a format that cannot be decoded"
        ) from None


def _orientation(exif_data: bytes) -> int:
    exif = Image.Exif()
    try:
        exif.load(exif_data)
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):  # viewers show such a picture as it is stored
        return 1
    return orientation if orientation in _TO_UPRIGHT else 1


def _too_large(file: File | Encoded) -> NoseError:
    return NoseError(f"{file}: over the limit of {MAX_PIXELS // 10**6} million pixels")
