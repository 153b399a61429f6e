"""The generator that ships. It moves the face's own pixels and shades them a little, so it cannot smudge."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .generator import Edit, pixel_centres
from .narrow import Narrow

_FURTHEST_MOVE, _DEEPEST_SHADE = 0.2, 0.1  # about 10 pixels, and 13 grey levels


class Warping(Narrow):
    """Its movement goes further than `Narrow`'s, and is fine enough to open an eye."""

    def __init__(self, conditions: int, side: int, width: int = 32) -> None:
        super().__init__(conditions, side, width)
        self.fine_moves = nn.Conv2d(width, 2, 3, padding=1, bias=False)
        nn.init.zeros_(self.fine_moves.weight)

    def forward(self, views: Tensor, conditions: Tensor) -> Edit:
        if self.training:
            return super().forward(views, conditions)
        # The mean with the mirror image's edit: what the two agree on is the expression, and the rest noise.
        change, flow = super().forward(torch.cat([views, views.flip(-1)]), conditions.repeat(2, 1))
        assert flow is not None
        own, mirrored = slice(len(views)), slice(len(views), None)
        across, down = flow[mirrored].flip(-1).unbind(1)
        back = torch.stack([-across, down], 1)
        return Edit((change[own] + change[mirrored].flip(-1)) / 2, (flow[own] + back) / 2)

    def _change(self, fine: Tensor) -> Tensor:
        return _DEEPEST_SHADE * super()._change(fine)

    def _flow(self, coarse: Tensor, fine: Tensor) -> Tensor:
        broad, detail = (
            F.interpolate(moves.float().contiguous(), self.side, mode="bilinear")
            for moves in (self.moves(coarse), self.fine_moves(fine) / 2)
        )
        moves = F.avg_pool2d(broad + detail, 3, stride=1, padding=1)
        return _FURTHEST_MOVE * (moves / 4).tanh() * (1 - _nose(moves))


def _nose(views: Tensor) -> Tensor:
    """1×S×S. It keeps its shape, which says more of who someone is than of their mood or age."""
    x, y = pixel_centres(views).unbind(-1)
    return (-(((x / 0.3) ** 2 + ((y - 0.05) / 0.32) ** 2) ** 2)).clamp(min=-20).exp()
