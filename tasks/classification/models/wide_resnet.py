"""Wide residual networks (Zagoruyko and Komodakis, 2016)."""

from torch import Tensor, nn

from .layers import classifier_head, conv, norm_relu

_STEM_CHANNELS = 16


class Block(nn.Module):
    """A pre-activation residual block, whose shortcut is projected if the number of channels changes."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.activate = norm_relu(in_channels)
        self.branch = nn.Sequential(
            conv(in_channels, out_channels, kernel_size=3, stride=stride),
            norm_relu(out_channels),
            conv(out_channels, out_channels, kernel_size=3),
        )
        self.project: nn.Conv2d | None = None
        if in_channels != out_channels:
            self.project = conv(in_channels, out_channels, kernel_size=1, stride=stride)

    def forward(self, features: Tensor) -> Tensor:
        """Add the branch's output to the input, or to its 1×1 projection if the channels change."""
        activated = self.activate(features)
        residual = self.branch(activated)
        shortcut = features if self.project is None else self.project(activated)
        return residual + shortcut


def wide_resnet(num_classes: int, *, depth: int, widening: int) -> nn.Sequential:
    """Build a wide residual network of `depth` layers, with `widening` times the usual channels."""
    blocks_per_group = (depth - 4) // 6  # There are three groups, and two convolutions in each block.
    layers: list[nn.Module] = [conv(3, _STEM_CHANNELS, kernel_size=3)]
    channels = _STEM_CHANNELS
    for group_channels, stride in ((16 * widening, 1), (32 * widening, 2), (64 * widening, 2)):
        layers.append(Block(channels, group_channels, stride))
        channels = group_channels
        for _ in range(blocks_per_group - 1):
            layers.append(Block(channels, channels, stride=1))
    return nn.Sequential(*layers, norm_relu(channels), classifier_head(channels, num_classes))
