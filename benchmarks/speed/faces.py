"""What fusing batch norm with PReLU gains in a step of MobileFaceNet, on the CPU."""

from functools import partial
from pathlib import Path

import torch
from timing import print_rates, seconds_each
from torch import Tensor, nn

from nose_tasks.face.mobilefacenet import mobilefacenet
from nose_tasks.face.norm_prelu import NormPReLU

BATCH_SIZE = 32


def network(fused: bool) -> nn.Module:
    model = mobilefacenet().to(memory_format=torch.channels_last)
    for block in list(model.modules()):
        if not fused and isinstance(block, nn.Sequential) and isinstance(block[-1], NormPReLU):
            block[-1] = nn.Sequential(block[-1].norm, block[-1].prelu)
    return model


def step(model: nn.Module, faces: Tensor) -> None:
    model(faces).square().mean().backward()


def main(data: Path) -> None:
    faces = torch.randn(BATCH_SIZE, 3, 112, 112).contiguous(memory_format=torch.channels_last)
    rivals = {
        "nose": partial(step, network(True), faces),
        "PyTorch's layers": partial(step, network(False), faces),
    }
    for threads in (2, 1):
        torch.set_num_threads(threads)
        print_rates(
            f"MobileFaceNet, forward and backward, {threads} thread(s)", seconds_each(rivals), BATCH_SIZE
        )
