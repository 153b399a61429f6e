"""A schedule, or one stage of it, as a transform in torchvision's `Compose`."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from PIL import Image

from ..base.devices import process_rank
from ..base.errors import NoseError
from ..base.sample import describe
from ..data.in_memory import is_one_image
from ..pipeline.batch import Pipeline
from ..plan.sampler import PlanSampler
from ..plan.schedule import Stage
from ..targets.columns import Path, Value, shape_of
from ..targets.kinds import SPATIAL_NAMES, SPATIAL_TYPES
from .stage_clock import StageClock


@dataclass(eq=False, repr=False)
class StageTransform:
    """A transform that applies the ops of the present stage, with neither mixing nor normalising.

    `Augment.as_transform` makes one. It draws from PyTorch's generator, as torchvision's transforms do.

    Attributes:
        samplers: For each of its stages, what draws an image's random ops.
        clock: What says which of them is the present one. None if the transform is of one named stage.
        pipeline: What applies the ops.
        seed: The run's seed.
        rank: This process's number, if the user gave it.
    """

    samplers: Sequence[PlanSampler]
    clock: StageClock | None
    pipeline: Pipeline
    seed: int
    rank: int | None

    @property
    def stage(self) -> Stage:
        """The stage that the next image will be augmented in."""
        return self._sampler().stage

    def set_epoch(self, epoch: int) -> None:
        """Move to the stage of an epoch, in every worker too. Call it before iterating over the loader.

        Args:
            epoch: The epoch, from 0.
        """
        if self.clock is None:
            self._warn_of_named_stage()
        else:
            self.clock.set_epoch(epoch)

    def set_step(self, step: int) -> None:
        """Move to the stage of a step, in every worker too. Batches that are loaded already stay as they are.

        Args:
            step: The batch's number, from 0 at the start of training.
        """
        if self.clock is None:
            self._warn_of_named_stage()
        else:
            self.clock.set_step(step)

    def __call__(self, *inputs: Value) -> Value:
        """Augment an image and its targets.

        Args:
            *inputs: One image and any targets, in any structure of tuples, lists and dicts.

        Returns:
            The results, in the same structure and types.
        """
        seed = int(torch.randint(2**62, ()))
        if len(inputs) == 1 and _may_be_the_image((0,), inputs[0]):  # There is no structure to take apart.
            return self.apply(inputs[0], None, seed)[0]

        leaves = dict(_flatten(inputs))
        candidates = [
            path
            for path, leaf in leaves.items()
            if _may_be_the_image(path, leaf) and self.pipeline.rules.role_of(path) in (None, "image")
        ]
        # A key with the role "image" is a second image, unless there is no other.
        firsts = [path for path in candidates if self.pipeline.rules.role_of(path) is None] or candidates
        image_path = min(firsts, key=lambda path: _rank_as_image(path, leaves[path]), default=None)
        image = _blank_image_for(leaves) if image_path is None else leaves.pop(image_path)
        image, targets = self.apply(image, leaves or None, seed)
        results = _unflatten(inputs, {**(targets or {}), image_path: image})
        return results if len(inputs) > 1 else results[0]

    def apply(self, image: Value, targets: Value, seed: int) -> tuple[Value, Value]:
        """Augment an image and its dict of targets (or None), and return both. `seed` chooses the ops."""
        plans = self._sampler().draw(self.seed, process_rank(self.rank), [seed])
        return self.pipeline.apply_to_one(image, targets, plans)

    def __repr__(self) -> str:
        stages = ", then ".join(str(sampler.stage) for sampler in self.samplers)
        return f"<NOSE {'stage' if self.clock is None else 'schedule'} {stages}>"

    def _sampler(self) -> PlanSampler:
        """Return what draws an image's random ops in the present stage."""
        return self.samplers[0 if self.clock is None else self.clock.stage_number()]

    def _warn_of_named_stage(self) -> None:
        """Warn the caller of `set_epoch` or `set_step` that this transform never changes its stage."""
        warnings.warn(
            f"this transform stays in the stage {self.stage.name!r}, for which it was made; "
            "to follow the schedule, make it with no stage's name",
            stacklevel=3,
        )


def _flatten(value: Value, path: Path = ()) -> Iterator[tuple[Path, Value]]:
    """Yield each image or target in a nested structure, with its path of keys."""
    if not _is_a_container(value, path):
        yield path, value
        return
    for key, inner in _entries(value):
        yield from _flatten(inner, (*path, key))


def _unflatten(value: Value, leaves: Mapping[Path | None, Value], path: Path = ()) -> Value:
    """Rebuild the nested structure `value`, with each leaf replaced by the one at its path in `leaves`."""
    if not _is_a_container(value, path):
        return leaves[path]
    parts = {key: _unflatten(inner, leaves, (*path, key)) for key, inner in _entries(value)}
    if isinstance(value, Mapping):
        return parts
    if hasattr(value, "_fields"):  # a named tuple
        return type(value)(*parts.values())
    return type(value)(parts.values())


def _entries(container: Value) -> Iterable[tuple[Hashable, Value]]:
    """Return a dict's (key, value) pairs, or a sequence's (index, value) pairs."""
    return container.items() if isinstance(container, Mapping) else enumerate(container)


def _is_a_container(value: Value, path: Path) -> bool:
    """Return whether a value in a transform's nested inputs holds several targets, and is not itself one.

    `path` is the keys that lead to the value. Dicts and the root are containers. So is a list with an image
    or a 2-D or larger array in it, unless its key names one target, as "boxes" does.
    """
    if isinstance(value, Mapping) or not path:
        return True
    if not isinstance(value, list | tuple) or path[-1] in SPATIAL_NAMES:
        return False
    return any(_holds_an_array(inner) for inner in value)


def _holds_an_array(value: Value) -> bool:
    """Return whether this is a PIL image or an array of two or more dimensions, or a dict that has one."""
    if isinstance(value, Mapping):
        return any(_holds_an_array(inner) for inner in value.values())
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1


def _may_be_the_image(path: Path, leaf: Value) -> bool:
    """Return whether an input looks like an image, and neither its type nor its key makes it a target.

    `path` is the keys that lead to `leaf` in the transform's nested inputs.
    """
    return is_one_image(leaf) and type(leaf).__name__ not in SPATIAL_TYPES and path[-1] not in SPATIAL_NAMES


def _rank_as_image(path: Path, leaf: Value) -> int:
    """Rank an input as a candidate for the image, from 0 (the likeliest) to 3.

    Being torchvision's `Image` counts most, and then having "image" or "img" as the last key of `path`.
    """
    is_typed = torch.is_tensor(leaf) and type(leaf).__name__ == "Image"
    is_named = path[-1] in ("image", "img")
    if is_typed:
        return 0 if is_named else 1
    return 2 if is_named else 3


def _blank_image_for(leaves: Mapping[Path, Value]) -> torch.Tensor:
    """Return a black 3×H×W image of the size of the tv_tensors in `leaves`, which came without an image."""
    for leaf in leaves.values():
        if type(leaf).__name__ in SPATIAL_TYPES:
            height, width = getattr(leaf, "canvas_size", shape_of(leaf)[-2:])
            return torch.zeros(3, height, width, dtype=torch.uint8)
    raise NoseError(f"pass one image and its targets, not {', '.join(map(describe, leaves.values()))}")
