"""Reading and encoding image files."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from ..base.errors import NoseError
from ..base.files import READERS, Encoded, Source
from ..base.sample import Size
from ..primitives.geometry import ALIASES_BELOW
from .decoding import JPEG, Header, decode, decode_jpeg, decode_transparent, decode_values, read_header
from .pixels import TO_UPRIGHT, evident_range, flatten, require_near_range, to_8_bits, turn_upright
from .settings import DEFAULTS, TOP_BITS, ImageSettings

_PIXELS_AT_ONCE = 64_000_000  # decoding takes 6 bytes for each
_JPEG_HALVINGS = 3  # which its decoder can do


def read_image(file: Source, upright: bool, settings: ImageSettings = DEFAULTS) -> np.ndarray:
    """H×W×3 uint8 RGB: the pixels as stored or, if `upright`, turned as the file's EXIF data asks."""
    image, orientation = read_stored(file, settings)
    return turn_upright(image, orientation) if upright else image


def read_stored(file: Source, settings: ImageSettings = DEFAULTS) -> tuple[np.ndarray, int]:
    """The pixels as stored, and their EXIF orientation."""
    data = file.read()
    header = read_header(file, data)
    if header.has_more_pages and not (settings.first_page or settings.legacy):
        raise NoseError(
            f"{file}: has several pages or frames; save each as a file of its own. "
            "To read only the first of each, train with --set data.first_page=true"
        )
    if header.has_bands(settings) or (header.deep and settings.range != TOP_BITS):
        image = _read_values(file, data, header, settings)
    elif header.transparent and not settings.drop_alpha:
        image = decode_transparent(file, data)
    else:
        image = decode(file, data)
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

    def stored(self, file: Source) -> tuple[np.ndarray, int]:
        """Return the pixels as stored, and their EXIF orientation."""
        return read_stored(file, self.settings)

    def whole(self, file: Source) -> np.ndarray:
        image, orientation = self.stored(file)
        return turn_upright(image, orientation) if self.upright else image

    def shrunk(self, file: Encoded, whole: np.ndarray) -> np.ndarray:
        """What a call gives, for a file that has been decoded."""
        times = halvings(min(Size.of(whole)), self.shorter_side)
        return self(file) if times and file.content.startswith(JPEG) else halved(whole, times)


def halvings(side: int, least: int) -> int:
    """How often a side can be halved and keep this length. Never, if that is 0."""
    return max((side // least).bit_length() - 1, 0) if least else 0


def halved(image: np.ndarray, times: int) -> np.ndarray:
    return resize(image, Size(*(-(-side >> times) for side in Size.of(image)))) if times else image


def scaled_to_8_bits(values: np.ndarray, settings: ImageSettings, fix: str) -> np.ndarray:
    """Scale high-bit-depth values by the run's range or, without one, by the range they evidently use."""
    if not isinstance(settings.range, tuple):
        return to_8_bits(values, evident_range(values, fix))
    if not (settings.clip or settings.legacy):
        require_near_range(values, settings.range)
    return to_8_bits(values, settings.range)


def _read_values(file: Source, data: bytes, header: Header, settings: ImageSettings) -> np.ndarray:
    image, alpha = decode_values(file, data, header, settings)
    if header.deep:
        fix = "no training image was as deep, so save it in 8 bits, or train with data.range set"
        try:
            image = scaled_to_8_bits(image, settings, fix)
        except NoseError as error:
            raise NoseError(f"{file}: {error}") from None
    if alpha is not None and not settings.drop_alpha:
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
    return upright_size(header.size, header.orientation) if upright else header.size


def upright_size(stored: Size, orientation: int) -> Size:
    swap, *_ = TO_UPRIGHT.get(orientation, (0, 0, 0))
    return Size(stored.height, stored.width) if swap else stored


def readers_for(files: Sequence[Source]) -> int:
    """How many threads may decode these in full at once, going by a few of them."""
    largest = 1
    for row in range(0, len(files), 1 + len(files) // 16):
        with suppress(NoseError):  # it is named when it is decoded
            largest = max(largest, math.prod(read_size(files[row], upright=False)))
    return min(max(_PIXELS_AT_ONCE // largest, 1), READERS)


def points_as_stored(points: np.ndarray, upright: Size, orientation: int) -> np.ndarray:
    """Where these (x, y) of the upright picture are among the stored pixels."""
    swap, reverse_rows, reverse_columns = TO_UPRIGHT.get(orientation, (0, 0, 0))
    points = np.where((reverse_columns, reverse_rows), np.subtract(upright, points), points)
    return points[..., ::-1] if swap else points


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    shrinks_much = size.width < ALIASES_BELOW * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks_much else cv2.INTER_LINEAR)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
