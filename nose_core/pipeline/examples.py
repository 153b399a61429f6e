"""Taking the examples that `auto` looks at from a dataset, whatever its items hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import groupby, islice
from typing import NamedTuple, Unpack

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..base.sample import Size, describe
from ..data.data_sets import AnyData, class_names, listed_labels, scratch_copy, seeded
from ..data.in_memory import Images
from ..data.items import Item
from ..data.pixels import Range
from ..probing import Examples, balanced_sample, reading_budget, thumbnail
from ..probing.examples import MOST_EXAMPLES, SIDE, Example
from ..probing.objects import examples_from_boxes, examples_from_mask
from ..targets import Kind, TargetRules, Targets, Value
from ..targets.boxes import read_all_boxes
from ..targets.columns import name_of
from ..targets.labels import as_one_tensor
from ..targets.masks import read_masks
from ..targets.reading import key_for_bare_target
from ..types import WorkerOptions
from .class_names import class_field

_MOST_WITH_OBJECTS = 300  # images, each of which gives several examples
_FIRST_FEW = 5  # items, whose sizes say how many more can be afforded
_NOT_CLASSES = ("area", "iscrowd", "ignore", "id")
_QUARTERS = ("lowest values", "low values", "high values", "highest values")


class _ReadItem(NamedTuple):
    """An item's size, and the examples that it gave."""

    size: Size
    examples: list[Example]


class ExampleReader(Dataset[_ReadItem | NoseError]):
    """Samples a dataset. It is a dataset itself, so that a `DataLoader`'s workers can do the reading.

    Args:
        data: The training set, or a stream.
        rules: What the user said about the targets.
        usual_target: The name of a target that comes with no key.
        value_range: The values of black and white, if the user gave them.
        patch_size: The height and width of the patches that training takes, if it does not see whole images.
    """

    def __init__(
        self,
        data: AnyData,
        rules: TargetRules,
        usual_target: str,
        value_range: Range | None,
        *,
        patch_size: tuple[int, int] | None = None,
    ) -> None:
        """Check that `data` is a dataset or a stream that can be sampled, and keep a scratch copy of it.

        `rules` are the user's options for targets, `usual_target` names a target that comes with no key, and
        `value_range` has the values of black and white. With `patch_size`, a label's example is a patch.
        """
        self._takes_indices = hasattr(data, "__getitem__") and isinstance(data, Sized)
        is_columns = isinstance(data, Mapping) and 0 not in data
        is_readable = self._takes_indices or isinstance(data, Iterable)
        if is_columns or not is_readable or isinstance(data, str | DataLoader | Iterator):
            raise NoseError(f"data must be the training set, such as an ImageFolder, not {describe(data)}")
        self._data = scratch_copy(data)
        self._rules = rules
        self._usual_target = usual_target
        self._value_range = value_range
        self._patch_size = patch_size
        self._has_labels = usual_target == "label"
        self._most_items = MOST_EXAMPLES if self._has_labels else _MOST_WITH_OBJECTS

    def examples(
        self, epochs: float, size: Sequence[int] | None, **workers: Unpack[WorkerOptions]
    ) -> Examples:
        """Sample the dataset as labelled thumbnails, on which to test which ops are safe.

        Args:
            epochs: The length of training. A longer run can afford to read more.
            size: The network's input size, if it is fixed.
            **workers: The arguments of the `DataLoader` that does the reading.

        Returns:
            Thumbnails of whole images or of their objects, with their classes and facts about the dataset.
        """
        data = self._data
        if isinstance(data, IterableDataset) or not self._takes_indices:
            items = self._read_start_of_stream()
        else:
            items = self._read_sample(epochs, workers)
        found = [example for item in items for example in item.examples if _is_known(example.label)]
        images = np.array([example.image for example in found], np.uint8).reshape(-1, SIDE, SIDE, 3)
        labels, names = _as_classes([example.label for example in found], class_names(data))
        places = None if self._has_labels else np.array([example.place for example in found])
        sizes = [size] if size else [item.size for item in items]
        square = all(first == second for first, second in sizes)
        return Examples(images, labels, names, len(data) if isinstance(data, Sized) else None, square, places)

    def __getitem__(self, number: int) -> _ReadItem | NoseError:
        """Return the size and the labelled thumbnails of the item at this index, or the error it gave."""
        try:
            with seeded(number):
                return self._read(self._data[number], number)
        except NoseError as error:  # returned, since a worker would add its traceback
            return error

    def _read_start_of_stream(self) -> list[_ReadItem]:
        """Read a stream's first items as labelled thumbnails.

        It returns none if the stream seems sorted by class and may go on, since its start would be biased.
        """
        with seeded(0):
            first_items = islice(self._data, self._most_items)
            items = [self._read(item, number) for number, item in enumerate(first_items)]
        labels = [item.examples[-1].label.tobytes() for item in items if item.examples]
        # In a sorted stream, each class makes just one run of equal labels.
        runs = [label for label, _ in groupby(labels)]
        is_sorted = self._has_labels and len(runs) == len(set(labels))
        return [] if is_sorted and len(items) == self._most_items else items

    def _read_sample(self, epochs: float, workers: WorkerOptions) -> list[_ReadItem]:
        """Read random items as labelled thumbnails, spread evenly over the classes if those are listed.

        How many depends on the size of the first few images, and on `epochs`, the length of training.
        """
        shuffled = permutation(len(self._data), Stream.PROBE)
        few = self._load(shuffled[:_FIRST_FEW], workers)
        is_unlabelled = self._has_labels and not any(item.examples for item in few)
        if len(few) == len(shuffled) or is_unlabelled:
            return few
        pixels = np.median([item.size.width * item.size.height for item in few])
        count = min(self._most_items, reading_budget(pixels, len(shuffled), epochs))
        labels = listed_labels(self._data) if self._has_labels else None
        return self._load(shuffled[:count] if labels is None else balanced_sample(labels, count), workers)

    def _load(self, numbers: np.ndarray, workers: WorkerOptions) -> list[_ReadItem]:
        """Read the items at these indices through a `DataLoader`, and raise the first error among them."""
        # With a generator of its own, the loader leaves PyTorch's global random state alone.
        loader = DataLoader(
            self, 32, sampler=numbers.tolist(), collate_fn=list, generator=torch.Generator(), **workers
        )
        items = [item for batch in loader for item in batch]
        for item in items:
            if isinstance(item, NoseError):
                raise item
        return items

    def _read(self, given: object, number: int) -> _ReadItem:
        """Turn the dataset's item `given`, whose index is `number`, into its size and labelled thumbnails."""
        item = Item.of(given, number)
        try:
            images = Images.of([item.image], self._value_range)._replace(exif_rotated=item.exif_rotated)
            key = key_for_bare_target(item.targets, self._rules, self._usual_target)
            own = item.targets if key is None else {key: item.targets}
            column = None if own is None else [own]
            targets = Targets.of_images(column, images, self._rules, self._usual_target)
            return _ReadItem(images.sizes[0], list(self._examples_in(_as_rgb(images), targets)))
        except NoseError as error:
            raise NoseError(f"item {number} of the data set: {error}") from None

    def _examples_in(self, image: np.ndarray, targets: Targets) -> Iterable[Example]:
        """Return labelled thumbnails of a whole image, or of its boxes or its mask's regions."""
        if self._usual_target == "boxes" and targets.keys(Kind.BOXES):
            return _examples_of_boxes(image, targets)
        if self._usual_target == "mask" and targets.keys(Kind.MASK):
            [mask] = read_masks(targets, targets.keys(Kind.MASK)[0])
            return examples_from_mask(image, mask.numpy(force=True), self._rules.ignore_index)
        if self._has_labels and targets.keys(Kind.LABEL):
            label = _as_numbers(targets.columns[targets.keys(Kind.LABEL)[0]])
            if label is not None:
                seen = _central_patch(image, self._patch_size) if self._patch_size else image
                return [Example(thumbnail(seen), label.ravel())]
        return ()


def _central_patch(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the centre of an H×W×3 image, of at most this height and width."""
    height, width = size
    top = max(image.shape[0] - height, 0) // 2
    left = max(image.shape[1] - width, 0) // 2
    return image[top : top + height, left : left + width]


def _examples_of_boxes(image: np.ndarray, targets: Targets) -> Iterable[Example]:
    """Return a thumbnail of each of one image's boxes, labelled with the box's class.

    Boxes with no field that could be a class all get class 0. If there are such fields, but none has a known
    name and holds numbers, nothing is returned.
    """
    boxes = read_all_boxes(targets, targets.keys(Kind.BOXES)[0])
    fields = [key for key in targets.keys(Kind.FIELD) if name_of(key) not in _NOT_CLASSES]
    if not fields:
        return examples_from_boxes(image, boxes, np.zeros(len(boxes), int))
    key = class_field(targets)
    labels = _as_numbers(targets.columns[key][0]) if key else None
    return () if labels is None else examples_from_boxes(image, boxes, labels)


def _as_numbers(labels: Value) -> np.ndarray | None:
    """Return labels as an array of int64 or float64, or None if they are names."""
    try:
        tensor = as_one_tensor(labels)
    except NoseError:
        return None
    widened = tensor.double() if tensor.is_floating_point() else tensor.long()
    return widened.numpy(force=True)


def _is_known(label: np.ndarray) -> bool:
    """Return whether a label is given. NaN and negative class numbers stand for a missing one."""
    if label.dtype.kind == "f":
        return bool(np.isfinite(label).all())
    return bool((label >= 0).all())


def _as_classes(
    labels: list[np.ndarray], names: Sequence[str] | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Return a class number for each label, and the classes' names.

    Values to regress are classed by their quartile, and multi-label rows by their combination of flags.

    Integer labels are classes already, and `names` are the dataset's names for them. Each label has a class
    of its own if the labels differ in length.
    """
    if len({label.size for label in labels}) != 1:
        return np.arange(len(labels)), None
    rows = np.reshape(labels, (len(labels), -1))
    is_one_value = rows.shape[1] == 1
    if is_one_value and rows.dtype.kind == "i":
        are_named = names is not None and 0 <= rows.min() <= rows.max() < len(names)
        return rows[:, 0], names if are_named else None
    combinations, classes = np.unique(rows, axis=0, return_inverse=True)
    if is_one_value and len(combinations) > len(_QUARTERS):
        return np.searchsorted(np.quantile(rows, (0.25, 0.5, 0.75)), rows[:, 0]), _QUARTERS
    return classes.ravel(), [" ".join(f"{value:g}" for value in values) for values in combinations]


def _as_rgb(images: Images) -> np.ndarray:
    """Return a batch's only image as H×W×3 uint8. An image with more channels gives its first three."""
    image = images.batch[0].cpu()
    if image.is_floating_point():
        image = (255 * image[torch.arange(3) % len(image)]).round().clamp(0, 255).byte()
    return np.ascontiguousarray(image.permute(1, 2, 0).numpy())
