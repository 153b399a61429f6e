"""Face networks by name: the paper's MobileFaceNet, and those of InsightFace's `arcface_torch`.

The latter's layers have InsightFace's names, so that its published weights load. The order in which layers
are created decides their initial weights for a seed, so it must not change.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from nose_core.run_folder.state_dicts import match_tensor_names

from .mobilefacenet import conv2d, mobilefacenet, tiny
from .recipe import default_embedding_size

_IRESNET_WIDTHS = (64, 128, 256, 512)
# For each stage: the first bottleneck's hidden channels, the output channels, and the residual bottlenecks.
_MBF_STAGES = ((128, 128, 4), (256, 256, 6), (512, 256, 2))


class _IResNetBlock(nn.Module):
    """The "improved" residual unit of the ArcFace paper."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(in_channels)
        self.conv1 = conv2d(in_channels, out_channels, 3)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.prelu = nn.PReLU(out_channels)
        self.conv2 = conv2d(out_channels, out_channels, 3, stride=stride)
        self.bn3 = nn.BatchNorm2d(out_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(conv2d(in_channels, out_channels, 1, stride=stride))
            self.downsample.append(nn.BatchNorm2d(out_channels))

    def forward(self, features: Tensor) -> Tensor:
        """Add the output of two normalised convolutions to the input, which is downsampled if they stride."""
        hidden = self.conv1(self.bn1(features))
        hidden = self.prelu(self.bn2(hidden))
        hidden = self.bn3(self.conv2(hidden))
        return hidden + self.downsample(features)


def _iresnet(depths: Sequence[int], embedding_size: int) -> nn.Module:
    """Build InsightFace's ResNet, with this many blocks in each of its four stages."""
    stages = []
    in_channels = 64
    for width, depth in zip(_IRESNET_WIDTHS, depths, strict=True):
        stage = nn.Sequential(_IResNetBlock(in_channels, width, stride=2))
        for _ in range(depth - 1):
            stage.append(_IResNetBlock(width, width, stride=1))
        stages.append(stage)
        in_channels = width

    layers = OrderedDict(
        conv1=conv2d(3, 64, 3),
        bn1=nn.BatchNorm2d(64),
        prelu=nn.PReLU(64),
        layer1=stages[0],
        layer2=stages[1],
        layer3=stages[2],
        layer4=stages[3],
        bn2=nn.BatchNorm2d(512),
        flatten=nn.Flatten(),
        fc=nn.Linear(512 * 7 * 7, embedding_size),
        features=nn.BatchNorm1d(embedding_size),
    )
    return nn.Sequential(layers)


class _MbfBlock(nn.Module):
    """A sequence of layers under the name `layers`, as in InsightFace, with an optional skip connection."""

    def __init__(self, *layers: nn.Module, residual: bool = False) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        """Run the layers, and add their input if the block is residual."""
        output = self.layers(features)
        return features + output if self.residual else output


def _mbf_conv(
    in_channels: int,
    out_channels: int,
    kernel_size: int,
    *,
    stride: int = 1,
    groups: int = 1,
    linear: bool = False,
) -> _MbfBlock:
    """Build a convolution with batch norm and, unless `linear`, a PReLU."""
    conv = conv2d(in_channels, out_channels, kernel_size, stride=stride, groups=groups)
    norm = nn.BatchNorm2d(out_channels)
    if linear:
        return _MbfBlock(conv, norm)
    return _MbfBlock(conv, norm, nn.PReLU(out_channels))


def _mbf_bottleneck(in_channels: int, hidden_channels: int, out_channels: int, stride: int) -> _MbfBlock:
    """Build an inverted bottleneck, which is residual if it keeps the resolution."""
    depthwise = _mbf_conv(hidden_channels, hidden_channels, 3, stride=stride, groups=hidden_channels)
    projection = _mbf_conv(hidden_channels, out_channels, 1, linear=True)
    expansion = _mbf_conv(in_channels, hidden_channels, 1)
    return _MbfBlock(expansion, depthwise, projection, residual=stride == 1)


def _mbf(embedding_size: int) -> nn.Module:
    """Build InsightFace's MobileFaceNet, which is wider than the paper's."""
    trunk = nn.Sequential(_mbf_conv(3, 128, 3, stride=2), _mbf_conv(128, 128, 3, groups=64))
    in_channels = 128
    for hidden_channels, width, repeats in _MBF_STAGES:
        trunk.append(_mbf_bottleneck(in_channels, hidden_channels, width, stride=2))
        residuals = [_mbf_bottleneck(width, width, width, stride=1) for _ in range(repeats)]
        trunk.append(_MbfBlock(*residuals))
        in_channels = width

    features = _MbfBlock(
        _mbf_conv(512, 512, 7, groups=512, linear=True),  # global depthwise pooling
        nn.Flatten(),
        nn.Linear(512, embedding_size, bias=False),
        nn.BatchNorm1d(embedding_size),
    )
    conv_sep = _mbf_conv(in_channels, 512, 1)
    return nn.Sequential(OrderedDict(layers=trunk, conv_sep=conv_sep, features=features))


# Each builds a network, given the size of its embedding.
BACKBONES: dict[str, Callable[[int], nn.Module]] = {
    "mobilefacenet": mobilefacenet,
    "tiny": tiny,
    "mbf": _mbf,
    "r18": partial(_iresnet, (2, 2, 2, 2)),
    "r34": partial(_iresnet, (3, 4, 6, 3)),
    "r50": partial(_iresnet, (3, 4, 14, 3)),
    "r100": partial(_iresnet, (3, 13, 30, 3)),
}


def identify_backbone(weights: Mapping[str, Tensor]) -> str | None:
    """Return the name of the backbone that the weights fit best, or None if they fit none."""
    scores = {name: _fit_score(name, weights) for name in BACKBONES}
    best = max(scores, key=lambda name: scores[name])
    return best if scores[best] > 0 else None


def _fit_score(backbone: str, weights: Mapping[str, Tensor]) -> int:
    """Return the number of the backbone's tensors that the weights hold, less the number that they lack.

    The missing ones must count, because a deeper network holds most of a shallower one's tensors.
    """
    with torch.device("meta"):
        state = BACKBONES[backbone](default_embedding_size(backbone)).state_dict()
    num_matched = len(match_tensor_names(dict(weights), state))
    num_missing = len(state) - num_matched
    return num_matched - num_missing
