"""Putting an augmented item back into the structure that its dataset gave it, for a user's `collate_fn`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..base.errors import NoseError
from ..base.sample import Sample
from ..data.items import Item
from ..pipeline.views import join_views
from ..targets.columns import Value, by_key


@dataclass(frozen=True)
class ImageForm:
    """An item that is only an image."""

    def rebuild(self, item: Item) -> Value:
        """Return the item's image."""
        return item.image

    def join(self, views: Sequence[Value]) -> Value:
        """Join several augmentations of one image into a list."""
        return list(views)


@dataclass(frozen=True)
class TupleForm:
    """An item that is a tuple, a named tuple or a list: an image, its targets, and any further values."""

    container: type
    length: int

    def rebuild(self, item: Item) -> Value:
        """Return the item's image, targets and further values, in the dataset's kind of sequence."""
        parts = (item.image, item.targets, *item.others)
        return self._holding(parts[: self.length])

    def join(self, views: Sequence[Value]) -> Value:
        """Join several augmentations of one item into one, with a list at each position."""
        return self._holding(join_views(views))

    def _holding(self, parts: Iterable[Value]) -> Value:
        """Return these values in the dataset's kind of sequence."""
        if hasattr(self.container, "_fields"):  # a named tuple
            return self.container(*parts)
        return self.container(parts)


@dataclass(frozen=True)
class DictForm:
    """An item that is a dict.

    Attributes:
        keys: The dataset's keys, in its order.
        image_key: The one that holds the image.
        lone_key: The key of a label that was taken out of the dict, being its only target; or None.
    """

    keys: tuple[Hashable, ...]
    image_key: Hashable
    lone_key: Hashable | None

    def rebuild(self, item: Item) -> Value:
        """Return the item as a dict with the dataset's keys, and then any that augmenting has added."""
        values = {self.image_key: item.image}
        if self.lone_key is not None:
            values[self.lone_key] = item.targets
        else:
            values.update(item.targets or {})
            if "cls" in self.keys and "label" in values:  # WebDataset's name, which reading replaced
                values["cls"] = values.pop("label")
        in_order = {key: values[key] for key in self.keys if key in values}
        return in_order | values

    def join(self, views: Sequence[Value]) -> Value:
        """Join several augmentations of one item into one dict, with a list under each key."""
        return by_key(views)


ItemForm = ImageForm | TupleForm | DictForm


def form_of(given: object, item: Item) -> ItemForm:
    """Note the structure of a dataset's item, `given`, which has been taken apart into `item`."""
    if isinstance(given, Mapping):
        return _form_of_dict(given, item)
    if isinstance(given, tuple | list):
        return TupleForm(type(given), len(given))
    if isinstance(given, Sample):  # which cannot hold a normalised image
        return TupleForm(tuple, 2)
    return ImageForm()


def _form_of_dict(given: Mapping[Hashable, object], item: Item) -> DictForm:
    """Note the keys of a dataset's dict, `given`. The image's is the one that `item` has no target for."""
    if "cls" in given and "label" in given:
        raise NoseError('an item has both "cls" and "label", which both name its label; rename one')
    lone_key = None
    for key in ("label", "cls"):
        if len(given) == 2 and key in given and given[key] is item.targets:
            lone_key = key
    target_keys = [lone_key] if lone_key else ["cls", *(item.targets or {})]
    image_key = next(key for key in given if key not in target_keys)
    return DictForm(tuple(given), image_key, lone_key)
