"""The loader's `collate_fn`, which turns a batch's items into what the training loop gets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import default_collate

from ..base.errors import NoseError, RowError
from ..data.in_memory import Images
from ..data.items import MODEL_KEY, Item
from ..pipeline.augment import Augment
from ..pipeline.batch import Unfinished
from ..pipeline.targets import Kind, Targets
from ..pipeline.targets.columns import by_key, shape_of
from ..pipeline.targets.kinds import OBJECTS, SPATIAL
from ..pipeline.targets.labels import as_one_tensor
from ..pipeline.targets.reading import bare_name
from ..pipeline.views import joined_views
from .clock import Clock, Moment
from .items import Entry

_MOST_VIEWS = 1 << 10


@dataclass
class Batcher:
    clock: Clock
    train: bool
    views: int | None
    return_mix: bool
    soft_labels: bool | None
    as_dict: bool | None
    in_workers: bool
    kept_keys: Collection[str] | None = None  # if not all
    _known: dict[tuple[Any, ...], Augment] = field(default_factory=dict)

    def __call__(self, entries: Sequence[Entry]) -> Any:
        try:
            return self._batch(entries) if entries else None
        except NoseError as error:
            if isinstance(error, RowError):
                error = NoseError(f"item {entries[error.row].number} of the data set, {error}")
            if self.in_workers:
                return _Mistake(str(error))
            raise error from error.__cause__

    def _batch(self, entries: Sequence[Entry]) -> Any:
        for entry in entries:
            if isinstance(entry.item, NoseError):
                raise entry.item
        augment, items = self.clock.augment, [cast(Item, entry.item) for entry in entries]
        images = Images.of([item.image for item in items], augment.value_range)
        images = images._replace(turned=any(item.turned for item in items))
        as_dict = items[0].for_a_model if self.as_dict is None else self.as_dict
        soft = self.train and (not as_dict if self.soft_labels is None else self.soft_labels)
        layout, targets = self._read(items, images, as_dict, soft)
        if not self.train:
            return layout.arranged(
                *augment.prepare(images, targets) if targets else (augment.prepare(images), None)
            )
        # Accelerate pads the last batch with the epoch's first items.
        moment = max(cast(Moment, entry.moment) for entry in entries)
        augment, step = self._augment_at(moment), self._step(moment)
        views = []
        for view in range(self.views or 1):
            plans = augment.draw(
                len(items), epoch=moment.epoch, step=step, view=moment.view * _MOST_VIEWS + view
            )
            views.append(augment.begin(images, targets, plans, return_mix=self.return_mix, soft=soft))
        arguments = layout, views, self.views is not None
        return _OnArrival(arguments) if self.in_workers else _finished(*arguments)

    def _read(
        self, items: Sequence[Item], images: Images, as_dict: bool, soft: bool
    ) -> tuple["_Layout", Any]:
        """The targets are a dict for each image if they list objects, and otherwise a dict of columns."""
        augment, first, usual = self.clock.augment, items[0], self.clock.augment.recipe.augment.targets
        forms = {
            (isinstance(item.targets, Mapping), item.targets is None, len(item.others)) for item in items
        }
        if len(forms) > 1:
            raise NoseError("the data set's items must all have the same form, with targets or without")
        bare = None if isinstance(first.targets, Mapping | None) else bare_name(first.targets, usual)
        rows = [self._kept({bare: item.targets} if bare else item.targets or {}) for item in items]
        rows = [row | dict(enumerate(item.others, start=2)) for row, item in zip(rows, items, strict=True)]
        read = Targets.of(rows, images.sizes, augment.rules, usual)
        if usual == "boxes" and isinstance(first.targets, Mapping) and not read.keys(*SPATIAL, Kind.LABEL):
            rows = [row | {"boxes": [], "labels": []} for row in rows]  # no image here has an object
            read = Targets.of(rows, images.sizes, augment.rules, usual)
        points = [each for key in read.keys(Kind.POINTS) for each in read.columns[key]]
        lists_objects = read.keys(*OBJECTS) or any(len(shape_of(each)) != 2 for each in points)
        plain = [] if soft else read.keys(Kind.LABEL)
        one_logit = augment.network_input.settings.num_classes == 1
        layout = _Layout(bare, len(first.others), as_dict, plain, one_logit)
        return layout, rows if lists_objects else by_key(rows) or None

    def _kept(self, targets: Mapping[Any, Any]) -> dict[Any, Any]:
        kept = {
            key: value for key, value in targets.items() if self.kept_keys is None or key in self.kept_keys
        }
        if targets and not kept and self.train:
            raise NoseError(
                f'the model takes none of the keys {list(targets)}; call its target "label" or "mask"'
            )
        return kept

    def _augment_at(self, moment: Moment) -> Augment:
        key = moment.steps_per_epoch, moment.rank
        if key not in self._known:
            self._known[key] = self.clock.augment.for_loader(moment.steps_per_epoch, moment.rank)
        return self._known[key]

    def _step(self, moment: Moment) -> int:
        if not self.clock.augment.steps:
            return moment.step
        if moment.steps_before is None:
            raise NoseError(
                "a stream has no length, so pass steps_per_epoch=N to Augment, to start in a later epoch"
            )
        return moment.steps_before + moment.step


@dataclass(frozen=True)
class _Layout:
    """How a batch's targets are handed over: as its items held them."""

    bare: Any  # the key given to a target that had none
    others: int  # how many followed it in a tuple
    as_dict: bool
    plain_labels: Sequence[Any]  # the keys of labels that stay as they are
    one_logit: bool

    def arranged(self, inputs: Any, targets: Any, partners: Any = None) -> Any:
        if self.as_dict and _has_nested_labels(targets):
            targets = by_key(targets)
        if isinstance(targets, Mapping):
            targets = {key: self._collated(key, values) for key, values in targets.items()}
        others = [_pop(targets, place) for place in range(2, 2 + self.others)]
        targets = _pop(targets, self.bare) if self.bare else targets
        if not self.as_dict:
            return inputs, targets, *others, *[partners] * (partners is not None)
        batch = {**(targets or {})} if isinstance(targets, Mapping | None) else {"labels": targets}
        if name := next(filter(batch.__contains__, ("labels", "mask", "label")), None):
            batch["labels"] = batch.pop(name)
        mixed = {} if partners is None else {"mix_partner": partners.partner, "mix_weight": partners.weight}
        return {MODEL_KEY: inputs, **batch, **mixed}

    def _collated(self, key: Any, values: Any) -> Any:
        try:
            if (key,) in self.plain_labels:
                labels = as_one_tensor(values)
                # A model's own loss needs flags as floats.
                are_flags = self.one_logit or (self.as_dict and labels[0].numel() > 1)
                if labels.is_floating_point() or are_flags:
                    return labels.float()
                return labels.long().squeeze(1) if labels.ndim == 2 else labels.long()  # N×1 would broadcast
            ready = torch.is_tensor(values) or isinstance(values[0], list | tuple)
            if self.as_dict and key == "labels" and isinstance(values[0], Mapping):
                return values
            return values if ready else default_collate(values)
        except (NoseError, TypeError, RuntimeError, KeyError):  # names, or values that differ in shape
            return values


def _has_nested_labels(targets: Any) -> bool:
    """Return whether each image keeps its objects in a dict called "labels", as DETR's items do."""
    return isinstance(targets, list) and isinstance(targets[0].get("labels"), Mapping)


def _pop(targets: Any, key: Any) -> Any:
    return targets.pop(key) if isinstance(targets, dict) else [each.pop(key) for each in targets]


def _finished(layout: _Layout, views: Sequence[Unfinished], several: bool) -> Any:
    batches = [layout.arranged(*view.finish()) for view in views]
    if several and layout.as_dict:
        return {key: [batch[key] for batch in batches] for key in batches[0]}
    return joined_views(batches) if several else batches[0]


class _OnArrival:
    """Is unpickled as the finished batch, in the thread that pins memory if there is one.

    A batch thus leaves its worker as bytes. As floats, carrying it would take longer than augmenting it.
    """

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _finished, self.arguments


class _Mistake(ExceptionWrapper):
    """Any `DataLoader` raises one of these as it arrives. Ours leaves out the worker's traceback."""

    def __init__(self, message: str) -> None:
        self.message = message

    def reraise(self) -> None:
        raise NoseError(self.message)
