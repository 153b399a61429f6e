"""A trained network as a function from images to boxes."""

from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from nose_core.base.sample import Sample, Size
from nose_core.data.images import resize
from nose_core.export import Exportable
from nose_core.run_folder.trained import open_trained

from .east.backbones import build_backbone
from .east.decode import decode
from .east.model import East
from .icdar import Detections
from .icdar.results import as_submitted
from .recipe import TextRecipe


def network_for(recipe: TextRecipe, pretrained: bool | None = False) -> nn.Module:
    return East(build_backbone(recipe.model.name, pretrained))


def at_working_size(sample: Sample, longest_side: int) -> Sample:
    """The sample as the network sees it, in training and afterwards."""
    return sample if max(sample.size) <= longest_side else _scaled(sample, longest_side)


def _scaled(sample: Sample, longest_side: int) -> Sample:
    size = Size(*(max(1, round(side * longest_side / max(sample.size))) for side in sample.size))
    return Sample(resize(sample.image, size), sample.polygons * np.divide(size, sample.size), sample.ignore)


class Detector:
    def __init__(self, model: nn.Module, recipe: TextRecipe) -> None:
        self.model, self.recipe = model, recipe

    @classmethod
    def open(cls, run: str | Path, device: str = "auto", **detect: float | None) -> Self:
        """The detector that a finished run trained. `detect` changes those settings of its recipe."""
        model, recipe = open_trained(run, device, TextRecipe, network_for, "a text detector")
        return cls(model, recipe.changed({f"detect.{key}": value for key, value in detect.items()}))

    def at_test_size(self, sample: Sample) -> Sample:
        side = self.recipe.detect.test_size
        return _scaled(sample, side) if side else at_working_size(sample, self.recipe.data.longest_side)

    def __call__(self, image: np.ndarray) -> Detections:
        """The words in an H×W×3 uint8 RGB image, in its own pixels and in falling confidence."""
        working = self.at_test_size(Sample.of(image))
        return self.boxes(*self.maps(working.image), scale=np.divide(Size.of(image), working.size))

    def exportable(self) -> Exportable:
        settings = {"longest_side": self.recipe.data.longest_side, **dict(self.recipe.detect)}
        metadata = {
            key: str(value) for key, value in settings.items() if key != "upright" and value is not None
        }
        return Exportable(
            self.model, ("score_logits", "geometry"), None, metadata | self.recipe.data.metadata()
        )

    def maps(self, image: np.ndarray) -> tuple[Tensor, Tensor]:
        """The network's output for one image at working size, as a batch of one on the CPU."""
        device = next(self.model.parameters()).device
        with torch.no_grad():
            logits, geometry = self.model(torch.tensor(image, device=device).permute(2, 0, 1)[None])
        return logits.cpu(), geometry.cpu()

    def boxes(self, logits: Tensor, geometry: Tensor, scale: np.ndarray) -> Detections:
        quads, confidences = decode(logits[0].sigmoid().numpy(), geometry[0].numpy(), self.recipe.detect)
        return as_submitted(quads * scale, confidences)
