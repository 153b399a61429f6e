"""The ArcFace loss (Deng et al., 2019)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import autocast


class ArcFace(nn.Module):
    """A cosine classifier that adds a margin to the angle between an embedding and its true identity."""

    def __init__(
        self, embedding_size: int, num_identities: int, scale: float = 64, margin: float = 0.5
    ) -> None:
        """Make a weight vector for each identity. `scale` multiplies the cosines; `margin` is in radians."""
        super().__init__()
        self.weight = nn.Parameter(0.01 * torch.randn(num_identities, embedding_size))
        self.scale = scale
        self.margin = margin

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        """Return the N×identities logits, for a cross-entropy loss."""
        # In half precision a cosine near 1 rounds to 1, where the sine's gradient is infinite.
        with autocast(embeddings.device, torch.float32):
            cosines = F.normalize(embeddings.float()) @ F.normalize(self.weight.float()).T
            true_columns = labels[:, None]
            with_margin = self._add_margin(cosines.gather(1, true_columns))
            return self.scale * cosines.scatter(1, true_columns, with_margin)

    def _add_margin(self, cos: Tensor) -> Tensor:
        """Return cos(angle + margin), given cos(angle)."""
        sin = (1 - cos**2).clamp(min=1e-7).sqrt()
        widened = cos * math.cos(self.margin) - sin * math.sin(self.margin)
        # Past 180° the cosine would rise again and reward moving further away, so subtract a constant there.
        past_half_turn = cos <= math.cos(math.pi - self.margin)
        penalised = cos - self.margin * math.sin(self.margin)
        return torch.where(past_half_turn, penalised, widened)
