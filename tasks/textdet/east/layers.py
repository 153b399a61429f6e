"""Building blocks that the networks share."""

from torch import Tensor, nn
from torch.nn import functional as F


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


class Merge(nn.ModuleList):
    """EAST's merging step: enlarge a coarse map, join a finer one to it, and convolve by 1×1 and 3×3."""

    def __init__(self, coarse_channels: int, fine_channels: int, out_channels: int) -> None:
        super().__init__()
        self.coarse_channels = coarse_channels
        self.append(conv_bn(coarse_channels + fine_channels, out_channels, 1))
        self.append(conv_bn(out_channels, out_channels, 3))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        """Return the merged map, which has the height and width of the finer one."""
        project, norm, activation = self[0].children()
        smooth = self[1]
        assert isinstance(project, nn.Conv2d)
        # A 1×1 convolution gives the same before enlarging as after, for a quarter of the work.
        coarse_weight = project.weight[:, : self.coarse_channels]
        fine_weight = project.weight[:, self.coarse_channels :]
        enlarged = F.interpolate(F.conv2d(coarse, coarse_weight), fine.shape[2:], mode="bilinear")
        joined = enlarged + F.conv2d(fine, fine_weight, project.bias)
        return smooth(activation(norm(joined)))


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
