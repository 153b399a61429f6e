"""The types of the public API's arguments."""

from collections.abc import Callable, Mapping, Sequence
from multiprocessing.context import BaseContext
from typing import Any, TypedDict, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .plan import Plans

ImageT = TypeVar("ImageT", Tensor, np.ndarray, Image.Image)
Labels = Tensor | np.ndarray | Sequence[int] | Sequence[float]  # class numbers, soft labels, values or masks
# Each key's role, such as "map". A mapping's type of key must match exactly, so there are three.
Roles = Mapping[str, str] | Mapping[int, str] | Mapping[str | int, str]
CollateFn = Callable[[list[Any]], Any]  # from a batch's items to the batch
# Images, or the (height, width) of each; or one of either.
Originals = (
    Tensor | np.ndarray | Image.Image | Sequence[Tensor | np.ndarray | Image.Image | Sequence[int] | int]
)
Classes = Sequence[str] | Mapping[int, str]  # the classes' names, by their numbers
TargetDict = dict[str, Any]  # such as {"boxes": ..., "labels": ...}


class When(TypedDict, total=False):
    """A point in training."""

    epoch: int | None
    step: int | None


class Draw(When, total=False):
    """What settles a batch's plans."""

    view: int | None
    plans: Plans | None


class WorkerOptions(TypedDict, total=False):
    """The arguments of `DataLoader` that start its workers."""

    num_workers: int
    timeout: float
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: str | BaseContext | None


class LoaderOptions(WorkerOptions, total=False):
    """The arguments that `Loader` passes on to `DataLoader`."""

    pin_memory: bool
    generator: torch.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    in_order: bool
