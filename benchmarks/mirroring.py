"""Measure how often `auto` mirrors small datasets, in which a mirror does or does not swap classes."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from torchvision.datasets import ImageFolder

from nose_core import Augment
from nose_core.ops.op import PAPER_OPS

SIZES = (5, 8, 20)  # images of each class
HOST_SIZE = 100
# For each dataset that hosts two rare classes, the pair of GTSRB's signs that a mirror swaps.
HOSTED_ARROWS = {"scenes": (33, 34), "caltech25": (38, 39), "flowers": (36, 37), "steel": (19, 20)}
WITHOUT_SWAPS = (
    "flowers",
    "steel",
    "scenes",
    "leaves",
    "mri",
    "bloodcells",
    "sketches",
    "caltech25",
    "imagewoof",
    "cifar",
)
NOT_TRIED = ("vertical_flip", "crop", *PAPER_OPS)  # They have no part in the decision, and take time.

Classes = list[list[Image.Image]]  # the images of each class


@cache
def read_classes(folder: Path) -> Classes:
    dataset = ImageFolder(folder / "train")
    classes: Classes = [[] for _ in dataset.classes]
    for image, label in dataset:
        classes[label].append(image)
    return classes


def sample(classes: Classes, size: int, rng: np.random.Generator) -> Classes:
    """Return up to `size` random images of each class."""
    return [[images[index] for index in rng.permutation(len(images))[:size]] for images in classes]


def signs(data: Path, size: int, rng: np.random.Generator) -> Iterator[Classes]:
    yield sample(read_classes(data / "signs"), size, rng)


def rare_arrows(data: Path, size: int, rng: np.random.Generator) -> Iterator[Classes]:
    for host, pair in HOSTED_ARROWS.items():
        arrows = [read_classes(data / "signs")[label] for label in pair]
        yield sample(read_classes(data / host), HOST_SIZE, rng) + sample(arrows, size, rng)


def without_swaps(data: Path, size: int, rng: np.random.Generator) -> Iterator[Classes]:
    for name in WITHOUT_SWAPS:
        yield sample(read_classes(data / name), size, rng)


def mirrors(classes: Sequence[Sequence[Image.Image]]) -> bool:
    """Return whether `auto` mirrors a dataset with these images of each class."""
    items = [(image, label) for label, images in enumerate(classes) for image in images]
    augment = Augment("classification", epochs=30, data=items, exclude_ops=NOT_TRIED)
    return "flip" in augment.findings.symmetries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with each dataset's class folders, in SET/train")
    parser.add_argument("--seeds", type=int, nargs="+", default=[30, 31, 32])
    args = parser.parse_args()
    logging.getLogger("nose").setLevel(logging.WARNING)

    print(f"| Images of each class | {' | '.join(map(str, SIZES))} |")
    print("|---" * (1 + len(SIZES)) + "|")
    for make_datasets in (signs, rare_arrows, without_swaps):
        cells = []
        for size in SIZES:
            decisions = []
            for seed in args.seeds:
                datasets = make_datasets(args.data, size, np.random.default_rng(seed))
                decisions += [mirrors(classes) for classes in datasets]
            cells.append(f"{sum(decisions)} of {len(decisions)}")
        print(f"| {make_datasets.__name__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
