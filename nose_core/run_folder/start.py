"""`Start`: the weights that a run begins with, from an earlier run or from a file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch

from ..base.errors import NoseError
from ..data.record import NO_RECORD, TrainingRecord
from ..recipe import Recipe
from .folder import RunFolder
from .results import finished_weights
from .state_dicts import Weights, read_state_dict
from .trained_on import trained_on

_OF_THE_INPUT = ("size", "fit", "mean", "std")  # in [augment]


@dataclass(frozen=True)
class Start:
    path: Path
    digest: str
    trained_on: TrainingRecord
    weights: Weights = field(default_factory=dict)
    classes: Sequence[str] = ()  # of its head's rows, if they are known
    recipe: Recipe | None = None  # that describes its network, if it is a run

    @classmethod
    def open(cls, path: Path) -> Self:
        if not path.exists():
            raise NoseError(f"{path}: no such run folder or file of weights")
        folder = RunFolder(path if path.is_dir() else path.parent)
        if not path.is_dir() and not (path == folder.weights_file and folder.started):
            weights = read_state_dict(path)
            return cls(path, _digest(weights), NO_RECORD, weights)
        recipe, weights = folder.recipe(), finished_weights(folder)
        # Format 1 has the classes only in a classifier's recipe.
        classes = folder.manifest().classes or recipe.table().get("data", {}).get("classes", ())
        return cls(
            folder.path, _digest(weights), trained_on(folder).without_repeats(), weights, classes, recipe
        )

    @classmethod
    def of_resumed(cls, folder: RunFolder) -> Self | None:
        """Once it has a checkpoint, a run no longer needs the weights that it began with."""
        manifest = folder.manifest()
        if not manifest.start:
            return None
        if not (folder.has_checkpoint or folder.finished):
            return cls.open(manifest.start)
        earlier = folder.earlier_record()
        if earlier is None:  # without it, other images would be held out
            raise NoseError(f"{folder.earlier_record_file}: missing; pass --from again")
        return cls(manifest.start, manifest.start_digest, earlier, recipe=folder.recipe())

    def suited(self, recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
        """The recipe with this run's network, and its input where the recipe leaves that open."""
        if overrides.get("model.pretrained") is False:
            raise NoseError("--from starts from trained weights, so leave out --no-pretrained")
        if self.recipe:
            if self.recipe.task != recipe.task:
                raise NoseError(f"{self.path} is a {self.recipe.task} run, not a {recipe.task} one")
            table = self.recipe.table()
            network = {f"model.{key}": value for key, value in table["model"].items()}
            inputs = {f"augment.{key}": table["augment"].get(key) for key in _OF_THE_INPUT}
            recipe = recipe.filled(network | inputs).changed({"model.name": self.recipe.model.name})
        return recipe.changed({**overrides, "model.pretrained": True})


def _digest(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
