"""One stage as a transform in someone else's pipeline, which knows nothing of epochs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from PIL import Image

from ..base.errors import NoseError
from ..base.sample import describe
from ..data.in_memory import is_one_image
from ..plan.schedule import Stage
from .targets.columns import Path, shape_of
from .targets.kinds import SPATIAL_NAMES, SPATIAL_TYPES


class StageTransform:
    """Takes an image and its targets in any structure, and returns the same, neither mixed nor normalised."""

    def __init__(self, stage: Stage, augment_one: Callable[[Stage, Any, Any, int], tuple[Any, Any]]) -> None:
        self.stage, self._augment_one = stage, augment_one

    def __call__(self, *inputs: Any) -> Any:
        """It draws from PyTorch's generator, as torchvision's transforms do."""
        leaves = dict(_leaves(inputs))
        images = [path for path, leaf in leaves.items() if _may_be_the_image(path, leaf)]
        place = min(images, key=lambda path: _doubt(path, leaves[path]), default=None)
        image = _stand_in(leaves) if place is None else leaves.pop(place)
        image, targets = self.apply(image, leaves or None, int(torch.randint(2**62, ())))
        results = _rebuilt(inputs, {**(targets or {}), place: image})
        return results if len(inputs) > 1 else results[0]

    def apply(self, image: Any, targets: Any, seed: int) -> tuple[Any, Any]:
        return self._augment_one(self.stage, image, targets, seed)

    def __repr__(self) -> str:
        return f"<NOSE stage {self.stage}>"


def _is_a_branch(value: Any, path: Path) -> bool:
    """A list is one target, with a value for each object, unless it holds an image or a table."""
    if not isinstance(value, list | tuple):
        return isinstance(value, Mapping)
    return not path or (path[-1] not in SPATIAL_NAMES and any(map(_holds_an_array, value)))


def _holds_an_array(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_an_array, value.values()))
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1


def _items(branch: Any) -> Any:
    return branch.items() if isinstance(branch, Mapping) else enumerate(branch)


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if not _is_a_branch(value, path):
        yield path, value
        return
    for key, inner in _items(value):
        yield from _leaves(inner, (*path, key))


def _rebuilt(value: Any, leaves: Mapping[Any, Any], path: Path = ()) -> Any:
    if not _is_a_branch(value, path):
        return leaves[path]
    parts = {key: _rebuilt(inner, leaves, (*path, key)) for key, inner in _items(value)}
    if isinstance(value, Mapping):
        return parts
    return type(value)(*parts.values()) if hasattr(value, "_fields") else type(value)(parts.values())


def _doubt(path: Path, leaf: Any) -> tuple[bool, ...]:
    """Whether it is the image goes by its type, then by its name, and only then by its place."""
    return type(leaf).__name__ != "Image" or not torch.is_tensor(leaf), path[-1] not in ("image", "img")


def _may_be_the_image(path: Path, leaf: Any) -> bool:
    return is_one_image(leaf) and type(leaf).__name__ not in SPATIAL_TYPES and path[-1] not in SPATIAL_NAMES


def _stand_in(leaves: Mapping[Path, Any]) -> torch.Tensor:
    """A black image, for targets that come alone."""
    for leaf in leaves.values():
        if type(leaf).__name__ in SPATIAL_TYPES:
            return torch.zeros(3, *getattr(leaf, "canvas_size", shape_of(leaf)[-2:]), dtype=torch.uint8)
    raise NoseError(f"pass one image and its targets, not {', '.join(map(describe, leaves.values()))}")
