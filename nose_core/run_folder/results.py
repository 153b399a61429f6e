"""A finished run's weights and history, checked. Its last checkpoint holds both, and so can restore them."""

import hashlib
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from ..base.console import logger
from ..base.errors import NoseError
from ..base.files import write_atomically
from .checkpoint import Progress, fill, on_the_host, read_checkpoint, read_tensors
from .folder import RunFolder

WEIGHTS_DIGEST = "weights_sha256"  # in summary.json


def save_weights(path: Path, weights: dict[str, Tensor]) -> str:
    """Returns the file's digest."""
    write_atomically(path, content := save(on_the_host(weights), {"format": "pt"}))
    return hashlib.sha256(content).hexdigest()


def load_weights(folder: RunFolder, model: nn.Module) -> None:
    fill(folder.weights_file, model, finished_weights(folder))


def finished_weights(folder: RunFolder) -> dict[str, Tensor]:
    """It writes nothing, as the folder may be someone else's."""
    if not folder.finished and not folder.weights_file.exists():
        raise NoseError(f"{folder.path} has not finished training; {folder.how_to_resume()}")
    try:
        weights = _checked_weights(folder)
    except NoseError as fault:
        weights, _ = _last_checkpoint(folder, fault)
        logger.info(
            f"warning: {fault}. Using the same weights from the checkpoint; --resume restores the file"
        )
    return weights


def repair(folder: RunFolder) -> None:
    """Write again whatever a finished run has lost."""
    repair_history(folder)
    _repair_weights(folder)


def repair_history(folder: RunFolder) -> None:
    try:
        folder.history()
    except NoseError as fault:
        folder.write_history(_last_checkpoint(folder, fault)[1].history)
        logger.info(f"{fault}. Restored it from the checkpoint.")


def _repair_weights(folder: RunFolder) -> None:
    try:
        _checked_weights(folder)
    except NoseError as fault:
        weights, _ = _last_checkpoint(folder, fault)
        if folder.weights_file.exists():  # it may be someone's own work
            folder.weights_file.replace(folder.weights_file.with_stem("model-replaced"))
        save_weights(folder.weights_file, weights)
        logger.info(f"{fault}. Restored it from the checkpoint.")


def _checked_weights(folder: RunFolder) -> dict[str, Tensor]:
    file = folder.weights_file
    if not file.exists():
        raise NoseError(f"{file}: missing")
    weights = read_tensors(file)
    if digest := folder.summary().get(WEIGHTS_DIGEST) if folder.finished else None:
        with file.open("rb") as stream:
            intact = hashlib.file_digest(stream, "sha256").hexdigest() == digest
    else:  # format 1 kept no digest
        try:
            original, _ = _last_checkpoint(folder, NoseError())
        except NoseError:
            return weights
        intact = weights.keys() == original.keys() and all(
            torch.equal(weights[key], original[key]) for key in weights
        )
    if not intact:
        raise NoseError(f"{file}: damaged or changed since the run wrote it")
    return weights


def _last_checkpoint(folder: RunFolder, fault: NoseError) -> tuple[dict[str, Tensor], Progress]:
    """The weights and the progress after the last epoch, to make up for this fault."""
    if folder.checkpoint_file.exists():
        try:
            weights, _, progress = read_checkpoint(folder.checkpoint_file)
        except NoseError as error:
            raise NoseError(f"{fault}; and {error}") from None
        if _is_last(progress, folder):
            return weights, progress
    raise NoseError(f"{fault}, and there is no last checkpoint to restore it from; copy the run again")


def _is_last(progress: Progress, folder: RunFolder) -> bool:
    if turns := folder.turns():
        return progress.step == turns[-1].end
    return len(progress.history) == folder.recipe().train.epochs
