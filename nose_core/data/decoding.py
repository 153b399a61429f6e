"""What an image file's header says, and its pixels as they are stored."""

import io
import re
import struct
import threading
import warnings
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from ..base.errors import NoseError
from ..base.files import Source
from ..base.sample import Size
from .pixels import flatten, to_8_bits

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
    white_is_zero: bool = False


def decode(file: Source, data: bytes, flags: int = _AS_STORED) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise _damaged(file)
    return image


def decode_jpeg(file: Source, data: bytes, halvings: int) -> np.ndarray:
    """Halved up to three times, which is much less work than the whole would be."""
    scales = 0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8
    return decode(file, data, scales[halvings] | _AS_STORED)  # which keeps the colours


def decode_deep(file: Source, data: bytes, header: Header) -> tuple[np.ndarray, np.ndarray | None]:
    """H×W×1 or H×W×3 values as stored, and any alpha channel in 8 bits."""
    image = np.atleast_3d(decode(file, data, cv2.IMREAD_UNCHANGED))
    colours, full = image[..., 2::-1], 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    alpha = to_8_bits(image[..., 3], (0, full)) if header.transparent and image.shape[2] == 4 else None
    return full - colours if header.white_is_zero else colours, alpha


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
    """Pillow reads the header alone, and finds the orientation in formats where OpenCV does not."""
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            header = _tiff_header(file, data) if data.startswith((b"II", b"MM")) else _other_header(data)
    except Image.DecompressionBombError:
        raise _too_large(file) from None
    except NoseError:
        raise
    except (OSError, SyntaxError, ValueError, LookupError, TypeError, OverflowError, struct.error):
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
        orientation = _orientation(picture.info["exif"]) if "exif" in picture.info else 1
        return Header(Size(*picture.size), orientation, deep, picture.has_transparency_data)


def _tiff_header(file: Source, data: bytes) -> Header:
    """From its tags, as Pillow will not open most kinds of float TIFF. Decoding turns it upright."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if data[2] == 43 else 8])
    stream, tag = io.BytesIO(data), ExifTags.Base
    stream.seek(tags.next or 0)
    tags.load(stream)
    bits, kind = tags.get(tag.BitsPerSample, [1])[0], tags.get(tag.SampleFormat, [1])[0]
    channels, deep = tags.get(tag.SamplesPerPixel, 1), bits > 8 or kind != 1
    in_planes = channels > 1 and tags.get(tag.PlanarConfiguration) == 2
    if deep and (in_planes or channels not in (1, 3, 4) or (bits, kind) == (16, 3)):  # OpenCV garbles some
        layout = f"{channels} channel(s) of {bits} bits" + (", in planes," if in_planes else "")
        raise NoseError(
            f"{file}: a TIFF of {layout} cannot be read; "
            "save it with 1, 3 or 4 interleaved channels of whole numbers or 32-bit floats"
        )
    photometric = tags.get(tag.PhotometricInterpretation)
    size = Size(int(tags[tag.ImageWidth]), int(tags[tag.ImageLength]))
    return Header(
        Size(*reversed(size)) if tags.get(tag.Orientation, 1) > 4 else size,
        deep=deep,
        # An extra sample of 0 is some other band, such as infrared. OpenCV marks its alpha with none.
        transparent=any(tags.get(tag.ExtraSamples, [(photometric, channels) == (2, 4)])),
        white_is_zero=photometric == 0,
    )


def _orientation(exif_data: bytes) -> int:
    exif = Image.Exif()
    try:
        exif.load(exif_data)
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):  # viewers show such a picture as it is stored
        return 1
    return orientation if isinstance(orientation, int) and 1 < orientation < 9 else 1


def _too_large(file: Source) -> NoseError:
    return NoseError(f"{file}: over the limit of {MAX_PIXELS // 10**6} million pixels")


def _damaged(file: Source) -> NoseError:
    return NoseError(f"{file}: unreadable image: it is damaged or cut short")
