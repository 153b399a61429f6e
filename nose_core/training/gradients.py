"""Computing a batch's gradients, in several parts if the whole does not fit in the GPU's memory."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from ..base.console import logger
from ..base.errors import is_out_of_memory
from ..task import Job
from .batches import JobBatch
from .distributed import World
from .optimizer import Optimizer

_FEWEST_IMAGES = 2  # in a part, for batch norm
_COPIES_OF_THE_WEIGHTS = 3  # that the first step has yet to allocate: AdamW's two moments, and DDP's buckets


class GradientAccumulator:
    """Runs the forward and backward passes of each step.

    When memory runs out, it doubles the parts that it cuts a batch into, and adds up their gradients. So the
    recipe's batch size holds on any card, except that batch norm sees one part at a time.
    """

    def __init__(self, job: Job, model: nn.Module, optimizer: Optimizer, world: World) -> None:
        self.parts = 1
        self._job = job
        self._model = model
        self._optimizer = optimizer
        self._world = world
        self._needs_rehearsal = world.size > 1 and world.device.type != "cpu"

    def compute(self, batch: JobBatch, seed: int) -> dict[str, Tensor]:
        """Set the gradients to those of this batch, and return its loss terms. `seed` is for dropout."""
        if self._world.size == 1:
            return self._compute_until_it_fits(batch, seed)
        # Under DDP a pass cannot be tried again, as the other processes may already be exchanging gradients.
        if self._needs_rehearsal:
            self._needs_rehearsal = False
            self.rehearse(batch)
        return self._compute_in_parts(batch, seed, is_alone=False)

    def rehearse(self, batch: JobBatch) -> None:
        """Find how many parts this batch needs, in this process alone, and leave the model as it was."""
        model = self._model
        buffers = [buffer.clone() for buffer in model.buffers()]
        reserved = []
        for _ in range(_COPIES_OF_THE_WEIGHTS):
            reserved += [torch.empty_like(weights) for weights in model.parameters()]
        self._compute_until_it_fits(batch, seed=0)
        del reserved
        self._optimizer.zero_grad()
        torch.cuda.empty_cache()  # NCCL starts next, and cannot use what PyTorch holds.
        for buffer, before in zip(model.buffers(), buffers, strict=True):
            buffer.copy_(before)

    def _compute_until_it_fits(self, batch: JobBatch, seed: int) -> dict[str, Tensor]:
        """Compute the gradients in this process alone, with twice the parts whenever memory runs out."""
        while True:
            try:
                return self._compute_in_parts(batch, seed, is_alone=True)
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.parts >= _most_parts(batch):
                    raise
            # The retry comes after the handler, whose traceback holds on to the failed pass's tensors.
            self.parts = min(2 * self.parts, _most_parts(batch))
            logger.info(
                f"A batch does not fit on {self._world.device}, so its gradients are added up "
                f"over {self.parts} parts."
            )

    def _compute_in_parts(self, batch: JobBatch, seed: int, *, is_alone: bool) -> dict[str, Tensor]:
        """Add up the gradients of the batch's parts, and return the batch's loss terms.

        Unless `is_alone`, the last part also averages the gradients over the processes.
        """
        torch.manual_seed(seed)
        self._optimizer.zero_grad()
        model = self._model if is_alone else self._world.wrap(self._model)
        parts = _split(batch, min(self.parts, _most_parts(batch)))
        weighted_terms = []
        for number, (part, share) in enumerate(parts, start=1):
            keeps_local = not is_alone and number < len(parts)
            with self._world.keeping_gradients_local(self._model) if keeps_local else nullcontext():
                with self._optimizer.autocast():
                    losses = self._job.losses(model, part)
                terms = share * torch.stack(list(losses.values()))
                self._optimizer.backward(terms.sum())
            weighted_terms.append(terms.detach())
        return dict(zip(losses, torch.stack(weighted_terms).sum(dim=0), strict=True))


def _most_parts(batch: JobBatch) -> int:
    """Return how finely a batch can be cut, which is not at all unless each tensor has a row for an image."""
    lengths = {len(tensor) if tensor.ndim else 0 for tensor in batch.values()}
    if len(lengths) != 1:
        return 1
    return max(1, lengths.pop() // _FEWEST_IMAGES)


def _split(batch: JobBatch, count: int) -> list[tuple[JobBatch, float]]:
    """Cut a batch into this many parts of nearly equal size, and return each with its share of the images."""
    if count == 1:
        return [(batch, 1)]
    pieces = {name: tensor.tensor_split(count) for name, tensor in batch.items()}
    first_name = next(iter(batch))
    parts = []
    for number in range(count):
        part = {name: pieces[name][number] for name in batch}
        share = len(part[first_name]) / len(batch[first_name])
        parts.append((part, share))
    return parts
