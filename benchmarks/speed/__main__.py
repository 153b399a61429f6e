"""Measure speed beside other libraries, on real images: `python benchmarks/speed DATA [PART...]`.

DATA holds the folders `cifar`, `photos` and `icdar2015`. The peers come with `pip install '.[benchmark]'`.
"""

import argparse
from importlib import import_module
from pathlib import Path

import cv2
import torch

from nose_core.training.run import keep_freed_memory

# Each is a module in this folder, with a function `main(data)`.
PARTS = ("calls", "batches", "loaders", "photographs", "opening", "text", "faces", "start", "gpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default, all")
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    keep_freed_memory()  # Otherwise the peers would also pay for page faults in each large batch.
    for part in args.parts or PARTS:
        import_module(part).main(args.data)


if __name__ == "__main__":
    main()
