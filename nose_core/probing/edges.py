"""Scoring images by the directions of their edges, which tell an arrow from its mirror in a few examples."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_DIRECTION_COUNT = 8
_CELL_SIDE = 6  # in pixels, over which the edges of each direction are pooled
_CELL_STRIDE = 4
_DARK_LEVEL = 8  # is added before the logarithm, so that noise in the shadows makes no strong edges


def edge_scores(originals: Tensor, copies: Tensor, one_hot: Tensor) -> tuple[Tensor, Tensor]:
    """Score images and their flipped or turned copies by how near their edges are to each class's mean.

    The means are of the originals. An image and its copy are scored without that image.

    Args:
        originals: N×3×H×W uint8 images.
        copies: The same images, flipped or turned.
        one_hot: Their classes, as N×classes floats. Each class has at least two images.

    Returns:
        The N×classes scores of the originals, and those of the copies.
    """
    features = _edge_features(originals)
    counts = one_hot.sum(dim=0)
    similarities = (features @ features.T).fill_diagonal_(0)
    copy_similarities = (_edge_features(copies) @ features.T).fill_diagonal_(0)

    # Up to a constant, x·mean − |mean|²/2 is minus half of the squared distance from x to the mean.
    squared_norms = (one_hot.T @ similarities @ one_hot).diagonal() / (counts * (counts - 1))
    others = counts - one_hot  # each class's images, without the one that is scored
    original_scores = similarities @ one_hot / others - squared_norms / 2
    copy_scores = copy_similarities @ one_hot / others - squared_norms / 2
    return original_scores, copy_scores


def _edge_features(images: Tensor) -> Tensor:
    """Return a unit vector for each image: the strength of its edges in each direction, in each cell."""
    # Differences of logarithms do not change with the lighting.
    grey = (images.float().mean(dim=1, keepdim=True) + _DARK_LEVEL).log()
    across = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2]
    down = grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]

    angles = torch.arange(_DIRECTION_COUNT).view(-1, 1, 1) * 2 * math.pi / _DIRECTION_COUNT
    strengths = (across * angles.cos() + down * angles.sin()).relu()
    pooled = F.avg_pool2d(strengths.square(), _CELL_SIDE, _CELL_STRIDE).sqrt().flatten(1)
    return F.normalize(pooled - pooled.mean(dim=1, keepdim=True), dim=1)
