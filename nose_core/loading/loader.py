"""`Loader`: a `DataLoader` that augments in its workers."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, cast

from torch.utils.data import DataLoader, IterableDataset, Subset

from ..base.devices import process_rank
from ..base.errors import NoseError
from ..base.sample import describe
from ..pipeline.augment import Augment
from ..recipe import LabelledAugmentSettings
from ..recipe.pool import shorter_side_for
from .batcher import Batcher
from .clock import Clock
from .indexed import Indexed, OwnBatches, Remaining, Shuffler
from .items import ItemReader, Wrapper
from .streams import Streamed, StreamReader

_WORKERS = ("num_workers", "timeout", "worker_init_fn", "multiprocessing_context")
_OPTIONS = (*_WORKERS, "pin_memory", "generator", "prefetch_factor", "persistent_workers", "in_order")


class Loader(DataLoader[Any]):
    """Load batches of `(inputs, targets)`, which are augmented in the workers.

    Call `set_epoch` before each epoch, as frameworks do. Under DDP each process gets its own share.

    Accelerate and Lightning build new loaders from the attributes of this one, so its dataset, sampler and
    `collate_fn` do all the work. Iterating it adds the sharing among processes, and resuming.

    Args:
        dataset: A dataset or a stream of `(image, targets)`, of dicts, or of images.
        augment: The augmentation. The loader keeps its own copy, as `loader.augment`.
        batch_size: The images in a batch.
        train: If False, batches come in order, only resized and normalised, and with plain labels.
        shuffle: As for `DataLoader`. By default, True for training.
        sampler: As for `DataLoader`.
        batch_sampler: As for `DataLoader`.
        drop_last: As for `DataLoader`.
        distributed: If False, each process gets the whole dataset.
        channels: 1 or 3. By default, 1 if a sample of the images is all grey.
        shrink: If False, large photographs stay whole until they are cropped.
        views: The number of independent views. `inputs` and `targets` are then lists.
        return_mix: Whether to add each image's partner in mixing to the batch.
        soft_labels: If False, labels stay as they are, and nothing is mixed unless `return_mix` asks.
        as_dict: Whether to yield dicts for `model(**batch)`. By default, for items with "pixel_values".
        **options: Other arguments of `DataLoader`, such as `num_workers`, but not `collate_fn`.
    """

    def __init__(
        self,
        dataset: Any,
        augment: Augment,
        batch_size: int = 64,
        *,
        train: bool = True,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[list[int]] | None = None,
        drop_last: bool = False,
        distributed: bool = True,
        channels: int | None = None,
        shrink: bool = True,
        views: int | None = None,
        return_mix: bool = False,
        soft_labels: bool | None = None,
        as_dict: bool | None = None,
        **options: Any,
    ) -> None:
        dataset = dataset.source if isinstance(dataset, Wrapper) else dataset
        _check(dataset, batch_size, channels, views, options.pop("collate_fn", None))
        if train and not isinstance(dataset, IterableDataset):  # a stream may be good for only one reading
            augment = _with_data_analysis(augment, dataset, sampler, options).with_class_count(dataset)
        vars(self)["augment"] = augment  # beneath the property, for Lightning to pass back to us
        self.train, self.distributed, self.channels, self.views = train, distributed, channels, views
        self.return_mix, self.soft_labels, self.as_dict, self.shrink = (
            return_mix,
            soft_labels,
            as_dict,
            shrink,
        )
        self._clock, reader = (
            Clock(augment, distributed),
            ItemReader(channels, _shorter_side(augment) if shrink else 0),
        )
        in_workers = options.get("num_workers", 0) > 0
        options["collate_fn"] = Batcher(
            self._clock, train, views, return_mix, soft_labels, as_dict, in_workers
        )
        self._order: Shuffler | OwnBatches | StreamReader
        if isinstance(dataset, IterableDataset):
            if shuffle or sampler is not None or batch_sampler is not None:
                raise NoseError(
                    "a stream comes in its own order, so takes no shuffle, sampler or batch_sampler"
                )
            self._order = StreamReader(dataset, reader, self._clock, batch_size, drop_last, options)
            self._order.sharers()
            super().__init__(
                Streamed(self._order, in_batches=False), batch_size, drop_last=drop_last, **options
            )
            vars(self.sampler)["set_epoch"] = self._order.set_epoch  # where Lightning looks for it
        elif batch_sampler is None:
            shuffle = train if shuffle is None else shuffle
            self._order = Shuffler(self._clock, len(dataset), batch_size, drop_last, shuffle, sampler)
            indexed = Indexed(dataset, reader, self._order)
            super().__init__(indexed, batch_size, sampler=self._order, drop_last=drop_last, **options)
        else:
            inner = getattr(batch_sampler, "sampler", None)
            if isinstance(inner, Shuffler):  # Lightning's, to predict
                inner.only_its_share = True
            self._order = OwnBatches(self._clock, batch_sampler)
            indexed = Indexed(dataset, reader, self._order)
            super().__init__(indexed, batch_sampler=self._order if train else batch_sampler, **options)
        self._inner: DataLoader[Any] | None = None
        self._position = (0, 0, 0)  # an epoch, a lap, and the batches served of it
        self._resume_at: tuple[int, int, int] | None = None

    @property
    def augment(self) -> Augment:
        """The loader's own copy, which knows the steps in an epoch."""
        given = self._clock.augment
        return given.for_loader(self._steps_per_epoch(), process_rank(given.rank))

    def set_epoch(self, epoch: int) -> None:
        self._order.set_epoch(epoch, may_repeat=False)

    def __len__(self) -> int:
        if (steps := self._steps_per_epoch()) is None:
            raise TypeError(
                "a Loader has no length unless its stream has one, or its Augment a steps_per_epoch"
            )
        return steps

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # Nothing here runs before the first batch is asked for. That matters: on a resume,
        # Lightning makes its iterator before it has set the epoch.
        clock, epoch = self._clock, self._clock.epoch
        if self.train and clock.used and not clock.may_repeat:
            raise NoseError("call loader.set_epoch(epoch) before each epoch: the stage depends on it")
        clock.lap, first = clock.lap + (clock.used and self.train), 0
        if self._resume_at and self._resume_at[0] == epoch:
            _, clock.lap, first = self._resume_at
        self._position, self._resume_at = (epoch, clock.lap, first), None
        for step, batch in enumerate((each for each in self._batches_from(first) if each is not None), first):
            self._position, clock.used = (epoch, clock.lap, step + 1), step > 0  # one look is no epoch
            yield tuple(batch) if isinstance(batch, list) else batch
            if step == first and clock.may_repeat and clock.epoch != epoch:
                # Of a stream with no length, Lightning has even read a batch by then. The rest can be right.
                self._resume_at = (clock.epoch, 0, 1)
                yield from self
                return
        clock.used = True
        if self._steps_per_epoch() is None:  # so that a resume does not read it all, only to skip it
            self._position = (epoch + 1, 0, 0)

    def state_dict(self) -> dict[str, int]:
        state = dict(zip(("epoch", "lap", "step"), self._position, strict=True))
        return state | (
            {"steps_seen": self._order.steps_seen} if isinstance(self._order, StreamReader) else {}
        )

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The next pass, if it is over the epoch that was saved, starts where that one stopped."""
        self._position = self._resume_at = (state["epoch"], state.get("lap", 0), state["step"])
        if isinstance(self._order, StreamReader):
            self._order.steps_seen = state["steps_seen"]
        self.set_epoch(state["epoch"])

    def _steps_per_epoch(self) -> int | None:
        if isinstance(self._order, StreamReader):
            return self._order.steps_per_epoch(self._order.sharers())
        return len(self._order.bounds()) - 1 if isinstance(self._order, Shuffler) else len(self._order)

    def _batches_from(self, step: int) -> DataLoader[Any]:
        """The same loader each time, so that its workers can persist."""
        options: dict[str, Any] = {name: getattr(self, name) for name in _OPTIONS if hasattr(self, name)}
        options["collate_fn"] = replace(cast(Batcher, self.collate_fn), in_workers=self.num_workers > 0)
        if isinstance(self._order, StreamReader):
            self._order.sharers()
            self._order.tell_workers(step)
            if self._inner is None:
                self._inner = DataLoader(Streamed(self._order, in_batches=True), None, **options)
        else:
            if self._inner is None:
                self._inner = DataLoader(self.dataset, batch_sampler=Remaining(self._order), **options)
            cast(Remaining, self._inner.batch_sampler).first = step
        return self._inner


def _with_data_analysis(augment: Augment, dataset: Any, sampler: Any, options: Mapping[str, Any]) -> Augment:
    """Only the items that a sampler lists, since the others may be the validation set."""
    indices = getattr(sampler, "indices", sampler if isinstance(sampler, Sequence) else None)
    workers = {key: options[key] for key in _WORKERS if key in options}
    try:
        return augment.with_data_analysis(dataset if indices is None else Subset(dataset, indices), **workers)
    except Exception as error:  # if training ever reads that item, it raises the same
        warnings.warn(f"cannot look at the data, so only what is safe on any is drawn: {error}", stacklevel=3)
        return augment


def _shorter_side(augment: Augment) -> int:
    settings = augment.recipe.augment
    if not (isinstance(settings, LabelledAugmentSettings) and settings.size and settings.targets == "label"):
        return 0
    return shorter_side_for(max(settings.size), settings)


def _check(dataset: Any, batch_size: int, channels: int | None, views: int | None, collate_fn: Any) -> None:
    if isinstance(dataset, DataLoader) or not isinstance(dataset, Sized | IterableDataset):
        raise NoseError(f"pass a data set that has a length, or an IterableDataset, not {describe(dataset)}")
    if not isinstance(dataset, IterableDataset) and not len(dataset):
        raise NoseError("the data set is empty")
    if batch_size < 1 or channels not in (None, 1, 3) or (views is not None and views < 1):
        raise NoseError("batch_size and views must be at least 1, and channels 1 or 3")
    if not isinstance(collate_fn, Batcher | None):
        raise NoseError("a Loader makes its own batches, so takes no collate_fn")
