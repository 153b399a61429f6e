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
from .pixels import to_8_bits, turn_upright
from .settings import ImageSettings

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # photometric interpretations
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2  # kinds of extra sample
_NO_PAGE_OF_ITS_OWN = 0b101  # the flags of a reduced copy and of a mask
_MOST_VALUES = 600_000_000
_MOST_PAGES_SEEN = 64  # a pyramid has fewer levels
_NEARLY_OPAQUE = 230
_LEAST_OPAQUE = 0.25  # of the visible pixels; even thin, smoothed lettering has more


class TiffLayout(NamedTuple):
    size: Size  # upright
    deep: bool
    transparent: bool
    white_is_zero: bool
    has_more_pages: bool  # not counting thumbnails, the levels of a pyramid, and masks
    has_bands: bool  # so `decode_bands` must read it: it is grey or RGB, in 8 bits or more
    is_interleaved: bool  # as 1, 3 or 4 channels of a type that OpenCV decodes


def is_tiff(data: bytes) -> bool:
    return data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def read_layout(file: Source, data: bytes) -> TiffLayout:
    with _opened(file, data) as tiff:
        page = tiff.pages.first
        size = Size(int(page.imagewidth), int(page.imagelength))
        deep = page.bitspersample > 8 or page.sampleformat != 1
        later_pages = islice(tiff.pages, 1, _MOST_PAGES_SEEN)
        is_stack = page.imagedepth > 1 or (tiff.imagej_metadata or {}).get("images", 1) > 1
        in_planes = page.samplesperpixel > 1 and page.planarconfig == 2
        return TiffLayout(
            size=Size(size.height, size.width) if _orientation(page) > 4 else size,
            deep=deep,
            transparent=_alpha_band(page) is not None,
            white_is_zero=page.photometric == _WHITE_IS_ZERO,
            has_more_pages=is_stack
            or any(not each.aspage().subfiletype & _NO_PAGE_OF_ITS_OWN for each in later_pages),
            has_bands=deep or (page.photometric <= _RGB and page.bitspersample == 8),
            is_interleaved=page.samplesperpixel in (1, 3, 4) and not in_planes and page.dtype != np.float16,
        )


def decode_bands(file: Source, data: bytes, settings: ImageSettings) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the first page upright, as H×W×1 or H×W×3 stored values, and any alpha channel in 8 bits."""
    with _opened(file, data) as tiff:
        page = tiff.pages.first
        if page.photometric > _RGB or page.dtype is None or page.dtype.kind not in "uif":
            raise NoseError(f"{file}: a TIFF of this kind cannot be read; save it as grey or RGB")
        if max(math.prod(page.shaped), math.prod(page.chunks)) > _MOST_VALUES:
            raise NoseError(f"{file}: over the limit of {_MOST_VALUES // 10**6} million values")
        # Its axes are planes, depth, rows, columns and interleaved samples.
        values = page.asarray(squeeze=False, maxworkers=1)[:, 0].transpose(1, 2, 0, 3)
        values = turn_upright(values.reshape(*values.shape[:2], -1), _orientation(page))
        chosen = _chosen_bands(file, page, settings)

    colours = values[..., chosen]
    full = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    if page.photometric == _WHITE_IS_ZERO:
        colours = full - colours
    alpha_band = _alpha_band(page)
    if alpha_band is None or alpha_band in chosen or settings.drop_alpha:
        return colours, None

    alpha = to_8_bits(values[..., alpha_band], (0, full))
    visible = alpha[values[..., alpha_band] > 0]
    if visible.size and np.mean(visible >= _NEARLY_OPAQUE) < _LEAST_OPAQUE and settings.drop_alpha is None:
        raise NoseError(
            f"{file}: band {alpha_band + 1} is tagged as alpha, but little is opaque. If it is something "
            "else, such as infrared, pass --set data.drop_alpha=true; if not, --set data.drop_alpha=false"
        )
    if _PREMULTIPLIED_ALPHA in page.extrasamples:
        straight = colours * (255 / alpha.clip(1))[..., None]
        colours = straight if colours.dtype.kind == "f" else straight.round().clip(max=full)
    return colours.astype(values.dtype, copy=False), alpha


@contextmanager
def _opened(file: Source, data: bytes) -> Iterator["TiffFile"]:
    from tifffile import TiffFile  # only datasets of TIFFs pay for the import

    try:
        with TiffFile(io.BytesIO(data)) as tiff:
            yield tiff
    except NoseError:
        raise
    except Exception:  # a damaged file can raise any kind
        raise NoseError(f"{file}: unreadable image: the TIFF is damaged or cut short") from None


def _chosen_bands(file: Source, page: "TiffPage", settings: ImageSettings) -> list[int]:
    count = page.samplesperpixel
    if settings.bands and count > 1:
        if max(settings.bands) > count:
            raise NoseError(f"{file}: has {count} bands, but data.bands asks for band {max(settings.bands)}")
        return [band - 1 for band in settings.bands]
    if page.photometric == _RGB:
        return [0, 1, 2]
    bands = [band for band in range(count) if band != _alpha_band(page)]
    if len(bands) not in (1, 3):
        raise NoseError(
            f"{file}: has {count} bands, and a run takes 1 or 3. Choose them by number, as in "
            f"--set 'data.bands={[1, 2, 3] if count > 2 else [1]}'"
        )
    return bands


def _alpha_band(page: "TiffPage") -> int | None:
    if page.photometric == _RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return 3  # OpenCV does not tag its alpha channel
    first_extra = page.samplesperpixel - len(page.extrasamples)
    for number, kind in enumerate(page.extrasamples):
        if kind in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA):
            return first_extra + number
    return None


def _orientation(page: "TiffPage") -> int:
    return int(page.tags.valueof("Orientation", 1))
