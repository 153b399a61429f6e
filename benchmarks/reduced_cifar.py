"""Write the part of CIFAR-10 that the benchmarks use: `python benchmarks/reduced_cifar.py DATA`.

It is the first 400 training images of each class, and all the test images, as class folders in
DATA/cifar/train and DATA/cifar/test. CIFAR-10 is downloaded first, unless `nose run` has already done that.
"""

import argparse
from collections import Counter
from pathlib import Path

from PIL import Image

from nose_core import NoseError
from nose_core.data.labelled import LabelledImages
from nose_tasks.classification.data.download import fetch
from nose_tasks.classification.data.official import find_official

TRAINING_IMAGES_PER_CLASS = 400


def write_class_folders(images: LabelledImages, folder: Path, per_class: int) -> None:
    """Write each class's first images as PNG files, numbered in their official order."""
    written: Counter[str] = Counter()
    for index, label in enumerate(images.labels):
        name = images.classes[label]
        if written[name] == per_class:
            continue
        file = folder / name / f"{written.total():05}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images.image(index)).save(file)
        written[name] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "cifar"
    if folder.exists():
        parser.error(f"{folder} already exists")
    print("Reading CIFAR-10, which is downloaded (163 MB) the first time.")
    try:
        read_splits = find_official(fetch("cifar10"))["cifar10"]
        train, test = read_splits()
    except NoseError as error:
        parser.exit(1, f"error: {error}\n")
    write_class_folders(train, folder / "train", TRAINING_IMAGES_PER_CLASS)
    write_class_folders(test, folder / "test", len(test))
    print(f"Wrote {folder}.")


if __name__ == "__main__":
    main()
