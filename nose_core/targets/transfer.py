"""Fetching coordinates from a GPU and sending them back, in one copy for a whole batch.

The host moves boxes and points. Each copy to it waits for the GPU, so one for each image would be slow.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..base.devices import upload
from ..data.in_memory import as_plain_tensor
from .columns import LISTS, Column, Value
from .values import with_class_of


def device_of(column: Column) -> torch.device | None:
    """Return the GPU that any of a column's tensors is on, or None if all are in the host's memory."""
    for tensor in _tensors_in(column):
        if not tensor.is_cpu:
            return tensor.device
    return None


def download_column(column: Column) -> Column:
    """Return a column with all of its tensors in the host's memory."""
    return _move_together(column, Tensor.cpu)


def upload_column(column: Column, device: torch.device) -> Column:
    """Return a column with all of its tensors on the device, without waiting for it."""
    return _move_together(column, lambda joined: upload(joined, device))


def _move_together(column: Column, move: Callable[[Tensor], Tensor]) -> Column:
    """Join the column's tensors of each type and device, move them with `move`, and put them back."""
    groups: dict[tuple[torch.dtype, torch.device], list[Tensor]] = {}
    for tensor in _tensors_in(column):
        groups.setdefault((tensor.dtype, tensor.device), []).append(tensor)

    moved = {}
    for tensors in groups.values():
        joined = move(torch.cat([as_plain_tensor(tensor).reshape(-1) for tensor in tensors]))
        parts = joined.split([tensor.numel() for tensor in tensors])
        for tensor, part in zip(tensors, parts, strict=True):
            result = part.view(tensor.shape)
            is_tv_tensor = hasattr(tensor, "canvas_size")
            moved[id(tensor)] = with_class_of(tensor, result) if is_tv_tensor else result
    return _replace_tensors(column, moved)


def _tensors_in(value: Value) -> Iterator[Tensor]:
    """Yield a tensor, or those in nested lists. A list that starts with a number is taken to have none."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, LISTS) and value and not isinstance(value[0], int | float):
        for inner in value:
            yield from _tensors_in(inner)


def _replace_tensors(value: Value, replacements: dict[int, Tensor]) -> Value:
    """Return nested lists with their tensors replaced. `replacements` is keyed by the old ones' `id`."""
    if isinstance(value, LISTS):
        return [_replace_tensors(inner, replacements) for inner in value]
    return replacements.get(id(value), value)
