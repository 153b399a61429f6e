"""Serving a labelled set to the training loop: augmented in workers, or on the device that trains."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..base.devices import upload
from ..base.errors import NoseError
from ..base.sample import Sample
from ..data.in_memory import Batch
from ..data.labelled import Labelled
from ..pipeline.apply import RowError, apply_plans
from ..pipeline.augment import Augment
from ..plan import Plans
from .job import Job, Order

_MOST_BYTES_ON_A_DEVICE = 1 << 30


class Feed:
    """`start` makes a batch, perhaps in a worker, and `finish` gives its images on the device."""

    def __init__(self, data: Labelled) -> None:
        self.data = data
        self._resident: Tensor | None = None

    def keep_on(self, device: torch.device) -> bool:
        """Move a small set to an accelerator for the whole run, and say whether it is there."""
        images = self.data.images
        if (
            device.type != "cpu"
            and isinstance(images, np.ndarray)
            and images.nbytes <= _MOST_BYTES_ON_A_DEVICE
        ):
            self._resident = torch.from_numpy(images).to(device)
        return self._resident is not None

    def start(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        """Images of one size stay clean if any drew a batch op, so that its network runs on the device."""
        batch = {"labels": torch.from_numpy(self.data.labels[list(indices)])}
        if self._resident is not None:
            return batch
        images = self.data.load(indices)
        if plans.batched.any() and torch.is_tensor(images):
            return batch | {"clean": images}
        return batch | {"images": self.augmented(images, indices, plans, augment)}

    def finish(self, batch: dict[str, Tensor], order: Order, augment: Augment) -> Tensor:
        """N×3×H×W uint8, on the device."""
        if "images" in batch:
            return batch["images"]
        indices = [sample % len(self.data) for sample in order.samples]
        if self._resident is None:
            images = batch["clean"]
        else:
            images = self._resident[upload(self.data.rows[indices], self._resident.device)].permute(
                0, 3, 1, 2
            )
        plans = augment.draw(order.samples, epoch=order.epoch, step=order.step)
        return self.augmented(images, indices, plans, augment)

    def augmented(self, images: Batch, indices: Sequence[int], plans: Plans, augment: Augment) -> Tensor:
        """An op's error names the image."""
        try:
            return augment.network_input.stack(apply_plans(images, plans, augment.resample))
        except RowError as error:
            raise NoseError(f"{self.data.name(indices[error.row])} ({plans[error.row]}): {error}") from error


class LabelledJob(Job):
    """A job that trains on images with classes. Its `on_device` takes them from `feed.finish`."""

    def __init__(self, train: Labelled) -> None:
        self.train, self.train_size, self.feed = train, len(train), Feed(train)
        self.train_keys = train.keys

    def sample(self, index: int) -> Sample:
        return Sample.of(self.train.image(index))

    def caption(self, index: int) -> str:
        return self.train.classes[self.train.labels[index]]

    def keep_on(self, device: torch.device) -> bool:
        return self.feed.keep_on(device)

    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        return self.feed.start(indices, plans, augment)
