"""Other programs' weights: reading them without running code, and finding a network's tensors among them."""

import pickle
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..base.errors import NoseError
from .checkpoint import read_tensors

Weights = dict[str, Tensor]
_DEEPEST = 4  # wrappers around a network, such as state_dict.module.model.
_MOST_ENTRIES = 200_000


def read_state_dict(path: Path) -> Weights:
    """Tables within tables, as a checkpoint has, become dotted names."""
    if path.suffix.lower() == ".safetensors":
        return read_tensors(path)
    if torch.__version__ < "2.6":  # CVE-2025-32434
        raise NoseError(
            f"{path}: before 2.6, torch can run code from such a file. "
            "Upgrade torch, or save the weights as .safetensors"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # a damaged file can raise any kind
        wants_code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        cause = "it holds Python objects, which only running code could load" if wants_code else "not one"
        raise NoseError(
            f"{path}: cannot be read as a state dict: {cause}. "
            "Save `model.state_dict()` alone, with torch.save or as .safetensors"
        ) from None
    weights = {}
    for count, (name, value) in enumerate(_entries(content, "", _DEEPEST)):
        if count > _MOST_ENTRIES:
            raise NoseError(f"{path}: over the limit of {_MOST_ENTRIES:,} entries")
        if isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta:
            weights[name] = value.detach()
    return weights


def _entries(table: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in table.items() if depth and isinstance(table, Mapping) else ():
        yield f"{prefix}{key}", value
        yield from _entries(value, f"{prefix}{key}.", depth - 1)


def matching(given: Weights, own: Weights) -> dict[str, str]:
    """For each of `own`, the one of `given` with its name and shape, if any.

    Either side may wrap the network in more names, so the two prefixes that match the most are left out.
    """
    ours = defaultdict(list)
    for name, tensor in own.items():
        for prefix, rest in _cuts(name):
            ours[rest, tensor.shape].append(prefix)
    votes: Counter[tuple[str, str]] = Counter()
    for name, tensor in given.items():
        for prefix, rest in _cuts(name):
            votes.update((prefix, mine) for mine in ours.get((rest, tensor.shape), ()))
    if not votes:
        return {}
    theirs, mine = max(votes, key=lambda pair: (votes[pair], -len(pair[1])))
    names = {name: theirs + name.removeprefix(mine) for name in own if name.startswith(mine)}
    return {
        name: other
        for name, other in names.items()
        if other in given and given[other].shape == own[name].shape
    }


def _cuts(name: str) -> list[tuple[str, str]]:
    """Into a prefix and a rest. A bare `weight` would match anything."""
    parts = name.split(".")
    depths = range(max(1, min(len(parts) - 1, _DEEPEST + 1)))
    return [("".join(f"{part}." for part in parts[:depth]), ".".join(parts[depth:])) for depth in depths]
