"""Making a batch from its items: drawing its plans, applying them, and collating the results."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from torch import Tensor

from ..augment import Augment
from ..base.errors import NoseError, RowError
from ..data.in_memory import Images
from ..data.items import Item
from ..pipeline.finish import Unfinished
from ..pipeline.views import join_views
from ..plan import Plans
from ..targets import Kind, Targets, Value
from ..targets.columns import by_key, shape_of
from ..targets.kinds import OBJECTS, SPATIAL
from ..targets.reading import key_for_bare_target
from ..types import CollateFn
from .clock import Clock, Position
from .indexed import BatchSource
from .item_form import ItemForm
from .items import Entry
from .layout import FIRST_OTHER, Layout
from .mixed_sizes import prepare_at_any_sizes
from .sending import ready_to_send

_MOST_VIEWS = 1 << 10
# By the recipe's kind of target, the keys for a batch in which no image has an object.
_NO_OBJECTS: dict[str, dict[Hashable, Value]] = {
    "boxes": {"boxes": [], "labels": []},
    "polygons": {"polygons": []},
}


@dataclass(frozen=True)
class PendingBatch:
    """An augmented batch that is still in bytes. As floats, it would take longer to send than to augment."""

    layout: Layout
    views: Sequence[Unfinished]
    as_lists: bool  # whether several views were asked for

    def finish(self) -> Value:
        """Mix and normalise each view, and return the batch that the training loop gets.

        With several views (independent augmentations of the batch), each part of it is a list, by view.
        """
        batches = [self.layout.arrange(*view.finish()) for view in self.views]
        if not self.as_lists:
            return batches[0]
        if self.layout.as_dict:
            return {key: [batch[key] for batch in batches] for key in batches[0]}
        return join_views(batches)

    def pin_memory(self) -> Value:
        """Mix, normalise and pin the batch. With `pin_memory=True`, `DataLoader` calls this in a thread.

        A `NoseError` is returned, for the main thread to raise.
        """
        try:
            return _pin(self.finish())
        except NoseError as error:
            return error


def _pin(value: Value) -> Value:
    """Pin the tensors in a batch, and keep its structure."""
    if isinstance(value, Tensor):
        return value.pin_memory()
    if isinstance(value, dict):
        return {key: _pin(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        parts = [_pin(inner) for inner in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    return value


class UsersBatch(NamedTuple):
    """What a user's `collate_fn` returned, which may be anything, even None.

    `DataLoader` pins what a named tuple holds, so this batch is pinned just as it would be there.
    """

    batch: Value


@dataclass
class Batcher:
    """Turns a batch's entries into what the training loop gets. Its fields are the arguments of `Loader`."""

    source: BatchSource | None  # the dataset, if it loads whole batches
    clock: Clock
    train: bool
    views: int | None
    return_mix: bool
    soft_labels: bool | None
    as_dict: bool | None
    collate_fn: CollateFn | None
    kept_keys: Collection[str] | None = None  # if not all
    _augments: dict[tuple[int | None, int], Augment] = field(default_factory=dict)

    def __call__(self, entries: Sequence[Entry]) -> Value:
        """Collate and augment a batch's items, and then mix and normalise them, all in this process.

        A framework that has rebuilt the loader, as Accelerate does, calls this as its `collate_fn`.
        """
        return finish(self.begin(entries))

    def begin_and_send(self, entries: Sequence[Entry]) -> Value:
        """Do what `begin` does in a worker, and make sure that the result can reach the main process."""
        return ready_to_send(self.begin(entries))

    def begin(self, entries: Sequence[Entry]) -> Value:
        """Collate and augment a batch's items in a worker, and leave mixing and normalising to `finish`.

        Args:
            entries: The items, each with its index in the dataset and its batch's place in training.

        Returns:
            The batch; None if there are no entries; or a `NoseError`, which is returned so that `DataLoader`
            adds no worker's traceback to it.
        """
        if not entries:
            return None
        try:
            return self._begin(entries)
        except RowError as error:
            named = NoseError(f"item {entries[error.row].number} of the data set, {error}")
            named.__cause__ = error.__cause__
            return named
        except NoseError as error:
            return error

    def _begin(self, entries: Sequence[Entry]) -> Value:
        """Build a batch from `entries`: the dataset's items, each with its index and its step of training.

        Returns:
            The dataset's own batch, if it loads whole batches; a `UsersBatch`, if there is a `collate_fn`; a
            resized and normalised batch, for validation; or else a `PendingBatch`, which is augmented but not
            yet mixed or normalised.
        """
        for entry in entries:
            if isinstance(entry.item, NoseError):
                raise entry.item
        if self.source is not None:
            indices = [entry.number for entry in entries]
            augment, plans = self._draw(entries, indices)
            return self.source.load_batch(indices, plans, augment)

        pipeline = self.clock.augment._pipeline
        items = [cast(Item, entry.item) for entry in entries]
        images = pipeline.read_images([item.image for item in items])
        images = images._replace(exif_rotated=any(item.exif_rotated for item in items))
        as_dict = items[0].for_a_model if self.as_dict is None else self.as_dict
        wants_soft = not as_dict if self.soft_labels is None else self.soft_labels
        soft = self.train and wants_soft
        layout, targets = self._gather_targets(items, images, as_dict=as_dict, soft=soft)
        if not self.train and self.collate_fn is not None:
            return self._hand_over(entries, layout, [prepare_at_any_sizes(pipeline, images, targets)])
        if not self.train:
            return layout.arrange(*pipeline.prepare(images, targets))

        views = []
        for view in range(self.views or 1):
            _, plans = self._draw(entries, len(items), view)
            views.append(pipeline.begin(images, targets, plans, return_mix=self.return_mix, soft=soft))
        if self.collate_fn is not None:  # it runs in the worker, as in a `DataLoader`, and needs the floats
            return self._hand_over(entries, layout, [view.finish() for view in views])
        return PendingBatch(layout, views, as_lists=self.views is not None)

    def _hand_over(
        self, entries: Sequence[Entry], layout: Layout, views: Sequence[tuple[Value, ...]]
    ) -> UsersBatch:
        """Call the user's `collate_fn` on a finished batch's items, each in the structure that it came in.

        Args:
            entries: The items as the dataset gave them.
            layout: The keys that were given to targets which had none.
            views: For each independent augmentation, the normalised images and a dict of targets for each.
        """
        items = []
        for row, entry in enumerate(entries):
            form = cast(ItemForm, entry.form)
            own_views = []
            for inputs, targets in views:
                item = layout.with_results(cast(Item, entry.item), inputs[row], targets[row])
                own_views.append(form.rebuild(item))
            items.append(form.join(own_views) if self.train and self.views else own_views[0])
        return UsersBatch(cast(CollateFn, self.collate_fn)(items))

    def _draw(
        self, entries: Sequence[Entry], images: int | Sequence[int], view: int = 0
    ) -> tuple[Augment, Plans]:
        """Draw each image's random ops for a batch, at the epoch and step that its items carry.

        Args:
            entries: The batch's items, each with the batch's position in training.
            images: The number of images, or their indices in the dataset.
            view: Which independent augmentation of the batch to draw.

        Returns:
            This process's copy of the `Augment`, and the plans (each image's ops) that it drew.
        """
        # Take the latest position, since Accelerate pads the last batch with the epoch's first items.
        position = max(cast(Position, entry.position) for entry in entries)
        key = position.steps_per_epoch, position.rank
        if key not in self._augments:
            self._augments[key] = self.clock.augment._for_process(*key)
        augment = self._augments[key]

        step = position.step
        if augment.steps:  # so steps count from the start of training
            if position.steps_before is None:
                raise NoseError(
                    "a stream has no length, so pass steps_per_epoch=N to Augment, to start in a later epoch"
                )
            step += position.steps_before
        view += position.view * _MOST_VIEWS  # so that batches which share a step draw different ops
        return augment, augment.draw(images, epoch=position.epoch, step=step, view=view)

    def _gather_targets(
        self, items: Sequence[Item], images: Images, *, as_dict: bool, soft: bool
    ) -> tuple[Layout, Value]:
        """Collect the targets of a batch's items, and note the form in which to hand the batch over.

        Args:
            items: The dataset's items.
            images: Their images.
            as_dict: Whether the batch will be a dict, for `model(**batch)`.
            soft: Whether labels will become soft labels.

        Returns:
            The batch's layout, and the targets: a dict for each image, if they list objects or go to a
            `collate_fn`; or else a dict with a list under each key, or None if there are none.
        """
        pipeline = self.clock.augment._pipeline
        usual = pipeline.usual_target
        forms = {
            (isinstance(item.targets, Mapping), item.targets is None, len(item.others)) for item in items
        }
        if len(forms) > 1:
            raise NoseError("the data set's items must all have the same form, with targets or without")
        first = items[0]
        bare_key = key_for_bare_target(first.targets, pipeline.rules, pipeline.usual_target)
        rows = [self._as_dict(item, bare_key) for item in items]
        if bare_key == "polygons":
            bare_key = None  # they come back in dicts, beside their `ignore` flags

        targets = Targets.of(rows, images.sizes, pipeline.rules, usual)
        has_no_objects = isinstance(first.targets, Mapping) and not targets.keys(*SPATIAL, Kind.LABEL)
        if has_no_objects and usual in _NO_OBJECTS:
            rows = [row | _NO_OBJECTS[usual] for row in rows]
            targets = Targets.of(rows, images.sizes, pipeline.rules, usual)

        plain_labels = [] if soft else targets.keys(Kind.LABEL)
        one_logit = pipeline.network_input.settings.num_classes == 1 and not pipeline.classes_were_counted
        layout = Layout(bare_key, len(first.others), as_dict, plain_labels, one_logit)
        if self.collate_fn is not None or _lists_objects(targets):
            return layout, rows
        return layout, by_key(rows) or None

    def _as_dict(self, item: Item, bare_key: str | int | None) -> dict[Hashable, Value]:
        """Return all of an item's targets by key, less any that the model does not take.

        A target that came with no key goes under `bare_key`. Any further values of a tuple item go under
        their positions in the tuple.
        """
        others: dict[Hashable, Value] = dict(enumerate(item.others, start=FIRST_OTHER))
        if bare_key:
            return {bare_key: item.targets, **others}
        named = item.targets or {}
        kept = {key: value for key, value in named.items() if self.kept_keys is None or key in self.kept_keys}
        if named and not kept and self.train:
            raise NoseError(
                f'the model takes none of the keys {list(named)}; call its target "label" or "mask"'
            )
        return {**kept, **others}


def finish(batch: Value) -> Value:
    """Mix and normalise a batch that a worker has sent, if it needs that; or raise the worker's error."""
    if isinstance(batch, NoseError):
        raise batch
    if isinstance(batch, PendingBatch):
        return batch.finish()
    if isinstance(batch, UsersBatch):
        return batch.batch
    return tuple(batch) if isinstance(batch, list) else batch  # pinning turns a tuple into a list


def _lists_objects(targets: Targets) -> bool:
    """Return whether images may differ in their number of objects, so that targets cannot be stacked."""
    if targets.keys(*OBJECTS):
        return True
    columns = [targets.columns[key] for key in targets.keys(Kind.POINTS)]
    return any(len(shape_of(points)) != 2 for column in columns for points in column)
