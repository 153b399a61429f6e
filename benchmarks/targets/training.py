"""One small network and one training loop, for every problem and every augmentation."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from baselines import Target
from problems import Problem
from torch import Tensor, nn

from nose_core import Augment

BATCH_SIZE = 8
TEST_BATCH_SIZE = 32
LEARNING_RATE = 3e-3

# Called as `Augment` is, with lists of images and targets, and `epoch` and `step` as keywords.
# It returns the network's inputs, from 0 to 1, and the targets that go with them.
BatchAugment = Callable[..., tuple[Tensor, Sequence[Target]]]


def conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, stride=stride, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class FeaturePyramid(nn.Module):
    """A network that goes down to a 32nd of the image's side, and up again to a quarter."""

    def __init__(
        self, output_channels: int, widths: Sequence[int] = (16, 32, 48, 64, 96), up_width: int = 48
    ) -> None:
        super().__init__()
        self.stem = conv_block(3, widths[0], stride=2)
        self.down = nn.ModuleList()
        for in_width, out_width in pairwise(widths):
            stage = nn.Sequential(conv_block(in_width, out_width, stride=2), conv_block(out_width, out_width))
            self.down.append(stage)
        self.lateral = nn.ModuleList(nn.Conv2d(width, up_width, 1) for width in widths[1:])
        self.up = nn.ModuleList(conv_block(up_width, up_width) for _ in widths[2:])
        self.head = nn.Conv2d(up_width, output_channels, 1)

    def forward(self, images: Tensor) -> Tensor:
        normalised = (4 * images - 2).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16):
            features = self.stem(normalised)
            levels = []
            for down, lateral in zip(self.down, self.lateral, strict=True):
                features = down(features)
                levels.append(lateral(features))
            features = levels.pop()
            for up in self.up:
                finer = levels.pop()
                features = up(F.interpolate(features, finer.shape[2:]) + finer)
        return self.head(features.float()).contiguous()


def to_inputs(images: Sequence[np.ndarray]) -> Tensor:
    """Stack H×W×3 uint8 images as N×3×H×W floats from 0 to 1."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


def make_augment(problem: Problem, name: str, epochs: int, steps_per_epoch: int, seed: int) -> BatchAugment:
    """Return the augmentation with this name: "none", "albumentations-GEOMETRY", or a recipe of ours."""
    if name == "none":
        return lambda images, targets, epoch, step: (to_inputs(images), targets)

    if name.startswith("albumentations-"):
        transform = problem.make_baseline(name.removeprefix("albumentations-"), seed)

        def transform_each(
            images: list[np.ndarray], targets: list[Target], *, epoch: int, step: int
        ) -> tuple[Tensor, Sequence[Target]]:
            items = [transform(image, target) for image, target in zip(images, targets, strict=True)]
            new_images, new_targets = zip(*items, strict=True)
            return to_inputs(new_images), new_targets

        return transform_each

    return Augment(
        name,
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        seed=seed,
        data=problem.train,
        mean=0,  # The network normalises its own inputs.
        std=1,
        **problem.augment_options,
    )


def train(problem: Problem, augmentation: str, epochs: int, seed: int) -> nn.Module:
    """Train a fresh network on the problem, with the named augmentation."""
    torch.manual_seed(seed)
    network = FeaturePyramid(problem.output_channels).to(memory_format=torch.channels_last)
    steps_per_epoch = len(problem.train) // BATCH_SIZE
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=epochs * steps_per_epoch, pct_start=0.05, cycle_momentum=False
    )
    augment = make_augment(problem, augmentation, epochs, steps_per_epoch, seed)
    for epoch in range(epochs):
        order = torch.randperm(len(problem.train))[: steps_per_epoch * BATCH_SIZE]
        for step, indices in enumerate(order.view(steps_per_epoch, BATCH_SIZE).tolist()):
            images, targets = zip(*[problem.train[index] for index in indices], strict=True)
            inputs, moved_targets = augment(list(images), list(targets), epoch=epoch, step=step)
            optimizer.zero_grad()
            problem.loss(network(inputs), moved_targets).backward()
            optimizer.step()
            scheduler.step()
    return network


@torch.no_grad()
def evaluate(network: nn.Module, problem: Problem) -> float:
    """Return the network's score on the problem's test images."""
    network.eval()
    images, targets = zip(*problem.test, strict=True)
    outputs = [network(batch) for batch in to_inputs(images).split(TEST_BATCH_SIZE)]
    return problem.score(torch.cat(outputs), targets)
