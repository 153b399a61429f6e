"""What every task does with a finished run: loading its network, and applying that to files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from torch import nn

from ..base.console import track
from ..base.devices import memory_format, pick_device
from ..base.errors import NoseError, collect_problems
from ..base.files import File
from ..data.image_files import images_in
from ..recipe import Recipe
from .folder import RunFolder
from .results import load_weights

R = TypeVar("R", bound=Recipe)
N = TypeVar("N", bound=nn.Module)
T = TypeVar("T")


def open_trained(
    run: str | Path, device: str, kind: type[R], build: Callable[[R], N], what: str
) -> tuple[N, R]:
    """Return a finished run's network, in eval mode on the device, and its recipe.

    Args:
        run: The run's folder.
        device: The name of a device, or "auto".
        kind: The type of recipe that the run must have.
        build: A function that makes the untrained network from the recipe.
        what: The kind of network that is expected, such as "a classifier", for the error.
    """
    folder = RunFolder(Path(run))
    recipe = folder.recipe()
    if not isinstance(recipe, kind):
        raise NoseError(f"{run} is a {recipe.task} run, not {what}")
    network = build(recipe)
    load_weights(folder, network)
    torch_device = pick_device(device)
    network.to(torch_device, memory_format=memory_format(torch_device))  # type: ignore[call-overload]
    return network.eval(), recipe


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
