"""Batch norm followed by PReLU.

On a CPU they train as one compiled function that passes over memory less often, which makes MobileFaceNet's
step much quicker: see docs/results.md.

The kernels take features as `rows`, with a row for each pixel and a column for each channel. Their `params`
is a 5×C array of the batch mean, the inverse standard deviation, the norm's gain and bias, and PReLU's slope.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nose_core.base.compiled import compiled

# Sums run in float32, which vectorises, over this many rows. The blocks' totals are then added in float64.
_BLOCK_ROWS = 256


class NormPReLU(nn.Module):
    """`nn.BatchNorm2d` followed by `nn.PReLU`, fused when training in float32 on a CPU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)
        self.prelu = nn.PReLU(channels)

    def forward(self, features: Tensor) -> Tensor:
        """Apply batch norm and then PReLU, as one faster fused function when training in float32 on a CPU."""
        if self.training and features.is_cpu and features.dtype == torch.float32:
            return _Fused.apply(features, self.norm.weight, self.norm.bias, self.prelu.weight, self.norm)
        return self.prelu(self.norm(features))


class _Fused(torch.autograd.Function):
    """The autograd function around the compiled kernels."""

    @staticmethod
    def forward(  # noqa: PLR0917 (autograd passes every input by position)
        ctx: Any, features: Tensor, gain: Tensor, bias: Tensor, slope: Tensor, norm: nn.BatchNorm2d
    ) -> Tensor:
        """Apply training-mode batch norm and then PReLU to N×C×H×W features, with a compiled CPU kernel.

        `gain` and `bias` are the weight and bias of `norm`, whose running statistics are updated. `slope` is
        PReLU's weight.
        """
        features = features.contiguous(memory_format=torch.channels_last)
        rows = _as_rows(features)
        mean, variance = map(torch.from_numpy, _mean_and_variance(rows))
        _update_running_stats(norm, mean, variance, count=len(rows))

        inverse_std = (variance + norm.eps).rsqrt()
        params = torch.stack([mean, inverse_std, gain, bias, slope])
        output = torch.empty_like(features)
        _forward_kernel(rows, params.numpy(), _as_rows(output))
        ctx.save_for_backward(features, params)
        return output

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of fused batch norm and PReLU, for the features, gain, bias and slope.

        The last input of `forward`, the norm layer itself, gets None.
        """
        features, params = ctx.saved_tensors
        grad_output = grad_outputs[0].contiguous(memory_format=torch.channels_last)
        grad_input = torch.empty_like(features)
        grad_gain, grad_bias, grad_slope = _backward_kernel(
            _as_rows(features), params.numpy(), _as_rows(grad_output), _as_rows(grad_input)
        )
        return grad_input, torch.tensor(grad_gain), torch.tensor(grad_bias), torch.tensor(grad_slope), None


def _update_running_stats(norm: nn.BatchNorm2d, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update the layer's running statistics as its own forward pass would, from a batch of `count` pixels."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None and norm.momentum is not None
    unbiased_variance = variance * count / (count - 1)
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(unbiased_variance, norm.momentum)
    norm.num_batches_tracked.add_(1)


def _as_rows(features: Tensor) -> np.ndarray:
    """Return a view of channels-last features, with a row for each pixel and a column for each channel."""
    channels = features.shape[1]
    return features.detach().permute(0, 2, 3, 1).view(-1, channels).numpy()


@compiled
def _mean_and_variance(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's mean and biased variance, in one pass over a pixels×channels array."""
    count, channels = rows.shape
    # Values are measured from a row near the mean, so that their squares do not swamp the variance.
    origin = rows[count // 2].copy()
    total = np.zeros(channels)
    total_of_squares = np.zeros(channels)
    for start in range(0, count, _BLOCK_ROWS):
        sums = np.zeros(channels, np.float32)
        squares = np.zeros(channels, np.float32)
        for row in range(start, min(start + _BLOCK_ROWS, count)):
            for c in range(channels):
                offset = rows[row, c] - origin[c]
                sums[c] += offset
                squares[c] += offset * offset
        total += sums
        total_of_squares += squares
    mean_offset = total / count
    mean = origin + mean_offset
    variance = np.maximum(total_of_squares / count - mean_offset**2, 0)
    return mean.astype(np.float32), variance.astype(np.float32)


@compiled
def _forward_kernel(rows: np.ndarray, params: np.ndarray, output: np.ndarray) -> None:
    """Fill `output` with batch norm and then PReLU of `rows`. Both arrays are pixels×channels.

    `params` is 5×channels: the batch's mean and inverse standard deviation, the norm's gain and bias, and
    PReLU's slope.
    """
    mean = params[0]
    inverse_std = params[1]
    gain = params[2]
    bias = params[3]
    slope = params[4]
    for row in range(rows.shape[0]):
        for c in range(rows.shape[1]):
            normed = (rows[row, c] - mean[c]) * inverse_std[c] * gain[c] + bias[c]
            output[row, c] = max(normed, np.float32(0)) + min(normed, np.float32(0)) * slope[c]


@compiled
def _backward_kernel(
    rows: np.ndarray, params: np.ndarray, grad_output: np.ndarray, grad_input: np.ndarray
) -> np.ndarray:
    """Backpropagate through batch norm followed by PReLU.

    Args:
        rows: The forward pass's input, as pixels×channels.
        params: 5×channels: the batch's mean and inverse standard deviation, the norm's gain and bias, and
            PReLU's slope.
        grad_output: The gradient of the output, shaped as `rows`.
        grad_input: The array to fill with the gradient of `rows`.

    Returns:
        The gradients of the gain, the bias and the slope, as 3×channels.
    """
    count, channels = rows.shape
    mean = params[0]
    inverse_std = params[1]
    gain = params[2]
    bias = params[3]
    slope = params[4]

    # The first pass sums the parameters' gradients.
    totals = np.zeros((3, channels))
    for start in range(0, count, _BLOCK_ROWS):
        grad_gain = np.zeros(channels, np.float32)
        grad_bias = np.zeros(channels, np.float32)
        grad_slope = np.zeros(channels, np.float32)
        for row in range(start, min(start + _BLOCK_ROWS, count)):
            for c in range(channels):
                standardised = (rows[row, c] - mean[c]) * inverse_std[c]
                leak = slope[c]
                normed = standardised * gain[c] + bias[c]
                grad_normed = grad_output[row, c] * (np.float32(1) if normed > 0 else leak)
                grad_gain[c] += grad_normed * standardised
                grad_bias[c] += grad_normed
                grad_slope[c] += grad_output[row, c] * min(normed, np.float32(0))
        totals[0] += grad_gain
        totals[1] += grad_bias
        totals[2] += grad_slope

    # The second needs those sums, since the batch's mean and variance depend on every input.
    mean_grad_gain = (totals[0] / count).astype(np.float32)
    mean_grad_bias = (totals[1] / count).astype(np.float32)
    for row in range(count):
        for c in range(channels):
            standardised = (rows[row, c] - mean[c]) * inverse_std[c]
            leak = slope[c]
            normed = standardised * gain[c] + bias[c]
            grad_normed = grad_output[row, c] * (np.float32(1) if normed > 0 else leak)
            centred = grad_normed - mean_grad_bias[c] - standardised * mean_grad_gain[c]
            grad_input[row, c] = centred * gain[c] * inverse_std[c]
    return totals.astype(np.float32)
