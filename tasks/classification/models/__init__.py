"""Classifiers by name: the paper's, one small one, and any of timm's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from nose_core.base.errors import NoseError
from nose_core.task.backbones import create_timm_model, refuse_pretrained, timm_config

from ..recipe import IMAGENET_CLASSES
from .pyramidnet import pyramidnet
from .shake_shake import shake_shake
from .small import small
from .wide_resnet import wide_resnet


def _resnet_50(classes: int) -> nn.Module:
    from torchvision.models import resnet50

    return resnet50(num_classes=classes)


OURS: dict[str, Callable[[int], nn.Module]] = {
    "small": small,
    **{f"wrn-{d}-{k}": partial(wide_resnet, d, k) for d, k in ((28, 2), (40, 2), (28, 10))},
    **{f"shake-shake-26-2x{width}d": partial(shake_shake, width) for width in (32, 96, 112)},
    "pyramidnet-272": pyramidnet,
    "resnet-50": _resnet_50,
}


def published_config(name: str) -> Any:
    """What timm knows of the model; None for one of ours."""
    return None if name in OURS else timm_config(name, OURS)


def head_layers(model: Any) -> list[nn.Module]:
    """Those that give the logits. A distilled transformer has two."""
    heads = model.get_classifier() if hasattr(model, "get_classifier") else model
    return [
        [layer for layer in head.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
        for head in (heads if isinstance(heads, tuple) else [heads])
    ]


def _from_timm(name: str, classes: int, size: tuple[int, int], pretrained: bool) -> nn.Module:
    config = published_config(name)
    sized = {"img_size": size} if config.fixed_input_size else {}
    model = create_timm_model(name, pretrained, num_classes=classes, **sized)
    if not (pretrained and classes == config.num_classes == IMAGENET_CLASSES):
        # timm scales some heads for a thousand classes, and with a few they start out sure and wrong.
        for layer in head_layers(model):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
    return model


def build_model(name: str, classes: int, size: tuple[int, int], pretrained: bool | None) -> nn.Module:
    """A network from normalised N×3×H×W images of this size to logits."""
    if name in OURS:
        refuse_pretrained(name, pretrained)
    try:
        model = OURS[name](classes) if name in OURS else _from_timm(name, classes, size, bool(pretrained))
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, *size))
    except (RuntimeError, AssertionError, TypeError) as error:
        raise NoseError(
            f"{name} cannot take {size[1]}×{size[0]} images; choose another --image-size ({error})"
        ) from error
    return model.train()
