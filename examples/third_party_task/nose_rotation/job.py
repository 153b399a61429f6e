"""The label is the bar's polygon, so it stays right when an op turns the image."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from nose_core import Augment, Sample
from nose_core.drawing import Tile, sheet
from nose_core.plan import Plan
from nose_core.recipe import Recipe
from nose_core.task import Job


class RotationJob(Job):
    """The data, model, loss and metric for predicting a bar's angle."""

    description = "Generated bars: 512 to train on, and 64 others to test on."
    fingerprint = "generated"  # With real data, use a hash of it, so that no run resumes on other data.
    train_size = 512
    test_size = 64
    test_batch_size = 64

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def sample(self, index: int) -> Sample:
        """Generate a 32×32 image of a bright, tilted bar on dark noise, with the bar's corners as a polygon.

        The index seeds the image. Those from `train_size` on are the test images.
        """
        rng = np.random.default_rng(index)
        image = rng.integers(0, 90, (32, 32, 3), np.uint8)
        centre = (16, 16)
        length_and_width = (24, 5)
        degrees = rng.uniform(-30, 30)
        corners = cv2.boxPoints((centre, length_and_width, degrees))
        cv2.fillPoly(image, [corners.round().astype(np.int32)], color=(230, 230, 230))
        return Sample.of(image, [corners])

    def batch(self, indices: Sequence[int], plans: Sequence[Plan], augment: Augment) -> dict[str, Tensor]:
        """Return these training "images", augmented, and their bars' "angles" in radians.

        Each image has a plan: the augmentations that were drawn for it, which `augment` applies.
        """
        samples = []
        for index, plan in zip(indices, plans, strict=True):
            samples.append(augment.apply(self.sample(index), plan))
        return _to_tensors(samples)

    def build_model(self, *, fresh: bool) -> nn.Module:
        """Build a small network that maps N images to N angles, in radians.

        `fresh` says whether pretrained weights are worth downloading. This network has none.
        """
        return nn.Sequential(
            nn.Conv2d(3, 16, 5, stride=2),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 32, 5, stride=2),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(32, 1),
            nn.Flatten(0),
        )

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the only loss term, by name: the mean absolute error of the angles, in radians."""
        predicted = model(batch["images"])
        return {"angle": (predicted - batch["angles"]).abs().mean()}

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[float]:
        """Return the model's absolute error, in degrees, on each of these test images."""
        samples = [self.sample(self.train_size + index) for index in indices]
        batch = _to_tensors(samples)
        device = next(model.parameters()).device
        predicted = model(batch["images"].to(device)).cpu()
        return (predicted - batch["angles"]).abs().rad2deg().tolist()

    def score(self, results: Sequence[float]) -> dict[str, float]:
        """Return the only metric, by name: the mean of the errors that `test` gave, in degrees."""
        return {"degrees_off": float(np.mean(results))}

    def illustrate(self, model: nn.Module) -> tuple[str, np.ndarray]:
        """Return a caption and an RGB picture for the report: four test images, each with its error."""
        tiles = []
        for index, error in enumerate(self.test(model, range(4))):
            sample = self.sample(self.train_size + index)
            tiles.append(Tile(sample, caption=[f"{error:.1f}° off"]))
        untitled_row = ("", tiles)
        return "The first test images.", sheet([untitled_row])


def _to_tensors(samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Return the samples' "images", as N×3×H×W floats from 0 to 1, and their bars' "angles" in radians."""
    pixels = torch.from_numpy(np.stack([sample.image for sample in samples]))
    images = pixels.permute(0, 3, 1, 2) / 255
    # Each sample's only polygon is its bar, and a long side of that runs from corner 1 to corner 2.
    corners = torch.from_numpy(np.stack([sample.polygons[0] for sample in samples]))  # N×4×2
    dx, dy = (corners[:, 2] - corners[:, 1]).unbind(dim=1)
    return {"images": images, "angles": torch.atan2(dy, dx).float()}
