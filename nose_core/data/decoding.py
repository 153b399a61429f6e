"""What an image file's header says, and its pixels as they are stored."""

import io
import re
import struct
import threading
import warnings
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from ..base.errors import NoseError
from ..base.files import Source
from ..base.sample import Size
from .image_files import refuse_undecodable
from .pixels import composite_on_background, full_scale, to_8_bits
from .settings import ImageSettings
from .tiff import TiffLayout, decode_bands, is_tiff, read_layout

MAX_PIXELS = 150_000_000
JPEG_SIGNATURE = b"\xff\xd8"
MAX_JPEG_HALVINGS = 3  # that the decoder can do itself

_RGB_AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
# By the number of halvings. Despite their names, these flags keep the colours beside `_RGB_AS_STORED`.
_JPEG_SCALE_FLAGS = (
    0,
    cv2.IMREAD_REDUCED_GRAYSCALE_2,
    cv2.IMREAD_REDUCED_GRAYSCALE_4,
    cv2.IMREAD_REDUCED_GRAYSCALE_8,
)
_PNG_BIT_DEPTH_OFFSET = 24
# A PGM or PPM header: the width, the height and the maximum value, of which the group keeps the last.
_NETPBM_HEADER = re.compile(rb"P[2356](?:(?:\s|#.*)++(\d{1,9})){3}")
_MAX_NETPBM_HEADER_BYTES = 4096

# Threads that overlap in `catch_warnings` restore each other's filters, and leave all warnings silenced.
_WARNING_FILTERS_LOCK = threading.Lock()


class Header(NamedTuple):
    """What can be known of an image file without decoding its pixels."""

    size: Size
    orientation: int = 1  # EXIF's number
    is_high_bit_depth: bool = False  # over 8 bits, or signed
    is_transparent: bool = False
    has_more_pages: bool = False  # or frames
    tiff: TiffLayout | None = None

    def needs_band_decoder(self, settings: ImageSettings) -> bool:
        """Return whether the file is a TIFF that tifffile must decode, channel by channel, and not OpenCV."""
        if not self.tiff:
            return False
        if settings.legacy:  # such a run used OpenCV for every TIFF that it accepted
            return self.is_high_bit_depth and not self.tiff.is_interleaved
        return self.tiff.needs_band_decoder


def decode(file: Source, data: bytes, flags: int = _RGB_AS_STORED) -> np.ndarray:
    """Decode an image file's bytes with OpenCV: by default to H×W×3 uint8 RGB, with no EXIF rotation.

    `file` only names the image in an error, and `flags` are those of `cv2.imdecode`.
    """
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise _damaged_error(file)
    return image


def decode_jpeg(file: Source, data: bytes, halvings: int) -> np.ndarray:
    """Decode a JPEG's bytes to RGB with its sides halved 0 to 3 times, which is much quicker than in full."""
    return decode(file, data, _JPEG_SCALE_FLAGS[halvings] | _RGB_AS_STORED)


def decode_values(
    file: Source, data: bytes, header: Header, settings: ImageSettings
) -> tuple[np.ndarray, np.ndarray | None]:
    """Decode an image file's bytes, keeping its bit depth.

    Returns:
        The H×W×1 grey or H×W×3 RGB values in their stored dtype, and the H×W uint8 alpha channel or None.
    """
    if header.needs_band_decoder(settings):
        return decode_bands(file, data, settings)
    image = np.atleast_3d(decode(file, data, cv2.IMREAD_UNCHANGED))
    full = full_scale(image.dtype)
    colours = image[..., 2::-1]  # from BGR or BGRA to RGB; grey stays grey
    if header.tiff and header.tiff.white_is_zero:
        colours = full - colours
    if header.is_transparent and image.shape[2] == 4:
        return colours, to_8_bits(image[..., 3], (0, full))
    return colours, None


def decode_transparent(file: Source, data: bytes) -> np.ndarray:
    """Decode an image with transparency, and return it laid on a plain background as H×W×3 uint8 RGB.

    This uses Pillow, since OpenCV loses the transparency of some grey images and darkens that of TIFFs.
    """
    try:
        with _WARNING_FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(data))
        rgba = np.array(picture.convert("RGBA"))
    except (OSError, SyntaxError, ValueError, EOFError):
        raise _damaged_error(file) from None
    return composite_on_background(rgba[..., :3], alpha=rgba[..., 3])


def read_header(file: Source, data: bytes) -> Header:
    """Return an image's size, orientation, depth and so on from its file's bytes, without decoding pixels.

    A file that is unreadable or too large is refused, with an error that names `file`.
    """
    refuse_undecodable(str(file))
    try:
        with _WARNING_FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
            header = _read_tiff_header(file, data) if is_tiff(data) else _read_pillow_header(data)
    except Image.DecompressionBombError:
        raise _too_large_error(file) from None
    except NoseError:
        raise
    except (OSError, SyntaxError, ValueError, LookupError, TypeError, OverflowError, EOFError, struct.error):
        raise NoseError(
            f"{file}: unreadable image: it is empty, damaged or in a format that cannot be decoded"
        ) from None
    if header.size.width * header.size.height > MAX_PIXELS:
        raise _too_large_error(file)
    return header


def _read_pillow_header(data: bytes) -> Header:
    """Read an image file's header with Pillow, which finds the EXIF orientation where OpenCV does not."""
    with Image.open(io.BytesIO(data)) as picture:
        # A phone's JPEG may hold a depth map or a preview, which is no frame.
        is_animated = picture.format != "MPO" and getattr(picture, "is_animated", False)
        return Header(
            size=Size(*picture.size),
            orientation=exif_orientation(picture),
            is_high_bit_depth=_has_over_8_bits(data, picture.format),
            is_transparent=picture.has_transparency_data,
            has_more_pages=is_animated,
        )


def _has_over_8_bits(data: bytes, image_format: str | None) -> bool:
    """Return whether this is a PNG, PGM or PPM file of more than 8 bits for each channel."""
    if image_format == "PNG":
        return data[_PNG_BIT_DEPTH_OFFSET] == 16
    netpbm_header = _NETPBM_HEADER.match(data[:_MAX_NETPBM_HEADER_BYTES])
    return netpbm_header is not None and int(netpbm_header[1]) > 255  # the header's maximum value


def _read_tiff_header(file: Source, data: bytes) -> Header:
    """Return the size, depth and so on that a TIFF's tags give. `file` only names the image in an error."""
    layout = read_layout(file, data)
    return Header(
        size=layout.size,
        orientation=1,  # decoding already turns a TIFF upright
        is_high_bit_depth=layout.is_high_bit_depth,
        is_transparent=layout.is_transparent,
        has_more_pages=layout.has_more_pages,
        tiff=layout,
    )


def exif_orientation(picture: Image.Image) -> int:
    """Return EXIF's number, from 1 to 8, for how the picture is to be turned. 1 means not at all."""
    if "exif" not in picture.info:
        return 1
    exif = Image.Exif()
    try:
        exif.load(picture.info["exif"])
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):  # viewers show such a picture as it is stored
        return 1
    if isinstance(orientation, int) and 2 <= orientation <= 8:
        return orientation
    return 1


def _too_large_error(file: Source) -> NoseError:
    """Return the error for an image file that has too many pixels."""
    return NoseError(f"{file}: over the limit of {MAX_PIXELS // 10**6} million pixels")


def _damaged_error(file: Source) -> NoseError:
    """Return the error for an image file that fails to decode."""
    return NoseError(f"{file}: unreadable image: it is damaged or cut short")
