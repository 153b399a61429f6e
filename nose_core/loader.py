"""`Loader`: a `DataLoader` that augments in its workers."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from typing import Any, NamedTuple, Unpack, cast

from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset
from typing_extensions import TypeVar

from .augment import Augment
from .base.devices import process_rank
from .base.errors import NoseError
from .base.sample import describe
from .data.data_sets import AnyData, Data
from .loading.batcher import Batcher, finish
from .loading.clock import Clock
from .loading.indexed import BatchSource, EpochSampler, GivenBatches, Indexed, RemainingBatches
from .loading.items import ItemReader, Wrapper
from .loading.sharding import Sharding, find_sharding
from .loading.streams import Streamed, StreamReader
from .recipe import LabelledAugmentSettings
from .recipe.pool import shorter_side_for
from .types import CollateFn, LoaderOptions, WorkerOptions

BatchT = TypeVar("BatchT", default=tuple[Tensor, Any])


class _Progress(NamedTuple):
    """How far a loader has come."""

    epoch: int = 0
    repeat: int = 0  # earlier passes over the data in this epoch
    step: int = 0  # batches served in this pass


class Loader(DataLoader[BatchT]):
    """Load batches of `(inputs, targets)`, which are augmented in the workers.

    Call `set_epoch` before each epoch, as frameworks do. Under DDP each process gets its own share.

    Accelerate and Lightning build new loaders from the attributes of this one, so its attributes
    `dataset`, `sampler` and `collate_fn` do all the work. Iterating it adds the sharing among processes, and
    resuming.

    Args:
        dataset: A dataset or a stream of `(image, targets)`, of dicts, of `Sample`s, or of images.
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
        sharded: Whether a stream splits itself among workers. By default, found from its first items.
        collate_fn: As for `DataLoader`. It gets a list of augmented, mixed and normalised items, each in the
            structure that the dataset gave it, and returns the batch.
        **options: Other arguments of `DataLoader`, such as `num_workers`.

    A type checker takes a batch for `(inputs, targets)`, or for what `collate_fn` returns. For other batches,
    say what they are, as in `loader: Loader[dict[str, Tensor]] = Loader(dataset, augment, as_dict=True)`.

    Examples:
        >>> dataset = [(torch.zeros(3, 40, 50, dtype=torch.uint8), n % 2) for n in range(20)]
        >>> loader = Loader(dataset, Augment("classification", epochs=9, num_classes=2, size=32), 10)
        >>> loader.set_epoch(0)
        >>> [tuple(inputs.shape) for inputs, targets in loader]
        [(10, 3, 32, 32), (10, 3, 32, 32)]
    """

    def __init__(
        self,
        dataset: Data | BatchSource,
        augment: Augment,
        batch_size: int = 64,
        *,
        train: bool = True,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        drop_last: bool = False,
        distributed: bool = True,
        channels: int | None = None,
        shrink: bool = True,
        views: int | None = None,
        return_mix: bool = False,
        soft_labels: bool | None = None,
        as_dict: bool | None = None,
        sharded: bool | None = None,
        collate_fn: Callable[[list[Any]], BatchT] | None = None,
        **options: Unpack[LoaderOptions],
    ) -> None:
        # Lightning builds a loader anew from another's attributes, so these two may be our own wrappers.
        source: AnyData = dataset.source if isinstance(dataset, Wrapper) else dataset
        users_collate_fn = collate_fn.collate_fn if isinstance(collate_fn, Batcher) else collate_fn
        passed_on: dict[str, Any] = dict(options)
        _check_arguments(source, batch_size, channels, views)
        if users_collate_fn is not None:
            _check_collate_fn(users_collate_fn, source, as_dict=as_dict, return_mix=return_mix)
        self.train = train
        self.distributed = distributed
        self.channels = channels
        self.shrink = shrink
        self.views = views
        self.return_mix = return_mix
        self.soft_labels = soft_labels
        self.as_dict = as_dict
        self.sharded = sharded

        workers = cast(
            WorkerOptions, {key: passed_on[key] for key in WorkerOptions.__annotations__ if key in options}
        )
        batch_source = source if isinstance(source, BatchSource) else None
        is_stream = isinstance(source, IterableDataset)
        if train and not is_stream and batch_source is None:  # a stream may be good for only one reading
            augment = _analyse(augment, source, sampler, workers)._with_class_count(source)
        vars(self)["augment"] = augment  # Lightning looks in `__dict__`, which the property hides
        self._clock = Clock(augment, distributed)  # the epoch, shared with the sampler and the dataset
        self._batcher = Batcher(
            source=batch_source,
            clock=self._clock,
            train=train,
            views=views,
            return_mix=return_mix,
            soft_labels=soft_labels,
            as_dict=as_dict,
            collate_fn=users_collate_fn,
        )
        self._progress = _Progress()
        self._resume_at: _Progress | None = None
        self._inner: DataLoader[object] | None = None
        self._order: EpochSampler | GivenBatches | StreamReader
        reader = ItemReader(
            channels, _shorter_side(augment) if shrink else 0, notes_forms=users_collate_fn is not None
        )

        # Choose what orders the items: a stream's reader, our own sampler, or the user's batch sampler.
        if is_stream:
            if shuffle or sampler is not None or batch_sampler is not None:
                raise NoseError(
                    "a stream comes in its own order, so takes no shuffle, sampler or batch_sampler"
                )
            sharding = find_sharding(source, workers, sharded=sharded)
            if sharding is Sharding.NONE:
                workers["num_workers"] = passed_on["num_workers"] = 1
            self._order = StreamReader(
                source,
                reader,
                self._clock,
                batch_size=batch_size,
                drop_last=drop_last,
                sharding=sharding,
                workers=workers,
            )
            self._order.compare_with_other_processes()
            passed_on.update(
                dataset=Streamed(self._order, in_batches=False), batch_size=batch_size, drop_last=drop_last
            )
        elif batch_sampler is None:
            shuffle = train if shuffle is None else shuffle
            self._order = EpochSampler(self._clock, len(source), batch_size, drop_last, shuffle, sampler)
            passed_on.update(
                dataset=Indexed(source, reader, self._order),
                sampler=self._order,
                batch_size=batch_size,
                drop_last=drop_last,
            )
        else:
            inner = getattr(batch_sampler, "sampler", None)
            if isinstance(inner, EpochSampler):  # Lightning has wrapped our sampler, to predict
                inner.only_its_share = True
            self._order = GivenBatches(self._clock, batch_sampler)
            passed_on.update(
                dataset=Indexed(source, reader, self._order),
                batch_sampler=self._order if train else batch_sampler,
            )
        super().__init__(collate_fn=self._batcher, **passed_on)
        if train:
            # If training is counted in steps, only the loader knows how many epochs they make.
            self.augment._say_if_short()

    @property
    def augment(self) -> Augment:
        """The loader's own copy of the augmentation, which knows the data and the steps in an epoch."""
        given = self._clock.augment
        return given._for_process(self._order.steps_per_epoch(), process_rank(given.rank))

    @property
    def sampler(self) -> Any:
        """The sampler, on which frameworks call `set_epoch`. A stream has none, so its reader stands in."""
        return self._order if isinstance(self._order, StreamReader) else self._sampler

    @sampler.setter
    def sampler(self, sampler: object) -> None:
        """Keep the sampler that `DataLoader.__init__` assigns."""
        self._sampler = sampler

    def set_epoch(self, epoch: int) -> None:
        """Start an epoch, which chooses the stage and the order.

        Args:
            epoch: The epoch, from 0.
        """
        self._order.set_epoch(epoch, may_repeat=False)

    def state_dict(self) -> dict[str, int]:
        """Return how far the present epoch has come, for `load_state_dict`.

        Returns:
            The "epoch"; "lap", the earlier passes over the data in that epoch; "step", the batches served in
            this pass; and for a stream "steps_seen", the batches in its longest pass so far.
        """
        state = {"epoch": self._progress.epoch, "lap": self._progress.repeat, "step": self._progress.step}
        if isinstance(self._order, StreamReader):
            state["steps_seen"] = self._order.steps_seen
        return state

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass start where a saved one stopped, if it is over the same epoch.

        Args:
            state: What `state_dict` returned.
        """
        self._progress = _Progress(state["epoch"], state.get("lap", 0), state["step"])
        self._resume_at = self._progress
        if isinstance(self._order, StreamReader):
            self._order.steps_seen = state["steps_seen"]
        self.set_epoch(state["epoch"])

    def __len__(self) -> int:
        steps = self._order.steps_per_epoch()
        if steps is None:
            raise TypeError(
                "a Loader has no length unless its stream has one, or its Augment a steps_per_epoch"
            )
        return steps

    def __iter__(self) -> Iterator[BatchT]:  # type: ignore[override]
        """Yield one pass of this process's batches, from a saved step if resuming.

        The workers augment each batch. It is mixed and normalised in this process, unless a `collate_fn`
        needs that done in the workers.
        """
        # Nothing here runs before the first batch is asked for. That matters: on a resume,
        # Lightning makes its iterator before it has set the epoch.
        clock = self._clock
        epoch = clock.epoch
        first_step = self._start_pass()
        begun = (batch for batch in self._inner_loader(first_step) if batch is not None)
        with closing(begun):  # which stops the workers, even while a traceback holds this frame
            for step, batch in enumerate(begun, start=first_step):
                self._progress = _Progress(epoch, clock.repeat, step + 1)
                clock.used = step > 0  # peeking at the first batch does not consume the epoch
                yield finish(batch)
                if step == first_step and clock.may_repeat and clock.epoch != epoch:
                    # Lightning read a stream's first batch before it set the epoch. Restart in the
                    # right epoch, from the second batch.
                    self._resume_at = _Progress(clock.epoch, step=1)
                    yield from self
                    return
        clock.used = True
        if self._order.steps_per_epoch() is None:  # so that a resume does not read it all, only to skip it
            self._progress = _Progress(epoch + 1)

    def _keep_only(self, keys: Collection[str]) -> None:
        """Keep only the targets with these keys in later batches."""
        self._batcher.kept_keys = keys

    def _start_pass(self) -> int:
        """Begin a pass over the data, or resume a saved one, and return the step at which it starts.

        A second training pass with no `set_epoch` between is refused, unless a framework sets the epochs.
        """
        clock = self._clock
        if self.train and clock.used:
            if not clock.may_repeat:
                raise NoseError("call loader.set_epoch(epoch) before each epoch: the stage depends on it")
            clock.repeat += 1
        first_step = 0
        if self._resume_at and self._resume_at.epoch == clock.epoch:
            clock.repeat = self._resume_at.repeat
            first_step = self._resume_at.step
        self._resume_at = None
        self._progress = _Progress(clock.epoch, clock.repeat, first_step)
        return first_step

    def _inner_loader(self, first_step: int) -> DataLoader[object]:
        """Return the plain `DataLoader` that reads and augments this process's batches from `first_step` on.

        Its batches are yet to go through `finish`. It is made only once, so that workers can persist.
        """
        if not isinstance(self.collate_fn, Batcher):
            raise NoseError(
                "loader.collate_fn does the augmenting; pass yours as Loader(..., collate_fn=...)"
            )
        options = {name: getattr(self, name) for name in LoaderOptions.__annotations__ if hasattr(self, name)}
        options["collate_fn"] = self._batcher.begin_and_send if self.num_workers else self._batcher.begin
        if isinstance(self._order, StreamReader):
            self._order.compare_with_other_processes()
            self._order.tell_workers(first_step)
            if self._inner is None:
                self._inner = DataLoader(Streamed(self._order, in_batches=True), batch_size=None, **options)
        else:
            if self._inner is None:
                batches = cast(Iterable[list[int]], RemainingBatches(self._order))
                self._inner = DataLoader(self.dataset, batch_sampler=batches, **options)
            cast(RemainingBatches, self._inner.batch_sampler).first_step = first_step
        return self._inner


def _analyse(augment: Augment, dataset: AnyData, sampler: object, workers: WorkerOptions) -> Augment:
    """Return an `Augment` that has found which ops are safe on the dataset; or warn, and return `augment`.

    If the sampler lists its indices, only those items are read, as the rest may be for validation.
    """
    indices = sampler if isinstance(sampler, Sequence) else getattr(sampler, "indices", None)
    data = dataset if indices is None else Subset(dataset, indices)
    try:
        return augment._with_data_analysis(data, **workers)
    except Exception as error:  # if training ever reads that item, it raises the same
        warnings.warn(f"cannot look at the data, so only what is safe on any is drawn: {error}", stacklevel=3)
        return augment


def _shorter_side(augment: Augment) -> int:
    """Return the shorter side, in pixels, down to which photographs may be shrunk as they are read.

    It is 0, for no shrinking, unless the recipe has an input size and its targets are whole-image labels.
    """
    settings = augment.recipe.augment
    if not isinstance(settings, LabelledAugmentSettings) or not settings.size or settings.targets != "label":
        return 0
    return shorter_side_for(max(settings.size), settings)


def _check_arguments(dataset: object, batch_size: int, channels: int | None, views: int | None) -> None:
    """Refuse arguments that a `Loader` cannot use."""
    if isinstance(dataset, DataLoader) or not isinstance(dataset, Sized | IterableDataset):
        raise NoseError(f"pass a data set that has a length, or an IterableDataset, not {describe(dataset)}")
    if not isinstance(dataset, IterableDataset) and not len(dataset):
        raise NoseError("the data set is empty")
    if batch_size < 1 or channels not in (None, 1, 3) or (views is not None and views < 1):
        raise NoseError("batch_size and views must be at least 1, and channels 1 or 3")


def _check_collate_fn(
    collate_fn: CollateFn, dataset: object, *, as_dict: bool | None, return_mix: bool
) -> None:
    """Refuse a user's `collate_fn` if it is no function, or if other arguments also say what a batch is."""
    if not callable(collate_fn):
        raise NoseError(f"collate_fn must be a function of a list of items, not {describe(collate_fn)}")
    if isinstance(dataset, BatchSource):
        raise NoseError("this data set loads whole batches, so has no items for a collate_fn; leave it out")
    if as_dict is not None:
        raise NoseError("a collate_fn decides the form of a batch, so leave out as_dict")
    if return_mix:
        raise NoseError(
            "a collate_fn gets items as the data set has them, with no place for partners; "
            "leave out return_mix, and take the mixing from the soft labels"
        )
