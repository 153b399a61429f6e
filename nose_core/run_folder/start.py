"""`InitialWeights`: the weights that a run begins with, from an earlier run or from a file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..base.errors import NoseError, suggest
from ..data.record import NO_RECORD, TrainingRecord
from ..exported import is_onnx
from ..recipe import Recipe
from .checkpoint import tensor_bytes
from .folder import RunFolder
from .results import finished_weights
from .shipped import locate, shipped_models, shipped_name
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
        """Open a run folder, a shipped model, a run's weights file, or another program's state dict."""
        path = locate(path)
        if is_onnx(path):
            raise NoseError(f"{path}: an ONNX file cannot be trained; name the run that it was exported from")
        if not path.exists():
            hint = f"; {suggest(path.name, shipped_models())}" if len(path.parts) == 1 else ""
            raise NoseError(f"{path}: no such run folder or file of weights{hint}")
        if path.is_dir():
            return cls._open_run(RunFolder(path))
        parent = RunFolder(path.parent)
        if path == parent.weights_file and parent.started:
            return cls._open_run(parent)
        weights = read_state_dict(path)
        return cls(path, _digest(weights), trained_on=NO_RECORD, weights=weights)

    @classmethod
    def _open_run(cls, folder: RunFolder) -> Self:
        """Read a finished run's weights, with its recipe, its class names and its training images' hashes."""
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
        """Return the weights that the run in this folder began with, for resuming; None if it had no --from.

        Once the run has a checkpoint, it no longer needs the tensors. The result then has only their path and
        digest, the hashes of the images that they were trained on, and the resumed run's recipe.
        """
        manifest = folder.manifest()
        if not manifest.start:
            return None
        if not (folder.has_checkpoint or folder.finished):
            return cls.open(manifest.start)
        earlier = folder.earlier_record()
        if earlier is None:  # the split into training and validation images depends on these hashes
            raise NoseError(f"{folder.earlier_record_file}: missing; pass --from again")
        return cls(manifest.start, manifest.start_digest, trained_on=earlier, recipe=folder.recipe())

    @property
    def shipped_name(self) -> str | None:
        """The name of the model, if it is one that comes with its task."""
        return shipped_name(self.path)

    def adapt_recipe(self, recipe: Recipe, overrides: Mapping[str, object]) -> Recipe:
        """Return the recipe of a new run, adapted to these weights and then to the user's overrides.

        If the weights come from an earlier run, the recipe takes that run's network. Any of the network's
        settings that are still "auto", including its input's size and normalisation, are copied too.

        Args:
            recipe: The new run's settings.
            overrides: The settings that the command line changes, by dotted key.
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
    """Return the SHA-256 of the tensors' bytes, in the order of their names, as hex."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(tensor_bytes(weights[name]))
    return digest.hexdigest()
