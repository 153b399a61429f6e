"""Backbones by name. Each yields feature maps at strides 4, 8, 16 and 32."""

from typing import NamedTuple

import torch
from torch import nn

from nose_core.base.errors import NoseError
from nose_core.task.backbones import create_timm_model, refuse_pretrained, timm_config

from .layers import Residual, Stages, conv
from .pvanet import pvanet

STRIDES = (4, 8, 16, 32)


class Backbone(NamedTuple):
    network: nn.Module
    channels: list[int]
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)


def tiny() -> Stages:
    """Small enough to learn generated text from scratch in minutes on a CPU."""

    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [conv(inputs, outputs, 3, stride=2), Residual(conv(outputs, outputs, 3), outputs, outputs, 1)]

    first = nn.Sequential(conv(3, 16, 3, stride=2), *stage(16, 32))
    return Stages([first, *(nn.Sequential(*stage(*widths)) for widths in ((32, 48), (48, 64), (64, 96)))])


_OURS = {"pvanet": (pvanet, [64, 128, 256, 384]), "tiny": (tiny, [32, 48, 64, 96])}


def build_backbone(name: str, pretrained: bool | None) -> Backbone:
    """With `pretrained` None, published weights are used if there are any."""
    if name not in _OURS:
        return _from_timm(name, pretrained)
    refuse_pretrained(name, pretrained)
    build, channels = _OURS[name]
    return Backbone(build(), channels)


def _from_timm(name: str, pretrained: bool | None) -> Backbone:
    config, indices = timm_config(name, _OURS), _find_taps(name)
    pretrained = config.has_weights if pretrained is None else pretrained
    network = create_timm_model(name, pretrained, features_only=True, out_indices=indices)
    return Backbone(network, network.feature_info.channels(), config.mean, config.std)


def _find_taps(name: str) -> list[int]:
    """Which of a timm model's feature maps to use, once it has shown that it takes any image size."""
    try:
        trial = create_timm_model(name, False, features_only=True).eval()
        by_stride = dict(zip(trial.feature_info.reduction(), trial.feature_info.out_indices, strict=True))
        with torch.no_grad():
            shapes = {tuple(features.shape[2:]) for features in trial(torch.zeros(1, 3, 64, 96))}
        if shapes >= {(64 // stride, 96 // stride) for stride in STRIDES}:
            return [by_stride[stride] for stride in STRIDES]
        cause = f"a 64×96 image gives maps of {sorted(shapes, reverse=True)}"
    except (RuntimeError, AssertionError, KeyError) as error:
        cause = str(error)
    raise NoseError(
        f"EAST needs feature maps at strides 4 to 32 for any image size, which {name} cannot give: {cause}"
    )
