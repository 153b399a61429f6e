"""Putting a `Start`'s weights into a new network, and saying what fitted."""

from collections.abc import Collection, Sequence

import torch
from torch import nn

from ..base.console import logger
from ..base.errors import NoseError, some_of
from ..data.class_folders import class_key
from ..run_folder.start import Start
from ..run_folder.state_dicts import matching
from ..task import Job

_LEAST_MATCHED = 0.5  # of the network's parameters, by their number of tensors


def transfer(start: Start, model: nn.Module, job: Job) -> list[int]:
    """Returns the numbers of the classes that are new to these weights."""
    head, own = job.head(model), model.state_dict()
    body = {name: tensor for name, tensor in own.items() if name not in head}
    sources = matching(start.weights, body)
    learnt = [name for name, _ in model.named_parameters() if name in body]
    if (matched := sum(name in sources for name in learnt)) < _LEAST_MATCHED * len(learnt):
        raise NoseError(
            f"{start.path}: matches only {matched} of the {len(learnt)} tensors of {job.recipe.model.name}, "
            "by name and shape; pass the network that it is for as --model"
        )
    if spoilt := [name for name in sources.values() if not start.weights[name].isfinite().all()]:
        raise NoseError(f"{start.path}: holds values that are not finite, in {some_of(spoilt)}")
    rows = _rows_of_known_classes(start, job.classes) if head else {}
    if not all(name in start.weights and _alike_rows(start, name, own[name]) for name in head):
        rows = {}
    with torch.no_grad():
        for name, source in sources.items():
            own[name].copy_(start.weights[source])
        for name in head if rows else ():
            own[name][list(rows)] = start.weights[name][list(rows.values())].to(own[name].dtype)

    logger.info(f"Starting from {start.path}: loaded {len(sources)} of {len(body)} tensors.")
    _list("Not in it, and so fresh", [name for name in body if name not in sources])
    used = {*sources.values(), *head}
    _list("Not used", [name for name in start.weights if name not in used])
    new = [number for number in range(len(job.classes)) if number not in rows]
    if rows:
        logger.info(f"Kept the head for {len(rows):,} of the {len(job.classes):,} classes, by name.")
        _list("New classes", [job.classes[number] for number in new])
        _list("Classes dropped", _but(start.classes, set(rows.values())))
    elif head:
        logger.info("The head is fresh, as these weights have none of the classes by name.")
    return new


def _rows_of_known_classes(start: Start, classes: Sequence[str]) -> dict[int, int]:
    """By class number, its row in the earlier head."""
    earlier = {class_key(name): row for row, name in enumerate(start.classes)}
    return {number: earlier[key] for number, key in enumerate(map(class_key, classes)) if key in earlier}


def _alike_rows(start: Start, name: str, tensor: torch.Tensor) -> bool:
    return start.weights[name].shape == (len(start.classes), *tensor.shape[1:])


def _but(names: Sequence[str], numbers: Collection[int]) -> list[str]:
    return [name for number, name in enumerate(names) if number not in numbers]


def _list(title: str, names: Sequence[str]) -> None:
    if names:
        logger.info(f"{title}: {some_of(names, 5)}.")
