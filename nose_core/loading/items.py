"""Reading a dataset's items on their way into batches."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
from torch import Tensor
from torch.utils.data import get_worker_info

from ..base.errors import NoseError
from ..data.data_sets import AnyData
from ..data.in_memory import as_grey, shrink
from ..data.items import Item
from ..targets.columns import Value, shape_of
from ..targets.kinds import LABEL_NAMES
from .clock import Position
from .item_form import ItemForm, form_of

ITEMS_FOR_CHANNELS = 64  # that are read to tell whether a dataset is grey


class Entry(NamedTuple):
    """An item on its way to being batched, or the error that reading it gave."""

    position: Position | None
    number: int  # in the dataset
    item: Item | NoseError | None  # None if the dataset loads whole batches itself
    form: ItemForm | None = None  # the structure that it came in, if a user's `collate_fn` is to get it


@dataclass
class ItemReader:
    """Takes items apart, shrinks their photographs, and gives them all the same channels.

    The channels are chosen where items are first read, which is in a worker if there are any. A dataset that
    opens a file on first use must not do so before, or all the workers would share one position in it.
    """

    requested_channels: int | None
    shorter_side: int  # that a photograph keeps as it is halved, or 0 to leave it whole
    notes_forms: bool = False  # whether items will be put back into the structure that they came in
    channels: int | None = None

    def choose_channels(self, sample: Iterable[tuple[int, object]]) -> None:
        """Set `channels`, which every image is then given: as requested, or else 1 if all are grey, or 3.

        `sample` holds the (index, item) pairs to judge by.
        """
        if get_worker_info():
            cv2.setNumThreads(0)  # the workers already run in parallel
        if self.requested_channels:
            self.channels = self.requested_channels
            return
        are_grey = all(len(Item.of(item, number).image) == 1 for number, item in sample)
        self.channels = 1 if are_grey else 3

    def entry(self, position: Position | None, number: int, given: object) -> Entry:
        """Take one item of the dataset apart, and make its image ready for batching.

        Args:
            position: The epoch and step of the item's batch, which is passed along.
            number: The item's index in the dataset.
            given: The item, as the dataset returned it.

        Returns:
            The position, the index, and the item; or in its place an error, for the main process to raise.
        """
        try:
            item = Item.of(given, number)
            image = item.image
            if self.shorter_side and _has_only_labels(item):  # at once, so that no batch holds it whole
                image = shrink(image, self.shorter_side)
            item = item._replace(image=self._with_channels(image, number))
            form = form_of(given, item) if self.notes_forms else None
            return Entry(position, number, item, form)
        except NoseError as error:
            return Entry(position, number, error)

    def _with_channels(self, image: Tensor, number: int) -> Tensor:
        """Convert a C×H×W image to the chosen channels. An error calls it by `number`, its item's index.

        Grey always becomes RGB if need be, but colour becomes grey only if the user asked for that.
        """
        if len(image) == 1 and self.channels == 3:
            return image.expand(3, -1, -1)
        if len(image) == 3 and self.channels == 1:
            if not self.requested_channels:
                raise NoseError(
                    f"item {number} is in colour, but most are grey; pass channels=1 or 3 to the Loader"
                )
            return as_grey(image)
        if self.requested_channels and len(image) != self.channels:
            raise NoseError(f"item {number} has {len(image)} channels; leave out channels={self.channels}")
        return image


def _has_only_labels(item: Item) -> bool:
    """Return whether an item's targets are only labels and scalars, which no resizing would affect."""
    named = item.targets if isinstance(item.targets, Mapping) else {"label": item.targets}
    for key, value in (*named.items(), *enumerate(item.others)):
        most_dimensions = 1 if key in LABEL_NAMES else 0
        if isinstance(value, Mapping) or len(shape_of(value)) > most_dimensions:
            return False
    return True


class Wrapper:
    """Stands in for a user's dataset, whose attributes are read and set through it.

    That keeps `loader.dataset.classes` working, and `get_worker_info().dataset` in a `worker_init_fn`.
    """

    source: AnyData

    def _set_own(self, **attributes: object) -> None:
        """Set attributes of the wrapper itself, since plain assignment sets them on the wrapped dataset."""
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Value:
        """Read an attribute that the wrapper lacks from the wrapped dataset."""
        if name.startswith("__") or "source" not in vars(self):  # as while it is unpickled
            raise AttributeError(name)
        return getattr(self.source, name)

    def __setattr__(self, name: str, value: object) -> None:
        """Set an attribute on the wrapped dataset, and not on the wrapper."""
        setattr(self.source, name, value)

    def __len__(self) -> int:
        return len(self.source)
