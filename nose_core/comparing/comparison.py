"""A comparison's folder: a run folder for each schedule and seed, and their summary."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.console import logger
from ..base.errors import NoseError
from ..base.files import write_atomically
from ..plan.schedule import Stage
from ..recipe.pool import in_no_stage
from ..run_folder.folder import RunFolder
from ..run_folder.results import repair_history
from ..task import Job
from ..training.distributed import World
from ..training.run import Run
from .metrics import figures_of
from .parallel import train_in_parallel
from .report import render_comparison

FORMAT_VERSION = 1  # of comparison.json

Schedule = str | tuple[Stage, ...]


class Comparison:
    def __init__(self, like: Run, schedules: Mapping[str, Schedule], seeds: int, world: World) -> None:
        """Runs that differ from this one in schedule and seed alone, in folders under its own."""
        self.path, first = like.folder.path, like.job.recipe.seed
        self.seeds = range(first, first + seeds)
        jobs = {name: _job_with(like, name, schedule, world) for name, schedule in schedules.items()}
        self.runs = {
            name: [
                replace(like, job=job.changed({"seed": seed}), folder=self._folder(name, seed))
                for seed in self.seeds
            ]
            for name, job in jobs.items()
        }
        self.report_file, self.figures_file = self.path / "comparison.html", self.path / "comparison.json"

    def _folder(self, schedule: str, seed: int) -> RunFolder:
        return RunFolder(self.path / schedule / f"seed-{seed}")

    def train(self, world: World, jobs: int) -> None:
        """Whatever has not finished, seed by seed."""
        runs = [run for of_one_seed in zip(*self.runs.values(), strict=True) for run in of_one_seed]
        self._refuse_other_settings(runs, world)
        left = [run for run in runs if not world.any(run.folder.finished)]
        logger.info(f"{len(runs)} runs in {self.path}, of which {len(runs) - len(left)} have finished.")
        if jobs > 1 and left:
            train_in_parallel(left, jobs, world)
            return
        for number, run in enumerate(left, start=len(runs) - len(left) + 1):
            logger.info(f"\nRun {number} of {len(runs)}")
            run.train(world, resume=True)

    def write_results(self) -> dict[str, Any]:
        for runs in self.runs.values():
            for run in runs:
                if run.folder.turns():
                    raise NoseError(
                        f"{run.folder.path} did not run its full length, so it cannot be compared; "
                        "move it away, and the same command trains it again"
                    )
                repair_history(run.folder)
        summaries = {name: [run.folder.summary() for run in runs] for name, runs in self.runs.items()}
        reference = "baseline" if "baseline" in self.runs else next(iter(self.runs))
        figures = {
            "format_version": FORMAT_VERSION,
            **{key: summaries[reference][0][key] for key in ("task", "model", "data", "epochs")},
            "seeds": list(self.seeds),
            "reference": reference,
            "schedules": figures_of(summaries),
        }
        histories = {name: [run.folder.history() for run in runs] for name, runs in self.runs.items()}
        stages = {name: ", then ".join(map(str, runs[0].recipe.stages)) for name, runs in self.runs.items()}
        write_atomically(self.report_file, render_comparison(figures, histories, stages))
        write_atomically(self.figures_file, json.dumps(figures, indent=2) + "\n")
        return figures

    def _refuse_other_settings(self, runs: Sequence[Run], world: World) -> None:
        for run in runs:
            if run.folder.started:
                try:
                    run.folder.refuse_changes(run.manifest(world))
                except NoseError as error:
                    raise NoseError(f"{error}\nFor other settings, choose another --out.") from None


def _job_with(like: Run, name: str, schedule: Schedule, world: World) -> Job:
    job = like.job.changed({"augment.schedule": schedule})  # the data is opened once, and is the same for all
    for_others = {op.name for op in in_no_stage(job.recipe.augment)}
    own_ops = [op for op in job.recipe.augment.extra_ops if op not in for_others]
    job = job.changed({"augment.extra_ops": own_ops})
    if earlier := first_run(like.folder.path, name):
        job.recipe, job.findings = earlier.as_started(job.recipe), earlier.manifest().findings
    return job.keeping_to(world.gather(job.look())[0])


def first_run(comparison: Path, schedule: str = "*") -> RunFolder | None:
    """Of those that have started. Later ones read the data as it did, whichever release it is from."""
    manifests = sorted(comparison.glob(f"{schedule}/seed-*/run.json"))
    return RunFolder(manifests[0].parent) if manifests else None
