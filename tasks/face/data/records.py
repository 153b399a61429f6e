"""InsightFace's train.rec and train.idx, in MXNet's RecordIO format, read without MXNet."""

import hashlib
import re
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nose_core.base.errors import NoseError
from nose_core.base.files import MAX_FILE_BYTES, Encoded, File
from nose_core.base.lines import read_lines
from nose_core.data.checker import Checked, check_images
from nose_core.data.duplicates import NO_SIGNATURES
from nose_core.data.format_2 import as_in_format_2
from nose_core.data.labelled import Labelled
from nose_core.data.ranges import with_range
from nose_core.data.settings import DEFAULTS, ImageSettings

from .aligned import AlignedReader, read_aligned

MAX_RECORD_BYTES = 64 << 20
_MAGIC = struct.pack("<I", 0xCED7230A)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)  # a writer cuts a record wherever the magic number occurs in it
_LENGTH_BITS = 29
_HEADER = struct.Struct("<IfQQ")  # a count of the labels that follow, the label if none do, and two ids
# How a record that is not cut starts in the file.
_START = np.dtype(
    [("magic", "S4"), ("length", "<u4"), ("count", "<u4"), ("label", "<f4"), ("ids", "V16"), ("first", "<f4")]
)
_SCANNED_AT_ONCE, _DECODED_FIRST = 50_000, 64


class Records:
    """The images of a .rec. Only their offsets are in memory, and no file stays open for workers to share."""

    def __init__(
        self, path: Path, keys: np.ndarray, offsets: np.ndarray, settings: ImageSettings = DEFAULTS
    ) -> None:
        self.path, self.keys, self.offsets, self.settings = path, keys, offsets, settings

    def __getitem__(self, row: int) -> np.ndarray:
        return read_aligned(RecordFiles(self)[row], self.settings)

    def name(self, row: int) -> str:
        return f"{self.path}, record {self.keys[row]}"

    def check(self, problems: list[str]) -> Checked:
        files = [File(self.path), File(self.path.with_suffix(".idx"))]
        read = AlignedReader(self.settings.for_pixels())
        checked = check_images(RecordFiles(self), read, problems, stored_in=files)
        return as_in_format_2(checked) if self.settings.legacy else checked

    def record(self, row: int) -> tuple[tuple[float, ...], bytes]:
        """Its labels and its encoded image."""
        with self._reading(row) as stream:
            content = _joined(stream)
            count, label, _, _ = _HEADER.unpack_from(content)
            labels = struct.unpack_from(f"<{count}f", content, _HEADER.size)
        return labels or (label,), content[_HEADER.size + 4 * count :]

    def bytes_after(self, row: int) -> int:
        with self._reading(row) as stream:
            _joined(stream)
            return self.path.stat().st_size - stream.tell()

    @contextmanager
    def _reading(self, row: int) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as stream:
                stream.seek(self.offsets[row])
                yield stream
        except (ValueError, struct.error) as error:
            cause = error if isinstance(error, ValueError) else "it is too short for its labels"
            raise NoseError(f"{self.name(row)}: {cause}") from None


class RecordFiles(Sequence[Encoded]):
    """The same images, not yet decoded."""

    def __init__(self, records: Records) -> None:
        self.records = records

    def __len__(self) -> int:
        return len(self.records.offsets)

    def __getitem__(self, row: Any) -> Any:
        return Encoded(self.records.name(row), self.records.record(row)[1])


def open_records(path: Path, settings: ImageSettings = DEFAULTS) -> Labelled:
    """Open it quickly, and so without the images' signatures, which take a pass over every record."""
    everything = Records(path, *_read_index(path.with_suffix(".idx")))
    unlisted = everything.bytes_after(int(everything.offsets.argmax()))  # which also finds a cut .rec
    images = np.ones(len(everything.keys), bool)
    if everything.keys[0] == 0 and not (header := everything.record(0))[1]:
        # A record without an image gives the key at which the images end, and the identities' records begin.
        images = (everything.keys > 0) & (everything.keys < header[0][0])
        if images.sum() != header[0][0] - 1:
            raise NoseError(
                f"{path.with_suffix('.idx')}: lists {images.sum():,} of the {header[0][0] - 1:,.0f} images"
            )
    elif unlisted >= _START.itemsize:
        raise NoseError(
            f"{path.with_suffix('.idx')}: is cut short: it leaves out the .rec's last {unlisted:,} bytes"
        )
    if not images.any():
        raise NoseError(f"{path}: holds no images")
    records = Records(path, everything.keys[images], everything.offsets[images], settings)
    records.settings = with_range(settings, RecordFiles(records))
    names, labels = np.unique(_scan_labels(records), return_inverse=True)

    digest = hashlib.sha256(records.offsets.tobytes() + labels.tobytes())
    for row in np.unique(np.linspace(0, len(labels) - 1, _DECODED_FIRST, dtype=int)):
        digest.update(records[row].data)
    rows, classes = np.arange(len(labels)), tuple(map(str, names))
    return Labelled(str(path), records, rows, labels, classes, digest.hexdigest(), NO_SIGNATURES)


def _read_index(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The keys in rising order, and their offsets."""
    if not path.is_file():
        raise NoseError(f"{path}: no such file; a .rec needs its index beside it")
    try:
        with warnings.catch_warnings(action="ignore"):  # that it is empty
            table = np.loadtxt(path, np.int64, ndmin=2, encoding="utf-8-sig", comments=None)
    except ValueError:
        table = np.zeros((0, 0), np.int64)
    if table.shape[1] != 2 or table.min() < 0:
        for line in read_lines(File(path), MAX_FILE_BYTES):  # slowly, to name the line
            if not re.fullmatch(r"\s*\d{1,18}\s+\d{1,18}\s*", line.text):
                raise line.error("expected a key and a byte offset")
        raise NoseError(f"{path}: lists no records")
    keys, offsets = table[table[:, 0].argsort(kind="stable")].T
    if (repeated := keys[1:][keys[1:] == keys[:-1]]).size:
        raise NoseError(f"{path}: the key {repeated[0]} is listed twice")
    return keys, offsets


def _scan_labels(records: Records) -> np.ndarray:
    """Every record's identity, from its first bytes alone. One that is at all unusual is read whole."""
    labels, size = np.zeros(len(records.offsets), np.float32), records.path.stat().st_size
    for start in range(0, len(labels), _SCANNED_AT_ONCE):
        offsets = records.offsets[start : start + _SCANNED_AT_ONCE]
        file = np.memmap(records.path, np.uint8, "r")  # afresh, so that the pages already seen are let go
        starts = file[(offsets[:, None] + np.arange(_START.itemsize)).clip(max=size - 1)].view(_START)[:, 0]
        labels[start : start + len(offsets)] = np.where(starts["count"], starts["first"], starts["label"])
        usual = (starts["magic"] == _MAGIC) & (starts["length"] <= MAX_RECORD_BYTES)
        usual &= starts["length"] > _HEADER.size + 4.0 * starts["count"]
        for row in (start + np.flatnonzero(~usual)).tolist():
            (labels[row], *_), image = records.record(row)
            if not image:
                raise NoseError(f"{records.name(row)}: holds no image")
    if (wrong := np.flatnonzero(~((labels >= 0) & (labels < 2**31) & (labels == labels.round())))).size:
        raise NoseError(f"{records.name(wrong[0])}: its label {labels[wrong[0]]} is not an identity's number")
    return labels.astype(np.int64)


def _joined(stream: BinaryIO) -> bytes:
    """One record, with the magic number put back between its parts."""
    parts: list[bytes] = []
    room = MAX_RECORD_BYTES
    while True:
        start = _take(stream, 8)
        kind, length = divmod(int.from_bytes(start[4:], "little"), 1 << _LENGTH_BITS)
        if start[:4] != _MAGIC or kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            raise ValueError("no record starts there; the file is damaged, or the .idx is another file's")
        if (room := room - length - 4) < 0:
            raise ValueError(f"it is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
        parts.append(_take(stream, length))
        if kind in (_WHOLE, _LAST):
            return _MAGIC.join(parts)


def _take(stream: BinaryIO, count: int) -> bytes:
    if len(content := stream.read(count)) < count:
        raise ValueError("the file is cut short; copy or download it again")
    return content
