"""Finding one range for all the deep images of a set, since their brightness may be the label."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ..base.errors import NoseError
from ..base.files import File, Source
from .cache import disk_cached
from .checker import inspected
from .decoding import JPEG, decode_values, read_header
from .pixels import Extent, range_of
from .settings import ImageSettings

_SAMPLED = 2_000

S = TypeVar("S", bound=ImageSettings)


class _Extents(NamedTuple):
    rows: np.ndarray  # an `Extent` for each deep image


def with_range(settings: S, files: Sequence[Source]) -> S:
    """The settings, with a range if these need one."""
    if settings.range is not None or not files:
        return settings
    sample = [
        files[row] for row in np.linspace(0, len(files) - 1, min(len(files), _SAMPLED), dtype=int).tolist()
    ]
    on_disk = [file for file in sample if isinstance(file, File)]
    measure = partial(_measured, sample, settings)
    if len(on_disk) == len(sample):
        found = disk_cached(
            _Extents, measure, (on_disk[0].place.resolve(), settings.for_pixels()), on_disk, []
        )
    else:
        found = measure()
    extents = [Extent(*row) for row in found.rows.tolist()]
    return settings.model_copy(update={"range": range_of(extents)}) if extents else settings


def _measured(files: Sequence[Source], settings: ImageSettings) -> _Extents:
    deep = list(filter(None, inspected(partial(_measure, settings=settings), files)))
    examples = {is_float: file for file, is_float, _ in deep}
    if len(examples) > 1:
        raise NoseError(
            f"{examples[True]} holds floats and {examples[False]} whole numbers, which one range "
            "may not suit; save them alike, or set data.range"
        )
    return _Extents(np.array([extent for *_, extent in deep if extent]))


def _measure(file: Source, settings: ImageSettings) -> tuple[Source, bool, Extent | None] | None:
    try:
        data = file.read()
        if data.startswith(JPEG) or not (header := read_header(file, data)).deep:
            return None
        colours, _ = decode_values(file, data, header, settings)
    except NoseError:  # it is named when the set is checked
        return None
    return file, colours.dtype.kind == "f", Extent.of(colours)
