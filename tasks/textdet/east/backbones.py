"""Backbones by name. Each yields feature maps at strides 4, 8, 16 and 32."""

from typing import NamedTuple

import torch
from torch import nn

from nose_core.base.errors import NoseError
from nose_core.task.backbones import create_timm_model, refuse_pretrained, timm_config

from .layers import Residual, Stages, conv_bn
from .pvanet import pvanet

STRIDES = (4, 8, 16, 32)

# A trial image that is not square shows up the models that take only one size.
_TRIAL_HEIGHT = 64
_TRIAL_WIDTH = 96


class Backbone(NamedTuple):
    """A feature extractor, the channels of its four maps, and the normalisation of its 0..1 input."""

    network: nn.Module
    channels: list[int]
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)


def tiny() -> Stages:
    """Build a backbone that is small enough to learn generated text from scratch in minutes on a CPU."""
    return Stages(
        [
            nn.Sequential(conv_bn(3, 16, 3, stride=2), *_tiny_stage(16, 32)),
            nn.Sequential(*_tiny_stage(32, 48)),
            nn.Sequential(*_tiny_stage(48, 64)),
            nn.Sequential(*_tiny_stage(64, 96)),
        ]
    )


def _tiny_stage(in_channels: int, out_channels: int) -> list[nn.Module]:
    """Return the layers of one stage: a convolution that halves the resolution, and a residual block."""
    downsample = conv_bn(in_channels, out_channels, 3, stride=2)
    body = conv_bn(out_channels, out_channels, 3)
    return [downsample, Residual(body, out_channels, out_channels, stride=1)]


# For each name, the function that builds the network, and the channels of its maps.
_BUILT_IN = {
    "pvanet": (pvanet, [64, 128, 256, 384]),
    "tiny": (tiny, [32, 48, 64, 96]),
}


def build_backbone(name: str, *, pretrained: bool | None) -> Backbone:
    """Build a built-in or timm backbone. With `pretrained` None, use published weights if there are any."""
    if name not in _BUILT_IN:
        return _build_timm_backbone(name, pretrained=pretrained)
    refuse_pretrained(name, pretrained=pretrained)
    build, channels = _BUILT_IN[name]
    return Backbone(build(), channels)


def _build_timm_backbone(name: str, *, pretrained: bool | None) -> Backbone:
    """Build a timm model as a backbone. With `pretrained` None, use published weights if there are any."""
    config = timm_config(name, _BUILT_IN)
    out_indices = _find_out_indices(name)
    if pretrained is None:
        pretrained = config.has_weights
    network = create_timm_model(name, pretrained=pretrained, features_only=True, out_indices=out_indices)
    return Backbone(network, network.feature_info.channels(), config.mean, config.std)


def _find_out_indices(name: str) -> list[int]:
    """Return the indices of a timm model's maps at `STRIDES`, after checking that it takes any image size."""
    needed_shapes = {(_TRIAL_HEIGHT // stride, _TRIAL_WIDTH // stride) for stride in STRIDES}
    try:
        model = create_timm_model(name, pretrained=False, features_only=True).eval()
        info = model.feature_info
        index_by_stride = dict(zip(info.reduction(), info.out_indices, strict=True))
        with torch.no_grad():
            feature_maps = model(torch.zeros(1, 3, _TRIAL_HEIGHT, _TRIAL_WIDTH))
        shapes = {tuple(features.shape[2:]) for features in feature_maps}
        if needed_shapes.issubset(shapes):
            return [index_by_stride[stride] for stride in STRIDES]
        cause = f"a {_TRIAL_HEIGHT}×{_TRIAL_WIDTH} image gives maps of {sorted(shapes, reverse=True)}"
    except (RuntimeError, AssertionError, KeyError) as error:
        cause = str(error)
    raise NoseError(
        f"EAST needs feature maps at strides 4 to 32 for any image size, which {name} cannot give: {cause}"
    )
