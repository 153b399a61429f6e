"""`LabelledJob`: training on images with classes, augmented in workers or on the device that trains."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..augment import Augment
from ..backends.dispatch import back_end_on
from ..base.devices import Batch, to_memory_format
from ..base.errors import NoseError, RowError
from ..base.sample import Sample
from ..data.labelled import LabelledImages
from ..pipeline.examples import ExampleReader
from ..plan import Plans
from ..plan.findings import Findings
from ..probing import analyse_examples
from ..recipe import LabelledAugmentSettings
from ..targets import TargetRules
from .job import Job, Order

_MOST_BYTES_ON_A_DEVICE = 1 << 30


class LabelledJob(Job):
    """A job on images with classes, which does the augmenting wherever that is quickest.

    `losses` gets a batch of "inputs" and "targets". With `soft_targets`, those are soft, and perhaps mixed;
    without, they are class numbers.
    """

    soft_targets = True

    def __init__(self, train: LabelledImages) -> None:
        """Keep the training set, and record its images' hashes, so that later metrics can leave them out."""
        self.train = train
        self.train_size = len(train)
        self.trained_on = train.samples().record()
        self.classes = train.classes
        self._resident: Tensor | None = None  # all the images, if they are on the device

    def sample(self, index: int) -> Sample:
        """Return the training image with this index, before augmentation."""
        return Sample.of(self.train.image(index))

    def caption(self, index: int) -> str:
        """Return the name of a training image's class, which a preview writes under it."""
        return self.train.classes[self.train.labels[index]]

    def look(self) -> Findings | None:
        """Try ops on a sample of the training images, and return which flips and magnitudes the data allows.

        Only the `auto` schedule needs this. Return None if the recipe does not call for it.
        """
        settings = self.recipe.augment
        if not isinstance(settings, LabelledAugmentSettings) or not settings.looks_at_data:
            return None
        reader = ExampleReader(_AsDataset(self.train), TargetRules(), "label", value_range=None)
        return analyse_examples(reader.examples(self.recipe.train.epochs, settings.size), settings)

    def keep_on(self, device: torch.device) -> bool:
        """Move the training images to a GPU if they are one small array, and return whether they are there.

        That needs the Triton kernel. Without it a batch takes hundreds of small ops, and workers are quicker.
        """
        images = self.train.images
        is_small = isinstance(images, np.ndarray) and images.nbytes <= _MOST_BYTES_ON_A_DEVICE
        if is_small and device.type != "cpu" and back_end_on(device) is not None:
            self._resident = torch.from_numpy(images).to(device)
        return self._resident is not None

    def release_device(self) -> None:
        """Free the training images on the GPU, so that the runs of a comparison do not each keep a copy."""
        self._resident = None

    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        """Load a batch, and augment it unless that is better done on the training device, by `on_device`.

        Args:
            indices: The training images to load.
            plans: The augmentations that were drawn for each image.
            augment: What applies them.

        Returns:
            The "labels", and one of: "images", which are augmented; "clean", which are not yet; or "rows",
            the images' indices in the array that is kept on the device.
        """
        labels = torch.from_numpy(self.train.labels[list(indices)])
        if self._resident is not None:
            return {"labels": labels, "rows": torch.from_numpy(self.train.rows[list(indices)])}
        images = self.train.load(indices)
        # A batch op takes a whole tensor of images and may run a network, so it is left for the device.
        if plans.batch_op_mask.any() and torch.is_tensor(images):
            return {"labels": labels, "clean": images}
        return {"labels": labels, "images": augment_images(images, plans, augment, self.train, indices)}

    def on_device(self, batch: dict[str, Tensor], order: Order, augment: Augment) -> dict[str, Tensor]:
        """Augment the images if that is still to do, then mix them (as Mixup does) and normalise them.

        Only now do they become floats, which are four times as large.

        Args:
            batch: The "labels", and one of: "images", which are augmented; "clean", which are not yet; or
                "rows", the images' indices in the array that is kept on the device.
            order: The batch's sample indices, and its plans: the augmentations drawn for each image.
            augment: What applies the plans.

        Returns:
            The network's "inputs", and the "targets": soft labels, or class numbers without `soft_targets`.
        """
        if "images" in batch:
            images = batch["images"]
        else:
            clean = (
                batch["clean"]
                if self._resident is None
                else self._resident[batch["rows"]].permute(0, 3, 1, 2)
            )
            # Where an epoch repeats a small dataset, the samples' numbers count on past its end.
            indices = [sample % self.train_size for sample in order.samples]
            images = augment_images(clean, order.plans, augment, self.train, indices)
        if self.soft_targets:
            inputs, targets = augment.finish(images, batch["labels"], order.plans)
        else:
            inputs, _ = augment.finish(images, None, order.plans)
            targets = batch["labels"]
        return {"inputs": to_memory_format(inputs), "targets": targets}


class _AsDataset:
    """A training set in the form of torchvision's, which is how users bring theirs to `auto`."""

    def __init__(self, train: LabelledImages) -> None:
        self._train = train
        self.classes = train.classes
        self.targets = train.labels

    def __len__(self) -> int:
        return len(self._train)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        """Return an H×W×3 uint8 image and its class number."""
        return self._train.image(index), int(self.targets[index])


def augment_images(
    images: Batch, plans: Plans, augment: Augment, source: LabelledImages, indices: Sequence[int]
) -> Tensor:
    """Augment a batch, and return it as N×3×H×W uint8. If an op fails on an image, name that image's file.

    Args:
        images: The batch, as one tensor or as a list of images of different sizes.
        plans: The augmentations that were drawn for each image.
        augment: What applies them.
        source: The dataset that the images came from.
        indices: Each image's index in `source`.
    """
    try:
        return augment.apply_batch(images, plans, resize=True)
    except RowError as error:
        raise NoseError(f"{source.name(indices[error.row])}, {error}") from error
