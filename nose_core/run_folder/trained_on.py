"""What a finished run, and every run before it, was trained on."""

from pathlib import Path

from ..base.console import logger, silence
from ..base.entry_points import find_task
from ..base.errors import NoseError
from ..data.left_out import recording_left_out
from ..data.planner import SplitPlanner
from ..data.record import NO_RECORD, TrainingRecord
from .folder import RunFolder


def planner_for_scoring(run: Path, *, keep_copies: bool) -> SplitPlanner:
    """Return the planner that keeps a run's training data out of `nose eval`."""
    record = NO_RECORD if keep_copies else trained_on(RunFolder(run))
    return SplitPlanner(keep_copies=keep_copies, earlier=record, earlier_name=f"the run {run}")


def trained_on(folder: RunFolder) -> TrainingRecord:
    """Return what a run, and every run that it started from, was trained on."""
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
    """Make the record that an earlier format lacks from the run's data. Return None if that has changed."""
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
    detectable = "only identical copies of its training images" if record else "none of its training images"
    logger.info(
        f"warning: {folder.path} is from an earlier release, and its data has moved or changed, "
        f"so {detectable} can be left out"
    )
