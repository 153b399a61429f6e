"""Reading and encoding image files."""

import io
import re
import struct
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from .data.pixels import Extent, evident_range, flatten, range_of, to_8_bits
from .data.settings import DEFAULTS, TOP_BITS, ImageSettings
from .errors import NoseError
from .files import File, list_files, read_ahead
from .primitives import ALIASES_BELOW
from .sample import Size

# HEIC cannot be decoded, but is listed so that it is reported and not passed over.
IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".mpo", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"),
}
MAX_PIXELS = 150_000_000
_SAMPLED_FOR_THE_RANGE = 2_000
_JPEG = b"\xff\xd8"
_NETPBM_MAXIMUM = re.compile(rb"P[2356](?:(?:\s|#.*)++(\d{1,9})){3}")

S = TypeVar("S", bound=ImageSettings)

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


Source = File | Encoded


class _Header(NamedTuple):
    size: Size
    orientation: int = 1
    deep: bool = False  # over 8 bits, or signed
    transparent: bool = False
    white_is_zero: bool = False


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
    header = _read_header(file, data)
    shows_alpha = header.transparent and not settings.drop_alpha
    if header.deep and settings.range != TOP_BITS:
        colours, alpha = _decode_deep(file, data, header)
        try:
            fix = "no training image was as deep, so save it in 8 bits, or train with data.range set"
            image = to_8_bits(
                colours, settings.range if isinstance(settings.range, tuple) else evident_range(colours, fix)
            )
        except NoseError as error:
            raise NoseError(f"{file}: {error}") from None
        image = flatten(image, alpha) if shows_alpha and alpha is not None else image
        image = image if image.shape[2] == 3 else image.repeat(3, axis=2)
    else:
        image = _decode_transparent(file, data) if shows_alpha else _decode(file, data)
    return np.ascontiguousarray(image), header.orientation


def read_again(file: Encoded, upright: bool, settings: ImageSettings) -> np.ndarray:
    """`read_image` for a file that has passed it before. A JPEG's header is needed only to turn it."""
    if file.content.startswith(_JPEG) and not upright:
        return _decode(file, file.content)
    return read_image(file, upright, settings)


def read_size(file: Source, upright: bool) -> Size:
    header = _read_header(file, file.read())
    swap, *_ = _TO_UPRIGHT.get(header.orientation if upright else 1, (0, 0, 0))
    return Size(*reversed(header.size)) if swap else header.size


def with_range(settings: S, files: Sequence[Source]) -> S:
    """The settings, with one range for all the deep images among these: brightness may be the label."""

    def measure(file: Source) -> tuple[Source, bool, Extent | None] | None:
        try:
            data = file.read()
            if data.startswith(_JPEG) or not (header := _read_header(file, data)).deep:
                return None
            colours, _ = _decode_deep(file, data, header)
        except NoseError:  # it is named when the set is checked
            return None
        return file, colours.dtype.kind == "f", Extent.of(colours)

    if settings.range is not None:
        return settings
    rows = np.linspace(0, len(files) - 1, min(len(files), _SAMPLED_FOR_THE_RANGE), dtype=int)
    deep = list(filter(None, read_ahead(measure, (files[row] for row in rows.tolist()))))
    examples = {is_float: file for file, is_float, _ in deep}
    if len(examples) > 1:
        raise NoseError(
            f"{examples[True]} holds floats and {examples[False]} whole numbers, which one range "
            "may not suit; save them alike, or set data.range"
        )
    extents = [extent for *_, extent in deep if extent]
    return settings.model_copy(update={"range": range_of(extents)}) if extents else settings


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


def _decode(
    file: Source, data: bytes, flags: int = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise _damaged(file)
    return image


def _decode_deep(file: Source, data: bytes, header: _Header) -> tuple[np.ndarray, np.ndarray | None]:
    """H×W×1 or H×W×3 values as stored, and any alpha channel in 8 bits."""
    image = np.atleast_3d(_decode(file, data, cv2.IMREAD_UNCHANGED))
    colours, full = image[..., 2::-1], 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    alpha = to_8_bits(image[..., 3], (0, full)) if header.transparent and image.shape[2] == 4 else None
    return full - colours if header.white_is_zero else colours, alpha


def _decode_transparent(file: Source, data: bytes) -> np.ndarray:
    """By Pillow, since OpenCV loses the transparency of some grey images and darkens that of TIFFs."""
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(data))
        image = np.array(picture.convert("RGBA"))
    except (OSError, SyntaxError, ValueError, EOFError):
        raise _damaged(file) from None
    return flatten(image[..., :3], image[..., 3])


def _read_header(file: Source, data: bytes) -> _Header:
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


def _other_header(data: bytes) -> _Header:
    with Image.open(io.BytesIO(data)) as picture:
        netpbm = _NETPBM_MAXIMUM.match(data[:4096])
        deep = data[24] == 16 if picture.format == "PNG" else bool(netpbm and int(netpbm[1]) > 255)
        orientation = _orientation(picture.info.get("exif", b""))
        return _Header(Size(*picture.size), orientation, deep, picture.has_transparency_data)


def _tiff_header(file: Source, data: bytes) -> _Header:
    """From its tags, as Pillow will not open most kinds of float TIFF. Decoding turns it upright."""
    tags, stream, tag = (
        TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if data[2] == 43 else 8]),
        io.BytesIO(data),
        ExifTags.Base,
    )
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
    return _Header(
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
    return orientation if orientation in _TO_UPRIGHT else 1


def _too_large(file: Source) -> NoseError:
    return NoseError(f"{file}: over the limit of {MAX_PIXELS // 10**6} million pixels")


def _damaged(file: Source) -> NoseError:
    return NoseError(f"{file}: unreadable image: it is damaged or cut short")
