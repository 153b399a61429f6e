"""How long a generated .rec takes to open, and what an epoch of reading it does to a worker's memory.

python benchmarks/face.py [RECORDS]
"""

import struct
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from torch.utils.data import DataLoader

from nose_core.data.images import encode_image
from nose_core.data.labelled import LabelledImages
from nose_tasks.face.data.records import open_records
from nose_tasks.face.data.splits import open_splits
from nose_tasks.face.recipe import DataSettings


def generate(folder: Path, count: int) -> Path:
    """Copies of one JPEG of about 3 kB, the size of a real record, with 50 to each identity."""
    ramp = np.linspace(0, 200, 112)[:, None, None] + np.random.default_rng(0).integers(0, 6, (112, 112, 3))
    image = encode_image(ramp.astype(np.uint8), ".jpg")
    with (folder / "train.rec").open("wb") as records, (folder / "train.idx").open("w") as index:
        for key in range(count):
            index.write(f"{key}\t{records.tell()}\n")
            start = struct.pack("<IIIfQQ", 0xCED7230A, 24 + len(image), 0, key // 50, key, 0)
            records.write(start + image + bytes(-len(image) % 4))
    return folder / "train.rec"


class Tenths:
    """Each item decodes a shuffled tenth of the faces, and is the worker's memory afterwards."""

    def __init__(self, faces: LabelledImages) -> None:
        self.faces, self.order = faces, np.random.default_rng(0).permutation(len(faces))

    def __len__(self) -> int:
        return 10

    def __getitem__(self, tenth: int) -> int:
        for index in self.order[tenth::10]:
            self.faces.image(index)
        return psutil.Process().memory_info().rss


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = generate(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 500_000)
        start = time.perf_counter()
        faces = open_records(path)
        opened = time.perf_counter()
        with path.open("rb") as stream:
            while stream.read(1 << 20):
                pass
        ours, floor = opened - start, time.perf_counter() - opened
        print(f"{len(faces):,} records, {path.stat().st_size / 1e9:.1f} GB: opens in {ours:.2f} s")
        print(f"that is {ours / floor:.1f} times reading the file once ({floor:.2f} s)")
        memory = list(DataLoader(Tenths(faces), batch_size=None, num_workers=1))
        print(f"after the first tenth of an epoch, a worker grows by {(memory[-1] - memory[0]) / 1e6:.1f} MB")
        start = time.perf_counter()
        open_splits(DataSettings(keep_copies=True), path, [])
        print(f"a run, which also reads every record, starts in {time.perf_counter() - start:.0f} s")
