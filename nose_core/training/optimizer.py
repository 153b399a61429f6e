"""One optimiser step: learning rate, mixed precision and gradient clipping."""

import math
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from ..recipe import TrainSettings
from .precision import mixed_precision, training_dtype

_DROP_FACTOR = 0.1


def learning_rate(settings: TrainSettings, step: float, steps: int) -> float:
    """Return the learning rate at this step of a run that has `steps` in all.

    After a linear warm-up, it drops tenfold at each of `settings.drops`, or else follows one cosine to 0.
    The warm-up and the drops are given as shares of the run.
    """
    warmup_steps = round(settings.warmup * steps)
    if step < warmup_steps:
        return settings.learning_rate * min(step + 1, warmup_steps) / warmup_steps
    if settings.drops:
        drops_passed = [drop for drop in settings.drops if step >= round(drop * steps)]
        return settings.learning_rate * _DROP_FACTOR ** len(drops_passed)
    angle = math.pi * (step - warmup_steps) / (steps - warmup_steps)
    return settings.learning_rate * (1 + math.cos(angle)) / 2


class Optimizer:
    """SGD or AdamW, as the recipe says, together with mixed precision and gradient clipping."""

    def __init__(self, model: nn.Module, settings: TrainSettings, device: torch.device) -> None:
        self.dtype = training_dtype(settings.precision, device)
        self._device = device
        self._clip_norm = settings.clip_norm
        self._scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self._parameters = list(model.parameters())
        # Before torch 2.5, the fused kernel refuses some gradients of a channels-last network.
        fused = device.type == "cuda" and torch.__version__ >= "2.5"
        self._optimizer = _build_torch_optimizer(self._parameters, settings, fused=fused)

    def autocast(self) -> AbstractContextManager[None]:
        """Return the mixed-precision context in which to run the forward pass."""
        return mixed_precision(self.dtype, self._device)

    def zero_grad(self) -> None:
        """Forget the gradients so far."""
        self._optimizer.zero_grad()

    def backward(self, loss: Tensor) -> None:
        """Backpropagate the loss, adding to the gradients so far."""
        self._scaler.scale(loss).backward()

    def step(self, learning_rate: float) -> None:
        """Update the weights by their gradients, at this learning rate."""
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        if self._clip_norm:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._parameters, self._clip_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()

    def state(self) -> tuple[dict[str, Tensor], dict[str, float]]:
        """Return what a checkpoint needs: the optimiser's tensors, and the state of the loss scaler.

        The tensors' keys are a parameter's index and a name, as in "3.exp_avg".
        """
        tensors = {}
        for index, parameter_state in self._optimizer.state_dict()["state"].items():
            for name, tensor in parameter_state.items():
                tensors[f"{index}.{name}"] = tensor
        return tensors, self._scaler.state_dict()

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, float]) -> None:
        """Restore the optimiser from a checkpoint, given the two dicts that `state` returned.

        Args:
            tensors: The optimiser's tensors, keyed by a parameter's index and a name, as in "3.exp_avg".
            scaler: The state dict of the gradient scaler, which is empty unless training is in float16.
        """
        parameters = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            index, name = key.split(".")
            if tensor.ndim > 0:
                # Use the parameter's memory layout, as the unbroken run did: the layout can change rounding.
                tensor = torch.empty_like(parameters[int(index)]).copy_(tensor)
            parameter_state = state.setdefault(int(index), {})
            parameter_state[name] = tensor
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
        if scaler:
            self._scaler.load_state_dict(scaler)


def _build_torch_optimizer(
    parameters: list[nn.Parameter], settings: TrainSettings, *, fused: bool
) -> torch.optim.Optimizer:
    """Build SGD or AdamW, with no weight decay on biases and normalisation layers.

    With `fused`, AdamW runs as one kernel, and in float16 the host need not wait to check for overflow.
    """
    weights = [parameter for parameter in parameters if parameter.ndim > 1]
    biases_and_norms = [parameter for parameter in parameters if parameter.ndim <= 1]
    groups = [
        {"params": weights, "weight_decay": settings.weight_decay},
        {"params": biases_and_norms, "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=settings.betas[0], nesterov=True)
    return torch.optim.AdamW(groups, betas=settings.betas, fused=fused, foreach=not fused)
