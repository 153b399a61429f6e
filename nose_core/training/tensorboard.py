"""A run's history, for TensorBoard."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.errors import needing


def require_tensorboard() -> None:
    with needing("tensorboard"):
        import tensorboard  # noqa: F401


class Board:
    def __init__(self, folder: Path, stages: Sequence[str]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run may repeat epochs, so it hides what was written and writes its whole history again.
        self.writer, self.stages, self._shown = SummaryWriter(folder, purge_step=0), list(stages), 0

    def show(self, history: Sequence[dict[str, Any]]) -> None:
        for number, record in enumerate(history[self._shown :], start=self._shown):
            stage, finished = record["stage"], number + 1
            for name in record.keys() - {"epoch", "stage"}:
                self.writer.add_scalar(f"{_group(name)}/{name}", record[name], finished)
            self.writer.add_scalar("train/stage", 1 + self.stages.index(stage), finished)
            if not number or history[number - 1]["stage"] != stage:
                as_code = f"    {' '.join(stage.split())}"  # or the name would be read as Markdown
                self.writer.add_text("stage", as_code, finished)
        self._shown = len(history)
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()


def _group(name: str) -> str:
    return "train" if name.startswith("loss") or name in ("learning_rate", "seconds") else "validation"
