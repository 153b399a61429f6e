"""The shipped generator. It moves the face's own pixels and shades them a little, so it cannot smudge."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .generator import Edit, pixel_centres
from .narrow import Narrow

_MAX_FLOW = 0.2  # about 10 pixels
_MAX_SHADE = 0.1  # about 13 grey levels


class Warping(Narrow):
    """A `Narrow` that paints less, and whose flow goes further and is fine enough to open an eye."""

    def __init__(self, condition_size: int, side: int, width: int = 32) -> None:
        """Build `Narrow`'s U-Net, and add a head that predicts a finer flow field, starting at zero."""
        super().__init__(condition_size, side, width)
        self.fine_moves = nn.Conv2d(width, 2, 3, padding=1, bias=False)
        nn.init.zeros_(self.fine_moves.weight)

    def forward(self, views: Tensor, conditions: Tensor) -> Edit:
        """Predict each face's edit: a change of light and shade, and a flow field that warps it.

        Outside training, it is averaged with the edit of the face's mirror image. What the two agree on is
        the expression, and the rest is noise.

        Args:
            views: Grey N×1×S×S face crops in −1..1.
            conditions: A vector for each face that encodes its target age group or expression.
        """
        if self.training:
            return super().forward(views, conditions)
        both = super().forward(torch.cat([views, views.flip(-1)]), conditions.repeat(2, 1))
        assert both.flow is not None
        change, mirrored_change = both.change.chunk(2)
        flow, mirrored_flow = both.flow.chunk(2)
        mean_change = (change + mirrored_change.flip(-1)) / 2
        mean_flow = (flow + _mirror_flow(mirrored_flow)) / 2
        return Edit(mean_change, mean_flow)

    def _predict_change(self, fine: Tensor) -> Tensor:
        """Return the change of light and shade for the U-Net's `fine` features, limited to `_MAX_SHADE`."""
        return _MAX_SHADE * super()._predict_change(fine)

    def _predict_flow(self, coarse: Tensor, fine: Tensor) -> Tensor:
        """Return the N×2×S×S flow field that warps S×S faces, from the U-Net's features at S/4 and at S/2.

        It is the sum of a broad flow and a detailed one, smoothed, and limited to `_MAX_FLOW`.
        """
        broad = self.moves(coarse)
        detail = self.fine_moves(fine) / 2
        flow = self._upsample(broad) + self._upsample(detail)
        flow = F.avg_pool2d(flow, 3, stride=1, padding=1)
        # The nose keeps its shape, which says more of who someone is than of their mood or age.
        return _MAX_FLOW * (flow / 4).tanh() * (1 - _nose_mask(flow))

    def _upsample(self, flow: Tensor) -> Tensor:
        """Resize an N×2×H×W flow field to the side of the generator's input, in float32."""
        return F.interpolate(flow.float().contiguous(), self.side, mode="bilinear")


def _mirror_flow(flow: Tensor) -> Tensor:
    """Flip an N×2×S×S flow from left to right, which also reverses its x component."""
    flow_x, flow_y = flow.flip(-1).unbind(1)
    return torch.stack([-flow_x, flow_y], dim=1)


def _nose_mask(views: Tensor) -> Tensor:
    """Return a 1×S×S mask that is 1 on the nose and fades to 0 around it.

    `views` is any tensor laid out as S×S face crops. Only its size and device are used.
    """
    x, y = pixel_centres(views).unbind(-1)
    squared_radius = (x / 0.3) ** 2 + ((y - 0.05) / 0.32) ** 2
    exponent = -(squared_radius**2)
    return exponent.clamp(min=-20).exp()  # Tinier numbers are slow to compute with.
