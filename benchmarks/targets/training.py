"""One small network and one loop for every problem and every augmentation."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from problems import Problem
from torch import Tensor, nn

from nose_core import Augment

BATCH_SIZE, LEARNING_RATE = 8, 3e-3
RAW = {"mean": 0, "std": 1}


def layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class Pyramid(nn.Module):
    """Down to a 32nd of the image's side, and up again to a quarter."""

    def __init__(self, outputs: int, widths: Sequence[int] = (16, 32, 48, 64, 96), width: int = 48) -> None:
        super().__init__()
        self.stem = layer(3, widths[0], 2)
        self.down = nn.ModuleList(nn.Sequential(layer(a, b, 2), layer(b, b)) for a, b in pairwise(widths))
        self.across = nn.ModuleList(nn.Conv2d(each, width, 1) for each in widths[1:])
        self.up = nn.ModuleList(layer(width, width) for _ in widths[2:])
        self.head = nn.Conv2d(width, outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            features, levels = self.stem((4 * images - 2).contiguous(memory_format=torch.channels_last)), []
            for down, across in zip(self.down, self.across, strict=True):
                levels.append(across(features := down(features)))
            features = levels.pop()
            for up in self.up:
                features = up(F.interpolate(features, levels[-1].shape[2:]) + levels.pop())
        return self.head(features.float()).contiguous()


def to_inputs(images: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


def augmenter(problem: Problem, name: str, epochs: int, steps: int, seed: int) -> Callable[..., Any]:
    """From lists of images and of their targets to inputs from 0 to 1, and a list of targets."""
    if name == "none":
        return lambda images, targets, **_: (to_inputs(images), targets)
    if not name.startswith("albumentations-"):
        options = {"data": problem.train, **RAW, **problem.options}
        return Augment(name, epochs=epochs, steps_per_epoch=steps, seed=seed, **options)
    one = problem.albumentations(name.removeprefix("albumentations-"), seed)

    def each(images: list, targets: list, **_: int) -> tuple[Tensor, Any]:
        images, targets = zip(*map(one, images, targets), strict=True)
        return to_inputs(images), targets

    return each


def train_and_score(problem: Problem, augmentation: str, epochs: int, seed: int) -> float:
    torch.manual_seed(seed)
    network, steps = (
        Pyramid(problem.outputs).to(memory_format=torch.channels_last),
        len(problem.train) // BATCH_SIZE,
    )
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, epochs * steps, pct_start=0.05, cycle_momentum=False
    )
    augment = augmenter(problem, augmentation, epochs, steps, seed)
    for epoch in range(epochs):
        batches = torch.randperm(len(problem.train))[: steps * BATCH_SIZE].view(steps, -1).tolist()
        for step, batch in enumerate(batches):
            images, targets = map(list, zip(*(problem.train[index] for index in batch), strict=True))
            inputs, targets = augment(images, targets, epoch=epoch, step=step)
            optimizer.zero_grad()
            problem.loss(network(inputs), targets).backward()
            optimizer.step()
            rates.step()
    images, targets = zip(*problem.test, strict=True)
    with torch.no_grad():
        return problem.score(
            torch.cat([network.eval()(part) for part in to_inputs(images).split(32)]), targets
        )
