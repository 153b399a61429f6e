"""InsightFace's train.rec and train.idx, in MXNet's RecordIO format, read without MXNet.

The .idx lists each record's key and byte offset. In the .rec, a record is one or more parts, each of which
starts with a magic number and a word that holds its kind and its length. A record's content is a header, any
further labels, and an encoded image.
"""

import hashlib
import re
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, overload

import numpy as np

from nose_core.base.errors import NoseError
from nose_core.base.files import MAX_FILE_BYTES, Encoded, File
from nose_core.base.lines import read_lines
from nose_core.data.checker import Checked, check_images
from nose_core.data.duplicates import NO_SIGNATURES
from nose_core.data.format_2 import as_in_format_2
from nose_core.data.labelled import LabelledImages
from nose_core.data.ranges import with_range
from nose_core.data.settings import DEFAULTS, ImageSettings

from .aligned import AlignedReader, read_aligned

_MAX_RECORD_BYTES = 64 << 20
_MAGIC = struct.pack("<I", 0xCED7230A)
# A part starts with the magic number, and a word whose low bits are its length and high bits its kind.
_PART_START = struct.Struct("<4sI")
_LENGTH_BITS = 29
# The kinds of part. A writer cuts a record wherever the magic number occurs in it.
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
# A record's header holds the number of labels that follow, the label if none do, and two ids.
_HEADER = struct.Struct("<IfQQ")
_LABEL_BYTES = 4
# The first bytes of a record that is in one part: the part's start, the header, and the first further label.
_RECORD_START = np.dtype(
    [
        ("magic", "S4"),
        ("length", "<u4"),
        ("num_labels", "<u4"),
        ("label", "<f4"),
        ("ids", "V16"),
        ("first_label", "<f4"),
    ]
)
_RECORDS_PER_SCAN = 50_000
_IMAGES_IN_DIGEST = 64


class Record(NamedTuple):
    """The content of one record."""

    labels: tuple[float, ...]
    image: bytes  # encoded; empty in the header record and in the identities' records


class Records:
    """The images of a .rec. Only their offsets are in memory, and no file stays open for workers to share."""

    def __init__(
        self, path: Path, keys: np.ndarray, offsets: np.ndarray, settings: ImageSettings = DEFAULTS
    ) -> None:
        """Keep the path of a RecordIO (.rec) file, with each record's key and byte offset from its index."""
        self.path = path
        self.keys = keys
        self.offsets = offsets
        self.settings = settings

    def __getitem__(self, row: int) -> np.ndarray:
        """Decode the face in the record at this index, as a 112×112×3 uint8 RGB array."""
        return read_aligned(self.encoded(row), self.settings)

    def name(self, row: int) -> str:
        """Return what messages call the record at this index: its file, and its key in that file."""
        return f"{self.path}, record {self.keys[row]}"

    def encoded(self, row: int) -> Encoded:
        """Return a record's image, not yet decoded."""
        return Encoded(self.name(row), self.record(row).image)

    def check(self, problems: list[str]) -> Checked:
        """Decode every image, add a message to `problems` for bad ones, and return their hashes and sizes."""
        files = [File(self.path), File(_index_path(self.path))]
        read = AlignedReader(self.settings.for_pixels())
        checked = check_images(RecordFiles(self), read, problems, stored_in=files)
        if self.settings.legacy:  # A run folder of an older format expects the hashes of that format.
            return as_in_format_2(checked)
        return checked

    def record(self, row: int) -> Record:
        """Read a record's labels and its encoded image.

        The header holds a count of labels, one label, and two unused ids. If the count is not 0, that many
        float labels follow the header, and replace its own.
        """
        with self._open_at(row) as stream:
            content = _read_content(stream)
            num_labels, label, _, _ = _HEADER.unpack_from(content)
            labels = struct.unpack_from(f"<{num_labels}f", content, _HEADER.size)
        image_start = _HEADER.size + _LABEL_BYTES * num_labels
        return Record(labels or (label,), content[image_start:])

    def bytes_after(self, row: int) -> int:
        """Return the number of bytes between the end of a record and the end of the file."""
        with self._open_at(row) as stream:
            _read_content(stream)
            return self.path.stat().st_size - stream.tell()

    @contextmanager
    def _open_at(self, row: int) -> Iterator[BinaryIO]:
        """Open the file at a record, and name that record in any error from parsing it."""
        try:
            with self.path.open("rb") as stream:
                stream.seek(self.offsets[row])
                yield stream
        except ValueError as error:
            raise NoseError(f"{self.name(row)}: {error}") from None
        except struct.error:
            raise NoseError(f"{self.name(row)}: it is too short for its labels") from None


class RecordFiles(Sequence[Encoded]):
    """The encoded images of a .rec, for code that takes a sequence of files."""

    def __init__(self, records: Records) -> None:
        self.records = records

    def __len__(self) -> int:
        return len(self.records.offsets)

    @overload
    def __getitem__(self, index: int) -> Encoded: ...

    @overload
    def __getitem__(self, index: slice) -> list[Encoded]: ...

    def __getitem__(self, index: int | slice) -> Encoded | list[Encoded]:
        """Return the encoded image of the record at an index, or a list of them for a slice."""
        if isinstance(index, slice):
            return [self.records.encoded(row) for row in range(len(self))[index]]
        return self.records.encoded(index)


def open_records(path: Path, settings: ImageSettings = DEFAULTS) -> LabelledImages:
    """Open InsightFace's RecordIO (.rec) file as a dataset of faces, labelled by identity.

    To be quick, it decodes only a sample of the images. So the dataset lacks their signatures (hashes for
    finding duplicates), and its digest, by which a resumed run notices a change, covers only that sample's
    pixels.
    """
    keys, offsets = _read_index(_index_path(path))
    is_image = _find_image_records(Records(path, keys, offsets))
    if not is_image.any():
        raise NoseError(f"{path}: holds no images")
    records = Records(path, keys[is_image], offsets[is_image], settings)
    records.settings = with_range(settings, RecordFiles(records))

    # Identity numbers may have gaps, and labels may not.
    identities, labels = np.unique(_scan_identities(records), return_inverse=True)
    classes = tuple(str(identity) for identity in identities)

    digest = hashlib.sha256(records.offsets.tobytes() + labels.tobytes())
    sampled_rows = np.unique(np.linspace(0, len(labels) - 1, _IMAGES_IN_DIGEST, dtype=int))
    for row in sampled_rows:
        digest.update(records[row].data)
    return LabelledImages(
        place=str(path),
        images=records,
        rows=np.arange(len(labels)),
        labels=labels,
        classes=classes,
        digest=digest.hexdigest(),
        all_signatures=NO_SIGNATURES,
    )


def _index_path(rec_path: Path) -> Path:
    """Return the path of the .idx file, which lists the byte offsets of a .rec file's records."""
    return rec_path.with_suffix(".idx")


def _read_index(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a RecordIO .idx file, and return its records' keys in rising order, and their byte offsets."""
    if not path.is_file():
        raise NoseError(f"{path}: no such file; a .rec needs its index beside it")
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns of an empty file.
            table = np.loadtxt(path, np.int64, ndmin=2, encoding="utf-8-sig", comments=None)
    except ValueError:
        raise _index_error(path) from None
    if table.shape[1] != 2 or table.min() < 0:
        raise _index_error(path)

    by_key = table[:, 0].argsort(kind="stable")
    keys, offsets = table[by_key].T
    repeated = keys[1:][keys[1:] == keys[:-1]]
    if len(repeated) > 0:
        raise NoseError(f"{path}: the key {repeated[0]} is listed twice")
    return keys, offsets


def _index_error(path: Path) -> NoseError:
    """Return the error for a bad index, which is read again slowly to name the line."""
    for line in read_lines(File(path), MAX_FILE_BYTES):
        if not re.fullmatch(r"\s*\d{1,18}\s+\d{1,18}\s*", line.text):
            return line.error("expected a key and a byte offset")
    return NoseError(f"{path}: lists no records")


def _find_image_records(records: Records) -> np.ndarray:
    """Return a mask of the records that hold images, after checking that the .rec and .idx are complete.

    InsightFace's files may start with a header record of key 0, and end with a record for each identity.
    """
    index_path = _index_path(records.path)
    # Reading the last record also raises an error if the .rec is cut short.
    last_row = int(records.offsets.argmax())
    unlisted_bytes = records.bytes_after(last_row)

    has_header_record = records.keys[0] == 0 and not records.record(0).image
    if not has_header_record:
        if unlisted_bytes >= _RECORD_START.itemsize:
            raise NoseError(
                f"{index_path}: is cut short: it leaves out the .rec's last {unlisted_bytes:,} bytes"
            )
        return np.ones(len(records.keys), bool)

    # The header record gives the key at which the images end, and the identities' records begin.
    end_key = records.record(0).labels[0]
    is_image = (records.keys > 0) & (records.keys < end_key)
    num_images = end_key - 1
    if is_image.sum() != num_images:
        raise NoseError(f"{index_path}: lists {is_image.sum():,} of the {num_images:,.0f} images")
    return is_image


def _scan_identities(records: Records) -> np.ndarray:
    """Return the identity number in each record of a RecordIO file, from the record's first bytes alone.

    That number is the header's label, or the first of any labels that follow the header. A record that is in
    several parts, or seems damaged, is read whole.
    """
    labels = np.zeros(len(records.offsets), np.float32)
    for first_row in range(0, len(labels), _RECORDS_PER_SCAN):
        rows = slice(first_row, first_row + _RECORDS_PER_SCAN)
        starts = _read_record_starts(records.path, records.offsets[rows])
        labels[rows] = np.where(starts["num_labels"] > 0, starts["first_label"], starts["label"])

        # As floats, so that a damaged count cannot overflow.
        image_starts = _HEADER.size + _LABEL_BYTES * starts["num_labels"].astype(np.float64)
        has_magic = starts["magic"] == _MAGIC
        # A record that is cut into parts fails this too, as its kind is in the length's high bits.
        within_limit = starts["length"] <= _MAX_RECORD_BYTES
        has_image = starts["length"] > image_starts
        unusual_rows = first_row + np.flatnonzero(~(has_magic & within_limit & has_image))
        for row in unusual_rows.tolist():
            record = records.record(row)
            if not record.image:
                raise NoseError(f"{records.name(row)}: holds no image")
            labels[row] = record.labels[0]

    is_identity = (labels >= 0) & (labels < 2**31) & (labels == labels.round())
    if not is_identity.all():
        row = np.flatnonzero(~is_identity)[0]
        raise NoseError(f"{records.name(row)}: its label {labels[row]} is not an identity's number")
    return labels.astype(np.int64)


def _read_record_starts(path: Path, offsets: np.ndarray) -> np.ndarray:
    """Return the first bytes of the record at each byte offset, as a structured array of `_RECORD_START`."""
    # The file is mapped afresh for each call, so that the pages already seen are released.
    content = np.memmap(path, np.uint8, "r")
    positions = offsets[:, None] + np.arange(_RECORD_START.itemsize)
    positions = positions.clip(max=len(content) - 1)
    return content[positions].view(_RECORD_START)[:, 0]


def _read_content(stream: BinaryIO) -> bytes:
    """Read the content of the RecordIO record at the stream's position.

    A writer cuts a record into parts wherever the magic number occurs in it, so that is put back between
    them. Each part starts with the magic number and a word: its kind in the high bits, and its length in the
    low.
    """
    parts: list[bytes] = []
    total_bytes = 0
    while True:
        magic, word = _PART_START.unpack(_read_exactly(stream, _PART_START.size))
        kind, length = divmod(word, 1 << _LENGTH_BITS)
        expected_kinds = (_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)
        if magic != _MAGIC or kind not in expected_kinds:
            raise ValueError("no record starts there; the file is damaged, or the .idx is another file's")
        total_bytes += length + len(_MAGIC)
        if total_bytes > _MAX_RECORD_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_RECORD_BYTES >> 20} MiB")
        parts.append(_read_exactly(stream, length))
        if kind in (_WHOLE, _LAST):
            return _MAGIC.join(parts)


def _read_exactly(stream: BinaryIO, count: int) -> bytes:
    """Read `count` bytes, or raise ValueError if the file ends first."""
    content = stream.read(count)
    if len(content) < count:
        raise ValueError("the file is cut short; copy or download it again")
    return content
