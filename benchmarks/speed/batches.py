"""From uint8 images in memory to a normalised batch, on the CPU."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from timeit import timeit
from unittest.mock import patch

import numpy as np
import peers
import torch
from PIL import Image, ImageOps
from timing import print_rates, seconds_each
from torch import Tensor

from nose_core import Augment
from nose_core.backends.cpu import launch

BATCH_SIZES = {32: 256, 224: 32}


def real_images(data: Path, side: int, number: int) -> Tensor:
    """N×3×H×W uint8."""
    if side == 32:
        with np.load(data / "cifar" / "train.npz") as cifar:
            images = cifar["images"]
    else:
        files = sorted((data / "photos").glob("*.JPEG"))
        images = np.array([ImageOps.fit(Image.open(file).convert("RGB"), (side, side)) for file in files])
    chosen = np.resize(np.random.default_rng(0).permutation(len(images)), number)
    return torch.from_numpy(images[chosen]).permute(0, 3, 1, 2).contiguous()


def first_stage(images: Tensor, without: Sequence[str] = ()) -> Callable[[], object]:
    """All of it, with AugMix, Mixup and CutMix, and new draws at each call."""
    augment = Augment("classification", epochs=200, num_classes=10, schedule="nose", exclude_ops=without)
    labels, steps = torch.arange(len(images), device=images.device) % 10, count()
    return lambda: augment(images, labels, epoch=0, step=next(steps))


def against_peers(images: Tensor) -> None:
    side = images.shape[-1]
    arrays = list(images.permute(0, 2, 3, 1).contiguous().numpy())
    pictures = list(map(Image.fromarray, arrays))
    vision, timm, albumentations, kornia = (
        make(side) for make in (peers.torchvision, peers.timm, peers.albumentations, peers.kornia)
    )
    rivals = {
        "nose": first_stage(images),
        "nose, with no mixing": first_stage(images, without=("augmix", "mixup", "cutmix")),
        "torchvision": lambda: torch.stack([vision(image) for image in images]),
        "timm": lambda: torch.stack([timm(picture) for picture in pictures]),
        "albumentations": lambda: torch.stack([albumentations(image=array)["image"] for array in arrays]),
        "kornia (one draw for a batch)": lambda: kornia(images / 255),
        "floor (to float, no more)": images.float,
    }
    print_rates(f"{side} px, batches of {len(images)}, one thread", seconds_each(rivals, turn=1), len(images))


def where_the_time_goes(images: Tensor, calls: int = 300) -> None:
    """By a clock round each kernel, in whole calls."""
    call, seconds = first_stage(images), {"run": 0.0, "normalise": 0.0}

    def clocked(name: str, kernel: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        start, result = time.perf_counter(), kernel(*arguments)
        seconds[name] += time.perf_counter() - start
        return result

    for _ in range(calls):  # until each op has been worked out for this size
        call()
    with patch.multiple(launch, **{name: partial(clocked, name, getattr(launch, name)) for name in seconds}):
        whole = timeit(call, number=calls)
    ops, normalising = (taken / whole for taken in seconds.values())
    print(f"The ops' kernel takes {ops:.0%}, normalising {normalising:.0%}, and Python the rest.")


def twenty_times(
    call: Callable[[], object], callers: int = 1, threads_in_a_call: int = 1
) -> Callable[[], object]:
    def start() -> None:
        torch.get_num_threads()  # PyTorch sets a thread up on first use, and would undo the next line
        torch.set_num_threads(threads_in_a_call)

    def once(_: int) -> None:
        assert torch.get_num_threads() == threads_in_a_call
        call()

    pool = ThreadPoolExecutor(callers, initializer=start)
    return lambda: list(pool.map(once, range(20)))


def on_two_threads(images: Tensor) -> None:
    """The floor shows how much a second thread can give on this machine, where memory is the limit."""
    call = first_stage(images)
    alone, within, apart, floor_alone, floor_apart = seconds_each(
        {
            "alone": twenty_times(call),
            "within": twenty_times(call, threads_in_a_call=2),
            "apart": twenty_times(call, callers=2),
            "floor alone": twenty_times(images.float),
            "floor apart": twenty_times(images.float, callers=2),
        }
    ).values()
    torch.set_num_threads(1)
    print(
        f"Two threads give {alone / within:.2f}× within each call, and {alone / apart:.2f}× with a batch "
        f"each (the floor: {floor_alone / floor_apart:.2f}×)."
    )


def of_mixed_sizes(data: Path, number: int = 32) -> None:
    photos = [Image.open(file).convert("RGB") for file in sorted((data / "photos").glob("*.JPEG"))[:number]]
    side = round(np.mean([photo.width * photo.height for photo in photos]) ** 0.5)
    augment = Augment("classification", epochs=200, num_classes=10, size=224, schedule="nose")
    labels, steps = torch.arange(number) % 10, count()
    batches = {
        "mixed sizes": [np.array(photo) for photo in photos],
        "one size": torch.from_numpy(np.array([photo.resize((side, side)) for photo in photos])).permute(
            0, 3, 1, 2
        ),
    }
    rivals = {
        name: lambda images=images: augment(images, labels, epoch=0, step=next(steps))
        for name, images in batches.items()
    }
    print_rates("Photographs of as many pixels, to 224 px", seconds_each(rivals), number, ours="mixed sizes")


def main(data: Path) -> None:
    for side, batch_size in BATCH_SIZES.items():
        images = real_images(data, side, batch_size)
        against_peers(images)
        where_the_time_goes(images)
        on_two_threads(images)
    of_mixed_sizes(data)
