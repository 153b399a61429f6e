"""The files in which a run folder records what it was trained on."""

from pathlib import Path

import numpy as np

from ..base.errors import NoseError
from ..base.files import write_atomically
from ..data.duplicates import SIGNATURE
from ..data.groups import GROUP_KEY
from ..data.record import TrainingRecord

_COUNT = np.dtype("<u8")
_HEADER_BYTES = 2 * _COUNT.itemsize  # the numbers of images and of groups
_FORMAT_2_ROW = np.dtype([("file", "<u8"), ("pixels", "<u8")])


def write_record(file: Path, record: TrainingRecord) -> None:
    """Write the hashes of what a run was trained on, as a binary file.

    It holds the numbers of images and of groups (such as people), then each image's signature (its hashes,
    for finding duplicates), and then each group's hash.
    """
    counts = np.array([len(record.signatures), len(record.groups)], _COUNT)
    write_atomically(file, counts.tobytes() + record.signatures.tobytes() + record.groups.tobytes())


def read_record(file: Path) -> TrainingRecord:
    """Read the hashes of what a run was trained on, from the binary file that `write_record` wrote.

    It holds the numbers of images and of groups (such as people), then each image's signature (its hashes,
    for finding duplicates), and then each group's hash.
    """
    content = file.read_bytes()
    if len(content) < _HEADER_BYTES:
        raise NoseError(f"{file}: damaged")
    image_count, group_count = np.frombuffer(content[:_HEADER_BYTES], _COUNT).tolist()
    groups_start = _HEADER_BYTES + image_count * SIGNATURE.itemsize
    if len(content) != groups_start + group_count * GROUP_KEY.itemsize:
        raise NoseError(f"{file}: damaged")
    signatures = np.frombuffer(content[_HEADER_BYTES:groups_start], SIGNATURE)
    groups = np.frombuffer(content[groups_start:], GROUP_KEY)
    return TrainingRecord(signatures, groups)


def read_format_2_record(file: Path) -> TrainingRecord:
    """Read the hashes of a run's training images, as run folders of format 2 stored them.

    Each image has a hash of its file and one of its pixels. Today's signatures also have a perceptual hash,
    for finding near-duplicates, which is left as 0. That format had no groups, such as people.
    """
    content = file.read_bytes()
    if len(content) % _FORMAT_2_ROW.itemsize:
        raise NoseError(f"{file}: damaged")
    rows = np.frombuffer(content, _FORMAT_2_ROW)
    signatures = np.zeros(len(rows), SIGNATURE)
    signatures["file"] = rows["file"]
    signatures["pixels"] = rows["pixels"]
    return TrainingRecord(signatures)
