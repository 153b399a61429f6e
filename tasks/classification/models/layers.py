"""Layers that the built-in networks share."""

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction, FunctionCtx


def conv(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Conv2d:
    """Return a padded convolution with He initialisation and no bias."""
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def norm_relu(channels: int) -> nn.Sequential:
    """Return batch norm followed by ReLU."""
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def classifier_head(channels: int, num_classes: int) -> nn.Sequential:
    """Return global average pooling followed by a linear layer."""
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, num_classes))


def uniform_per_image(batch: Tensor, low: float = 0) -> Tensor:
    """Draw N×1×1×1 numbers uniformly from `low` to 1, with the batch's type and device."""
    return torch.empty(len(batch), 1, 1, 1, dtype=batch.dtype, device=batch.device).uniform_(low, 1)


class Shake(torch.autograd.Function):
    """A multiplication that scales the features by one coefficient, and their gradient by another."""

    @staticmethod
    def forward(ctx: FunctionCtx, features: Tensor, forward_scale: Tensor, backward_scale: Tensor) -> Tensor:
        """Multiply the features by `forward_scale`, and keep `backward_scale` for their gradient."""
        ctx.save_for_backward(backward_scale)
        return features * forward_scale

    @staticmethod
    def backward(ctx: BackwardCFunction, *gradients: Tensor) -> tuple[Tensor, None, None]:
        """Multiply the gradient by the saved `backward_scale`. The two scales get no gradient."""
        [gradient] = gradients
        [backward_scale] = ctx.saved_tensors
        return gradient * backward_scale, None, None
