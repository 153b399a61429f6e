"""One optimiser step: learning rate, mixed precision and clipping."""

import math
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from ..recipe import TrainSettings
from .precision import working_dtype, working_in


def learning_rate(settings: TrainSettings, step: float, steps: int) -> float:
    """A linear warm-up, then tenfold drops or one cosine to 0, across all stages."""
    warmup = round(settings.warmup * steps)
    if step < warmup:
        return settings.learning_rate * min(step + 1, warmup) / warmup
    if settings.drops:
        return settings.learning_rate * 0.1 ** sum(step >= round(drop * steps) for drop in settings.drops)
    return settings.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


class Optimizer:
    def __init__(self, model: nn.Module, settings: TrainSettings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.dtype = working_dtype(settings.precision, device)
        self.scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.parameters = list(model.parameters())
        groups = [
            {"params": [p for p in self.parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in self.parameters if p.ndim <= 1], "weight_decay": 0.0},  # norms and biases
        ]
        self.inner = (
            torch.optim.SGD(groups, momentum=settings.betas[0], nesterov=True)
            if settings.optimizer == "sgd"
            else torch.optim.AdamW(groups, betas=settings.betas, foreach=True)
        )

    def autocast(self) -> AbstractContextManager[Any]:
        return working_in(self.dtype, self.device)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        for group in self.inner.param_groups:
            group["lr"] = learning_rate
        self.inner.zero_grad()
        self.scaler.scale(loss).backward()
        if self.settings.clip_norm:
            self.scaler.unscale_(self.inner)
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm)
        self.scaler.step(self.inner)
        self.scaler.update()

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """What changes in training: the moments as flat tensors, and the loss scale as plain data."""
        moments = self.inner.state_dict()["state"]
        tensors = {f"{index}.{name}": value for index in moments for name, value in moments[index].items()}
        return tensors, self.scaler.state_dict()

    def restore(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        parameters = [parameter for group in self.inner.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            index, name = key.split(".")
            # In the parameter's own memory layout, as in the unbroken run: the layout can change rounding.
            laid_out = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
            moments.setdefault(int(index), {})[name] = laid_out
        self.inner.load_state_dict({**self.inner.state_dict(), "state": moments})
        if scaler:
            self.scaler.load_state_dict(scaler)
