"""A finished run's weights and history, checked. Its last checkpoint holds both, and so can restore them."""

import hashlib
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from ..base.console import logger
from ..base.errors import NoseError
from ..base.files import write_atomically
from .checkpoint import Progress, load_into_model, move_to_cpu, read_checkpoint, read_tensors
from .folder import RunFolder

WEIGHTS_DIGEST = "weights_sha256"  # a key of summary.json


def save_weights(path: Path, weights: dict[str, Tensor]) -> str:
    """Write weights as a safetensors file, and return its SHA-256."""
    content = save(move_to_cpu(weights), {"format": "pt"})
    write_atomically(path, content)
    return hashlib.sha256(content).hexdigest()


def load_weights(folder: RunFolder, model: nn.Module) -> None:
    """Load a finished run's weights into a model."""
    load_into_model(folder.weights_file, model, finished_weights(folder))


def finished_weights(folder: RunFolder) -> dict[str, Tensor]:
    """Return a finished run's weights, from its last checkpoint if their own file is missing or damaged.

    This writes nothing, as the folder may be someone else's.
    """
    if not folder.finished and not folder.weights_file.exists():
        raise NoseError(f"{folder.path} has not finished training; {folder.how_to_resume()}")
    try:
        weights = _read_verified_weights(folder)
    except NoseError as fault:
        weights, _ = _recover_from_checkpoint(folder, fault)
        logger.info(
            f"warning: {fault}. Using the same weights from the checkpoint; --resume restores the file"
        )
    return weights


def repair(folder: RunFolder) -> None:
    """Restore a finished run's metrics.jsonl and weights from its last checkpoint, if lost or damaged."""
    repair_history(folder)
    _repair_weights(folder)


def repair_history(folder: RunFolder) -> None:
    """Restore a finished run's metrics.jsonl from its last checkpoint, if it is missing or damaged."""
    try:
        folder.history()
    except NoseError as fault:
        _, progress = _recover_from_checkpoint(folder, fault)
        folder.write_history(progress.history)
        logger.info(f"{fault}. Restored it from the checkpoint.")


def _repair_weights(folder: RunFolder) -> None:
    """Restore a finished run's weights from its last checkpoint, if they are missing or damaged."""
    try:
        _read_verified_weights(folder)
    except NoseError as fault:
        weights, _ = _recover_from_checkpoint(folder, fault)
        if folder.weights_file.exists():  # it may be someone's own work
            folder.weights_file.replace(folder.weights_file.with_stem("model-replaced"))
        save_weights(folder.weights_file, weights)
        logger.info(f"{fault}. Restored it from the checkpoint.")


def _read_verified_weights(folder: RunFolder) -> dict[str, Tensor]:
    """Read the weights file, and refuse it if it is not what the run wrote."""
    file = folder.weights_file
    if not file.exists():
        raise NoseError(f"{file}: missing")
    weights = read_tensors(file)
    stored_digest = folder.summary().get(WEIGHTS_DIGEST) if folder.finished else None
    if stored_digest:
        with file.open("rb") as stream:
            is_changed = hashlib.file_digest(stream, "sha256").hexdigest() != stored_digest
    else:  # format 1 kept no digest
        is_changed = _differ_from_last_checkpoint(weights, folder)
    if is_changed:
        raise NoseError(f"{file}: damaged or changed since the run wrote it")
    return weights


def _differ_from_last_checkpoint(weights: dict[str, Tensor], folder: RunFolder) -> bool:
    """Return whether the run has a readable last checkpoint, and that holds other weights than these."""
    try:  # the error that is passed is only a placeholder, since no failure is reported here
        original, _ = _recover_from_checkpoint(folder, NoseError())
    except NoseError:
        return False
    if weights.keys() != original.keys():
        return True
    return not all(torch.equal(weights[name], original[name]) for name in weights)


def _recover_from_checkpoint(folder: RunFolder, fault: NoseError) -> tuple[dict[str, Tensor], Progress]:
    """Return a finished run's final weights and its progress, with its history, from its last checkpoint.

    Args:
        folder: The run's folder.
        fault: The error about the missing or damaged file that is being recovered.

    Raises:
        NoseError: If there is no sound checkpoint from the end of training. The message starts with `fault`.
    """
    if folder.checkpoint_file.exists():
        try:
            weights, _, progress = read_checkpoint(folder.checkpoint_file)
        except NoseError as error:
            raise NoseError(f"{fault}; and {error}") from None
        if _is_at_end_of_run(progress, folder):
            return weights, progress
    raise NoseError(f"{fault}, and there is no last checkpoint to restore it from; copy the run again")


def _is_at_end_of_run(progress: Progress, folder: RunFolder) -> bool:
    """Return whether the checkpoint that holds this progress was saved at the end of training."""
    end_changes = folder.turns()
    if end_changes:  # --time or `nose finish` changed the run's length
        return progress.step == end_changes[-1].end
    return len(progress.history) == folder.recipe().train.epochs
