"""`AugmentedTrainer`: Hugging Face's `Trainer`, with staged augmentation and a loss that knows of mixing."""

import inspect
import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ..base.errors import NoseError, needing
from ..pipeline.augment import Augment
from ..pipeline.targets.kinds import SPATIAL_NAMES
from .batcher import Batcher
from .loader import Loader

with needing("huggingface"):
    from transformers import Trainer


class AugmentedTrainer(Trainer):
    """Takes data sets of plain images, with no image processor. Its `args` set `augment`'s length."""

    def __init__(self, *arguments: Any, augment: Augment, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.augment, self.model_accepts_loss_kwargs = augment, False  # our loss is a mean over the batch

    def get_train_dataloader(self) -> Any:
        if self.train_dataset is None:
            raise NoseError("training needs a train_dataset")
        steps = self.args.max_steps * self.args.gradient_accumulation_steps
        length = {"steps": steps} if steps > 0 else {"epochs": math.ceil(self.args.num_train_epochs)}
        return self._loader(
            self.train_dataset, self.augment.with_length(**length), self._train_batch_size, train=True
        )

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        own: Any = self.eval_dataset
        if isinstance(eval_dataset, str):
            return self.get_test_dataloader(own[eval_dataset])
        return self.get_test_dataloader(own if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return self._loader(test_dataset, self.augment, self.args.eval_batch_size, train=False)

    def _loader(self, dataset: Any, augment: Augment, batch_size: int, train: bool) -> Any:
        names = ("num_workers", "pin_memory", "prefetch_factor", *["persistent_workers", "drop_last"] * train)
        options = {name: getattr(self.args, f"dataloader_{name}") for name in names}
        loader = Loader(dataset, augment, batch_size, train=train, as_dict=True, return_mix=train, **options)
        if self.args.remove_unused_columns:
            taken = inspect.signature(cast(Any, self.model).forward).parameters
            cast(Batcher, loader.collate_fn).kept_keys = {"label", "labels", *SPATIAL_NAMES, *taken}
        return self.accelerator.prepare(loader)

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Its models take soft targets for several labels at once, so mixed classes get their loss here."""
        inputs = dict(inputs)
        if getattr(getattr(self.model, "config", None), "num_labels", 0) == 1 and "labels" in inputs:
            inputs["labels"] = inputs["labels"].float() if inputs["labels"].ndim == 1 else inputs["labels"]
        mixing, labels = (
            (inputs.pop("mix_partner", None), inputs.pop("mix_weight", None)),
            inputs.get("labels"),
        )
        if mixing[0] is not None and torch.is_tensor(labels) and labels.ndim <= 2:  # masks are mixed already
            are_classes = labels.ndim == 1 and not labels.is_floating_point()
            if are_classes and not self.compute_loss_func:
                outputs = model(**{key: value for key, value in inputs.items() if key != "labels"})
                logits = outputs["logits"] if isinstance(outputs, dict) else outputs[0]
                soft = _mixed(F.one_hot(labels, logits.shape[1]), *mixing)
                loss = F.cross_entropy(logits, soft, label_smoothing=self.args.label_smoothing_factor)
                return (loss, outputs) if return_outputs else loss
            rows = F.one_hot(labels, cast(Any, self.model).config.num_labels) if are_classes else labels
            inputs["labels"] = _mixed(rows, *mixing)
        return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)


def _mixed(labels: Tensor, partners: Tensor, weights: Tensor) -> Tensor:
    rows = labels.float().reshape(len(labels), 1, -1)
    changes = (rows[partners.view(len(rows), -1), 0] - rows) * weights.view(len(rows), -1, 1)
    return labels + changes.sum(dim=1).view_as(labels)
