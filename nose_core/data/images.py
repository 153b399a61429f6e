"""Reading and encoding image files."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from ..base.errors import NoseError
from ..base.files import READER_THREADS, Encoded, Source
from ..base.sample import Size
from ..primitives.geometry import ALIASES_BELOW
from .decoding import (
    JPEG_SIGNATURE,
    MAX_JPEG_HALVINGS,
    Header,
    decode,
    decode_jpeg,
    decode_transparent,
    decode_values,
    read_header,
)
from .pixels import (
    composite_on_background,
    evident_range,
    require_near_range,
    to_8_bits,
    turn_upright,
    upright_steps,
)
from .settings import DEFAULTS, TOP_BITS, ImageSettings

_MAX_PIXELS_AT_ONCE = 64_000_000  # decoding takes 6 bytes for each
_MAX_SIZES_SAMPLED = 16


@dataclass(frozen=True)
class Reader:
    """A way to turn a dataset's files into H×W×3 uint8 RGB images."""

    upright: bool  # turn each image as its EXIF data asks
    settings: ImageSettings
    shorter_side: int = 0  # unless 0, an image is halved for as long as its shorter side stays this long

    def __call__(self, file: Source) -> np.ndarray:
        """Read a file as H×W×3 uint8 RGB, halved while its shorter side stays at least `shorter_side`."""
        if not self.shorter_side:
            return self.read_full_size(file)
        encoded = Encoded(str(file), file.read())
        size = read_header(file, encoded.content).size
        times = halvings(min(size), self.shorter_side)
        return read_halved(encoded, upright=self.upright, settings=self.settings, times=times)

    def read_stored(self, file: Source) -> tuple[np.ndarray, int]:
        """Return a file's H×W×3 uint8 RGB pixels, neither turned nor halved, and its EXIF orientation."""
        return read_stored(file, self.settings)

    def read_full_size(self, file: Source) -> np.ndarray:
        """Read a file as H×W×3 uint8 RGB without halving it, turned by its EXIF data if `upright` is set."""
        image, orientation = self.read_stored(file)
        return turn_upright(image, orientation) if self.upright else image

    def shrink(self, file: Encoded, whole: np.ndarray) -> np.ndarray:
        """Return the halved image that reading `file` gives, reusing its full-size pixels, `whole`.

        The image is halved for as long as its shorter side stays at least `shorter_side` long.
        """
        times = halvings(min(Size.of(whole)), self.shorter_side)
        if times and file.content.startswith(JPEG_SIGNATURE):
            return self(file)  # the JPEG decoder's own halving gives other pixels than resizing does
        return halve(whole, times)


def read_image(file: Source, *, upright: bool, settings: ImageSettings = DEFAULTS) -> np.ndarray:
    """Read H×W×3 uint8 RGB: the pixels as stored or, if `upright`, turned as the file's EXIF data asks."""
    image, orientation = read_stored(file, settings)
    return turn_upright(image, orientation) if upright else image


def read_stored(file: Source, settings: ImageSettings = DEFAULTS) -> tuple[np.ndarray, int]:
    """Read an image file as H×W×3 uint8 RGB, without EXIF rotation, and return it with its EXIF orientation.

    `settings` say how to treat high-bit-depth values, transparency and files of several pages.
    """
    data = file.read()
    header = read_header(file, data)
    if header.has_more_pages and not (settings.first_page or settings.legacy):
        raise NoseError(
            f"{file}: has several pages or frames; save each as a file of its own. "
            "To read only the first of each, train with --set data.first_page=true"
        )
    needs_scaling = header.is_high_bit_depth and settings.range != TOP_BITS
    if needs_scaling or header.needs_band_decoder(settings):
        image = _read_from_raw_values(file, data, header, settings)
    elif header.is_transparent and not settings.drop_alpha:
        image = decode_transparent(file, data)
    else:
        image = decode(file, data)
    return np.ascontiguousarray(image), header.orientation


def _read_from_raw_values(file: Source, data: bytes, header: Header, settings: ImageSettings) -> np.ndarray:
    """Decode a file's bytes at their own bit depth, and then convert them to H×W×3 uint8 RGB.

    Unlike the decoder's own conversion, this scales high-bit-depth values by the range in `settings`.
    """
    image, alpha = decode_values(file, data, header, settings)
    if header.is_high_bit_depth:
        fix = "no training image was as deep, so save it in 8 bits, or train with data.range set"
        try:
            image = scale_by_settings(image, settings, fix=fix)
        except NoseError as error:
            raise NoseError(f"{file}: {error}") from None
    if alpha is not None and not settings.drop_alpha:
        image = composite_on_background(image, alpha)
    return image if image.shape[2] == 3 else image.repeat(3, axis=2)


def scale_by_settings(values: np.ndarray, settings: ImageSettings, *, fix: str = "") -> np.ndarray:
    """Scale high-bit-depth pixel values to uint8, with black and white at the ends of `settings.range`.

    Without such a range, the values must plainly be floats from 0 to 1 or full 16-bit ones. If they are not,
    a `NoseError` is raised, which ends with the advice `fix`.
    """
    if not isinstance(settings.range, tuple):
        return to_8_bits(values, evident_range(values, fix))
    if not (settings.clip or settings.legacy):
        require_near_range(values, settings.range)
    return to_8_bits(values, settings.range)


def read_halved(file: Encoded, *, upright: bool, settings: ImageSettings, times: int) -> np.ndarray:
    """Read an image as H×W×3 uint8 RGB with its sides halved `times` times, EXIF-rotated if `upright`.

    The file's header must have been checked before, since a JPEG's is read here only to turn it upright.
    """
    if not file.content.startswith(JPEG_SIGNATURE):
        return halve(read_image(file, upright=upright, settings=settings), times)
    times_in_decoder = min(times, MAX_JPEG_HALVINGS)
    image = decode_jpeg(file, file.content, times_in_decoder)
    image = halve(image, times - times_in_decoder)
    if upright:
        image = turn_upright(image, read_header(file, file.content).orientation)
    return image


def halvings(side: int, least: int) -> int:
    """Return how often `side` can be halved and stay at least `least`. If `least` is 0, return 0."""
    if not least or side < least:
        return 0
    return (side // least).bit_length() - 1


def halve(image: np.ndarray, times: int) -> np.ndarray:
    """Halve an image's sides this many times, rounding up as the JPEG decoder does."""
    if not times:
        return image
    width, height = Size.of(image)
    factor = 2**times
    return resize(image, Size(math.ceil(width / factor), math.ceil(height / factor)))


def read_size(file: Source, *, upright: bool) -> Size:
    """Return an image's size from its header: as stored or, if `upright`, after any EXIF rotation."""
    header = read_header(file, file.read())
    return upright_size(header.size, header.orientation) if upright else header.size


def upright_size(stored: Size, orientation: int) -> Size:
    """Return the size that an image has once it is turned as an EXIF orientation asks."""
    if upright_steps(orientation).swap_axes:
        return Size(stored.height, stored.width)
    return stored


def reader_thread_count(files: Sequence[Source]) -> int:
    """Return how many threads may decode these files in full at once, going by the sizes of a few."""
    step = 1 + len(files) // _MAX_SIZES_SAMPLED
    most_pixels = 1
    for row in range(0, len(files), step):
        with suppress(NoseError):  # the file is named when it is decoded
            width, height = read_size(files[row], upright=False)
            most_pixels = max(most_pixels, width * height)
    threads = max(1, _MAX_PIXELS_AT_ONCE // most_pixels)
    return min(threads, READER_THREADS)


def points_as_stored(points: np.ndarray, upright: Size, orientation: int) -> np.ndarray:
    """Map (x, y) points from an EXIF-rotated picture back to the pixels as the file stores them.

    Args:
        points: …×2 coordinates in the upright picture.
        upright: The width and height of the upright picture.
        orientation: The file's EXIF orientation, from 1 to 8.
    """
    steps = upright_steps(orientation)
    mirrored = np.subtract(upright, points)
    points = np.where((steps.reverse_columns, steps.reverse_rows), mirrored, points)
    return points[..., ::-1] if steps.swap_axes else points


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize bilinearly, or by area where the image shrinks so much that it would alias."""
    would_alias = size.width < ALIASES_BELOW * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if would_alias else cv2.INTER_LINEAR)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """Encode an RGB image in the format that a suffix such as ".png" names."""
    _, encoded = cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    return encoded.tobytes()
