"""Checkpoints as safetensors files, which hold numbers and text but never code."""

import json
import zlib
from pathlib import Path

import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from ..base.console import logger
from ..base.errors import NoseError
from ..base.files import move_file, write_atomically
from .folder import RunFolder
from .formats import JsonObject

_MODEL_PREFIX = "model."
_OPTIMIZER_PREFIX = "optimizer."


class Progress(BaseModel):
    """How far a run has come. No generator state is needed: every draw is a function of the step."""

    threads: int = Field(ge=1, le=4096)  # sums round differently on another number of threads
    step: int = Field(default=0, ge=0)
    seconds: float = 0
    turns: int = 0  # how often the run's end had been moved, so that a lost turns.json is noticed
    loss_sums: dict[str, float] = {}  # over the current epoch
    history: list[JsonObject] = []  # a record for each finished epoch
    metrics: JsonObject = {}  # of the last finished epoch
    scaler: JsonObject = {}  # the state of the gradient scaler


def save_checkpoint(
    folder: RunFolder, model: nn.Module, moments: dict[str, Tensor], progress: Progress
) -> None:
    """Write the folder's checkpoint, and keep the one that it replaces as a fallback.

    Args:
        folder: The run's folder.
        model: The model whose weights to save.
        moments: The optimiser's state tensors, such as momentum, by name.
        progress: The run's step, history and other counters, which are stored as JSON bytes in a tensor.
    """
    optimizer_state = {_OPTIMIZER_PREFIX + name: tensor for name, tensor in moments.items()}
    tensors = move_to_cpu(model.state_dict(prefix=_MODEL_PREFIX) | optimizer_state)
    progress_json = json.dumps(dict(progress)).encode()
    tensors["progress"] = torch.frombuffer(bytearray(progress_json), dtype=torch.uint8)
    tensors["checksum"] = torch.tensor(_checksum(tensors))
    write_atomically(folder.checkpoint_file, save(tensors), keep_old_as=folder.previous_checkpoint_file)


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Tensor], Progress]:
    """Verify a checkpoint, and return the model's weights, the optimiser's tensors and the run's progress."""
    tensors = read_tensors(path)
    stored_checksum = tensors.pop("checksum", None)
    if stored_checksum is None or stored_checksum.tolist() != _checksum(tensors):
        raise NoseError(f"{path}: damaged: its checksum does not match")
    try:
        progress_json = tensors["progress"].numpy().tobytes()
        progress = Progress.model_validate(json.loads(progress_json))
    except (ValueError, LookupError, TypeError, RuntimeError):
        raise NoseError(f"{path}: not a checkpoint of this run") from None
    return _under_prefix(tensors, _MODEL_PREFIX), _under_prefix(tensors, _OPTIMIZER_PREFIX), progress


def _under_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose names start with this prefix, by their names without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def fall_back_if_damaged(folder: RunFolder) -> None:
    """Replace a missing or damaged checkpoint with the one before it. Refuse if only damaged ones exist."""
    errors = []
    for file in (folder.checkpoint_file, folder.previous_checkpoint_file):
        if not file.exists():
            continue
        try:
            read_checkpoint(file)
        except NoseError as error:
            errors.append(str(error))
            continue
        if errors:
            logger.info(f"warning: {errors[0]}; going back to the checkpoint before it")
        move_file(file, folder.checkpoint_file)
        return
    if errors:
        raise NoseError(
            f"{'; '.join(errors)}. Delete what is damaged, and --resume starts from the beginning"
        )


def _checksum(tensors: dict[str, Tensor]) -> int:
    """Return a CRC of the tensors' bytes.

    The safetensors library notices a file that is cut short, but not one whose end was never written.
    """
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensor_bytes(tensors[name]), checksum)
    return checksum


def tensor_bytes(tensor: Tensor) -> memoryview:
    """Return the bytes of a CPU tensor of any dtype."""
    return tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data


def move_to_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors on the CPU and contiguous, as safetensors needs them."""
    # Waiting for each of hundreds of small copies can take longer than a short epoch, so wait just once.
    on_cpu = {name: tensor.to("cpu", non_blocking=tensor.is_cuda) for name, tensor in tensors.items()}
    cuda_devices = {tensor.device for tensor in tensors.values() if tensor.is_cuda}
    for device in cuda_devices:
        torch.cuda.synchronize(device)
    return {name: tensor.contiguous() for name, tensor in on_cpu.items()}


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file."""
    try:
        return load(path.read_bytes())
    except (SafetensorError, KeyError) as error:  # KeyError is for a dtype that PyTorch lacks
        raise NoseError(f"{path}: damaged: {error}") from None


def load_into_model(path: Path, model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Load weights into a model. `path` is the file that they came from, for the error."""
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        raise NoseError(f"{path}: these weights are not for the model that the run's recipe names") from None
