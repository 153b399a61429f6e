"""TIFF files. Their bands may be measurements and not colours, which other decoders merge or alter."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..base.errors import NoseError
from ..base.files import Source
from ..base.sample import Size
from .pixels import full_scale, to_8_bits, turn_upright
from .settings import ImageSettings

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

# Values of the PhotometricInterpretation tag.
_WHITE_IS_ZERO = 0
_RGB = 2  # the values below it are grey, and those above it are palettes, CMYK and so on
# Values of the ExtraSamples tag.
_PREMULTIPLIED_ALPHA = 1
_STRAIGHT_ALPHA = 2
# Values of other tags.
_UNSIGNED_INTEGERS = 1  # SampleFormat
_SEPARATE_PLANES = 2  # PlanarConfiguration
_REDUCED_IMAGE_OR_MASK = 0b101  # bits of NewSubfileType

_MAX_VALUES = 600_000_000
_MAX_PAGES_INSPECTED = 64  # a pyramid has fewer levels
_NEARLY_OPAQUE = 230
_MIN_OPAQUE_SHARE = 0.25  # of the visible pixels; even thin, smoothed lettering has more


class TiffLayout(NamedTuple):
    """What a TIFF's tags say of its first page."""

    size: Size  # upright
    is_high_bit_depth: bool  # over 8 bits, or signed
    is_transparent: bool
    white_is_zero: bool
    has_more_pages: bool
    needs_band_decoder: bool  # high bit depth, or 8-bit grey or RGB, which `decode_bands` must read
    is_interleaved: bool  # as 1, 3 or 4 channels of a type that OpenCV decodes


def is_tiff(data: bytes) -> bool:
    """Return whether the data starts as a TIFF or a BigTIFF does, in either byte order."""
    return data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def read_layout(file: Source, data: bytes) -> TiffLayout:
    """Return the size, depth, transparency and so on that a TIFF's tags give, without decoding its pixels.

    `data` is the file's content, and `file` only names it in an error.
    """
    with _open_tiff(file, data) as tiff:
        page = tiff.pages.first
        size = Size(int(page.imagewidth), int(page.imagelength))
        is_sideways = _orientation(page) > 4  # orientations 5 to 8 swap the axes
        if is_sideways:
            size = Size(size.height, size.width)
        is_high_bit_depth = page.bitspersample > 8 or page.sampleformat != _UNSIGNED_INTEGERS
        is_8_bit_grey_or_rgb = page.photometric <= _RGB and page.bitspersample == 8
        is_planar = page.samplesperpixel > 1 and page.planarconfig == _SEPARATE_PLANES
        return TiffLayout(
            size=size,
            is_high_bit_depth=is_high_bit_depth,
            is_transparent=_alpha_band(page) is not None,
            white_is_zero=page.photometric == _WHITE_IS_ZERO,
            has_more_pages=_has_more_pages(tiff),
            needs_band_decoder=is_high_bit_depth or is_8_bit_grey_or_rgb,
            is_interleaved=page.samplesperpixel in (1, 3, 4) and not is_planar and page.dtype != np.float16,
        )


def decode_bands(file: Source, data: bytes, settings: ImageSettings) -> tuple[np.ndarray, np.ndarray | None]:
    """Decode the first page of a TIFF's bytes, upright, keeping the bands (channels) that `settings` choose.

    Returns:
        The H×W×1 grey or H×W×3 RGB values in their stored dtype, and the H×W uint8 alpha channel or None.
    """
    with _open_tiff(file, data) as tiff:
        page = tiff.pages.first
        values = _decode_page(file, page)
        colour_bands = _choose_bands(file, page, settings)

    full = full_scale(values.dtype)
    colours = values[..., colour_bands]
    if page.photometric == _WHITE_IS_ZERO:
        colours = full - colours
    alpha_band = _alpha_band(page)
    if alpha_band is None or alpha_band in colour_bands or settings.drop_alpha:
        return colours, None

    stored_alpha = values[..., alpha_band]
    alpha = to_8_bits(stored_alpha, (0, full))
    if settings.drop_alpha is None:
        _require_plausible_alpha(file, alpha[stored_alpha > 0], alpha_band)
    if _PREMULTIPLIED_ALPHA in page.extrasamples:
        colours = _unpremultiply(colours, alpha)
    return colours.astype(values.dtype, copy=False), alpha


@contextmanager
def _open_tiff(file: Source, data: bytes) -> Iterator["TiffFile"]:
    """Open a TIFF, and report any failure inside the block as damage to the file."""
    from tifffile import TiffFile  # only datasets of TIFFs pay for the import

    try:
        with TiffFile(io.BytesIO(data)) as tiff:
            yield tiff
    except NoseError:
        raise
    except Exception:  # a damaged file can raise any kind
        raise NoseError(f"{file}: unreadable image: the TIFF is damaged or cut short") from None


def _has_more_pages(tiff: "TiffFile") -> bool:
    """Return whether there are several images, not counting thumbnails, a pyramid's levels and masks."""
    if tiff.pages.first.imagedepth > 1:
        return True
    imagej_metadata = tiff.imagej_metadata or {}
    if imagej_metadata.get("images", 1) > 1:
        return True
    later_pages = islice(tiff.pages, 1, _MAX_PAGES_INSPECTED)
    return any(not page.aspage().subfiletype & _REDUCED_IMAGE_OR_MASK for page in later_pages)


def _decode_page(file: Source, page: "TiffPage") -> np.ndarray:
    """Return all the bands (channels) of a TIFF's page as an upright H×W×C array. `file` is for errors."""
    if page.photometric > _RGB or page.dtype is None or page.dtype.kind not in "uif":
        raise NoseError(f"{file}: a TIFF of this kind cannot be read; save it as grey or RGB")
    if max(math.prod(page.shaped), math.prod(page.chunks)) > _MAX_VALUES:
        raise NoseError(f"{file}: over the limit of {_MAX_VALUES // 10**6} million values")
    volume = page.asarray(squeeze=False, maxworkers=1)  # planes × depth × H × W × interleaved samples
    values = volume[:, 0].transpose(1, 2, 0, 3)  # H × W × planes × interleaved samples
    height, width = values.shape[:2]
    return turn_upright(values.reshape(height, width, -1), _orientation(page))


def _choose_bands(file: Source, page: "TiffPage", settings: ImageSettings) -> list[int]:
    """Return the indices, from 0, of the one or three bands (channels) of a TIFF that become grey or RGB.

    The user may choose them in `settings.bands`, which counts from 1.
    """
    count = page.samplesperpixel
    if settings.bands and count > 1:
        if max(settings.bands) > count:
            raise NoseError(f"{file}: has {count} bands, but data.bands asks for band {max(settings.bands)}")
        return [band - 1 for band in settings.bands]
    if page.photometric == _RGB:
        return [0, 1, 2]
    alpha_band = _alpha_band(page)
    bands = [band for band in range(count) if band != alpha_band]
    if len(bands) not in (1, 3):
        example = [1, 2, 3] if count > 2 else [1]
        raise NoseError(
            f"{file}: has {count} bands, and a run takes 1 or 3. Choose them by number, as in "
            f"--set 'data.bands={example}'"
        )
    return bands


def _require_plausible_alpha(file: Source, visible_alpha: np.ndarray, alpha_band: int) -> None:
    """Refuse a TIFF's channel that is tagged as alpha if little is opaque, since it may be a measurement.

    `visible_alpha` holds the channel's 8-bit values where it is not fully transparent, and `alpha_band` is
    its index, from 0.
    """
    if visible_alpha.size and np.mean(visible_alpha >= _NEARLY_OPAQUE) < _MIN_OPAQUE_SHARE:
        raise NoseError(
            f"{file}: band {alpha_band + 1} is tagged as alpha, but little is opaque. If it is something "
            "else, such as infrared, pass --set data.drop_alpha=true; if not, --set data.drop_alpha=false"
        )


def _unpremultiply(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Divide an 8-bit alpha channel out of the colours, and return floats that fit the colours' dtype."""
    gain = 255 / alpha.clip(1)
    straight = colours * gain[..., None]
    if colours.dtype.kind == "f":
        return straight
    return straight.round().clip(max=full_scale(colours.dtype))


def _alpha_band(page: "TiffPage") -> int | None:
    """Return the index, from 0, of the TIFF page's alpha channel, or None if it has none."""
    if page.photometric == _RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return 3  # OpenCV does not tag its alpha channel
    first_extra_band = page.samplesperpixel - len(page.extrasamples)
    for band, kind in enumerate(page.extrasamples, start=first_extra_band):
        if kind in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA):
            return band
    return None


def _orientation(page: "TiffPage") -> int:
    """Return the TIFF page's orientation, from 1 to 8 as in EXIF. 1 means that it is stored upright."""
    return int(page.tags.valueof("Orientation", 1))
