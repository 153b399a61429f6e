"""Face networks by name: the paper's MobileFaceNet, and those of InsightFace's `arcface_torch`.

The latter's layers have InsightFace's names, so that its published weights load.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from nose_core.run_folder.state_dicts import matching

from .mobilefacenet import mobilefacenet, tiny
from .recipe import usual_embedding


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=int(kernel == 3), groups=groups, bias=False)


class _ImprovedUnit(nn.Module):
    """The residual unit of the ArcFace paper."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), _conv(inputs, outputs, 3)
        self.bn2, self.prelu = nn.BatchNorm2d(outputs), nn.PReLU(outputs)
        self.conv2, self.bn3 = _conv(outputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        projection = [_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*projection)

    def forward(self, features: Tensor) -> Tensor:
        middle = self.prelu(self.bn2(self.conv1(self.bn1(features))))
        return self.bn3(self.conv2(middle)) + self.downsample(features)


def _iresnet(depths: Sequence[int], embedding: int) -> nn.Module:
    widths = (64, 64, 128, 256, 512)
    stages = {
        f"layer{number}": nn.Sequential(
            _ImprovedUnit(widths[number - 1], widths[number], stride=2),
            *(_ImprovedUnit(widths[number], widths[number], stride=1) for _ in range(depth - 1)),
        )
        for number, depth in enumerate(depths, start=1)
    }
    stem = {"conv1": _conv(3, 64, 3), "bn1": nn.BatchNorm2d(64), "prelu": nn.PReLU(64)}
    neck = {"bn2": nn.BatchNorm2d(512), "flatten": nn.Flatten(), "fc": nn.Linear(512 * 7 * 7, embedding)}
    return _named(**stem, **stages, **neck, features=nn.BatchNorm1d(embedding))


class _Block(nn.Module):
    def __init__(self, *layers: nn.Module, residual: bool = False) -> None:
        super().__init__()
        self.layers, self.residual = nn.Sequential(*layers), residual

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features) if self.residual else self.layers(features)


def _unit(inputs: int, outputs: int, *shape: int, linear: bool = False) -> _Block:
    activation = [] if linear else [nn.PReLU(outputs)]
    return _Block(_conv(inputs, outputs, *shape), nn.BatchNorm2d(outputs), *activation)


def _bottleneck(inputs: int, middle: int, outputs: int, stride: int) -> _Block:
    depthwise, projection = _unit(middle, middle, 3, stride, middle), _unit(middle, outputs, 1, linear=True)
    return _Block(_unit(inputs, middle, 1), depthwise, projection, residual=stride == 1)


def _mbf(embedding: int) -> nn.Module:
    layers = [_unit(3, 128, 3, 2), _unit(128, 128, 3, 1, 64)]
    for inputs, middle, width, repeats in ((128, 128, 128, 4), (128, 256, 256, 6), (256, 512, 256, 2)):
        layers.append(_bottleneck(inputs, middle, width, stride=2))
        layers.append(_Block(*(_bottleneck(width, width, width, stride=1) for _ in range(repeats))))
    pooling, linear = _unit(512, 512, 7, 1, 512, linear=True), nn.Linear(512, embedding, bias=False)
    features = _Block(pooling, nn.Flatten(), linear, nn.BatchNorm1d(embedding))
    return _named(layers=nn.Sequential(*layers), conv_sep=_unit(256, 512, 1), features=features)


BACKBONES: dict[str, Callable[[int], nn.Module]] = {  # from the embedding's length
    "mobilefacenet": mobilefacenet,
    "tiny": tiny,
    "mbf": _mbf,
    "r18": partial(_iresnet, (2, 2, 2, 2)),
    "r34": partial(_iresnet, (3, 4, 6, 3)),
    "r50": partial(_iresnet, (3, 4, 14, 3)),
    "r100": partial(_iresnet, (3, 13, 30, 3)),
}


def backbone_of(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """The one that these weights fit best. A deeper network holds most of a shallower one's tensors."""

    def fit(name: str) -> int:
        with torch.device("meta"):
            own = BACKBONES[name](usual_embedding(name)).state_dict()
        return 2 * len(matching(dict(weights), own)) - len(own)

    best = max(BACKBONES, key=fit)
    return {"model.name": best} if fit(best) > 0 else {}
