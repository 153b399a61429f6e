"""Reading a data set's items on their way into batches."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
from torch import Tensor
from torch.utils.data import get_worker_info

from ..base.errors import NoseError
from ..data.in_memory import as_grey, shrunk
from ..data.items import Item
from ..pipeline.targets.columns import shape_of
from .clock import Moment

LOOKED_AT = 64  # items, to tell whether a set is grey


class Entry(NamedTuple):
    """An item on its way to being batched."""

    moment: Moment | None
    number: int
    item: Item | NoseError


@dataclass
class ItemReader:
    """Gives every item the same channels, which it settles where it first reads: in a worker, if there are
    any. A data set that opens a file on first use must not do so before, or all would share one position."""

    asked: int | None
    shorter_side: int  # that a photograph keeps as it is halved, or 0
    channels: int | None = None

    def settle(self, sample: Iterable[tuple[int, Any]]) -> None:
        if get_worker_info():
            cv2.setNumThreads(0)
        grey = all(len(Item.of(item, number).image) == 1 for number, item in ([] if self.asked else sample))
        self.channels = self.asked or (1 if grey else 3)

    def entry(self, moment: Moment | None, number: int, given: Any) -> Entry:
        try:
            item = Item.of(given, number)
            return Entry(moment, number, item._replace(image=self._with_channels(self._shrunk(item), number)))
        except NoseError as error:
            return Entry(moment, number, error)

    def _shrunk(self, item: Item) -> Tensor:
        """At once, so that a batch never holds its photographs at full size."""
        return (
            shrunk(item.image, self.shorter_side)
            if self.shorter_side and _is_only_labelled(item)
            else item.image
        )

    def _with_channels(self, image: Tensor, number: int) -> Tensor:
        if (len(image), self.channels) == (3, 1):
            if not self.asked:
                raise NoseError(
                    f"item {number} is in colour, but most are grey; pass channels=1 or 3 to the Loader"
                )
            return as_grey(image)
        if self.asked and len(image) not in (1, 3):
            raise NoseError(f"item {number} has {len(image)} channels; leave out channels={self.asked}")
        return image.expand(3, -1, -1) if (len(image), self.channels) == (1, 3) else image


def _is_only_labelled(item: Item) -> bool:
    """With a label or a row of them, and otherwise single values: nothing that its pixels place."""
    named = item.targets if isinstance(item.targets, Mapping) else {"label": item.targets}
    return all(
        not isinstance(value, Mapping) and len(shape_of(value)) <= (1 if key in ("label", "labels") else 0)
        for key, value in (*named.items(), *enumerate(item.others))
    )


class Wrapper:
    """Stands in for a user's data set, whose attributes are read and set through it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "source" not in vars(self):
            raise AttributeError(name)
        return getattr(self.source, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.source, name, value)

    def __len__(self) -> int:
        return len(self.source)
