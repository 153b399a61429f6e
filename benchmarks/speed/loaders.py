"""The speed of going from JPEG files to normalised batches at 32 and 224 px, with two workers."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import peers
from PIL import Image
from timing import print_rates, time_by_turns
from torch.utils.data import DataLoader, Dataset
from torchvision.io import decode_image

from nose_core import Augment, Loader

BATCHES_PER_EPOCH = 40
SMALL_FILES = 1000
WORKERS = 2


class Photos(Dataset[tuple[object, int]]):
    """The files, as `read` loads them, with made-up labels. They repeat to fill an epoch of `length`."""

    def __init__(self, files: list[str], read: Callable[[str], object], length: int) -> None:
        self.files = files
        self.read = read
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[object, int]:
        file = self.files[index % len(self.files)]
        return self.read(file), index % 10


def read_rgb(file: str) -> np.ndarray:
    image = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
    if image is None:
        raise OSError(f"{file}: cannot be read as an image")
    return image


def run_epoch(loader: Loader | DataLoader) -> None:
    """Read all batches of the loader's next epoch."""
    if isinstance(loader, Loader):
        loader.set_epoch(loader.state_dict()["epoch"] + 1)
    for inputs, _ in loader:
        inputs.sum()  # A batch has not truly arrived until its memory has been read.


def write_small_jpegs(data: Path, folder: Path) -> list[str]:
    """Write some of CIFAR-10's training images as JPEG files, and return their paths."""
    files = []
    for index, source in enumerate(sorted((data / "cifar" / "train").glob("*/*.png"))[:SMALL_FILES]):
        file = folder / f"{index}.jpg"
        Image.open(source).save(file, quality=90)
        files.append(str(file))
    return files


def compare_loaders(files: list[str], side: int, batch_size: int) -> None:
    """Time each library's loader over these files, and print the rates."""
    torchvision = peers.make_torchvision(side)
    timm = peers.make_timm(side)
    antialiased = peers.make_albumentations(side, antialias=True)
    aliased = peers.make_albumentations(side)
    readers: dict[str, Callable[[str], object]] = {
        "torchvision": lambda file: torchvision(decode_image(file, "RGB")),
        "timm": lambda file: timm(Image.open(file).convert("RGB")),
        "albumentations": lambda file: antialiased(image=read_rgb(file))["image"],
        "albumentations, not antialiased": lambda file: aliased(image=read_rgb(file))["image"],
        "floor (decoding, no more)": lambda file: len(read_rgb(file)),
    }

    length = BATCHES_PER_EPOCH * batch_size
    augment = Augment("classification", epochs=200, num_classes=10, size=side, schedule="nose")
    dataset = Photos(files, read_rgb, length)
    ours = Loader(dataset, augment, batch_size, num_workers=WORKERS, persistent_workers=True)
    candidates = {"nose": partial(run_epoch, ours)}
    for name, read in readers.items():
        dataset = Photos(files, read, length)
        loader = DataLoader(dataset, batch_size, shuffle=True, num_workers=WORKERS, persistent_workers=True)
        candidates[name] = partial(run_epoch, loader)
    seconds = time_by_turns(candidates, rounds=5)
    print_rates(f"JPEG files to {side} px, batches of {batch_size}, two workers", seconds, length)


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare_loaders(write_small_jpegs(data, Path(folder)), side=32, batch_size=128)
    photos = sorted(str(file) for file in (data / "photos").glob("*.JPEG"))
    compare_loaders(photos, side=224, batch_size=32)
