"""Batch norm followed by PReLU. On a CPU they train as one compiled function that passes over memory less
often, which makes MobileFaceNet's step much quicker: see docs/results.md."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nose_core.base.compiled import compiled

_BLOCK = 256  # rows summed in float32, which vectorises, before their total joins one in float64


class NormPReLU(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm, self.prelu = nn.BatchNorm2d(channels), nn.PReLU(channels)

    def forward(self, features: Tensor) -> Tensor:
        if self.training and features.is_cpu and features.dtype == torch.float32:
            return _Fused.apply(features, self.norm.weight, self.norm.bias, self.prelu.weight, self.norm)
        return self.prelu(self.norm(features))


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, features: Tensor, gain: Tensor, bias: Tensor, slope: Tensor, norm: Any
    ) -> Tensor:
        features = features.contiguous(memory_format=torch.channels_last)
        rows, result = _rows(features), torch.empty_like(features)
        mean, variance = map(torch.from_numpy, _moments(rows))
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * len(rows) / (len(rows) - 1), norm.momentum)
        norm.num_batches_tracked += 1
        table = torch.stack([mean, (variance + norm.eps).rsqrt(), gain, bias, slope])
        _forward(rows, table.numpy(), _rows(result))
        context.save_for_backward(features, table)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        features, table = context.saved_tensors
        above, below = gradients[0].contiguous(memory_format=torch.channels_last), torch.empty_like(features)
        sums = _backward(_rows(features), table.numpy(), _rows(above), _rows(below))
        return below, *map(torch.tensor, sums), None


def _rows(features: Tensor) -> np.ndarray:
    """A view with a row for each pixel and a column for each channel."""
    return features.detach().permute(0, 2, 3, 1).view(-1, features.shape[1]).numpy()


@compiled
def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, channels = rows.shape
    origin = rows[count // 2].copy()  # near the mean, so that the squares do not swamp the variance
    totals = np.zeros((2, channels))
    for start in range(0, count, _BLOCK):
        sums, squares = np.zeros(channels, np.float32), np.zeros(channels, np.float32)
        for row in range(start, min(start + _BLOCK, count)):
            for c in range(channels):
                offset = rows[row, c] - origin[c]
                sums[c] += offset
                squares[c] += offset * offset
        totals[0] += sums
        totals[1] += squares
    shift, square = totals[0] / count, totals[1] / count
    return (origin + shift).astype(np.float32), np.maximum(square - shift**2, 0).astype(np.float32)


@compiled
def _forward(rows: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    mean, scale, gain, bias, slope = table[0], table[1], table[2], table[3], table[4]
    for row in range(rows.shape[0]):
        for c in range(rows.shape[1]):
            normed = (rows[row, c] - mean[c]) * scale[c] * gain[c] + bias[c]
            out[row, c] = max(normed, np.float32(0)) + min(normed, np.float32(0)) * slope[c]


@compiled
def _backward(rows: np.ndarray, table: np.ndarray, above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Fills `below` with the input's gradient, and returns those of the gain, the bias and the slope."""
    count, channels = rows.shape
    mean, scale, gain, bias, slope = table[0], table[1], table[2], table[3], table[4]
    totals = np.zeros((3, channels))
    for start in range(0, count, _BLOCK):
        of_gain, of_bias, of_slope = [np.zeros(channels, np.float32) for _ in range(3)]
        for row in range(start, min(start + _BLOCK, count)):
            for c in range(channels):
                standard, leak = (rows[row, c] - mean[c]) * scale[c], slope[c]
                normed = standard * gain[c] + bias[c]
                passed = above[row, c] * (np.float32(1) if normed > 0 else leak)
                of_gain[c] += passed * standard
                of_bias[c] += passed
                of_slope[c] += above[row, c] * min(normed, np.float32(0))
        totals[0] += of_gain
        totals[1] += of_bias
        totals[2] += of_slope
    tilt, level = (totals[0] / count).astype(np.float32), (totals[1] / count).astype(np.float32)
    for row in range(count):
        for c in range(channels):
            standard, leak = (rows[row, c] - mean[c]) * scale[c], slope[c]
            passed = above[row, c] * (np.float32(1) if standard * gain[c] + bias[c] > 0 else leak)
            below[row, c] = (passed - level[c] - standard * tilt[c]) * gain[c] * scale[c]
    return totals.astype(np.float32)
