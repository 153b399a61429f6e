"""MobileFaceNet (Chen et al., 2018): from 112×112 faces in −1..1 to embeddings."""

from torch import Tensor, nn

from .norm_prelu import NormPReLU

# Expansion, output channels, repeats, and the first one's stride.
_BOTTLENECKS = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))


def _conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, linear: bool = False
) -> nn.Sequential:
    convolution = nn.Conv2d(
        inputs, outputs, kernel, stride, padding=int(kernel == 3), groups=groups, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs) if linear else NormPReLU(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide, self.residual = inputs * expansion, stride == 1
        self.branch = nn.Sequential(
            _conv(inputs, wide, 1),
            _conv(wide, wide, 3, stride, groups=wide),
            _conv(wide, outputs, 1, linear=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features) if self.residual else self.branch(features)


def mobilefacenet(embedding: int = 128) -> nn.Sequential:
    layers: list[nn.Module] = [_conv(3, 64, 3, stride=2), _conv(64, 64, 3, groups=64)]
    inputs = 64
    for expansion, outputs, repeats, stride in _BOTTLENECKS:
        for number in range(repeats):
            layers.append(Bottleneck(inputs, outputs, expansion, 1 if number else stride))
            inputs = outputs
    return nn.Sequential(
        *layers,
        _conv(inputs, 512, 1),
        _conv(512, 512, 7, groups=512, linear=True),
        _conv(512, embedding, 1, linear=True),
        nn.Flatten(),
    )


def tiny(embedding: int = 128) -> nn.Sequential:
    """A plain network with the same ending, for trying settings in a few minutes on a CPU."""
    shapes = (3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 1)
    return nn.Sequential(
        nn.AvgPool2d(2),
        *(_conv(inputs, outputs, 3, stride) for inputs, outputs, stride in shapes),
        _conv(128, 256, 1),
        _conv(256, 256, 7, groups=256, linear=True),
        _conv(256, embedding, 1, linear=True),
        nn.Flatten(),
    )
