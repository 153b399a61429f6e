"""PVANet (Kim et al., 2016), the paper's backbone."""

import torch
from torch import Tensor, nn

from .layers import Residual, Stages, conv


def pvanet() -> Stages:
    return Stages(
        [
            nn.Sequential(CReLU(3, 16, 7, stride=2), _pool(), *_crelu_stage(32, 24, 64, blocks=3, stride=1)),
            nn.Sequential(*_crelu_stage(64, 48, 128, blocks=4, stride=2)),
            nn.Sequential(
                _inception(128, (48, 128), (24, 48), 256, stride=2),
                *(_inception(256, (64, 128), (24, 48), 256) for _ in range(3)),
            ),
            nn.Sequential(
                _inception(256, (96, 192), (32, 64), 384, stride=2),
                *(_inception(384, (96, 192), (32, 64), 384) for _ in range(3)),
            ),
        ]
    )


class CReLU(nn.Module):
    """Early filters come in opposite pairs, so half are computed and the rest are their negations."""

    def __init__(self, inputs: int, half: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, half, kernel, stride, padding=kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(half, affine=False)
        self.scale = nn.Parameter(torch.ones(2 * half))
        self.shift = nn.Parameter(torch.zeros(2 * half))

    def forward(self, features: Tensor) -> Tensor:
        half = self.norm(self.conv(features))
        both = torch.cat([half, -half], 1)
        return torch.addcmul(self.shift[:, None, None], both, self.scale[:, None, None]).relu()


class Branches(nn.ModuleList):
    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self], 1)


def _pool() -> nn.Module:
    return nn.MaxPool2d(3, stride=2, ceil_mode=True)


def _crelu_stage(inputs: int, middle: int, outputs: int, blocks: int, stride: int) -> list[nn.Module]:
    def block(inputs: int, stride: int) -> nn.Module:
        body = (
            conv(inputs, middle, 1, stride),
            CReLU(middle, middle, 3),
            conv(2 * middle, outputs, 1, relu=False),
        )
        return Residual(nn.Sequential(*body), inputs, outputs, stride)

    return [block(inputs, stride), *(block(outputs, 1) for _ in range(blocks - 1))]


def _inception(
    inputs: int, three: tuple[int, int], five: tuple[int, int], outputs: int, stride: int = 1
) -> nn.Module:
    """`three` and `five` are the reduced and final widths of the branches that see 3×3 and 5×5."""
    branches = Branches(
        [
            conv(inputs, 64, 1, stride),
            nn.Sequential(conv(inputs, three[0], 1, stride), conv(*three, 3)),
            nn.Sequential(conv(inputs, five[0], 1, stride), conv(*five, 3), conv(five[1], five[1], 3)),
        ]
    )
    width = 64 + three[1] + five[1]
    if stride == 2:
        branches.append(nn.Sequential(_pool(), conv(inputs, 128, 1)))
        width += 128
    return Residual(nn.Sequential(branches, conv(width, outputs, 1, relu=False)), inputs, outputs, stride)
