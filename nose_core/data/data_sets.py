"""A user's PyTorch dataset: what it says of its classes, and reading it without leaving a trace."""

import random
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset


class Indexable(Protocol):
    """A map-style dataset, or a list."""

    def __getitem__(self, index: int, /) -> object:
        """Return the dataset's item at this index, such as an image with its label."""


Data = Indexable | Iterable[object]
AnyData = Any  # a dataset whose optional attributes, such as `classes`, are looked up


def class_names(data: AnyData) -> Sequence[str] | None:
    """Return the classes that a torchvision or Hugging Face dataset lists, unless it renumbers its labels."""
    whole = _without_subsets(data)
    if _renumbers_labels(whole):
        return None
    features = getattr(data, "features", None)
    if isinstance(features, Mapping):
        label = features.get("label", features.get("labels"))
        names = getattr(label, "names", None)
    else:
        names = getattr(whole, "classes", None)
    if not isinstance(names, list | tuple | np.ndarray):
        return None
    return [str(name) for name in names]


def class_count(data: AnyData) -> int | None:
    """Count the classes from what the dataset says of itself. A sample of its items could miss one."""
    names = class_names(data)
    if names:
        return len(names)
    whole = _without_subsets(data)
    labels = None if _renumbers_labels(whole) else listed_labels(whole)
    return None if labels is None else int(labels.max(initial=0)) + 1


def listed_labels(data: AnyData) -> np.ndarray | None:
    """Return each item's class number, if the dataset keeps them in `targets`, as torchvision's do."""
    if isinstance(data, Subset):
        whole = listed_labels(data.dataset)
        return None if whole is None else whole[np.asarray(data.indices, int)]
    labels = getattr(data, "targets", None)
    if isinstance(labels, torch.Tensor | np.ndarray) and labels.ndim == 1:
        labels = labels.tolist()
    if not isinstance(labels, list) or not all(isinstance(label, int | np.integer) for label in labels):
        return None
    return np.array(labels, int) if len(labels) == len(data) else None


def item_at(data: AnyData, index: int, shorter_side: int) -> object:
    """Return `data[index]`, decoding a large JPEG at a reduced size if `data` is a plain `ImageFolder`.

    The reduced image's shorter side is still at least `shorter_side` pixels. With 0, nothing is reduced.
    """
    if type(data) is Subset:
        return item_at(data.dataset, data.indices[index], shorter_side)
    if shorter_side and _is_plain_image_folder(data):
        data = copy(data)
        data.loader = partial(_open_smaller, shorter_side=shorter_side)
    return data[index]


def _is_plain_image_folder(data: AnyData) -> bool:
    """Return whether this is torchvision's `ImageFolder`, with its own loader and no transforms."""
    module = sys.modules.get("torchvision.datasets.folder")  # which takes a second to import
    if module is None or type(data) is not module.ImageFolder:
        return False
    return data.loader is module.default_loader and data.transform is None and data.target_transform is None


def _open_smaller(path: str, shorter_side: int) -> Image.Image:
    """Open an image as RGB. A JPEG is decoded smaller, for speed, but not below `shorter_side` pixels."""
    with Image.open(path) as picture:
        picture.draft(None, (shorter_side, shorter_side))
        return picture.convert("RGB")


def _renumbers_labels(data: AnyData) -> bool:
    """Return whether the dataset's items may have other labels than those that it lists."""
    return getattr(data, "target_transform", None) is not None


def _without_subsets(data: AnyData) -> AnyData:
    """Return the whole dataset beneath any number of `Subset` wrappers."""
    while isinstance(data, Subset):
        data = data.dataset
    return data


def scratch_copy(data: AnyData) -> AnyData:
    """Return a shallow copy of a dataset, and of those that it wraps, to read in the main process.

    A dataset that opens a file on first use then keeps it only in the copy. If the original kept it, the
    workers that are forked later would share one position in that file.
    """
    # Deleting a copy of a dataset that cleans up after itself would close the original's files.
    if not hasattr(data, "__dict__") or hasattr(type(data), "__del__"):
        return data
    try:
        own = copy(data)
    except (TypeError, RecursionError):  # it refuses to be copied, or forwards every attribute
        return data
    if isinstance(data, ConcatDataset):
        own.datasets = [scratch_copy(part) for part in data.datasets]
    elif own is not data and "dataset" in vars(own):
        vars(own)["dataset"] = scratch_copy(data.dataset)
    return own


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, so that a dataset's random transforms repeat, and then restore them."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch_state = torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)
