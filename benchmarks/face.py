"""Measure how long a generated .rec takes to open, and how a worker's memory grows in an epoch of reading it.

python benchmarks/face.py [RECORDS]
"""

import struct
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from torch.utils.data import DataLoader, Dataset

from nose_core.data.images import encode_image
from nose_core.data.labelled import LabelledImages
from nose_tasks.face.data.records import open_records
from nose_tasks.face.data.splits import open_splits
from nose_tasks.face.recipe import DataSettings

DEFAULT_RECORDS = 500_000
FACES_PER_IDENTITY = 50
RECORDIO_MAGIC = 0xCED7230A
IMAGE_HEADER = struct.Struct("<IfQQ")  # MXNet's: a flag, the label, and two ids


def write_records(folder: Path, count: int) -> Path:
    """Write a .rec and its index. Every record holds the same JPEG of about 3 kB, the size of a real one."""
    gradient = np.linspace(0, 200, 112)[:, None, None]
    noise = np.random.default_rng(0).integers(0, 6, (112, 112, 3))
    jpeg = encode_image((gradient + noise).astype(np.uint8), ".jpg")
    record_header = struct.pack("<II", RECORDIO_MAGIC, IMAGE_HEADER.size + len(jpeg))
    padding = bytes(-len(jpeg) % 4)

    path = folder / "train.rec"
    with path.open("wb") as records, path.with_suffix(".idx").open("w") as index:
        for key in range(count):
            index.write(f"{key}\t{records.tell()}\n")
            identity = key // FACES_PER_IDENTITY
            image_header = IMAGE_HEADER.pack(0, identity, key, 0)
            records.write(record_header + image_header + jpeg + padding)
    return path


class MemoryProbe(Dataset[int]):
    """A dataset of ten items. Each decodes a shuffled tenth of the faces, and is the bytes then in use."""

    def __init__(self, faces: LabelledImages) -> None:
        self.faces = faces
        self.order = np.random.default_rng(0).permutation(len(faces))

    def __len__(self) -> int:
        return 10

    def __getitem__(self, tenth: int) -> int:
        for index in self.order[tenth::10]:
            self.faces.image(index)
        return psutil.Process().memory_info().rss


def time_plain_read(path: Path) -> float:
    """Return the seconds that it takes to read a file from end to end."""
    start = time.perf_counter()
    with path.open("rb") as stream:
        while stream.read(1 << 20):
            pass
    return time.perf_counter() - start


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = write_records(Path(folder), count)

        start = time.perf_counter()
        faces = open_records(path)
        open_seconds = time.perf_counter() - start
        read_seconds = time_plain_read(path)
        print(f"{len(faces):,} records, {path.stat().st_size / 1e9:.1f} GB: opens in {open_seconds:.2f} s")
        print(f"that is {open_seconds / read_seconds:.1f} times reading the file once ({read_seconds:.2f} s)")

        memory = list(DataLoader(MemoryProbe(faces), batch_size=None, num_workers=1))
        print(f"after the first tenth of an epoch, a worker grows by {(memory[-1] - memory[0]) / 1e6:.1f} MB")

        start = time.perf_counter()
        open_splits(DataSettings(keep_copies=True), path, val=[])
        print(f"a run, which also reads every record, starts in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RECORDS)
