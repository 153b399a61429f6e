"""A trained network as a function from images to boxes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from nose_core.base.sample import Sample, Size
from nose_core.data.decoding import exif_orientation
from nose_core.data.images import points_as_stored
from nose_core.data.in_memory import as_rgb
from nose_core.data.pixels import turn_upright
from nose_core.export import Exportable
from nose_core.run_folder.trained import open_trained

from .east.backbones import build_backbone
from .east.decode import decode
from .east.merge import Found, merge_scales
from .east.model import East
from .icdar import Detections
from .icdar.results import as_submitted
from .recipe import TextRecipe
from .scales import pyramid_sides, with_longest_side, word_heights

_LEFT_TO_A_LARGER_SCALE = 12  # pixels; a box that is less high is unreliable


def network_for(recipe: TextRecipe, pretrained: bool | None = False) -> nn.Module:
    return East(build_backbone(recipe.model.name, pretrained))


class Level(NamedTuple):
    """A sample at one scale, and the network's output for it."""

    sample: Sample
    logits: Tensor
    geometry: Tensor


class Sighting(NamedTuple):
    image: np.ndarray  # as the network saw it
    found: Detections  # in that image
    results: Detections  # in the frame that the run's labels refer to


class Detector:
    def __init__(self, model: nn.Module, recipe: TextRecipe) -> None:
        self.model, self.recipe = model, recipe

    @classmethod
    def open(cls, run: str | Path, device: str = "auto", **detect: Any) -> Self:
        """The detector that a finished run trained. `detect` changes those settings of its recipe."""
        model, recipe = open_trained(run, device, TextRecipe, network_for, "a text detector")
        return cls(model, recipe.changed({f"detect.{key}": value for key, value in detect.items()}))

    def __call__(self, image: np.ndarray | Image.Image) -> Detections:
        """Return the words in an H×W×3 uint8 RGB array or a PIL image, in falling confidence.

        A PIL image is treated as `nose predict` treats its file, EXIF rotation included.
        """
        if isinstance(image, Image.Image):
            stored = as_rgb(image, self.recipe.data, upright=False)
            return self.in_stored(stored, exif_orientation(image)).results
        return self.boxes(self.pyramid(Sample.of(image)), Size.of(image))

    def in_stored(self, stored: np.ndarray, orientation: int, upright: bool | None = None) -> Sighting:
        """Detect in a file's stored pixels. Unless given, `upright` is as it was for the run's labels."""
        settings = self.recipe
        # Two things: the picture that the network sees, and the one that the results' coordinates refer to.
        looks_upright = bool(settings.data.upright or settings.detect.upright) if upright is None else upright
        writes_upright = bool(settings.data.upright) if upright is None else upright
        image = turn_upright(stored, orientation) if looks_upright else stored
        found = self(image)
        if writes_upright or not looks_upright or found.confidences is None:
            return Sighting(image, found, found)
        quads = points_as_stored(found.quads, Size.of(image), orientation)
        return Sighting(image, found, as_submitted(quads, found.confidences))

    def exportable(self) -> Exportable:
        settings = {"longest_side": self.recipe.data.longest_side, **dict(self.recipe.detect)}
        settings |= {"upright": None, "scales": json.dumps(self.recipe.detect.scales or [1])}
        metadata = {key: str(value) for key, value in settings.items() if value is not None}
        return Exportable(
            self.model, ("score_logits", "geometry"), None, metadata | self.recipe.data.metadata()
        )

    def maps(self, image: np.ndarray) -> tuple[Tensor, Tensor]:
        """The network's output for one image at one scale, as a batch of one on the CPU."""
        device = next(self.model.parameters()).device
        with torch.no_grad():
            logits, geometry = self.model(torch.tensor(image, device=device).permute(2, 0, 1)[None])
        return logits.cpu(), geometry.cpu()

    def pyramid(self, sample: Sample) -> list[Level]:
        """From the smallest scale to the largest."""
        settings = self.recipe.detect
        side = settings.test_size or min(max(sample.size), self.recipe.data.longest_side)
        scaled = (with_longest_side(sample, each) for each in pyramid_sides(side, settings.scales or [1]))
        return [Level(each, *self.maps(each.image)) for each in scaled]

    def boxes(self, pyramid: Sequence[Level], size: Size) -> Detections:
        """In the pixels of an image of this size."""
        settings, found = self.recipe.detect, []
        for level in pyramid:
            score, geometry = level.logits[0].sigmoid().numpy(), level.geometry[0].numpy()
            quads, confidences = decode(score, geometry, settings)
            reliable = (word_heights(quads) >= _LEFT_TO_A_LARGER_SCALE) | (level is pyramid[-1])
            found.append(Found(quads * np.divide(size, level.sample.size), confidences, reliable))
        quads, confidences = merge_scales(found)
        sure = confidences > settings.min_confidence  # only now, as a doubtful box may support another
        return as_submitted(quads[sure], confidences[sure])
