"""The speed on batches that are already on a GPU. Without one, it is only a dry run on a few images."""

from collections.abc import Callable, Mapping
from pathlib import Path
from unittest.mock import patch

import peers
import torch
from batches import BATCH_SIZE_BY_SIDE, load_images, make_first_stage
from timing import Candidate, print_rates, time_by_turns
from torch import Tensor
from torch.nn import functional as F

from nose_core.backends import dispatch
from nose_core.base import devices
from nose_core.recipe import load_recipe
from nose_core.training.optimizer import Optimizer
from nose_tasks.classification.models import build_model

HAS_GPU = torch.cuda.is_available()
DRY_RUN_BATCH_SIZE = 4

# Returns the inputs and targets of an augmented batch.
MakeBatch = Callable[[], tuple[Tensor, Tensor]]


def time_on_device(candidates: Mapping[str, Candidate]) -> dict[str, float]:
    if HAS_GPU:
        return time_by_turns(candidates, rounds=5, turn_seconds=0.3, synchronize=torch.cuda.synchronize)
    return time_by_turns(candidates, rounds=1, turn_seconds=0)


def without_kernels(make_batch: MakeBatch) -> MakeBatch:
    """Wrap a function so that each primitive runs as its PyTorch reference, and not in Numba or Triton."""

    def wrapped() -> tuple[Tensor, Tensor]:
        with (
            patch.object(devices, "on_host", lambda tensor: False),
            patch.object(dispatch, "_triton_for", lambda device: None),
        ):
            return make_batch()

    return wrapped


def compare_with_peers(images: Tensor) -> None:
    """Time the libraries that can augment on a GPU."""
    side = images.shape[-1]
    torchvision = peers.make_torchvision(side)
    kornia = peers.make_kornia(side).to(images.device)
    candidates = {
        "nose": make_first_stage(images),
        "nose, by the reference": without_kernels(make_first_stage(images)),
        "torchvision": lambda: torch.stack([torchvision(image) for image in images]),
        "torchvision (one draw for a batch)": lambda: torchvision(images),
        "kornia (one draw for a batch)": lambda: kornia(images / 255),
    }
    title = f"{side} px, batches of {len(images)}, on {images.device}"
    print_rates(title, time_on_device(candidates), len(images))


def compare_with_training_step(images: Tensor) -> None:
    """Print what augmenting adds to a training step of WRN-28-10."""
    model = build_model("wrn-28-10", num_classes=10, size=(32, 32), pretrained=False)
    model = model.to(images.device, memory_format=torch.channels_last)
    optimizer = Optimizer(model, load_recipe("cifar10").train, images.device)
    learning_rate = 0.01

    def train_step(inputs: Tensor, targets: Tensor) -> None:
        with optimizer.autocast():
            logits = model(inputs.contiguous(memory_format=torch.channels_last))
            loss = F.cross_entropy(logits, targets)
        optimizer.zero_grad()
        optimizer.backward(loss)
        optimizer.step(learning_rate)
        loss.item()  # Wait for the GPU, so that no augmenting hides behind the step before.

    augment = make_first_stage(images)
    augment_by_reference = without_kernels(augment)
    inputs, targets = augment()
    candidates = {
        "a step alone": lambda: train_step(inputs, targets),
        "augmenting alone": augment,
        "augmenting, then a step": lambda: train_step(*augment()),
        "the same, by the reference": lambda: train_step(*augment_by_reference()),
    }
    seconds = time_on_device(candidates)
    print(f"\nWRN-28-10, batches of {len(images)}, in {optimizer.dtype}")
    for name, taken in seconds.items():
        print(f"{name:34}{1000 * taken:9.2f} ms{taken / seconds['a step alone']:11.1%} of a step")


def main(data: Path) -> None:
    print()
    print(torch.cuda.get_device_name() if HAS_GPU else "No GPU: these figures mean nothing")
    images_by_side = {}
    for side, batch_size in BATCH_SIZE_BY_SIDE.items():
        if HAS_GPU:
            images_by_side[side] = load_images(data, side, batch_size).cuda()
        else:
            images_by_side[side] = load_images(data, side, DRY_RUN_BATCH_SIZE)
    for images in images_by_side.values():
        compare_with_peers(images)
    compare_with_training_step(images_by_side[32])
