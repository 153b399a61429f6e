"""Other programs' weights: reading them without running code, and finding a network's tensors among them."""

import pickle
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor

from ..base.errors import NoseError
from .checkpoint import read_tensors

Weights = dict[str, Tensor]

_MAX_NESTING = 4  # wrappers around a network, such as state_dict.module.model.
_MAX_ENTRIES = 200_000


def read_state_dict(path: Path) -> Weights:
    """Read the tensors in a safetensors or PyTorch file. A checkpoint's nested dicts give dotted names."""
    if path.suffix.lower() == ".safetensors":
        return read_tensors(path)
    content = _load_without_running_code(path)
    weights = {}
    for count, (name, value) in enumerate(_walk_entries(content, prefix="", depth=_MAX_NESTING)):
        if count > _MAX_ENTRIES:
            raise NoseError(f"{path}: over the limit of {_MAX_ENTRIES:,} entries")
        if isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta:
            weights[name] = value.detach()
    return weights


def _load_without_running_code(path: Path) -> object:
    """Return the content of a file that `torch.save` wrote, if it holds only tensors and plain data."""
    if torch.__version__ < "2.6":  # CVE-2025-32434
        raise NoseError(
            f"{path}: before 2.6, torch can run code from such a file. "
            "Upgrade torch, or save the weights as .safetensors"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # a damaged file can raise any kind
        needs_code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        cause = "it holds Python objects, which only running code could load" if needs_code else "not one"
        raise NoseError(
            f"{path}: cannot be read as a state dict: {cause}. "
            "Save `model.state_dict()` alone, with torch.save or as .safetensors"
        ) from None


def _walk_entries(content: object, prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    """Yield the dotted name and the value of every entry in nested mappings, down to this depth."""
    if depth == 0 or not isinstance(content, Mapping):
        return
    for key, value in content.items():
        name = f"{prefix}{key}"
        yield name, value
        yield from _walk_entries(value, prefix=f"{name}.", depth=depth - 1)


def match_tensor_names(given: Weights, own: Weights) -> dict[str, str]:
    """Map the name of each tensor in `own` to that of the tensor in `given` that can be loaded into it.

    Tensors match by name and shape, and those with no match are left out. Either side may wrap the network
    in more names, such as `module.`, so names are compared without the prefixes that let the most match.

    Args:
        given: The state dict that was read from a file.
        own: The state dict of the network to load it into.
    """
    match_counts = _count_matches_by_prefixes(given, own)
    if not match_counts:
        return {}

    def rank(prefixes: tuple[str, str]) -> tuple[int, int]:
        """Rank a (given prefix, own prefix) pair by how many tensors match once those are removed."""
        _, own_prefix = prefixes
        return match_counts[prefixes], -len(own_prefix)  # a tie goes to the shorter prefix

    given_prefix, own_prefix = max(match_counts, key=rank)
    matches = {}
    for own_name, tensor in own.items():
        if not own_name.startswith(own_prefix):
            continue
        given_name = given_prefix + own_name.removeprefix(own_prefix)
        if given_name in given and given[given_name].shape == tensor.shape:
            matches[own_name] = given_name
    return matches


def _count_matches_by_prefixes(given: Weights, own: Weights) -> Counter[tuple[str, str]]:
    """Count how many tensors of two state dicts match, by name and shape, once prefixes are removed.

    The result's keys are pairs: a prefix of names in `given`, such as "module." or "", and one in `own`.
    """
    own_prefixes = defaultdict(list)
    for name, tensor in own.items():
        for prefix, rest in _prefix_splits(name):
            own_prefixes[rest, tensor.shape].append(prefix)

    counts: Counter[tuple[str, str]] = Counter()
    for name, tensor in given.items():
        for given_prefix, rest in _prefix_splits(name):
            for own_prefix in own_prefixes.get((rest, tensor.shape), ()):
                counts[given_prefix, own_prefix] += 1
    return counts


def _prefix_splits(name: str) -> list[tuple[str, str]]:
    """Return each way to split a dotted name into a prefix, which may be empty, and the rest.

    No split leaves just the last part, since a bare `weight` would match anything.
    """
    parts = name.split(".")
    max_prefix_parts = min(len(parts) - 2, _MAX_NESTING)
    splits = [("", name)]
    for count in range(1, max_prefix_parts + 1):
        prefix = ".".join(parts[:count]) + "."
        splits.append((prefix, name.removeprefix(prefix)))
    return splits
