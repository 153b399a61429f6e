"""What every task does with a trained model: loading its network, and applying that to files.

A trained model is a finished run's folder, the name of a shipped one, or a file that `nose export` wrote.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from ..base.console import track
from ..base.device_choice import pick_device
from ..base.devices import memory_format
from ..base.errors import NoseError, collect_problems, suggest
from ..base.files import File
from ..data.image_files import images_in
from ..exported import ExportedNetwork, is_onnx, read_model, stored_recipe
from ..recipe import Recipe
from .folder import RunFolder
from .results import load_weights
from .shipped import locate, shipped_models

R = TypeVar("R", bound=Recipe)
N = TypeVar("N", bound=nn.Module)
T = TypeVar("T")


def recipe_of(model: str | Path) -> Recipe:
    """Return the settings of a trained model. Those of an ONNX file say nothing of its training."""
    path = locate(model)
    if not is_onnx(path):
        if not path.exists() and not path.parent.parts:  # a bare name
            hint = suggest(path.name, shipped_models())
            raise NoseError(f"{path} is not a run folder, nor a model that comes with nose; {hint}")
        return RunFolder(path).recipe()
    recipe = stored_recipe(read_model(path), path)
    if recipe is None:
        raise NoseError(f"{path}: does not say how to use it; write it again with `nose export`")
    return recipe


def open_trained(
    run: str | Path, device: str, kind: type[R], build: Callable[[R], N], what: str
) -> tuple[N | ExportedNetwork, R]:
    """Return a trained model's network, in eval mode on the device, and its recipe.

    From an ONNX file, the network is the one that the task's `exportable` gave.

    Args:
        run: A run's folder, a shipped model's name, or an ONNX file.
        device: The name of a device, or "auto".
        kind: The type of recipe that the run must have.
        build: A function that makes the untrained network from the recipe.
        what: The kind of network that is expected, such as "a classifier", for the error.
    """
    path = locate(run)
    recipe = recipe_of(path)
    if not isinstance(recipe, kind):
        raise NoseError(f"{run} is a {recipe.task} run, not {what}")
    if is_onnx(path):
        return ExportedNetwork(path, device).eval(), recipe
    network = build(recipe)
    load_weights(RunFolder(path), network)
    torch_device = pick_device(device)
    network.to(torch_device, memory_format=memory_format(torch_device))  # type: ignore[call-overload]
    return network.eval(), recipe


def input_device(network: nn.Module) -> torch.device:
    """Return the device that a network's input goes to. An ONNX file takes it from the host's memory."""
    if isinstance(network, ExportedNetwork):
        return torch.device("cpu")
    return next(network.parameters()).device


def distinct_images(inputs: Sequence[Path]) -> list[File]:
    """Return the images in these files, folders and zips, in order and with none listed twice."""
    files = [file for path in inputs for file in images_in(path)]
    return list(dict.fromkeys(files))


def read_in_batches(
    files: Sequence[File], read: Callable[[File], T], size: int, problems: list[str]
) -> Iterator[dict[File, T]]:
    """Yield batches of up to `size` files, each as a dict from a file to what `read` returns for it.

    A file that cannot be read is skipped, and its error message is appended to `problems`.
    """
    for start in track(range(0, len(files), size), "predicting"):
        batch = {}
        for file in files[start : start + size]:
            with collect_problems(problems):
                batch[file] = read(file)
        if batch:
            yield batch
