"""`LabelledJob`: training on images with classes, augmented in workers or on the device that trains."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..base.devices import Batch, laid_out
from ..base.errors import NoseError, RowError
from ..base.files import read_ahead
from ..base.rng import Stream, permutation
from ..base.sample import Sample
from ..data.labelled import Labelled
from ..pipeline.augment import Augment
from ..plan import Plans
from ..plan.findings import Findings
from ..probing import Examples, balanced_sample, look_at, reading_budget, thumbnail
from ..recipe import LabelledAugmentSettings
from .job import Job, Order

_MOST_BYTES_ON_A_DEVICE = 1 << 30


class LabelledJob(Job):
    """`losses` gets "inputs", and as "targets" either soft ones, perhaps mixed, or class numbers."""

    soft_targets = True

    def __init__(self, train: Labelled) -> None:
        self.train = train
        self.train_size = len(train)
        self.trained_on = train.samples().record()
        self.classes = train.classes
        self._resident: Tensor | None = None  # all the images, if they are on the device

    def sample(self, index: int) -> Sample:
        return Sample.of(self.train.image(index))

    def caption(self, index: int) -> str:
        return self.train.classes[self.train.labels[index]]

    def look(self) -> Findings | None:
        train, settings = self.train, self.recipe.augment
        if not isinstance(settings, LabelledAugmentSettings) or not settings.looks_at_data:
            return None
        pixels = np.median(
            [train.image(index).size / 3 for index in permutation(len(train), Stream.PROBE)[:5]]
        )
        chosen = balanced_sample(train.labels, reading_budget(pixels, len(train), self.recipe.train.epochs))
        images = np.array([*read_ahead(lambda index: thumbnail(train.image(index)), chosen.tolist())])
        square = len(set(settings.size or ())) == 1
        return look_at(Examples(images, train.labels[chosen], train.classes, len(train), square), settings)

    def keep_on(self, device: torch.device) -> bool:
        images = self.train.images
        if (
            device.type != "cpu"
            and isinstance(images, np.ndarray)
            and images.nbytes <= _MOST_BYTES_ON_A_DEVICE
        ):
            self._resident = torch.from_numpy(images).to(device)
        return self._resident is not None

    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        """Images of one size stay clean if any drew a batch op, so that its network runs on the device."""
        batch = {"labels": torch.from_numpy(self.train.labels[list(indices)])}
        if self._resident is not None:
            return batch | {"rows": torch.from_numpy(self.train.rows[list(indices)])}
        images = self.train.load(indices)
        if plans.batch_ops.any() and torch.is_tensor(images):
            return batch | {"clean": images}
        return batch | {"images": augmented(images, plans, augment, self.train, indices)}

    def on_device(self, batch: dict[str, Tensor], order: Order, augment: Augment) -> dict[str, Tensor]:
        """Only now do the images become floats, which are four times as much to carry."""
        if (images := batch.get("images")) is None:
            clean = (
                batch["clean"]
                if self._resident is None
                else self._resident[batch["rows"]].permute(0, 3, 1, 2)
            )
            indices = [sample % self.train_size for sample in order.samples]
            images = augmented(clean, order.plans, augment, self.train, indices)
        inputs, soft = augment.finish(images, batch["labels"] if self.soft_targets else None, order.plans)
        return {"inputs": laid_out(inputs), "targets": soft if self.soft_targets else batch["labels"]}


def augmented(
    images: Batch, plans: Plans, augment: Augment, source: Labelled, indices: Sequence[int]
) -> Tensor:
    """`Augment.apply_batch`, with the file's name in an op's error."""
    try:
        return augment.apply_batch(images, plans, resize=True)
    except RowError as error:
        raise NoseError(f"{source.name(indices[error.row])}, {error}") from error
