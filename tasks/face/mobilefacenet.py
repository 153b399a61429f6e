"""MobileFaceNet (Chen et al., 2018), which maps 112×112 faces in −1..1 to embeddings."""

from torch import Tensor, nn

from .norm_prelu import NormPReLU

# For each stage: the expansion factor, the output channels, the number of bottlenecks, and the first stride.
_STAGES = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))


def conv2d(
    in_channels: int, out_channels: int, kernel_size: int, *, stride: int = 1, groups: int = 1
) -> nn.Conv2d:
    """Build a convolution without a bias. Only a 3×3 one is padded, as a 7×7 one pools the whole map."""
    padding = 1 if kernel_size == 3 else 0
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False)


def _conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int,
    *,
    stride: int = 1,
    groups: int = 1,
    linear: bool = False,
) -> nn.Sequential:
    """Build a convolution with batch norm and, unless `linear`, a PReLU."""
    conv = conv2d(in_channels, out_channels, kernel_size, stride=stride, groups=groups)
    norm = nn.BatchNorm2d(out_channels) if linear else NormPReLU(out_channels)
    return nn.Sequential(conv, norm)


class Bottleneck(nn.Module):
    """MobileNetV2's inverted bottleneck, which is residual if it keeps the resolution."""

    def __init__(self, in_channels: int, out_channels: int, expansion: int, stride: int) -> None:
        """Build an inverted bottleneck, whose hidden layers have `expansion` times the input's channels."""
        super().__init__()
        hidden_channels = in_channels * expansion
        self.residual = stride == 1
        self.branch = nn.Sequential(
            _conv_block(in_channels, hidden_channels, 1),
            _conv_block(hidden_channels, hidden_channels, 3, stride=stride, groups=hidden_channels),
            _conv_block(hidden_channels, out_channels, 1, linear=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Run the bottleneck, and add its input if it keeps the resolution."""
        output = self.branch(features)
        return features + output if self.residual else output


def _embedding_layers(in_channels: int, width: int, embedding_size: int) -> list[nn.Module]:
    """Build the last layers, which pool a 7×7 feature map into an embedding."""
    return [
        _conv_block(in_channels, width, 1),
        _conv_block(width, width, 7, groups=width, linear=True),
        _conv_block(width, embedding_size, 1, linear=True),
        nn.Flatten(),
    ]


def mobilefacenet(embedding_size: int = 128) -> nn.Sequential:
    """Build MobileFaceNet as its paper gives it."""
    layers: list[nn.Module] = [_conv_block(3, 64, 3, stride=2), _conv_block(64, 64, 3, groups=64)]
    in_channels = 64
    for expansion, out_channels, repeats, first_stride in _STAGES:
        layers.append(Bottleneck(in_channels, out_channels, expansion, first_stride))
        for _ in range(repeats - 1):
            layers.append(Bottleneck(out_channels, out_channels, expansion, stride=1))
        in_channels = out_channels
    return nn.Sequential(*layers, *_embedding_layers(in_channels, 512, embedding_size))


def tiny(embedding_size: int = 128) -> nn.Sequential:
    """Build a plain network with MobileFaceNet's last layers, for trying settings in minutes on a CPU."""
    return nn.Sequential(
        nn.AvgPool2d(2),
        _conv_block(3, 16, 3, stride=2),
        _conv_block(16, 32, 3, stride=2),
        _conv_block(32, 32, 3),
        _conv_block(32, 64, 3, stride=2),
        _conv_block(64, 64, 3),
        _conv_block(64, 128, 3),
        *_embedding_layers(128, 256, embedding_size),
    )
