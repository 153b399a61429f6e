"""`AugmentedTrainer`: Hugging Face's `Trainer`, with staged augmentation and a loss that knows of mixing."""

import inspect
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader

from ..augment import Augment
from ..base.errors import NoseError, require_extra
from ..data.data_sets import AnyData
from ..loader import Loader
from ..targets.kinds import SPATIAL_NAMES
from ..types import CollateFn, LoaderOptions, TargetDict

with require_extra("huggingface"):
    from transformers import Trainer


class AugmentedTrainer(Trainer):
    """A `Trainer` that augments in stages. It takes datasets of plain images, with no image processor.

    Args:
        model: As for `Trainer`.
        args: As for `Trainer`.
        data_collator: A `Loader`'s `collate_fn`, if the model needs one. Labels of whole images are then
            left as they are, and their images are not mixed.
        *arguments: As for `Trainer`.
        augment: The augmentation. The `TrainingArguments` set its length.
        **keywords: As for `Trainer`.
    """

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: CollateFn | None = None,
        *arguments: Any,
        augment: Augment,
        **keywords: Any,
    ) -> None:
        super().__init__(model, args, data_collator, *arguments, **keywords)
        self.augment = augment
        self._users_collator = data_collator  # `Trainer` puts a default of its own in the place of None
        self.model_accepts_loss_kwargs = False  # our loss is a mean over the batch

    def get_train_dataloader(self) -> DataLoader[TargetDict]:
        """Return a loader that augments the training set."""
        if self.train_dataset is None:
            raise NoseError("training needs a train_dataset")
        steps = self.args.max_steps * self.args.gradient_accumulation_steps
        if steps > 0:
            augment = self.augment.with_length(steps=steps)
        else:
            augment = self.augment.with_length(epochs=math.ceil(self.args.num_train_epochs))
        return self._make_loader(self.train_dataset, augment, self._train_batch_size, train=True)

    def get_eval_dataloader(self, eval_dataset: AnyData = None) -> DataLoader[TargetDict]:
        """Return a loader that only resizes and normalises an evaluation set.

        `eval_dataset` is a dataset, the name of one of the trainer's own, or None for its only one.
        """
        own: AnyData = self.eval_dataset
        if isinstance(eval_dataset, str):
            return self.get_test_dataloader(own[eval_dataset])
        return self.get_test_dataloader(own if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: AnyData) -> DataLoader[TargetDict]:
        """Return a loader that only resizes and normalises."""
        return self._make_loader(test_dataset, self.augment, self.args.eval_batch_size, train=False)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: TargetDict,
        return_outputs: bool = False,  # noqa: FBT001, FBT002 (as in `Trainer`)
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        """Compute the loss as `Trainer` does, but with the labels mixed as the images were.

        In `inputs`, "mix_partner" has the rows that each image was mixed with, as by Mixup, and "mix_weight"
        has their shares. With `return_outputs`, the result is the loss and the model's outputs.
        """
        inputs = dict(inputs)
        partners = inputs.pop("mix_partner", None)
        weights = inputs.pop("mix_weight", None)
        classes = getattr(getattr(self.model, "config", None), "num_labels", 0)
        if classes == 1 and "labels" in inputs and inputs["labels"].ndim == 1:
            inputs["labels"] = inputs["labels"].float()

        labels = inputs.get("labels")
        if partners is not None and torch.is_tensor(labels) and labels.ndim <= 2:  # masks are mixed already
            are_classes = labels.ndim == 1 and not labels.is_floating_point()
            if are_classes and not self.compute_loss_func:
                # The model would mistake soft targets for a multi-label problem, so the loss is taken here.
                del inputs["labels"]
                outputs = model(**inputs)
                logits = outputs["logits"] if isinstance(outputs, dict) else outputs[0]
                soft = _mix_labels(F.one_hot(labels, logits.shape[1]), partners, weights)
                loss = F.cross_entropy(logits, soft, label_smoothing=self.args.label_smoothing_factor)
                return (loss, outputs) if return_outputs else loss
            rows = F.one_hot(labels, classes) if are_classes else labels
            inputs["labels"] = _mix_labels(rows, partners, weights)
        return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)

    def _make_loader(
        self, dataset: AnyData, augment: Augment, batch_size: int, *, train: bool
    ) -> DataLoader[TargetDict]:
        """Make a `Loader` of dict batches by the `TrainingArguments`, and prepare it with Accelerate."""
        args = self.args
        options: LoaderOptions = {
            "num_workers": args.dataloader_num_workers,
            "pin_memory": args.dataloader_pin_memory,
            "prefetch_factor": args.dataloader_prefetch_factor,
            "persistent_workers": train and args.dataloader_persistent_workers,
        }
        drop_last = train and args.dataloader_drop_last
        has_collator = self._users_collator is not None
        loader: Loader[TargetDict] = Loader(
            dataset,
            augment,
            batch_size,
            train=train,
            as_dict=None if has_collator else True,
            return_mix=train and not has_collator,
            soft_labels=False,  # the model would mistake them for a multi-label problem
            collate_fn=self._users_collator,
            drop_last=drop_last,
            **options,
        )
        if args.remove_unused_columns and self.model is not None:
            parameters = inspect.signature(self.model.forward).parameters
            loader._keep_only({"label", "labels", *SPATIAL_NAMES, *parameters})
        return self.accelerator.prepare(loader)


def _mix_labels(labels: Tensor, partners: Tensor, weights: Tensor) -> Tensor:
    """Blend each image's labels with those of the images that it was mixed with, as Mixup does.

    `partners` has those images' rows in the batch, as N or N×K, and `weights` has their shares.
    """
    count = len(labels)
    own = labels.float().reshape(count, 1, -1)
    theirs = own[partners.view(count, -1), 0]
    changes = (theirs - own) * weights.view(count, -1, 1)
    return labels + changes.sum(dim=1).view_as(labels)
