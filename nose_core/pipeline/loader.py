"""A data loader that augments in its workers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from ..base.devices import process_rank
from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..base.sample import describe
from ..data.in_memory import as_array, as_grey, as_rgb
from .apply import RowError
from .augment import Augment

_LOOKED_AT = 64


class Loader:
    """Batches of `(inputs, targets)` from any map-style data set of `(image, label)`.

    Call `set_epoch` before each epoch; Lightning does so itself. Under DDP each process gets its own share.
    With `train=False`, for a validation set, they come in order, resized and normalised but not augmented,
    with plain labels. Other keywords, such as `num_workers`, go to PyTorch's `DataLoader`.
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
        drop_last: bool = False,
        channels: int | None = None,
        **options: Any,
    ) -> None:
        if isinstance(dataset, IterableDataset | DataLoader) or not isinstance(dataset, Sized):
            raise NoseError(f"pass a data set that has a length and takes indices, not {describe(dataset)}")
        if not len(dataset):
            raise NoseError("the data set is empty")
        if batch_size < 1 or channels not in (None, 1, 3):
            raise NoseError("batch_size must be at least 1, and channels 1 or 3")
        if "collate_fn" in options or "batch_sampler" in options:
            raise NoseError("a Loader makes its own batches, so takes no collate_fn or batch_sampler")
        self.dataset, self._given, self.batch_size, self.train = dataset, augment, batch_size, train
        shuffle = train if shuffle is None else shuffle
        self.batch_sampler = None  # Lightning looks at both of these, and calls the sampler's `set_epoch`
        self.sampler = _BatchSampler(len(dataset), batch_size, shuffle, sampler, drop_last, augment.seed)
        self._channels, self._options = channels, options
        self._loader: DataLoader[Any] | None = None
        self._position = self._resume_at = (0, 0)  # an epoch, and the batches served of it

    @property
    def augment(self) -> Augment:
        """The loader's own copy, which knows the steps in an epoch."""
        return self._given.for_loader(len(self), process_rank(self._given.rank))

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.sampler.bounds()) - 1

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        # Nothing here runs before the first batch is asked for. That matters: on a resume,
        # Lightning makes its iterator before it has set the epoch.
        sampler, epoch = self.sampler, self.sampler.epoch
        if self.train and sampler.used:
            raise NoseError("call loader.set_epoch(epoch) before each epoch: the stage depends on it")
        sampler.first_step = self._resume_at[1] if self._resume_at[0] == epoch else 0
        self._position, self._resume_at = (epoch, sampler.first_step), (0, 0)
        self._loader = self._loader if self._loader is not None else self._start()
        for step, batch in enumerate(self._loader, start=sampler.first_step):
            if isinstance(batch, NoseError):
                raise batch
            self._position, sampler.used = (epoch, step + 1), step > 0  # a look at one batch is no epoch
            yield tuple(batch)
        sampler.used = True

    def state_dict(self) -> dict[str, int]:
        return dict(zip(("epoch", "step"), self._position, strict=True))

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The next pass, if it is over the epoch that was saved, starts where that one stopped."""
        self._position = self._resume_at = (state["epoch"], state["step"])
        self.set_epoch(state["epoch"])

    def _start(self) -> DataLoader[Any]:
        """Settle all that workers cannot know for themselves, as late as DDP may be set up."""
        start = partial(_start_worker, self._options.get("worker_init_fn"))
        options: dict[str, Any] = self._options | {"worker_init_fn": start}
        channels = self._channels or self._usual_channels(options)
        asked, in_workers = self._channels is not None, options.get("num_workers", 0) > 0
        batches = _Batches(self.dataset, self.augment, self.train, channels, asked, in_workers)
        return DataLoader(batches, batch_size=None, sampler=self.sampler, **options)

    def _usual_channels(self, options: dict[str, Any]) -> int:
        """In a worker if there are any: a data set that opens a file on first use must not do so here,
        or the workers would all share one position in it."""
        alone: Any = {key: options.get(key) for key in ("worker_init_fn", "multiprocessing_context")}
        workers = min(1, options.get("num_workers", 0))
        [channels] = DataLoader(_Channels(self.dataset), batch_size=None, num_workers=workers, **alone)
        if isinstance(channels, NoseError):
            raise channels
        return channels


@dataclass(eq=False)
class _BatchSampler:
    """Lives in the main process, and sends workers the epoch and the step along with each batch's indices."""

    count: int
    batch_size: int
    shuffle: bool
    own: Any  # the user's sampler, if any
    drop_last: bool
    seed: int
    epoch: int = 0
    first_step: int = 0
    used: bool = False

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.used = epoch, False
        if hasattr(self.own, "set_epoch"):
            self.own.set_epoch(epoch)

    def bounds(self) -> list[int]:
        """Where each step's samples start, over all processes, and where the last ones end."""
        count, processes = self.count if self.own is None else len(self.own), self._processes()
        if count < processes:
            raise NoseError(f"{count} sample(s) are too few to share among {processes} processes")
        bounds = list(range(0, count + 1, self.batch_size * processes))
        left = count - bounds[-1]
        if self.drop_last or not left:
            return bounds
        # A process without a batch would hang the others, and one with a lone image would break batch norm.
        if left < min(2, self.batch_size) * processes and len(bounds) > 1:
            bounds.pop()
        return [*bounds, count]

    def __iter__(self) -> Iterator[tuple[int, int, list[int]]]:
        if self.own is not None:
            order = np.fromiter(self.own, np.int64)
        elif self.shuffle:
            order = permutation(self.count, self.seed, Stream.ORDER, self.epoch)
        else:
            order = np.arange(self.count)
        processes = self._processes()
        rank = dist.get_rank() if processes > 1 else 0
        for step, (start, end) in enumerate(pairwise(self.bounds())):
            if step >= self.first_step:
                yield self.epoch, step, order[start:end][rank::processes].tolist()

    def _processes(self) -> int:
        """A user's own sampler does its own sharing."""
        return dist.get_world_size() if dist.is_initialized() and self.own is None else 1


@dataclass(eq=False)
class _Batches(Dataset[Any]):
    dataset: Any
    augment: Augment
    train: bool
    channels: int
    channels_were_asked_for: bool
    in_workers: bool

    def __getitem__(self, key: tuple[int, int, list[int]]) -> Any:
        (epoch, step, indices), augment = key, self.augment
        try:
            images, labels = zip(*map(self._item, indices), strict=True)
            if not self.train:
                return augment.prepare(images), _plain(labels)
            steps_before = epoch * (augment.steps_per_epoch or 0) if augment.steps else 0
            plans = augment.draw(len(images), epoch=epoch, step=steps_before + step)
            applied = augment.apply_batch(images, plans, resize=True)
            if not self.in_workers:
                return augment.finish(applied, labels, plans)
            # Wrong labels must fail here, since an error on arrival would kill the thread that pins memory.
            targets = augment.network_input.targets(labels, len(labels), applied.device)
            return _OnArrival(augment.network_input.finish, (applied, targets, plans.mix))
        except RowError as error:
            return NoseError(f"item {indices[error.row]} of the data set, {error}")
        except NoseError as error:
            return error  # raised here, it would reach the user wrapped in a worker's traceback

    def _item(self, index: int) -> tuple[np.ndarray, Any]:
        image, label = _read(self.dataset, index)
        if image.shape[2] > self.channels and not self.channels_were_asked_for:
            raise NoseError(
                f"item {index} is in colour, but most are grey; pass channels=1 or 3 to the Loader"
            )
        return (as_grey if self.channels == 1 else as_rgb)(image), label


class _OnArrival:
    """Is unpickled as the result of a call, in the thread that pins memory if there is one.

    A batch thus leaves its worker as bytes. As floats, carrying it would take longer than augmenting it.
    """

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


class _Channels(Dataset[Any]):
    """Its one item is 3 if any of a sample of the images is in colour, and otherwise 1."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return 1

    def __getitem__(self, _: int) -> int | NoseError:
        sample = permutation(len(self.dataset), Stream.SUBSET)[:_LOOKED_AT].tolist()
        try:
            return 3 if any(_read(self.dataset, index)[0].shape[2] == 3 for index in sample) else 1
        except NoseError as error:
            return error


def _start_worker(users_own: Any, number: int) -> None:
    cv2.setNumThreads(0)
    if users_own:
        users_own(number)


def _plain(labels: Sequence[Any]) -> Any:
    plain = torch.utils.data.default_collate(list(labels))
    if not torch.is_tensor(plain) or plain.is_floating_point():
        return plain
    return plain.long().squeeze(1) if plain.ndim == 2 else plain.long()  # N×1 would broadcast


def _read(dataset: Any, index: int) -> tuple[np.ndarray, Any]:
    match dataset[index]:
        case [image, label] | {"image": image, "label": label} | {"img": image, "label": label}:
            try:
                return as_array(image), label
            except NoseError as error:
                raise NoseError(f"item {index} of the data set: {error}") from None
        case item:
            held = f" of {len(item)}" if isinstance(item, tuple | list) else ""
            held = f" of {list(item)}" if isinstance(item, Mapping) else held
            raise NoseError(
                f"item {index} of the data set must be (image, label), or a dict of those keys, "
                f"not {describe(item)}{held}"
            )
