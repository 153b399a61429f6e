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
    return SplitPlanner(keep_copies, record, f"the run {run}")


def trained_on(folder: RunFolder) -> TrainingRecord:
    own = folder.own_record()
    earlier = folder.earlier_record() or NO_RECORD
    if folder.manifest().format_version <= 2 and not folder.record_file.exists():
        own = _read_again(folder, earlier) or _with_a_warning(folder, own)
    elif own is None and folder.manifest().has_record:
        raise NoseError(f"{folder.record_file}: missing; copy the run again, or pass --keep-copies")
    return (own or NO_RECORD).joined(earlier)


def _read_again(folder: RunFolder, earlier: TrainingRecord) -> TrainingRecord | None:
    """Make the record that an earlier format lacks from the run's data, if that is still as it was."""
    manifest = folder.manifest()
    if not manifest.data:
        return folder.own_record() or NO_RECORD  # it was generated, or is a public dataset
    if not manifest.data.exists():
        return None
    logger.info(f"Reading {manifest.data} again, to know what {folder.path} was trained on.")
    recipe = folder.recipe()
    try:
        with recording_left_out(), silence():
            job = find_task(recipe.task).starting_from(earlier).open(recipe, manifest.data, manifest.val)
    except NoseError:
        return None
    return (job.trained_on or NO_RECORD) if manifest.is_of(job.fingerprint) else None


def _with_a_warning(folder: RunFolder, record: TrainingRecord | None) -> TrainingRecord | None:
    found = "only identical copies of its training images" if record else "none of its training images"
    logger.info(
        f"warning: {folder.path} is from an earlier release, and its data has moved or changed, "
        f"so {found} can be left out"
    )
    return record
