"""Reading and encoding image files."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..base.errors import NoseError
from ..base.files import READERS, Encoded, File, Source, list_files
from ..base.sample import Size
from ..primitives.geometry import ALIASES_BELOW
from .decoding import JPEG, Header, decode, decode_deep, decode_jpeg, decode_transparent, read_header
from .pixels import evident_range, flatten, to_8_bits
from .settings import DEFAULTS, TOP_BITS, ImageSettings

# HEIC cannot be decoded, but is listed so that it is reported and not passed over.
IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".mpo", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"),
}
_PIXELS_AT_ONCE = 64_000_000  # decoding takes 6 bytes for each
_JPEG_HALVINGS = 3  # which its decoder can do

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


def is_image(file: File) -> bool:
    return file.place.suffix.lower() in IMAGE_SUFFIXES


def images_in(path: Path) -> list[File]:
    """The image at `path`, or those in that folder or zip."""
    if files := list(filter(is_image, list_files(path))):
        return files
    raise NoseError(f"{path}: is not an image, and holds none")


def read_image(file: Source, upright: bool, settings: ImageSettings = DEFAULTS) -> np.ndarray:
    """H×W×3 uint8 RGB: the pixels as stored or, if `upright`, turned as the file's EXIF data asks."""
    image, orientation = read_stored(file, settings)
    return turn_upright(image, orientation) if upright else image


def read_stored(file: Source, settings: ImageSettings = DEFAULTS) -> tuple[np.ndarray, int]:
    """The pixels as stored, and their EXIF orientation."""
    data = file.read()
    header = read_header(file, data)
    shows_alpha = header.transparent and not settings.drop_alpha
    if header.deep and settings.range != TOP_BITS:
        image = _read_deep(file, data, header, settings, shows_alpha)
    else:
        image = decode_transparent(file, data) if shows_alpha else decode(file, data)
    return np.ascontiguousarray(image), header.orientation


@dataclass(frozen=True)
class Reader:
    """How a set's files become its images."""

    upright: bool
    settings: ImageSettings
    shorter_side: int = 0  # unless 0, an image is halved for as long as it keeps this

    def __call__(self, file: Source) -> np.ndarray:
        if not self.shorter_side:
            return self.whole(file)
        encoded = Encoded(str(file), file.read())
        times = halvings(min(read_header(file, encoded.content).size), self.shorter_side)
        return read_halved(encoded, self.upright, self.settings, times)

    def whole(self, file: Source) -> np.ndarray:
        return read_image(file, self.upright, self.settings)

    def shrunk(self, file: Encoded, whole: np.ndarray) -> np.ndarray:
        """What a call gives, for a file that has been decoded."""
        times = halvings(min(Size.of(whole)), self.shorter_side)
        return self(file) if times and file.content.startswith(JPEG) else halved(whole, times)


def halvings(side: int, least: int) -> int:
    """How often a side can be halved and keep this length. Never, if that is 0."""
    return max((side // least).bit_length() - 1, 0) if least else 0


def halved(image: np.ndarray, times: int) -> np.ndarray:
    return resize(image, Size(*(-(-side >> times) for side in Size.of(image)))) if times else image


def _read_deep(
    file: Source, data: bytes, header: Header, settings: ImageSettings, shows_alpha: bool
) -> np.ndarray:
    colours, alpha = decode_deep(file, data, header)
    fix = "no training image was as deep, so save it in 8 bits, or train with data.range set"
    try:
        span = settings.range if isinstance(settings.range, tuple) else evident_range(colours, fix)
        image = to_8_bits(colours, span)
    except NoseError as error:
        raise NoseError(f"{file}: {error}") from None
    if shows_alpha and alpha is not None:
        image = flatten(image, alpha)
    return image if image.shape[2] == 3 else image.repeat(3, axis=2)


def read_halved(file: Encoded, upright: bool, settings: ImageSettings, times: int) -> np.ndarray:
    """For a file whose header has passed before. A JPEG's is needed only to turn it."""
    if not file.content.startswith(JPEG):
        return halved(read_image(file, upright, settings), times)
    image = halved(
        decode_jpeg(file, file.content, min(times, _JPEG_HALVINGS)), max(times - _JPEG_HALVINGS, 0)
    )
    return turn_upright(image, read_header(file, file.content).orientation) if upright else image


def read_size(file: Source, upright: bool) -> Size:
    header = read_header(file, file.read())
    swap, *_ = _TO_UPRIGHT.get(header.orientation if upright else 1, (0, 0, 0))
    return Size(*reversed(header.size)) if swap else header.size


def readers_for(files: Sequence[Source]) -> int:
    """How many threads may decode these in full at once, going by a few of them."""
    largest = 1
    for row in range(0, len(files), 1 + len(files) // 16):
        with suppress(NoseError):  # it is named when it is decoded
            largest = max(largest, math.prod(read_size(files[row], upright=False)))
    return min(max(_PIXELS_AT_ONCE // largest, 1), READERS)


def turn_upright(image: np.ndarray, orientation: int) -> np.ndarray:
    swap, reverse_rows, reverse_columns = _TO_UPRIGHT.get(orientation, (0, 0, 0))
    image = image.swapaxes(0, 1) if swap else image
    return np.ascontiguousarray(image[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1])


def points_as_stored(points: np.ndarray, upright: Size, orientation: int) -> np.ndarray:
    """Where these (x, y) of the upright picture are among the stored pixels."""
    swap, reverse_rows, reverse_columns = _TO_UPRIGHT.get(orientation, (0, 0, 0))
    points = np.where((reverse_columns, reverse_rows), np.subtract(upright, points), points)
    return points[..., ::-1] if swap else points


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    shrinks_much = size.width < ALIASES_BELOW * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks_much else cv2.INTER_LINEAR)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
