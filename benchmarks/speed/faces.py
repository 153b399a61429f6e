"""What fusing batch norm with PReLU gains in a training step of MobileFaceNet, on the CPU."""

from functools import partial
from pathlib import Path

import torch
from timing import print_rates, time_by_turns
from torch import Tensor, nn

from nose_tasks.face.mobilefacenet import mobilefacenet
from nose_tasks.face.norm_prelu import NormPReLU

BATCH_SIZE = 32


def build_network(*, fused: bool) -> nn.Module:
    """Return MobileFaceNet. Unless `fused`, PyTorch's own two layers replace each `NormPReLU`."""
    model = mobilefacenet().to(memory_format=torch.channels_last)
    if not fused:
        for block in list(model.modules()):
            if isinstance(block, nn.Sequential) and isinstance(block[-1], NormPReLU):
                block[-1] = nn.Sequential(block[-1].norm, block[-1].prelu)
    return model


def forward_and_backward(model: nn.Module, faces: Tensor) -> None:
    model(faces).square().mean().backward()


def main(data: Path) -> None:
    faces = torch.randn(BATCH_SIZE, 3, 112, 112).contiguous(memory_format=torch.channels_last)
    candidates = {
        "nose": partial(forward_and_backward, build_network(fused=True), faces),
        "PyTorch's layers": partial(forward_and_backward, build_network(fused=False), faces),
    }
    for threads in (2, 1):
        torch.set_num_threads(threads)
        title = f"MobileFaceNet, forward and backward, {threads} thread(s)"
        print_rates(title, time_by_turns(candidates), BATCH_SIZE)
