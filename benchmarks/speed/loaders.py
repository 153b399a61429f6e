"""From JPEG files to normalised batches at 224 px, with two workers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import peers
from PIL import Image
from timing import print_rates, seconds_each
from torch.utils.data import DataLoader
from torchvision.io import decode_image

from nose_core import Augment, Loader

SIDE, BATCH_SIZE, IMAGES = 224, 32, 1280
WORKERS: dict[str, Any] = {"num_workers": 2, "persistent_workers": True}


class Photos:
    def __init__(self, data: Path, read: Callable[[str], Any]) -> None:
        self.files, self.read = sorted(map(str, (data / "photos").glob("*.JPEG"))), read

    def __len__(self) -> int:
        return IMAGES

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.read(self.files[index % len(self.files)]), index % 10


def decode(file: str) -> np.ndarray:
    return cv2.imread(file, cv2.IMREAD_COLOR_RGB)


def epoch_of(loader: Iterable[Any]) -> Callable[[], None]:
    def epoch() -> None:
        if isinstance(loader, Loader):
            loader.set_epoch(loader.state_dict()["epoch"] + 1)
        for inputs, _ in loader:
            inputs.sum()  # a batch is not here until it has been read

    return epoch


def main(data: Path) -> None:
    vision, timm = peers.torchvision(SIDE), peers.timm(SIDE)
    smooth, aliased = peers.albumentations(SIDE, antialias=True), peers.albumentations(SIDE)
    readers = {
        "torchvision": lambda file: vision(decode_image(file, "RGB")),
        "timm": lambda file: timm(Image.open(file).convert("RGB")),
        "albumentations": lambda file: smooth(image=decode(file))["image"],
        "albumentations, not antialiased": lambda file: aliased(image=decode(file))["image"],
        "floor (decoding, no more)": lambda file: len(decode(file)),
    }
    augment = Augment("classification", epochs=200, num_classes=10, size=SIDE, schedule="nose")
    loaders = {"nose": Loader(Photos(data, decode), augment, BATCH_SIZE, **WORKERS)} | {
        name: DataLoader(Photos(data, read), BATCH_SIZE, shuffle=True, **WORKERS)
        for name, read in readers.items()
    }
    seconds = seconds_each({name: epoch_of(loader) for name, loader in loaders.items()}, rounds=5)
    print_rates(f"JPEG files to {SIDE} px, batches of {BATCH_SIZE}, two workers", seconds, IMAGES)
