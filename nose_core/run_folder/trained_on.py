"""What a finished run, and every run before it, was trained on."""

from pathlib import Path

from ..base.console import logger, silence
from ..base.entry_points import find_task
from ..base.errors import NoseError
from ..data.left_out import recording_left_out
from ..data.planner import SplitPlanner
from ..data.record import NO_RECORD, TrainingRecord
from ..exported import is_onnx
from .folder import RunFolder
from .shipped import locate


def planner_for_scoring(run: Path, *, keep_copies: bool) -> SplitPlanner:
    """Return the planner that keeps what a run was trained on out of the test set of `nose eval`.

    Args:
        run: The model that is being scored: a run's folder, a shipped model's name, or an ONNX file.
        keep_copies: True to score everything, even duplicates of the run's training images.
    """
    if keep_copies:
        record = NO_RECORD
    elif is_onnx(run):
        # The file is made to be handed out, so it holds no hashes of anyone's images or names.
        logger.info(f"{run} does not record its training images, so any copies of them are scored too.")
        record = NO_RECORD
    else:
        record = trained_on(RunFolder(locate(run)))
    return SplitPlanner(keep_copies=keep_copies, earlier=record, earlier_name=f"the run {run}")


def trained_on(folder: RunFolder) -> TrainingRecord:
    """Return the hashes of the images that a run, and every run that it started from, was trained on.

    They keep those images out of later metrics. Folders of formats 1 and 2 stored too few hashes, or none,
    so for those the data is read again, if it has not changed.
    """
    own = folder.own_record()
    earlier = folder.earlier_record() or NO_RECORD
    manifest = folder.manifest()
    if manifest.format_version <= 2 and not folder.record_file.exists():
        rebuilt = _rebuild_record(folder, earlier)
        if rebuilt is None:
            _warn_of_incomplete_record(folder, own)
        else:
            own = rebuilt
    elif own is None and manifest.has_record:
        raise NoseError(f"{folder.record_file}: missing; copy the run again, or pass --keep-copies")
    if own is None:
        own = NO_RECORD
    return own.join(earlier)


def _rebuild_record(folder: RunFolder, earlier: TrainingRecord) -> TrainingRecord | None:
    """Compute the hashes of an old run's training images, by opening its data again.

    Args:
        folder: A run folder of format 1 or 2, which did not store them all.
        earlier: The hashes of what its initial weights were trained on, which affect how the data is split.

    Returns:
        The hashes, or None if the data has moved or changed since the run.
    """
    manifest = folder.manifest()
    if not manifest.data:  # it was generated, or is a public dataset
        return folder.own_record() or NO_RECORD
    if not manifest.data.exists():
        return None
    logger.info(f"Reading {manifest.data} again, to know what {folder.path} was trained on.")
    recipe = folder.recipe()
    try:
        # What that run left out is no part of this command's output or list.
        with recording_left_out(), silence():
            task = find_task(recipe.task).starting_from(earlier)
            job = task.open(recipe, manifest.data, manifest.val)
    except NoseError:
        return None
    if not manifest.has_fingerprint(job.fingerprint):
        return None
    return job.trained_on or NO_RECORD


def _warn_of_incomplete_record(folder: RunFolder, record: TrainingRecord | None) -> None:
    """Warn that not every duplicate of an old run's training images can be kept out of the metrics.

    `record` is the exact hashes of those images that the run stored, or None if it stored none.
    """
    detectable = "only identical copies of its training images" if record else "none of its training images"
    logger.info(
        f"warning: {folder.path} is from an earlier release, and its data has moved or changed, "
        f"so {detectable} can be left out"
    )
