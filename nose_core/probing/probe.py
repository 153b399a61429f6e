"""`Probe`: a classifier that is fitted in closed form, in a tenth of a second, and stands in for a network.

It is ridge regression on the responses to random patches of the data (Coates, Lee and Ng, 2011).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

SIDE = 32  # of the images that the probe takes

_FILTER_COUNT = 40
_PATCH_SIDE = 5
_PATCH_STRIDE = 3
_MAX_IMAGES_FOR_PATCHES = 200
_WHITENING_FLOOR = 0.03  # times the patches' mean variance, so that whitening does not blow up their noise
_GRID_SIDE = 3  # in cells, over which responses are pooled
_CHUNK_SIZE = 16  # images that are filtered at a time, so that their response maps stay in the CPU's cache
_FOLD_COUNT = 5
_RIDGE_PENALTY = 0.15
_INTERCEPT_FEATURE = 10  # large beside the standardised features, so that the penalty hardly touches it


class ProbeInputs(NamedTuple):
    """N examples, as the probe takes them."""

    images: Tensor  # N×3×SIDE×SIDE uint8
    position_maps: Tensor  # N×H×W, of where each object lies in its image; N×0×0 for whole images


class Probe:
    """A linear classifier on fixed convolutional features, whose scores are all cross-validated.

    An example and its augmented version are always held out together.

    Attributes:
        labels: The N examples' classes, numbered from 0 without gaps.
        one_hot: The same, as N×classes floats.
        class_counts: The number of examples of each class.
        targets: The N×classes values that the regression fits: `one_hot`, centred.
        example_weights: N weights that add up to 1, and make all classes count equally.
    """

    def __init__(self, originals: ProbeInputs, labels: Tensor) -> None:
        """Draw convolution filters from patches of the N unaugmented images, and compute their features.

        `labels` are the images' classes, numbered from 0 without gaps. The classifier is fitted in `scores`.
        """
        self.labels = labels
        self.one_hot = F.one_hot(labels).float()
        self.class_counts = self.one_hot.sum(dim=0)
        class_count = len(self.class_counts)
        self.targets = self.one_hot - 1 / class_count
        self.example_weights = 1 / (self.class_counts[labels] * class_count)
        self._fold_masks = _stratified_folds(labels)

        self._filters, self._biases = _patch_filters(originals.images)
        self._pooling = _pooling_matrix(SIDE - _PATCH_SIDE + 1)
        responses = self._responses(originals)
        self._mean = responses.mean(dim=0)
        # The added terms keep a nearly constant feature from being scaled up.
        self._std = responses.std(dim=0) + responses.std() / 100 + 1e-6
        self._original_features = (responses - self._mean) / self._std

    def features(self, inputs: ProbeInputs) -> Tensor:
        """Return the N×features that the linear classifier takes, from fixed filters applied to N images.

        They are standardised by the mean and deviation of the unaugmented images' features.
        """
        return (self._responses(inputs) - self._mean) / self._std

    def scores(self, augmented_features: Tensor | None = None) -> Tensor:
        """Fit a ridge classifier to the images' features, and return its cross-validated class scores.

        Without an argument, it learns from the N unaugmented images, and the result is 1×N×classes. Given the
        N×features of their augmented versions, it learns from both, and the result is 2×N×classes: the scores
        of the unaugmented images, and then those of the augmented ones.
        """
        views = [self._original_features]
        if augmented_features is not None:
            views.append(augmented_features)
        features = _with_intercept(torch.stack(views))
        targets = self.targets.expand(len(views), -1, -1)
        return self._cross_validate(features, targets)

    def detection_rate(self, augmented_features: Tensor) -> float:
        """Return how often a classifier can pick an original from its augmented version. Chance is 0.5.

        `augmented_features` are N×features, with a row for the augmented version of each original image.
        """
        differences = self._original_features - augmented_features
        targets = torch.ones(1, len(differences), 1)
        scores = self._cross_validate(differences[None], targets)[0, :, 0]
        # A positive score picks the original, and a tie counts as a half.
        credit = (scores.sign() + 1) / 2
        return float(self.example_weights @ credit)

    def _cross_validate(self, features: Tensor, targets: Tensor) -> Tensor:
        """Predict each image's targets by a ridge regression that is fitted to the other folds' images.

        A view is one version of all N images, such as the originals or their augmented copies. All views of
        an image are in the same fold.

        Args:
            features: The regression's inputs, as views×N×features.
            targets: The values to fit, as views×N×outputs.

        Returns:
            The held-out predictions, as views×N×outputs.
        """
        features = _reduce_dimensions(features)
        view_count, _, feature_count = features.shape
        row_scales = (self.example_weights / view_count).sqrt()[:, None]

        # The normal equations are sums over the examples, so each fold's part can be subtracted again.
        fold_grams = []
        fold_moments = []
        for in_fold in self._fold_masks:
            x = (features[:, in_fold] * row_scales[in_fold]).flatten(0, 1)
            y = (targets[:, in_fold] * row_scales[in_fold]).flatten(0, 1)
            fold_grams.append(x.T @ x)
            fold_moments.append(x.T @ y)
        gram = sum(fold_grams, start=_RIDGE_PENALTY * torch.eye(feature_count))
        moment = torch.stack(fold_moments).sum(dim=0)

        scores = torch.empty(targets.shape)
        for in_fold, fold_gram, fold_moment in zip(self._fold_masks, fold_grams, fold_moments, strict=True):
            factor = torch.linalg.cholesky(gram - fold_gram)
            coefficients = torch.cholesky_solve(moment - fold_moment, factor)
            scores[:, in_fold] = features[:, in_fold] @ coefficients
        return scores

    def _responses(self, inputs: ProbeInputs) -> Tensor:
        """Return the N×features of N images, before standardising.

        They are the square roots of the pooled responses of fixed filters and, for close-ups of objects, of
        the coarse maps of where each object lies in its image.
        """
        images = inputs.images.contiguous(memory_format=torch.channels_last)
        pooled = torch.cat([self._filter_and_pool(chunk) for chunk in images.split(_CHUNK_SIZE)])
        responses = torch.cat([pooled, inputs.position_maps.flatten(1)], dim=1)
        return responses.relu().sqrt()

    def _filter_and_pool(self, images: Tensor) -> Tensor:
        """Convolve N×3×H×W images with the fixed filters, and pool the responses into N×features.

        The features are each filter's mean in each cell of a grid, and its peak anywhere, for both its signs.
        """
        maps = F.conv2d(images.float(), self._filters, self._biases)
        maps = maps.flatten(2).transpose(1, 2)  # N×pixels×filters
        signed_means = self._pooling @ maps
        positive_peaks = maps.amax(dim=1, keepdim=True)
        negative_peaks = -maps.amin(dim=1, keepdim=True)
        positive_means = self._pooling @ maps.relu_()
        negative_means = positive_means - signed_means  # since relu(−x) = relu(x) − x
        return torch.cat([positive_means, negative_means, positive_peaks, negative_peaks], dim=1).flatten(1)


def _with_intercept(features: Tensor) -> Tensor:
    """Append a constant to each feature vector, so that each fold's regression fits an intercept.

    Centring the features instead would leak the held-out labels, since the mean is weighted by class.
    """
    return F.pad(features, (0, 1), value=_INTERCEPT_FEATURE)


def _stratified_folds(labels: Tensor) -> Tensor:
    """Deal each class's images out to the cross-validation folds in turn, and return a folds×N mask."""
    rank_by_class = labels.argsort(stable=True).argsort()
    fold_of_example = rank_by_class % _FOLD_COUNT
    return fold_of_example == torch.arange(_FOLD_COUNT)[:, None]


def _reduce_dimensions(features: Tensor) -> Tensor:
    """Express feature vectors in a basis of the space that they span, if that has fewer dimensions.

    Ridge regression gives the same fit there, sooner. `features` is versions×N×features, for one or more
    versions of N images, and only its last axis shrinks.
    """
    rows = features.flatten(0, 1)
    row_count, feature_count = rows.shape
    if row_count >= feature_count:
        return features
    coordinates = torch.linalg.qr(rows.T, mode="r").R.T
    return coordinates.unflatten(0, features.shape[:2])


def _pooling_matrix(side: int) -> Tensor:
    """Return a cells×pixels matrix that averages a flattened side×side feature map over each grid cell."""
    one_map_per_pixel = torch.eye(side**2).view(-1, side, side)
    pooled = F.adaptive_avg_pool2d(one_map_per_pixel, _GRID_SIDE)
    return pooled.flatten(1).T.contiguous()


def _patch_filters(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights and biases of a convolution whose filters are whitened patches of these images."""
    step = 1 + len(images) // _MAX_IMAGES_FOR_PATCHES
    patches = F.unfold(images[::step].float(), _PATCH_SIDE, stride=_PATCH_STRIDE)
    patches = patches.transpose(1, 2).flatten(0, 1)  # one patch in each row
    mean = patches.mean(dim=0)
    whitening = _whitening_matrix(patches)
    whitened = (patches - mean) @ whitening

    # Patches are drawn in proportion to their contrast, so that flat ones are seldom chosen.
    contrast = whitened.norm(dim=1) + 1e-6
    generator = torch.Generator().manual_seed(0)
    chosen = torch.multinomial(contrast, _FILTER_COUNT, generator=generator)

    # Centring and whitening the input are folded into the convolution.
    filters = F.normalize(whitened[chosen], dim=1) @ whitening
    biases = -filters @ mean
    return filters.view(_FILTER_COUNT, 3, _PATCH_SIDE, _PATCH_SIDE), biases


def _whitening_matrix(patches: Tensor) -> Tensor:
    """Return the ZCA whitening matrix of a matrix that has one patch in each row."""
    variances, axes = torch.linalg.eigh(patches.T.cov().double())
    floored = variances.clamp(min=0) + _WHITENING_FLOOR * variances.mean() + 1e-3
    return ((axes * floored.rsqrt()) @ axes.T).float()
