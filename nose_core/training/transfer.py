"""Loading the weights of --from into a new network, and logging what fitted."""

from collections.abc import Collection, Mapping, Sequence

import torch
from torch import Tensor, nn

from ..base.console import logger
from ..base.errors import NoseError, join_first_few
from ..data.class_folders import class_key
from ..run_folder.start import InitialWeights
from ..run_folder.state_dicts import match_tensor_names
from ..task import Job

_MIN_MATCHED_SHARE = 0.5  # The share of the body's parameter tensors that the weights must supply.
_MAX_NAMES_LOGGED = 5


def transfer_weights(start: InitialWeights, model: nn.Module, job: Job) -> list[int]:
    """Copy the weights of --from into the model, and return the indices of the classes that they lack.

    The head is the tensors that have a row for each class, and its rows are matched by their classes' names.
    The body is all the other tensors, which are matched by name and shape.

    Args:
        start: The weights to copy, with the names of their classes if those are known.
        model: The new network, which is changed in place.
        job: The task on its dataset, which names the head's tensors and the model's classes.
    """
    head_names = job.head(model)
    state = model.state_dict()
    body = {name: tensor for name, tensor in state.items() if name not in head_names}
    head = {name: state[name] for name in head_names}

    # This maps the name of each tensor of the body to its name in `start.weights`.
    source_names = match_tensor_names(start.weights, body)
    parameter_names = [name for name, _ in model.named_parameters() if name in body]
    _require_enough_matches(start, parameter_names, source_names, job.recipe.model.name)
    _require_finite_weights(start, source_names.values())
    source_rows = _match_head_rows(start, head, job.classes)

    with torch.no_grad():
        for name, source_name in source_names.items():
            body[name].copy_(start.weights[source_name])
        if source_rows:
            for name, tensor in head.items():
                kept_rows = start.weights[name][list(source_rows.values())]
                tensor[list(source_rows)] = kept_rows.to(tensor.dtype)

    source = start.shipped_name or start.path
    logger.info(f"Starting from {source}: loaded {len(source_names)} of {len(body)} tensors.")
    _log_changed_settings(start, job)
    _log_names("Not in it, and so fresh", [name for name in body if name not in source_names])
    used_names = {*source_names.values(), *head}
    _log_names("Not used", [name for name in start.weights if name not in used_names])
    if head:
        _log_head(start, job.classes, source_rows)
    return [index for index in range(len(job.classes)) if index not in source_rows]


def _require_enough_matches(
    start: InitialWeights, parameter_names: Sequence[str], matched_names: Collection[str], model_name: str
) -> None:
    """Refuse weights that match so few of the model's parameters that they must be for another network.

    Args:
        start: The weights of --from.
        parameter_names: The names of the model's parameters, except for those of its head.
        matched_names: The names of the model's tensors for which those weights have a match.
        model_name: The model's name, for the error.
    """
    matched_count = len([name for name in parameter_names if name in matched_names])
    if matched_count < _MIN_MATCHED_SHARE * len(parameter_names):
        raise NoseError(
            f"{start.path}: matches only {matched_count} of the {len(parameter_names)} tensors of "
            f"{model_name}, by name and shape; pass the network that it is for as --model"
        )


def _require_finite_weights(start: InitialWeights, names: Collection[str]) -> None:
    """Refuse the weights of --from if any of their tensors with these names holds a NaN or an infinity."""
    not_finite = [name for name in names if not start.weights[name].isfinite().all()]
    if not_finite:
        raise NoseError(f"{start.path}: holds values that are not finite, in {join_first_few(not_finite)}")


def _match_head_rows(
    start: InitialWeights, head: Mapping[str, Tensor], classes: Sequence[str]
) -> dict[int, int]:
    """Map the index of each of the model's classes to the row for that class in the initial weights' head.

    Args:
        start: The weights of --from, with the names of their classes.
        head: The model's tensors that have a row for each class, by name.
        classes: The names of the model's classes. Those that the weights lack are left out of the result.

    Returns:
        The map. It is empty if the model has no head, or if the weights' head has other tensors or shapes.
    """
    if not head:
        return {}
    for name, tensor in head.items():
        expected_shape = (len(start.classes), *tensor.shape[1:])
        if name not in start.weights or start.weights[name].shape != expected_shape:
            return {}
    row_by_key = {class_key(name): row for row, name in enumerate(start.classes)}
    keys = [class_key(name) for name in classes]
    return {index: row_by_key[key] for index, key in enumerate(keys) if key in row_by_key}


def _log_changed_settings(start: InitialWeights, job: Job) -> None:
    """Log the numbers in [model] that differ from the earlier run's, since the weights must adapt to them."""
    if start.recipe is None:
        return
    earlier = start.recipe.model.table()
    for key, value in job.recipe.model.table().items():
        if isinstance(value, float) and value != earlier[key]:
            logger.info(f"model.{key} is {value:g}, and was {earlier[key]} for those weights.")


def _log_head(start: InitialWeights, classes: Sequence[str], source_rows: Mapping[int, int]) -> None:
    """Log how many classes kept their row of the classifier's head, and which are new or were dropped.

    Args:
        start: The weights of --from, with the names of their classes.
        classes: The names of the new model's classes.
        source_rows: By the index of each class that was kept, its row in the head of `start`.
    """
    if not source_rows:
        logger.info("The head is fresh, as these weights have none of the classes by name.")
        return
    logger.info(f"Kept the head for {len(source_rows):,} of the {len(classes):,} classes, by name.")
    _log_names("New classes", [name for index, name in enumerate(classes) if index not in source_rows])
    kept_rows = set(source_rows.values())
    _log_names("Classes dropped", [name for row, name in enumerate(start.classes) if row not in kept_rows])


def _log_names(title: str, names: Sequence[str]) -> None:
    """Log the first few names after the title, if there are any."""
    if names:
        logger.info(f"{title}: {join_first_few(names, _MAX_NAMES_LOGGED)}.")
