"""Taking the examples that `auto` looks at from a user's data set, whatever its items hold."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..base.sample import Size, describe
from ..data.data_sets import class_names, left_as_it_was, listed_labels, seeded
from ..data.in_memory import Images
from ..data.items import Item
from ..data.pixels import Range
from ..probing import Examples, balanced_sample, reading_budget, thumbnail
from ..probing.examples import MOST_EXAMPLES, SIDE, Example
from ..probing.objects import of_boxes, of_regions
from .targets import Kind, TargetRules, Targets
from .targets.boxes import read_all_boxes
from .targets.columns import name_of
from .targets.labels import as_one_tensor
from .targets.masks import read_masks

_MOST_WITH_OBJECTS = 300  # images, each of which gives several examples
_CLASSES = re.compile(r"(class_)?labels?|class(es|_ids?)?|categor(y|ies|y_ids?)")  # of boxes
_NOT_CLASSES = ("area", "iscrowd", "ignore", "id")
_QUARTERS = ("lowest values", "low values", "high values", "highest values")


class _Read(NamedTuple):
    """What one item gave."""

    size: Size
    examples: list[Example]


@dataclass
class ExampleReader:
    """Item by item, in this process or in a loader's workers, to which it is a data set."""

    data: Any
    rules: TargetRules
    usual: str  # what a target with no key is
    value_range: Range | None

    def examples(self, epochs: float, size: Sequence[int] | None, **workers: Any) -> Examples:
        data = self.data
        indexed = hasattr(data, "__getitem__") and isinstance(data, Sized)
        is_columns = isinstance(data, Mapping) and 0 not in data
        if (
            is_columns
            or isinstance(data, str | DataLoader | Iterator)
            or not (indexed or isinstance(data, Iterable))
        ):
            raise NoseError(f"data must be the training set, such as an ImageFolder, not {describe(data)}")
        with left_as_it_was(data):
            is_stream = isinstance(data, IterableDataset) or not indexed
            read = self._firsts() if is_stream else self._sample(epochs, workers)
        found = [example for each in read for example in each.examples if _is_known(example.label)]
        images = np.array([example.image for example in found], np.uint8).reshape(-1, SIDE, SIDE, 3)
        labels, names = _as_classes([example.label for example in found], class_names(data))
        places = None if self.usual == "label" else np.array([example.place for example in found])
        square = all(len({*sides}) == 1 for sides in ([size] if size else [each.size for each in read]))
        return Examples(images, labels, names, len(data) if isinstance(data, Sized) else None, square, places)

    def __getitem__(self, number: int) -> _Read | NoseError:
        try:
            with seeded(number):
                return self._read(self.data[number], number)
        except NoseError as error:  # returned, since a worker would add its traceback
            return error

    def _most(self) -> int:
        return MOST_EXAMPLES if self.usual == "label" else _MOST_WITH_OBJECTS

    def _firsts(self) -> list[_Read]:
        """Those of a stream that goes class by class say nothing of the classes to come."""
        with seeded(0):
            read = [self._read(item, number) for number, item in enumerate(islice(self.data, self._most()))]
        labels = [each.examples[-1].label.tobytes() for each in read if each.examples]
        by_class = self.usual == "label" and len([*groupby(labels)]) == len({*labels})
        return [] if by_class and len(read) == self._most() else read

    def _sample(self, epochs: float, workers: Mapping[str, Any]) -> list[_Read]:
        """Evenly over the classes, if the set lists them. A few items first say how many can be afforded."""
        shuffled = permutation(len(self.data), Stream.PROBE)
        few = self._load(shuffled[:5], workers)
        if len(few) == len(shuffled) or (self.usual == "label" and not any(each.examples for each in few)):
            return few
        pixels = np.median([np.prod(each.size) for each in few])
        count = min(self._most(), reading_budget(pixels, len(shuffled), epochs))
        labels = listed_labels(self.data) if self.usual == "label" else None
        return self._load(shuffled[:count] if labels is None else balanced_sample(labels, count), workers)

    def _load(self, numbers: np.ndarray, workers: Mapping[str, Any]) -> list[_Read]:
        own: Any = self
        # With a generator of its own, it takes no number from the user's.
        options = {"sampler": numbers.tolist(), "generator": torch.Generator(), **workers}
        loader = DataLoader(own, 32, collate_fn=list, **options)
        read = [each for batch in loader for each in batch]
        for error in (each for each in read if isinstance(each, NoseError)):
            raise error
        return read

    def _read(self, given: Any, number: int) -> _Read:
        item = Item.of(given, number)
        try:
            images = Images.of([item.image], self.value_range)._replace(turned=item.turned)
            column = None if item.targets is None else [item.targets]
            targets = Targets.of_images(column, images, self.rules, self.usual)
            return _Read(images.sizes[0], list(self._examples_in(_in_rgb(images), targets)))
        except NoseError as error:
            raise NoseError(f"item {number} of the data set: {error}") from None

    def _examples_in(self, image: np.ndarray, targets: Targets) -> Iterable[Example]:
        fields = [key for key in targets.keys(Kind.FIELD) if name_of(key) not in _NOT_CLASSES]
        classes = [key for key in fields if _CLASSES.fullmatch(name_of(key))]
        if self.usual == "boxes" and (keys := targets.keys(Kind.BOXES)):
            boxes = read_all_boxes(targets, keys[0])
            labels = _numbers(targets.columns[classes[0]][0]) if classes else np.zeros(len(boxes), int)
            return () if labels is None or (fields and not classes) else of_boxes(image, boxes, labels)
        if self.usual == "mask" and (keys := targets.keys(Kind.MASK)):
            return of_regions(
                image, read_masks(targets, keys[0])[0].numpy(force=True), self.rules.ignore_index
            )
        if self.usual == "label" and (keys := targets.keys(Kind.LABEL)):
            label = _numbers(targets.columns[keys[0]])
            return () if label is None else [Example(thumbnail(image), label.ravel())]
        return ()


def _numbers(labels: Any) -> np.ndarray | None:
    try:
        tensor = as_one_tensor(labels)
    except NoseError:
        return None
    return (tensor.double() if tensor.is_floating_point() else tensor.long()).numpy(force=True)


def _is_known(label: np.ndarray) -> bool:
    """NaN and negative class numbers stand for a missing label."""
    return bool(np.all(np.isfinite(label) if label.dtype.kind == "f" else label >= 0))


def _as_classes(
    labels: list[np.ndarray], names: Sequence[str] | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Values to regress count by their quarter, and rows of flags by their combination."""
    if len({label.size for label in labels}) != 1:
        return np.arange(len(labels)), None
    rows = np.reshape(labels, (len(labels), -1))
    if rows.shape[1] == 1 and rows.dtype.kind == "i":
        return rows[:, 0], names if names and 0 <= rows.min() <= rows.max() < len(names) else None
    kinds, numbers = np.unique(rows, axis=0, return_inverse=True)
    if rows.shape[1] == 1 and len(kinds) > len(_QUARTERS):
        return np.searchsorted(np.quantile(rows, (0.25, 0.5, 0.75)), rows[:, 0]), _QUARTERS
    return numbers.ravel(), [" ".join(f"{value:g}" for value in kind) for kind in kinds]


def _in_rgb(images: Images) -> np.ndarray:
    """H×W×3 uint8. Of more channels, the first three."""
    image = images.batch[0].cpu()
    if image.is_floating_point():
        image = (255 * image[torch.arange(3) % len(image)]).round().clamp(0, 255).byte()
    return np.ascontiguousarray(image.permute(1, 2, 0).numpy())
