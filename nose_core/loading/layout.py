"""Handing a batch over in the form that its items had: a tuple or a dict, with its targets collated."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from ..base.errors import NoseError
from ..data.items import MODEL_KEY, Item
from ..pipeline.finish import Partners
from ..targets.columns import Column, Path, Value, by_key
from ..targets.labels import as_one_tensor

FIRST_OTHER = 2  # the position in an item of what follows its image and its targets


@dataclass(frozen=True)
class Layout:
    """The form of a loader's batches.

    Attributes:
        bare_key: The key that was given to a target that had none, and is taken off again.
        others: How many values followed that target in a tuple. Their positions are their keys.
        as_dict: Whether a batch is a dict, for `model(**batch)`.
        plain_labels: The keys of the labels that were not made soft.
        one_logit: Whether those labels are for a single logit.
    """

    bare_key: str | int | None
    others: int
    as_dict: bool
    plain_labels: Sequence[Path]
    one_logit: bool

    def arrange(self, inputs: Tensor, targets: Value, partners: Partners | None = None) -> Value:
        """Collate a batch's targets, and return the batch in the form that the dataset's items had.

        Args:
            inputs: The normalised images.
            targets: A dict with all the images' values under each key, a dict for each image, or None.
            partners: Which images each was mixed with, and their weights, if the user asked for that.

        Returns:
            A dict for `model(**batch)`; or else `(inputs, targets)`, followed by any further values that the
            items' tuples had, and then by any `partners`.
        """
        if self.as_dict and _has_nested_labels(targets):
            targets = by_key(targets)
        if isinstance(targets, Mapping):
            targets = {key: self._collate(key, column) for key, column in targets.items()}
        others = [_pop(targets, FIRST_OTHER + number) for number in range(self.others)]
        if self.bare_key:
            targets = _pop(targets, self.bare_key)
        if self.as_dict:
            return _as_model_arguments(inputs, targets, partners)
        if partners is None:
            return inputs, targets, *others
        return inputs, targets, *others, partners

    def with_results(self, item: Item, image: Tensor, row: Mapping[Hashable, Value]) -> Item:
        """Return one item with its new image and targets, uncollated.

        `row` has all of that image's targets by key, those that came with no key included.
        """
        named = dict(row)
        others = tuple(named.pop(FIRST_OTHER + number) for number in range(self.others))
        targets: Value = named
        if self.bare_key:
            targets = named[self.bare_key]
        elif item.targets is None:
            targets = None
        return item._replace(image=image, targets=targets, others=others)

    def _collate(self, key: Hashable, column: Column) -> Column:
        """Join one key's values, one for each image, into a tensor.

        Names, lists, and arrays of mixed shapes are returned as they are.
        """
        try:
            if (key,) in self.plain_labels:
                return self._collate_labels(column)
            if torch.is_tensor(column) or isinstance(column[0], list | tuple):
                return column
            if self.as_dict and key == "labels" and isinstance(column[0], Mapping):
                return column
            if isinstance(column[0], Tensor | np.ndarray):
                # In a worker, `default_collate` would need shared memory, which may be full.
                return torch.stack([torch.as_tensor(value) for value in column])
            return default_collate(column)
        except (NoseError, TypeError, RuntimeError, KeyError):
            return column

    def _collate_labels(self, column: Column) -> Tensor:
        """Join labels in the type that a loss takes: floats for values and flags, and int64 for classes."""
        labels = as_one_tensor(column)
        are_flags = self.one_logit or (self.as_dict and labels[0].numel() > 1)
        if labels.is_floating_point() or are_flags:
            return labels.float()
        if labels.ndim == 2:
            labels = labels.squeeze(1)  # N×1 would broadcast against predictions
        return labels.long()


def _as_model_arguments(inputs: Tensor, targets: Value, partners: Partners | None) -> dict[str, Value]:
    """Return a batch as the keywords of a Hugging Face model, which calls its main target "labels".

    `partners` says which images each was mixed with, and becomes "mix_partner" and "mix_weight".
    """
    batch = {MODEL_KEY: inputs}
    if isinstance(targets, Mapping):
        batch.update(targets)
    elif targets is not None:
        batch["labels"] = targets
    for name in ("labels", "mask", "label"):
        if name in batch:
            batch["labels"] = batch.pop(name)
            break
    if partners is not None:
        batch["mix_partner"] = partners.partner
        batch["mix_weight"] = partners.weight
    return batch


def _has_nested_labels(targets: Value) -> bool:
    """Return whether each image keeps its objects in a dict called "labels", as DETR's items do."""
    return isinstance(targets, list) and isinstance(targets[0].get("labels"), Mapping)


def _pop(targets: Value, key: Hashable) -> Column:
    """Remove a key from a batch's targets (one dict, or one for each image), and return its values."""
    if isinstance(targets, dict):
        return targets.pop(key)
    return [row.pop(key) for row in targets]
