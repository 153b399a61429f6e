"""`nose predict` and `nose export`, the commands that use a trained model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..base.console import logger
from ..base.entry_points import find_task
from ..base.errors import NoseError
from . import options


def predict(
    run: Annotated[
        Path, Argument(metavar="MODEL", help="A run folder, its .onnx export, scene-text or document-text.")
    ],
    inputs: Annotated[list[Path], Argument(metavar="IMAGES", help="Images, folders or zips.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder for the results.")] = Path(
        "predictions"
    ),
    device: options.Device = "auto",
    **option_values: object,
) -> None:
    """Apply a trained model to images."""
    from ..run_folder.trained import recipe_of

    task = find_task(recipe_of(run).task)
    # `option_values` holds every task's own options of this command. `build_app` adds them.
    task_options = options.given_options(task, task.predict_options(), option_values)
    task.predict(run, inputs, out, device, **task_options)


def export(
    run: Annotated[Path, Argument(metavar="MODEL", help="A run folder, scene-text or document-text.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Export a model to ONNX, and check it against PyTorch."""
    from ..base.files import refuse_overwriting, write_atomically
    from ..export import to_onnx
    from ..exported import is_onnx
    from ..run_folder.trained import recipe_of

    if is_onnx(run):
        raise NoseError(f"{run} is already an ONNX file")
    if out.suffix.lower() != ".onnx":
        raise NoseError(f"--out {out}: name an .onnx file")
    refuse_overwriting(out)
    task = find_task(recipe_of(run).task)
    content, difference = to_onnx(task.exportable(run))
    write_atomically(out, content)
    logger.info(f"Wrote {out}. ONNX Runtime agrees with PyTorch to {difference:.1e}.")
