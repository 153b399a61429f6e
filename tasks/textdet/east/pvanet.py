"""PVANet (Kim et al., 2016), the paper's backbone."""

import torch
from torch import Tensor, nn

from .layers import Residual, Stages, conv_bn

# The output channels of the two branches that are alike in every Inception block.
_CHANNELS_1X1 = 64
_CHANNELS_POOLED = 128


def pvanet() -> Stages:
    """Build PVANet: two stages of C.ReLU blocks, and two of Inception blocks."""
    stem = [CReLU(3, 16, 7, stride=2), _max_pool()]
    stages = [
        stem + _crelu_stage(32, 24, 64, depth=3, stride=1),
        _crelu_stage(64, 48, 128, depth=4, stride=2),
        _inception_stage(128, 256, first_3x3=(48, 128), later_3x3=(64, 128), channels_5x5=(24, 48)),
        _inception_stage(256, 384, first_3x3=(96, 192), later_3x3=(96, 192), channels_5x5=(32, 64)),
    ]
    return Stages([nn.Sequential(*blocks) for blocks in stages])


class CReLU(nn.Module):
    """A concatenated ReLU, which outputs twice `half_channels`.

    Early filters come in opposite pairs, so half are computed and the rest are their negations.
    """

    def __init__(self, in_channels: int, half_channels: int, kernel_size: int, stride: int = 1) -> None:
        super().__init__()
        padding = kernel_size // 2
        self.conv = nn.Conv2d(in_channels, half_channels, kernel_size, stride, padding=padding, bias=False)
        self.norm = nn.BatchNorm2d(half_channels, affine=False)
        self.scale = nn.Parameter(torch.ones(2 * half_channels))
        self.shift = nn.Parameter(torch.zeros(2 * half_channels))

    def forward(self, features: Tensor) -> Tensor:
        """Convolve and normalise, append the negated channels, and then scale, shift and apply a ReLU."""
        half = self.norm(self.conv(features))
        both = torch.cat([half, -half], dim=1)
        return torch.addcmul(self.shift[:, None, None], both, self.scale[:, None, None]).relu()


class Branches(nn.ModuleList):
    """Parallel branches on one input, whose outputs are concatenated along the channels."""

    def forward(self, features: Tensor) -> Tensor:
        """Run every branch on the input, and concatenate their outputs along the channels."""
        return torch.cat([branch(features) for branch in self], dim=1)


def _max_pool() -> nn.Module:
    return nn.MaxPool2d(3, stride=2, ceil_mode=True)


def _crelu_stage(
    in_channels: int, mid_channels: int, out_channels: int, *, depth: int, stride: int
) -> list[nn.Module]:
    """Build `depth` C.ReLU blocks, of which only the first has the stride."""
    blocks = [_crelu_block(in_channels, mid_channels, out_channels, stride=stride)]
    for _ in range(depth - 1):
        blocks.append(_crelu_block(out_channels, mid_channels, out_channels, stride=1))
    return blocks


def _crelu_block(in_channels: int, mid_channels: int, out_channels: int, *, stride: int) -> nn.Module:
    """Build a residual bottleneck: a 1×1 convolution, a 3×3 concatenated ReLU, and another 1×1."""
    body = nn.Sequential(
        conv_bn(in_channels, mid_channels, 1, stride=stride),
        CReLU(mid_channels, mid_channels, 3),
        conv_bn(2 * mid_channels, out_channels, 1, relu=False),
    )
    return Residual(body, in_channels, out_channels, stride)


def _inception_stage(
    in_channels: int,
    out_channels: int,
    *,
    first_3x3: tuple[int, int],
    later_3x3: tuple[int, int],
    channels_5x5: tuple[int, int],
) -> list[nn.Module]:
    """Build four Inception blocks, of which the first halves the resolution.

    Each pair is a branch's (reduced, final) channels: `first_3x3` for the first block's 3×3 branch,
    `later_3x3` for the other blocks', and `channels_5x5` for every 5×5 branch.
    """
    blocks = [_inception_block(in_channels, out_channels, first_3x3, channels_5x5, stride=2)]
    for _ in range(3):
        blocks.append(_inception_block(out_channels, out_channels, later_3x3, channels_5x5, stride=1))
    return blocks


def _inception_block(
    in_channels: int,
    out_channels: int,
    channels_3x3: tuple[int, int],
    channels_5x5: tuple[int, int],
    *,
    stride: int,
) -> nn.Module:
    """Build a residual Inception block. The branches that see 3×3 and 5×5 take (reduced, final) channels."""
    reduced_3x3, final_3x3 = channels_3x3
    reduced_5x5, final_5x5 = channels_5x5
    branch_1x1 = conv_bn(in_channels, _CHANNELS_1X1, 1, stride=stride)
    branch_3x3 = nn.Sequential(
        conv_bn(in_channels, reduced_3x3, 1, stride=stride),
        conv_bn(reduced_3x3, final_3x3, 3),
    )
    branch_5x5 = nn.Sequential(
        conv_bn(in_channels, reduced_5x5, 1, stride=stride),
        conv_bn(reduced_5x5, final_5x5, 3),
        conv_bn(final_5x5, final_5x5, 3),
    )
    branches = Branches([branch_1x1, branch_3x3, branch_5x5])
    joined_channels = _CHANNELS_1X1 + final_3x3 + final_5x5
    if stride == 2:
        branches.append(nn.Sequential(_max_pool(), conv_bn(in_channels, _CHANNELS_POOLED, 1)))
        joined_channels += _CHANNELS_POOLED
    body = nn.Sequential(branches, conv_bn(joined_channels, out_channels, 1, relu=False))
    return Residual(body, in_channels, out_channels, stride)
