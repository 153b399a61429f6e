"""Finding the runs that a comparison has already started, without loading the trainer."""

from pathlib import Path

from ..run_folder.folder import RunFolder


def find_started_run(comparison_path: Path, schedule: str = "*") -> RunFolder | None:
    """Return the folder of the first run that has started in a comparison, or None if none has.

    Later runs copy the settings that it inferred from the data, so that they read the data as it did, even
    if an older release of nose trained it.

    Args:
        comparison_path: The comparison's folder, whose runs are in SCHEDULE/seed-N.
        schedule: The name of the schedule whose runs to search. By default, all are searched.
    """
    manifests = sorted(comparison_path.glob(f"{schedule}/seed-*/run.json"))
    return RunFolder(manifests[0].parent) if manifests else None
