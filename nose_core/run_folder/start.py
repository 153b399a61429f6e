"""`InitialWeights`: the weights that a run begins with, from an earlier run or from a file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..base.errors import NoseError
from ..data.record import NO_RECORD, TrainingRecord
from ..recipe import Recipe
from .checkpoint import tensor_bytes
from .folder import RunFolder
from .results import finished_weights
from .state_dicts import Weights, read_state_dict
from .trained_on import trained_on

_INPUT_KEYS = ("size", "fit", "mean", "std")  # the keys in [augment] that describe a network's input


@dataclass(frozen=True)
class InitialWeights:
    """The weights that --from names, and what is known of them."""

    path: Path
    digest: str  # of the weights
    trained_on: TrainingRecord
    weights: Weights = field(default_factory=dict)
    classes: Sequence[str] = ()  # of the rows of the network's head, if they are known
    recipe: Recipe | None = None  # that describes the network, if the weights are a run's

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a run folder, a run's weights file, or another program's state dict."""
        if not path.exists():
            raise NoseError(f"{path}: no such run folder or file of weights")
        if path.is_dir():
            return cls._open_run(RunFolder(path))
        parent = RunFolder(path.parent)
        if path == parent.weights_file and parent.started:
            return cls._open_run(parent)
        weights = read_state_dict(path)
        return cls(path, _digest(weights), trained_on=NO_RECORD, weights=weights)

    @classmethod
    def _open_run(cls, folder: RunFolder) -> Self:
        recipe = folder.recipe()
        weights = finished_weights(folder)
        classes = folder.manifest().classes
        if not classes:  # format 1 has them only in a classifier's recipe
            data_table = recipe.table().get("data", {})
            classes = data_table.get("classes", ())
        return cls(
            path=folder.path,
            digest=_digest(weights),
            trained_on=trained_on(folder).without_repeats(),
            weights=weights,
            classes=classes,
            recipe=recipe,
        )

    @classmethod
    def of_resumed(cls, folder: RunFolder) -> Self | None:
        """Return what a run that is being resumed started from, or None if it had no --from.

        Once the run has a checkpoint, it no longer needs the weights themselves, so they are not read.
        """
        manifest = folder.manifest()
        if not manifest.start:
            return None
        if not (folder.has_checkpoint or folder.finished):
            return cls.open(manifest.start)
        earlier = folder.earlier_record()
        if earlier is None:  # without it, other images would be held out
            raise NoseError(f"{folder.earlier_record_file}: missing; pass --from again")
        return cls(manifest.start, manifest.start_digest, trained_on=earlier, recipe=folder.recipe())

    def adapt_recipe(self, recipe: Recipe, overrides: Mapping[str, object]) -> Recipe:
        """Adapt a recipe to these weights, and then apply the user's overrides.

        If the weights are a run's, the recipe takes that run's model. It takes the model's other settings
        and its input too, where it leaves those open.
        """
        if overrides.get("model.pretrained") is False:
            raise NoseError("--from starts from trained weights, so leave out --no-pretrained")
        if self.recipe:
            if self.recipe.task != recipe.task:
                raise NoseError(f"{self.path} is a {self.recipe.task} run, not a {recipe.task} one")
            table = self.recipe.table()
            model_settings = {f"model.{key}": value for key, value in table["model"].items()}
            input_settings = {f"augment.{key}": table["augment"].get(key) for key in _INPUT_KEYS}
            recipe = recipe.with_auto_values(model_settings | input_settings)
            recipe = recipe.changed({"model.name": self.recipe.model.name})
        return recipe.changed({**overrides, "model.pretrained": True})


def _digest(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(tensor_bytes(weights[name]))
    return digest.hexdigest()
