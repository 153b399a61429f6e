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
    description, fingerprint = "Generated bars: 512 to train on, and 64 others to test on.", "generated"
    train_size, test_size, test_batch_size = 512, 64, 64

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def sample(self, index: int) -> Sample:
        rng = np.random.default_rng(index)
        image = rng.integers(0, 90, (32, 32, 3), np.uint8)
        bar = cv2.boxPoints(((16, 16), (24, 5), rng.uniform(-30, 30)))
        cv2.fillPoly(image, [bar.round().astype(np.int32)], (230, 230, 230))
        return Sample.of(image, [bar])

    def batch(self, indices: Sequence[int], plans: Sequence[Plan], augment: Augment) -> dict[str, Tensor]:
        return _tensors([augment.apply(self.sample(i), plan) for i, plan in zip(indices, plans, strict=True)])

    def build_model(self, *, fresh: bool) -> nn.Module:
        return nn.Sequential(
            *(nn.Conv2d(3, 16, 5, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5, stride=2), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 1), nn.Flatten(0)),
        )

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"angle": (model(batch["images"]) - batch["angles"]).abs().mean()}

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[float]:
        batch = _tensors([self.sample(self.train_size + index) for index in indices])
        predicted = model(batch["images"].to(next(model.parameters()).device)).cpu()
        return (predicted - batch["angles"]).abs().rad2deg().tolist()

    def score(self, results: Sequence[float]) -> dict[str, float]:
        return {"degrees_off": float(np.mean(results))}

    def illustrate(self, model: nn.Module) -> tuple[str, np.ndarray]:
        errors = enumerate(self.test(model, range(4)))
        tiles = [Tile(self.sample(self.train_size + i), [f"{error:.1f}° off"]) for i, error in errors]
        return "The first test images.", sheet([("", tiles)])


def _tensors(samples: Sequence[Sample]) -> dict[str, Tensor]:
    images = torch.from_numpy(np.stack([sample.image for sample in samples])).permute(0, 3, 1, 2) / 255
    along = torch.tensor(np.array([sample.polygons[0, 2] - sample.polygons[0, 1] for sample in samples]))
    return {"images": images, "angles": torch.atan2(along[:, 1], along[:, 0]).float()}
