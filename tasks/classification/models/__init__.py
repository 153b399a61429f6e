"""Classification networks by name: the paper's, one small one, and any of timm's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import nn

from nose_core.base.errors import NoseError
from nose_core.task.backbones import create_timm_model, refuse_pretrained, timm_config

from ..recipe import IMAGENET_CLASSES
from .pyramidnet import pyramidnet
from .shake_shake import shake_shake
from .small import small
from .wide_resnet import wide_resnet

if TYPE_CHECKING:
    from timm.models import PretrainedCfg


def _resnet_50(num_classes: int) -> nn.Module:
    """Build torchvision's ResNet-50, with random weights."""
    from torchvision.models import resnet50

    return resnet50(num_classes=num_classes)


# Each function builds a network for a number of classes.
BUILT_IN_MODELS: dict[str, Callable[[int], nn.Module]] = {
    "small": small,
    "wrn-28-2": partial(wide_resnet, depth=28, widening=2),
    "wrn-40-2": partial(wide_resnet, depth=40, widening=2),
    "wrn-28-10": partial(wide_resnet, depth=28, widening=10),
    "shake-shake-26-2x32d": partial(shake_shake, width=32),
    "shake-shake-26-2x96d": partial(shake_shake, width=96),
    "shake-shake-26-2x112d": partial(shake_shake, width=112),
    "pyramidnet-272": pyramidnet,
    "resnet-50": _resnet_50,
}


def build_model(name: str, num_classes: int, size: tuple[int, int], *, pretrained: bool) -> nn.Module:
    """Build a network from normalised N×3×H×W images to logits, and check that it takes this (H, W) size."""
    if name in BUILT_IN_MODELS:
        refuse_pretrained(name, pretrained=pretrained)
    height, width = size
    try:
        if name in BUILT_IN_MODELS:
            model = BUILT_IN_MODELS[name](num_classes)
        else:
            model = _build_timm_model(name, num_classes, size, pretrained=pretrained)
        model.eval()
        with torch.no_grad():
            model(torch.zeros(1, 3, height, width))
    except (RuntimeError, AssertionError, TypeError) as error:
        raise NoseError(
            f"{name} cannot take {width}×{height} images; choose another --image-size ({error})"
        ) from error
    return model.train()


def published_config(name: str) -> PretrainedCfg | None:
    """Return timm's description of a model's weights and input, or None for a built-in model."""
    if name in BUILT_IN_MODELS:
        return None
    return timm_config(name, BUILT_IN_MODELS)


def is_transformer(name: str) -> bool:
    """Return whether one of timm's models has self-attention, by building it and inspecting its layers."""
    if timm_config(name, BUILT_IN_MODELS).fixed_input_size:  # It has position embeddings.
        return True
    for module in create_timm_model(name, pretrained=False).modules():
        if hasattr(module, "num_heads") or hasattr(module, "qkv") or type(module).__name__ == "Attention":
            return True
    return False


def head_layers(model: nn.Module) -> list[nn.Module]:
    """Return the layers that give the logits. A distilled transformer has two."""
    get_classifier = getattr(model, "get_classifier", None)  # Only timm's models have it.
    head = get_classifier() if get_classifier else model
    heads = head if isinstance(head, tuple) else (head,)
    return [_last_linear_or_conv(module) for module in heads]


def _last_linear_or_conv(module: nn.Module) -> nn.Module:
    """Return the last linear or convolutional layer that the module is or contains."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    return layers[-1]


def _build_timm_model(name: str, num_classes: int, size: tuple[int, int], *, pretrained: bool) -> nn.Module:
    """Build one of timm's models for images of this (H, W) size.

    Its classifier head starts at zero, unless it is a pretrained head that already has ImageNet's 1000
    classes.
    """
    config = timm_config(name, BUILT_IN_MODELS)
    size_option = {"img_size": size} if config.fixed_input_size else {}
    model = create_timm_model(name, pretrained=pretrained, num_classes=num_classes, **size_option)
    keeps_imagenet_head = pretrained and num_classes == config.num_classes == IMAGENET_CLASSES
    if not keeps_imagenet_head:
        # timm scales some heads for a thousand classes, and with a few they start out confidently wrong.
        for layer in head_layers(model):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
    return model
