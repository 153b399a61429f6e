"""A user's PyTorch data set: what it says of its classes, and reading it without leaving a trace."""

import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset


def class_names(data: Any) -> Sequence[str] | None:
    """As torchvision's sets or Hugging Face's list them, unless the labels are renumbered."""
    whole, features = _whole(data), getattr(data, "features", None)
    names = getattr(whole, "classes", None)
    if isinstance(features, Mapping):
        names = getattr(features.get("label", features.get("labels")), "names", None)
    if not isinstance(names, list | tuple | np.ndarray) or getattr(whole, "target_transform", None):
        return None
    return [str(name) for name in names]


def class_count(data: Any) -> int | None:
    """Only from what the set says of itself, since a sample may miss a class."""
    if names := class_names(data):
        return len(names)
    labels = None if getattr(_whole(data), "target_transform", None) else listed_labels(_whole(data))
    return None if labels is None else int(labels.max(initial=0)) + 1


def listed_labels(data: Any) -> np.ndarray | None:
    """Each item's class number, if the set keeps them as torchvision's do."""
    if isinstance(data, Subset):
        whole = listed_labels(data.dataset)
        return None if whole is None else whole[np.asarray(data.indices, int)]
    listed = getattr(data, "targets", None)
    if isinstance(listed, torch.Tensor | np.ndarray):
        listed = listed.tolist() if listed.ndim == 1 else None
    are_numbers = isinstance(listed, list) and all(isinstance(label, int | np.integer) for label in listed)
    return np.array(listed, int) if are_numbers and len(listed or ()) == len(data) else None


def item_at(data: Any, index: int, shorter_side: int) -> Any:
    """`data[index]`. A plain `ImageFolder` decodes its JPEG at a smaller scale, if that keeps this side."""
    if type(data) is Subset:
        return item_at(data.dataset, data.indices[index], shorter_side)
    folders = sys.modules.get("torchvision.datasets.folder")  # which takes a second to import
    is_plain = folders and type(data) is folders.ImageFolder and data.loader is folders.default_loader
    if shorter_side and is_plain and data.transform is data.target_transform is None:
        data = copy(data)
        data.loader = partial(_open_smaller, shorter_side=shorter_side)
    return data[index]


def _open_smaller(path: str, shorter_side: int) -> Image.Image:
    with Image.open(path) as picture:
        picture.draft(None, (shorter_side, shorter_side))
        return picture.convert("RGB")


def _whole(data: Any) -> Any:
    return _whole(data.dataset) if isinstance(data, Subset) else data


@contextmanager
def left_as_it_was(data: Any) -> Iterator[None]:
    """A set that opens a file on first use must not keep it, or later workers would share one position."""
    saved = [(vars(part), dict(vars(part))) for part in _parts(data) if hasattr(part, "__dict__")]
    try:
        yield
    finally:
        for attributes, before in saved:
            attributes.clear()
            attributes.update(before)


def _parts(data: Any) -> list[Any]:
    inner = (
        data.datasets if isinstance(data, ConcatDataset) else [getattr(data, "__dict__", {}).get("dataset")]
    )
    return [data, *(part for each in inner if each is not None for part in _parts(each))]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """So that a set's own random transforms repeat, and the user's random numbers are left as they were."""
    states: tuple[Any, ...] = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
