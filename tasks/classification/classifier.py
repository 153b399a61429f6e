"""A trained network as a function from images to classes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from nose_core.base.console import track
from nose_core.base.devices import laid_out
from nose_core.base.errors import NoseError
from nose_core.base.files import read_ahead
from nose_core.data.in_memory import Images, is_one_image, shrunk
from nose_core.data.labelled import Labelled
from nose_core.export import Exportable
from nose_core.pipeline.finish import NetworkInput
from nose_core.run_folder.trained import open_trained

from .models import build_model
from .recipe import ClassRecipe
from .scoring import Verdict, verdicts_of

_PIXELS_IN_A_TEST_BATCH = 32 * 224 * 224


def network_for(recipe: ClassRecipe, pretrained: bool | None = False) -> nn.Module:
    assert recipe.data.classes and recipe.augment.size, "the data has filled these in"
    return build_model(recipe.model.name, len(recipe.data.classes), recipe.augment.size, pretrained)


def test_batch_size(recipe: ClassRecipe) -> int:
    return int(np.clip(_PIXELS_IN_A_TEST_BATCH // np.prod(recipe.augment.size or 1), 1, 128))


class Classifier(nn.Module):
    def __init__(self, network: nn.Module, recipe: ClassRecipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self.classes = recipe.data.classes or ()
        self.input = NetworkInput(recipe.augment)

    @classmethod
    def open(cls, run: str | Path, device: str = "auto") -> Self:
        """The classifier that a finished run trained."""
        network, recipe = open_trained(run, device, ClassRecipe, network_for, "a classifier")
        return cls(network, recipe).eval()

    def forward(self, images: Tensor) -> Tensor:
        """Logits, from N×3×H×W RGB in 0..255 at the run's size."""
        return self.network(self.input.normalise(images))

    def probabilities(self, images: Sequence[Any]) -> np.ndarray:
        """N×classes, from a list of PIL images, arrays or tensors of any sizes."""
        if is_one_image(images):
            raise NoseError("pass a list of images, such as [image]")
        return self.of_central(self.central(images))

    def central(self, images: Sequence[Any]) -> Tensor:
        """Each image as the network sees it, as N×3×H×W uint8."""
        settings = self.recipe.data
        each = (Images.in_8_bits([image], settings, upright=settings.upright).batch[0] for image in images)
        return self.input.central(
            Images.of([shrunk(image, settings.shorter_side or 0) for image in each]).batch
        )

    def of_central(self, images: Tensor) -> np.ndarray:
        with torch.no_grad():
            logits = self(laid_out(images.to(next(self.parameters()).device)))
        return logits.softmax(dim=1).cpu().numpy()

    def judge(self, test: Labelled, indices: Sequence[int]) -> list[Verdict]:
        """One batch of labelled images."""
        if isinstance(test.images, np.ndarray):
            central = self.input.central(test.load(indices))
        else:
            central = torch.cat([*read_ahead(lambda index: self.central([test.image(index)]), indices)])
        return verdicts_of(self.of_central(central), test.labels[list(indices)])

    def judge_all(self, test: Labelled) -> list[Verdict]:
        indices, size = range(len(test)), test_batch_size(self.recipe)
        batches = (
            self.judge(test, indices[start : start + size]) for start in track(indices[::size], "scoring")
        )
        return [verdict for batch in batches for verdict in batch]

    def exportable(self) -> Exportable:
        settings = self.recipe.augment
        metadata = {
            "classes": json.dumps(self.classes),
            "fit": settings.fitting,
            "test_crop": str(settings.test_crop),
        }
        return Exportable(self, ("logits",), settings.size, metadata | self.recipe.data.metadata())
