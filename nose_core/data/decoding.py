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
from .pixels import flatten, to_8_bits
from .settings import ImageSettings
from .tiff import TiffLayout, decode_bands, is_tiff, read_layout

MAX_PIXELS = 150_000_000
JPEG = b"\xff\xd8"  # how one starts
_AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
_NETPBM_MAXIMUM = re.compile(rb"P[2356](?:(?:\s|#.*)++(\d{1,9})){3}")

# Threads that overlap in `catch_warnings` restore each other's filters, and leave all warnings silenced.
_WARNING_FILTERS = threading.Lock()


class Header(NamedTuple):
    size: Size
    orientation: int = 1
    deep: bool = False  # over 8 bits, or signed
    transparent: bool = False
    has_more_pages: bool = False  # or frames
    tiff: TiffLayout | None = None

    def has_bands(self, settings: ImageSettings) -> bool:
        """Return whether it is a TIFF that must be read band by band."""
        if not self.tiff:
            return False
        if settings.legacy:  # such a run used OpenCV for every TIFF that it accepted
            return self.deep and not self.tiff.is_interleaved
        return self.tiff.has_bands


def decode(file: Source, data: bytes, flags: int = _AS_STORED) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise _damaged(file)
    return image


def decode_jpeg(file: Source, data: bytes, halvings: int) -> np.ndarray:
    """Halved up to three times, which is much less work than the whole would be."""
    scales = 0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8
    return decode(file, data, scales[halvings] | _AS_STORED)  # which keeps the colours


def decode_values(
    file: Source, data: bytes, header: Header, settings: ImageSettings
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return H×W×1 or H×W×3 values as they are stored, and any alpha channel in 8 bits."""
    if header.has_bands(settings):
        return decode_bands(file, data, settings)
    image = np.atleast_3d(decode(file, data, cv2.IMREAD_UNCHANGED))
    colours, full = image[..., 2::-1], 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    alpha = to_8_bits(image[..., 3], (0, full)) if header.transparent and image.shape[2] == 4 else None
    return full - colours if header.tiff and header.tiff.white_is_zero else colours, alpha


def decode_transparent(file: Source, data: bytes) -> np.ndarray:
    """By Pillow, since OpenCV loses the transparency of some grey images and darkens that of TIFFs."""
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(data))
        image = np.array(picture.convert("RGBA"))
    except (OSError, SyntaxError, ValueError, EOFError):
        raise _damaged(file) from None
    return flatten(image[..., :3], image[..., 3])


def read_header(file: Source, data: bytes) -> Header:
    """Read the header alone. Pillow finds the orientation in formats where OpenCV does not."""
    refuse_undecodable(str(file))
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            header = _tiff_header(file, data) if is_tiff(data) else _other_header(data)
    except Image.DecompressionBombError:
        raise _too_large(file) from None
    except NoseError:
        raise
    except (OSError, SyntaxError, ValueError, LookupError, TypeError, OverflowError, EOFError, struct.error):
        raise NoseError(
            f"{file}: unreadable image: it is empty, damaged or in a format that cannot be decoded"
        ) from None
    if header.size.width * header.size.height > MAX_PIXELS:
        raise _too_large(file)
    return header


def _other_header(data: bytes) -> Header:
    with Image.open(io.BytesIO(data)) as picture:
        netpbm = _NETPBM_MAXIMUM.match(data[:4096])
        deep = data[24] == 16 if picture.format == "PNG" else bool(netpbm and int(netpbm[1]) > 255)
        # A phone's JPEG may hold a depth map or a preview, which is no frame.
        is_animated = picture.format != "MPO" and getattr(picture, "is_animated", False)
        return Header(
            Size(*picture.size), exif_orientation(picture), deep, picture.has_transparency_data, is_animated
        )


def _tiff_header(file: Source, data: bytes) -> Header:
    """Read a TIFF's header. Report no rotation, since decoding already turns a TIFF upright."""
    layout = read_layout(file, data)
    return Header(layout.size, 1, layout.deep, layout.transparent, layout.has_more_pages, layout)


def exif_orientation(picture: Image.Image) -> int:
    """Return EXIF's number for how the picture is to be turned, which is 1 for not at all."""
    if "exif" not in picture.info:
        return 1
    exif = Image.Exif()
    try:
        exif.load(picture.info["exif"])
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):  # viewers show such a picture as it is stored
        return 1
    return orientation if isinstance(orientation, int) and 1 < orientation < 9 else 1


def _too_large(file: Source) -> NoseError:
    return NoseError(f"{file}: over the limit of {MAX_PIXELS // 10**6} million pixels")


def _damaged(file: Source) -> NoseError:
    return NoseError(f"{file}: unreadable image: it is damaged or cut short")
