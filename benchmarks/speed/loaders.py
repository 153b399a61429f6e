"""The speed of going from JPEG files to normalised batches at 224 px, with two workers."""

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

SIDE = 224
BATCH_SIZE = 32
IMAGES_PER_EPOCH = 1280
WORKERS = 2


class Photos(Dataset[tuple[object, int]]):
    """The photographs, as `read` loads them, with made-up labels. They repeat to fill an epoch."""

    def __init__(self, data: Path, read: Callable[[str], object]) -> None:
        self.files = sorted(str(file) for file in (data / "photos").glob("*.JPEG"))
        self.read = read

    def __len__(self) -> int:
        return IMAGES_PER_EPOCH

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


def main(data: Path) -> None:
    torchvision = peers.make_torchvision(SIDE)
    timm = peers.make_timm(SIDE)
    antialiased = peers.make_albumentations(SIDE, antialias=True)
    aliased = peers.make_albumentations(SIDE)
    readers: dict[str, Callable[[str], object]] = {
        "torchvision": lambda file: torchvision(decode_image(file, "RGB")),
        "timm": lambda file: timm(Image.open(file).convert("RGB")),
        "albumentations": lambda file: antialiased(image=read_rgb(file))["image"],
        "albumentations, not antialiased": lambda file: aliased(image=read_rgb(file))["image"],
        "floor (decoding, no more)": lambda file: len(read_rgb(file)),
    }

    augment = Augment("classification", epochs=200, num_classes=10, size=SIDE, schedule="nose")
    ours = Loader(Photos(data, read_rgb), augment, BATCH_SIZE, num_workers=WORKERS, persistent_workers=True)
    candidates = {"nose": partial(run_epoch, ours)}
    for name, read in readers.items():
        dataset = Photos(data, read)
        loader = DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=WORKERS, persistent_workers=True)
        candidates[name] = partial(run_epoch, loader)
    seconds = time_by_turns(candidates, rounds=5)
    print_rates(f"JPEG files to {SIDE} px, batches of {BATCH_SIZE}, two workers", seconds, IMAGES_PER_EPOCH)
