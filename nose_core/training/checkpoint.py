"""Weights and checkpoints as safetensors files, which hold numbers and text but never code."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from ..errors import NoseError
from ..files import write_atomically
from .optimizer import Optimizer


@dataclass
class Progress:
    """How far a run has come. No generator state is needed: every draw is a function of the step."""

    threads: int  # sums round differently on another number of threads
    step: int = 0
    seconds: float = 0
    loss_sums: dict[str, float] = field(default_factory=dict)  # over the current epoch
    history: list[dict[str, Any]] = field(default_factory=list)  # a record for each finished epoch
    metrics: dict[str, float] = field(default_factory=dict)  # of the last finished epoch


def save_weights(path: Path, model: nn.Module) -> None:
    _write(path, model.state_dict(), {"format": "pt"})


def load_weights(path: Path, model: nn.Module) -> None:
    _fill(path, model, _read(path)[0])


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, progress: Progress) -> None:
    moments, scaler = optimizer.state()
    tensors = model.state_dict(prefix="model.") | {
        f"optimizer.{key}": value for key, value in moments.items()
    }
    _write(path, tensors, {"progress": json.dumps(asdict(progress)), "scaler": json.dumps(scaler)})


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> Progress:
    tensors, notes = _read(path)
    if not {"progress", "scaler"} <= notes.keys():
        raise NoseError(f"{path}: not a checkpoint")

    def section(prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}

    _fill(path, model, section("model."))
    optimizer.restore(section("optimizer."), json.loads(notes["scaler"]))
    return Progress(**json.loads(notes["progress"]))


def _write(path: Path, tensors: dict[str, Tensor], notes: dict[str, str]) -> None:
    # Waiting for each of hundreds of small copies can take longer than a short epoch.
    copies = {key: value.to("cpu", non_blocking=value.is_cuda) for key, value in tensors.items()}
    for device in {value.device for value in tensors.values() if value.is_cuda}:
        torch.cuda.synchronize(device)
    write_atomically(path, save({key: value.contiguous() for key, value in copies.items()}, notes))


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as stored:
            return {key: stored.get_tensor(key).clone() for key in stored.keys()}, stored.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise NoseError(f"{path}: damaged: {error}") from None


def _fill(path: Path, model: nn.Module, weights: dict[str, Tensor]) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        raise NoseError(f"{path}: these weights are not for the model that the run's recipe names") from None
