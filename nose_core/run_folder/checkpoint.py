"""Checkpoints as safetensors files, which hold numbers and text but never code."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from ..base.console import logger
from ..base.errors import NoseError
from ..base.files import write_atomically
from .folder import RunFolder


class Progress(BaseModel):
    """How far a run has come. No generator state is needed: every draw is a function of the step."""

    threads: int = Field(ge=1, le=4096)  # sums round differently on another number of threads
    step: int = Field(default=0, ge=0)
    seconds: float = 0
    turns: int = 0  # how many had been taken, so that their loss is noticed
    loss_sums: dict[str, float] = {}  # over the current epoch
    history: list[dict[str, Any]] = []  # a record for each finished epoch
    metrics: dict[str, Any] = {}  # of the last finished epoch
    scaler: dict[str, Any] = {}  # the loss scale's state


def save_checkpoint(
    folder: RunFolder, model: nn.Module, moments: dict[str, Tensor], progress: Progress
) -> None:
    tensors = on_the_host(
        model.state_dict(prefix="model.") | {f"optimizer.{key}": value for key, value in moments.items()}
    )
    tensors["progress"] = torch.frombuffer(bytearray(json.dumps(dict(progress)).encode()), dtype=torch.uint8)
    tensors["checksum"] = torch.tensor(_checksum(tensors))
    write_atomically(folder.checkpoint_file, save(tensors), keep_old_as=folder.previous_checkpoint_file)


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Tensor], Progress]:
    """The model's weights, the optimiser's moments, and the progress."""
    tensors = read_tensors(path)
    if tensors.pop("checksum", torch.zeros(0)).tolist() != _checksum(tensors):
        raise NoseError(f"{path}: damaged: its checksum does not match")

    def section(prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}

    try:
        progress = Progress.model_validate(json.loads(tensors["progress"].numpy().tobytes()))
    except (ValueError, LookupError, TypeError, RuntimeError):
        raise NoseError(f"{path}: not a checkpoint of this run") from None
    return section("model."), section("optimizer."), progress


def fall_back_if_damaged(folder: RunFolder) -> None:
    """Put the checkpoint before in the place of one that is missing, or that a fault has spoilt."""
    newest, previous = folder.checkpoint_file, folder.previous_checkpoint_file
    faults = []
    for file in filter(Path.exists, (newest, previous)):
        try:
            read_checkpoint(file)
        except NoseError as error:
            faults.append(str(error))
            continue
        if faults:
            logger.info(f"warning: {faults[0]}; going back to the checkpoint before it")
        file.replace(newest)
        return
    if faults:
        raise NoseError(
            f"{'; '.join(faults)}. Delete what is damaged, and --resume starts from the beginning"
        )


def _checksum(tensors: dict[str, Tensor]) -> int:
    """safetensors notices a file that is cut short, but not one whose end was never written."""
    checksum = 0
    for key in sorted(tensors):
        checksum = zlib.crc32(tensors[key].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def on_the_host(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    # Waiting for each of hundreds of small copies can take longer than a short epoch.
    copies = {key: value.to("cpu", non_blocking=value.is_cuda) for key, value in tensors.items()}
    for device in {value.device for value in tensors.values() if value.is_cuda}:
        torch.cuda.synchronize(device)
    return {key: value.contiguous() for key, value in copies.items()}


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())
    except (SafetensorError, KeyError) as error:  # the second for a type that PyTorch lacks
        raise NoseError(f"{path}: damaged: {error}") from None


def fill(path: Path, model: nn.Module, weights: dict[str, Tensor]) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        raise NoseError(f"{path}: these weights are not for the model that the run's recipe names") from None
