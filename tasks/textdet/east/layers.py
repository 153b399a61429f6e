"""Building blocks that the networks share."""

from torch import Tensor, nn


def conv_bn(
    in_channels: int, out_channels: int, kernel_size: int, *, stride: int = 1, relu: bool = True
) -> nn.Sequential:
    """Build a padded convolution followed by batch norm and, by default, a ReLU."""
    layers = nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
    )
    if relu:
        layers.append(nn.ReLU(inplace=True))
    return layers


class Stages(nn.ModuleList):
    """A backbone as four stages in a row, which yields the feature map after each."""

    def forward(self, features: Tensor) -> list[Tensor]:
        """Run the stages in turn on a batch of images, and return the feature map after each."""
        feature_maps = []
        for stage in self:
            features = stage(features)
            feature_maps.append(features)
        return feature_maps


class Residual(nn.Module):
    """A block that adds its input to the body's output, through a projection where their shapes differ."""

    def __init__(self, body: nn.Module, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.body = body
        self.shortcut: nn.Module
        if in_channels == out_channels and stride == 1:
            self.shortcut = nn.Identity()
        else:
            self.shortcut = conv_bn(in_channels, out_channels, 1, stride=stride, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        """Return the body's output plus the input, which is projected if their shapes differ."""
        return self.body(features) + self.shortcut(features)
