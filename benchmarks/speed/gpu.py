"""Batches that are already on a GPU. Without one, the same code runs on a few images, as a rehearsal."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import peers
import torch
from batches import BATCH_SIZES, first_stage, real_images
from timing import print_rates, seconds_each
from torch import Tensor
from torch.nn import functional as F

from nose_core.backends import dispatch
from nose_core.base import devices
from nose_core.recipe import load_recipe
from nose_core.training.optimizer import Optimizer
from nose_tasks.classification.models import build_model

GPU = torch.cuda.is_available()
timed = (
    partial(seconds_each, rounds=5, turn=0.3, wait=torch.cuda.synchronize)
    if GPU
    else partial(seconds_each, rounds=1, turn=0)
)


def by_the_reference(call: Callable[[], object]) -> Callable[[], object]:
    def without_kernels() -> object:
        with (
            patch.object(devices, "on_host", lambda _: False),
            patch.object(dispatch, "_triton_for", lambda _: None),
        ):
            return call()

    return without_kernels


def against_peers(images: Tensor) -> None:
    side = images.shape[-1]
    vision, kornia = peers.torchvision(side), peers.kornia(side).to(images.device)
    rivals = {
        "nose": first_stage(images),
        "nose, by the reference": by_the_reference(first_stage(images)),
        "torchvision": lambda: torch.stack([vision(image) for image in images]),
        "torchvision (one draw for a batch)": lambda: vision(images),
        "kornia (one draw for a batch)": lambda: kornia(images / 255),
    }
    print_rates(f"{side} px, batches of {len(images)}, on {images.device}", timed(rivals), len(images))


def against_a_training_step(images: Tensor) -> None:
    model = build_model("wrn-28-10", 10, (32, 32), pretrained=False).to(
        images.device, memory_format=torch.channels_last
    )
    optimizer, augment = Optimizer(model, load_recipe("cifar10").train, images.device), first_stage(images)

    def step(inputs: Tensor, targets: Tensor) -> None:
        with optimizer.autocast():
            loss = F.cross_entropy(model(inputs.contiguous(memory_format=torch.channels_last)), targets)
        optimizer.step(loss, 0.01)
        loss.item()  # as `nose run` does, so that no augmenting hides behind the step before

    ready, slower = augment(), by_the_reference(augment)
    seconds = timed(
        {
            "a step alone": lambda: step(*ready),
            "augmenting alone": augment,
            "augmenting, then a step": lambda: step(*augment()),
            "the same, by the reference": lambda: step(*slower()),
        }
    )
    print(f"\nWRN-28-10, batches of {len(images)}, in {optimizer.dtype}")
    for name, taken in seconds.items():
        print(f"{name:34}{1000 * taken:9.2f} ms{taken / seconds['a step alone']:11.1%} of a step")


def main(data: Path) -> None:
    print(f"\n{torch.cuda.get_device_name() if GPU else 'No GPU: these figures mean nothing'}")
    batches = {
        side: real_images(data, side, count if GPU else 4).to("cuda" if GPU else "cpu")
        for side, count in BATCH_SIZES.items()
    }
    for images in batches.values():
        against_peers(images)
    against_a_training_step(batches[32])
