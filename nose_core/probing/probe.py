"""`Probe`: a classifier that is fitted in closed form, in a tenth of a second, and stands in for a network.

It is ridge regression on the responses to random patches of the data (Coates, Lee and Ng, 2011).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

SIDE = 32  # of the images that it sees
_FILTERS, _PATCH, _GRID = 40, 5, 3
_FOLDS, _RIDGE = 5, 0.15
_WHITENING_FLOOR = 0.03  # of the patches' mean variance, so that whitening does not blow up their noise


class Views(NamedTuple):
    """N examples as the probe takes them."""

    images: Tensor  # N×3×SIDE×SIDE uint8
    places: Tensor  # N×H×W, which may be N×0×0


class Probe:
    """Every score that it gives is cross-validated: an example and its copy are held out together."""

    def __init__(self, originals: Views, labels: Tensor) -> None:
        self.labels, self.members = labels, F.one_hot(labels).float()
        self.counts = self.members.sum(dim=0)
        self.targets = self.members - 1 / len(self.counts)
        self.weights = 1 / (self.counts[labels] * len(self.counts))  # so that all classes count alike
        self._folds = labels.argsort(stable=True).argsort() % _FOLDS == torch.arange(_FOLDS)[:, None]
        self._filters, self._biases = _patch_filters(originals.images)
        self._cells = _cell_means(SIDE - _PATCH + 1)
        responses = self._responses(originals)
        self._mean, self._spread = responses.mean(dim=0), responses.std(dim=0) + responses.std() / 100 + 1e-6
        self._originals = (responses - self._mean) / self._spread

    def features(self, views: Views) -> Tensor:
        return (self._responses(views) - self._mean) / self._spread

    def scores(self, copies: Tensor | None = None) -> Tensor:
        """1×N×classes for the originals; or 2×N×classes for them and for their copies, having learnt both."""
        features = torch.stack([self._originals] if copies is None else [self._originals, copies])
        centred = features - self.weights @ features.mean(dim=0)
        return self._held_out(centred, self.targets.expand(len(features), -1, -1))

    def tells_from_originals(self, copies: Tensor) -> float:
        """How often it picks the original out of such a pair, where guessing gives a half."""
        picks = self._held_out((self._originals - copies)[None], torch.ones(1, len(copies), 1))[0, :, 0]
        return float(self.weights @ (picks.sign() + 1)) / 2

    def _held_out(self, features: Tensor, targets: Tensor) -> Tensor:
        """Scores of views×N examples, each from a fit to the other folds."""
        rows = features.flatten(0, 1)
        if len(rows) < rows.shape[1]:  # the same fit, sooner, in the space that they span
            features = torch.linalg.qr(rows.T, mode="r").R.T.unflatten(0, features.shape[:2])
        scale, grams, moments = (self.weights / len(features)).sqrt()[:, None], [], []
        for fold in self._folds:
            x, y = ((part[:, fold] * scale[fold]).flatten(0, 1) for part in (features, targets))
            grams.append(x.T @ x)
            moments.append(x.T @ y)
        gram, moment = sum(grams, _RIDGE * torch.eye(features.shape[2])), torch.stack(moments).sum(dim=0)
        scores = torch.empty(targets.shape)
        for fold, own_gram, own_moment in zip(self._folds, grams, moments, strict=True):
            solution = torch.cholesky_solve(moment - own_moment, torch.linalg.cholesky(gram - own_gram))
            scores[:, fold] = features[:, fold] @ solution
        return scores

    def _responses(self, views: Views) -> Tensor:
        """Each filter's mean in each cell of a grid, and its peak anywhere, for both of its signs."""
        pooled = []
        # A few at a time, so that their maps stay in the cache.
        for images in views.images.contiguous(memory_format=torch.channels_last).split(16):
            pixels = F.conv2d(images.float(), self._filters, self._biases).flatten(2).transpose(1, 2)
            signed = self._cells @ pixels
            peaks = pixels.amax(dim=1, keepdim=True), -pixels.amin(dim=1, keepdim=True)
            positive = self._cells @ pixels.relu_()
            pooled.append(torch.cat([positive, positive - signed, *peaks], dim=1).flatten(1))
        return torch.cat([torch.cat(pooled), views.places.flatten(1)], dim=1).relu().sqrt()


def _cell_means(side: int) -> Tensor:
    """A matrix whose rows take a square map's mean over each cell of the grid."""
    return F.adaptive_avg_pool2d(torch.eye(side**2).view(-1, side, side), _GRID).flatten(1).T.contiguous()


def _patch_filters(images: Tensor) -> tuple[Tensor, Tensor]:
    """Whitened patches of these images, as a convolution's weights and biases."""
    some = images[:: 1 + len(images) // 200].float()
    patches = F.unfold(some, _PATCH, stride=3).transpose(1, 2).flatten(0, 1)
    mean = patches.mean(dim=0)
    variances, axes = torch.linalg.eigh(patches.T.cov().double())
    floored = variances.clamp(0) + _WHITENING_FLOOR * variances.mean() + 1e-3
    whitening = (axes * floored.rsqrt() @ axes.T).float()
    whitened, generator = (patches - mean) @ whitening, torch.Generator().manual_seed(0)
    chosen = torch.multinomial(whitened.norm(dim=1) + 1e-6, _FILTERS, generator=generator)  # seldom flat ones
    filters = F.normalize(whitened[chosen], dim=1) @ whitening
    return filters.view(_FILTERS, 3, _PATCH, _PATCH), -filters @ mean
