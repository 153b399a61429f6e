"""The speed of going from uint8 images in memory to a normalised batch, on the CPU."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from timeit import timeit
from unittest.mock import patch

import numpy as np
import peers
import torch
from PIL import Image, ImageOps
from timing import Candidate, print_rates, time_by_turns
from torch import Tensor

from nose_core import Augment
from nose_core.backends.cpu import launch

BATCH_SIZE_BY_SIDE = {32: 256, 224: 32}


def load_images(data: Path, side: int, batch_size: int) -> Tensor:
    """Return random real images as N×3×H×W uint8: CIFAR's at 32 px, and otherwise photographs."""
    if side == 32:
        with np.load(data / "cifar" / "train.npz") as cifar:
            images = cifar["images"]
    else:
        files = sorted((data / "photos").glob("*.JPEG"))
        images = np.array([ImageOps.fit(Image.open(file).convert("RGB"), (side, side)) for file in files])
    order = np.random.default_rng(0).permutation(len(images))
    chosen = np.resize(order, batch_size)  # This repeats images if there are too few.
    return torch.from_numpy(images[chosen]).permute(0, 3, 1, 2).contiguous()


def make_first_stage(images: Tensor, exclude_ops: Sequence[str] = ()) -> Callable[[], tuple[Tensor, Tensor]]:
    """Return a function that augments the images with the whole first stage, with new draws at each call.

    That stage includes AugMix, Mixup and CutMix.
    """
    augment = Augment("classification", epochs=200, num_classes=10, schedule="nose", exclude_ops=exclude_ops)
    labels = torch.arange(len(images), device=images.device) % 10
    steps = count()
    return lambda: augment(images, labels, epoch=0, step=next(steps))


def compare_with_peers(images: Tensor) -> None:
    """Time each library on the same images, in the form that it prefers."""
    side = images.shape[-1]
    arrays = list(images.permute(0, 2, 3, 1).contiguous().numpy())
    pil_images = [Image.fromarray(array) for array in arrays]
    torchvision = peers.make_torchvision(side)
    timm = peers.make_timm(side)
    albumentations = peers.make_albumentations(side)
    kornia = peers.make_kornia(side)
    candidates: dict[str, Candidate] = {
        "nose": make_first_stage(images),
        "nose, with no mixing": make_first_stage(images, exclude_ops=("augmix", "mixup", "cutmix")),
        "torchvision": lambda: torch.stack([torchvision(image) for image in images]),
        "timm": lambda: torch.stack([timm(image) for image in pil_images]),
        "albumentations": lambda: torch.stack([albumentations(image=array)["image"] for array in arrays]),
        "kornia (one draw for a batch)": lambda: kornia(images / 255),
        "floor (to float, no more)": images.float,
    }
    seconds = time_by_turns(candidates, turn_seconds=1)
    print_rates(f"{side} px, batches of {len(images)}, one thread", seconds, len(images))


def profile_kernels(images: Tensor, calls: int = 300) -> None:
    """Print the share of a whole call that each of the two kernels takes."""
    first_stage = make_first_stage(images)
    seconds = {"ops": 0.0, "normalising": 0.0}

    def with_timer(name: str, kernel: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        def timed_kernel(*args: object, **kwargs: object) -> np.ndarray:
            start = time.perf_counter()
            result = kernel(*args, **kwargs)
            seconds[name] += time.perf_counter() - start
            return result

        return timed_kernel

    for _ in range(calls):  # Warm up until each op has been worked out for this size.
        first_stage()
    with (
        patch.object(launch, "run", with_timer("ops", launch.run)),
        patch.object(launch, "normalise", with_timer("normalising", launch.normalise)),
    ):
        total = timeit(first_stage, number=calls)
    ops = seconds["ops"] / total
    normalising = seconds["normalising"] / total
    print(f"The ops' kernel takes {ops:.0%}, normalising {normalising:.0%}, and Python the rest.")


def repeat_in_threads(call: Candidate, *, callers: int = 1, threads_per_call: int = 1) -> Candidate:
    """Return a function that makes the call 20 times, shared among a pool of `callers` threads."""

    def set_up_thread() -> None:
        torch.get_num_threads()  # PyTorch sets a thread up on first use, which would undo the next line.
        torch.set_num_threads(threads_per_call)

    def call_once(_: int) -> None:
        assert torch.get_num_threads() == threads_per_call
        call()

    pool = ThreadPoolExecutor(callers, initializer=set_up_thread)
    return lambda: list(pool.map(call_once, range(20)))


def measure_two_threads(images: Tensor) -> None:
    """Print what a second thread gains.

    The floor, a plain conversion to float, shows how much it can gain here when memory is the limit.
    """
    first_stage = make_first_stage(images)
    candidates = {
        "one thread": repeat_in_threads(first_stage),
        "two in a call": repeat_in_threads(first_stage, threads_per_call=2),
        "two callers": repeat_in_threads(first_stage, callers=2),
        "floor, one thread": repeat_in_threads(images.float),
        "floor, two callers": repeat_in_threads(images.float, callers=2),
    }
    seconds = time_by_turns(candidates)
    torch.set_num_threads(1)
    gain_in_a_call = seconds["one thread"] / seconds["two in a call"]
    gain_of_callers = seconds["one thread"] / seconds["two callers"]
    gain_of_floor = seconds["floor, one thread"] / seconds["floor, two callers"]
    print(
        f"Two threads give {gain_in_a_call:.2f}× within each call, and {gain_of_callers:.2f}× with a batch "
        f"each (the floor: {gain_of_floor:.2f}×)."
    )


def measure_mixed_sizes(data: Path, batch_size: int = 32) -> None:
    """Compare a list of photographs of their own sizes with one tensor of squares that has as many pixels."""
    files = sorted((data / "photos").glob("*.JPEG"))[:batch_size]
    photos = [Image.open(file).convert("RGB") for file in files]
    mixed_sizes = [np.array(photo) for photo in photos]
    mean_area = np.mean([photo.width * photo.height for photo in photos])
    side = round(mean_area**0.5)
    squares = np.array([photo.resize((side, side)) for photo in photos])
    one_size = torch.from_numpy(squares).permute(0, 3, 1, 2)

    augment = Augment("classification", epochs=200, num_classes=10, size=224, schedule="nose")
    labels = torch.arange(batch_size) % 10
    steps = count()
    candidates = {
        "mixed sizes": lambda: augment(mixed_sizes, labels, epoch=0, step=next(steps)),
        "one size": lambda: augment(one_size, labels, epoch=0, step=next(steps)),
    }
    seconds = time_by_turns(candidates)
    print_rates("Photographs of as many pixels, to 224 px", seconds, batch_size, ours="mixed sizes")


def main(data: Path) -> None:
    for side, batch_size in BATCH_SIZE_BY_SIDE.items():
        images = load_images(data, side, batch_size)
        compare_with_peers(images)
        profile_kernels(images)
        measure_two_threads(images)
    measure_mixed_sizes(data)
