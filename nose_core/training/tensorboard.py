"""Writing a run's history for TensorBoard."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import require_extra

if TYPE_CHECKING:
    from ..reporting.curves import History


def require_tensorboard() -> None:
    """Raise an error that says how to install TensorBoard, unless it is installed."""
    with require_extra("tensorboard"):
        import tensorboard  # noqa: F401


class TensorBoardLog:
    """A TensorBoard log of a run's losses, metrics and stages, by epoch."""

    def __init__(self, folder: Path, stage_names: Sequence[str]) -> None:
        """Open a log in this folder. `stage_names` lists the run's augmentation stages, in order."""
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run may repeat epochs, so it hides what was written and writes its whole history again.
        self._writer = SummaryWriter(folder, purge_step=0)
        self._stage_names = list(stage_names)
        self._epochs_written = 0

    def write_new_epochs(self, history: "History") -> None:
        """Log the losses, metrics and augmentation stage of each epoch that has not been logged yet.

        `history` has a dict of those for every finished epoch of the run.
        """
        for epoch in range(self._epochs_written, len(history)):
            record = history[epoch]
            epochs_finished = epoch + 1
            for name in record.keys() - {"epoch", "stage"}:
                self._writer.add_scalar(_tag(name), record[name], epochs_finished)
            stage = record["stage"]
            stage_number = self._stage_names.index(stage) + 1
            self._writer.add_scalar("train/stage", stage_number, epochs_finished)
            if epoch == 0 or history[epoch - 1]["stage"] != stage:
                self._writer.add_text("stage", _as_code_block(stage), epochs_finished)
        self._epochs_written = len(history)
        self._writer.flush()

    def close(self) -> None:
        """Flush and close the event file."""
        self._writer.close()


def _tag(name: str) -> str:
    """Return the TensorBoard tag for a logged value, such as "train/loss" or "validation/accuracy"."""
    if name.startswith("loss") or name in ("learning_rate", "seconds"):
        return f"train/{name}"
    return f"validation/{name}"


def _as_code_block(text: str) -> str:
    """Return the text as one indented line, so that TensorBoard does not read it as Markdown."""
    return "    " + " ".join(text.split())
