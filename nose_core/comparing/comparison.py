"""A comparison's folder: a run folder for each schedule and seed, and their summary."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..base.console import logger
from ..base.errors import NoseError
from ..base.files import write_atomically
from ..plan.schedule import Stage
from ..recipe import LabelledAugmentSettings, Recipe
from ..recipe.pool import ops_with_unused_category
from ..run_folder.folder import RunFolder
from ..run_folder.results import repair_history
from ..task import Job
from ..training.distributed import World
from ..training.run import Run
from .metrics import ComparisonResults, summarise_schedules
from .parallel import train_in_parallel
from .report import render_comparison
from .started import find_started_run

FORMAT_VERSION = 1  # The format of comparison.json.

Schedule = str | tuple[Stage, ...]  # A schedule's name, or its stages.


class Comparison:
    """A set of runs that differ only in schedule and seed.

    Args:
        template: The run that the others copy. They go in SCHEDULE/seed-N under its folder.
        schedules: The schedules to compare, by name.
        seed_count: The number of runs of each schedule. Their seeds count up from the template's.
        world: The processes that train.
    """

    def __init__(
        self, template: Run, schedules: Mapping[str, Schedule], seed_count: int, world: World
    ) -> None:
        """Plan a copy of the template run for each augmentation schedule and seed, in SCHEDULE/seed-N."""
        self.path = template.folder.path
        self.report_file = self.path / "comparison.html"
        self.results_file = self.path / "comparison.json"
        first_seed = template.job.recipe.seed
        self.seeds = range(first_seed, first_seed + seed_count)
        self.runs_by_schedule: dict[str, list[Run]] = {}
        for name, schedule in schedules.items():
            job = _job_for_schedule(template, name, schedule, world)
            runs = []
            for seed in self.seeds:
                folder = RunFolder(self.path / name / f"seed-{seed}")
                runs.append(replace(template, job=job.changed({"seed": seed}), folder=folder))
            self.runs_by_schedule[name] = runs

    def train(self, world: World, processes: int) -> None:
        """Train the runs that have not finished: every schedule with the first seed, then with the next.

        Args:
            world: This process's device, and its peers under `torchrun`.
            processes: How many runs to train at once. Above 1, each is in a child process.
        """
        runs: list[Run] = []
        for runs_of_one_seed in zip(*self.runs_by_schedule.values(), strict=True):
            runs.extend(runs_of_one_seed)
        _refuse_changed_settings(runs, world)
        unfinished = [run for run in runs if not world.any(run.folder.finished)]
        finished_count = len(runs) - len(unfinished)
        logger.info(f"{len(runs)} runs in {self.path}, of which {finished_count} have finished.")
        if processes > 1 and unfinished:
            train_in_parallel(unfinished, processes, world)
            return
        for number, run in enumerate(unfinished, start=finished_count + 1):
            logger.info(f"\nRun {number} of {len(runs)}")
            run.train(world, resume=True)

    def write_results(self) -> ComparisonResults:
        """Write comparison.json and comparison.html from the finished runs, and return the results."""
        for runs in self.runs_by_schedule.values():
            for run in runs:
                _require_full_length(run.folder)
                repair_history(run.folder)
        results = self._collect_results()
        histories = {}
        stage_descriptions = {}
        for name, runs in self.runs_by_schedule.items():
            histories[name] = [run.folder.history() for run in runs]
            stage_descriptions[name] = _describe_stages(runs[0].recipe)
        write_atomically(self.report_file, render_comparison(results, histories, stage_descriptions))
        write_atomically(self.results_file, json.dumps(results, indent=2) + "\n")
        return results

    def _collect_results(self) -> ComparisonResults:
        """Read every run's summary.json, and return the content of comparison.json.

        The tables compare each schedule with the reference, which is `baseline`, or else the first one.
        """
        summaries = {}
        for name, runs in self.runs_by_schedule.items():
            summaries[name] = [run.folder.summary() for run in runs]
        reference = "baseline" if "baseline" in summaries else next(iter(summaries))
        reference_summary = summaries[reference][0]
        return ComparisonResults(
            format_version=FORMAT_VERSION,
            task=reference_summary["task"],
            model=reference_summary["model"],
            data=reference_summary["data"],
            epochs=reference_summary["epochs"],
            seeds=list(self.seeds),
            reference=reference,
            schedules=summarise_schedules(summaries),
        )


def _job_for_schedule(template: Run, name: str, schedule: Schedule, world: World) -> Job:
    """Return a copy of the template's job that follows one schedule. The data is not opened again.

    Args:
        template: The run that all of the comparison's runs copy. Its job is the task on the opened data.
        name: The schedule's name, which is also that of its runs' folder.
        schedule: The augmentation schedule, as a name or as stages.
        world: The processes that train.
    """
    job = template.job.changed({"augment.schedule": schedule})
    # An extra op that this schedule never draws is there for the other schedules.
    unused_ops = {op.name for op in ops_with_unused_category(job.recipe.augment)}
    used_ops = [op for op in job.recipe.augment.extra_ops if op not in unused_ops]
    job = job.changed({"augment.extra_ops": used_ops})
    earlier_run = find_started_run(template.folder.path, name)
    if earlier_run:  # Keep what an earlier run of this schedule inferred from the data.
        job.recipe = earlier_run.as_started(job.recipe)
        job.findings = earlier_run.manifest().findings
    # The findings say which ops the data tolerates. The `auto` schedule chooses its stages by them.
    findings = world.from_first(job.look())
    return job.keeping_to(findings)


def _describe_stages(recipe: Recipe) -> str:
    """Return a run's stages in words, with its test crop if it has one."""
    description = ", then ".join(str(stage) for stage in recipe.stages)
    settings = recipe.augment
    if isinstance(settings, LabelledAugmentSettings) and settings.effective_test_crop < 1:
        description += f"; tested on the central {settings.effective_test_crop:.1%} of each side"
    return description


def _refuse_changed_settings(runs: Sequence[Run], world: World) -> None:
    """Refuse to go on if any of the runs has already started with other settings."""
    for run in runs:
        if not run.folder.started:
            continue
        try:
            run.folder.refuse_changes(run.manifest(world))
        except NoseError as error:
            raise NoseError(f"{error}\nFor other settings, choose another --out.") from None


def _require_full_length(folder: RunFolder) -> None:
    """Refuse a run whose length was changed while it trained, as it is by `nose finish`."""
    if folder.turns():
        raise NoseError(
            f"{folder.path} did not run its full length, so it cannot be compared; "
            "move it away, and the same command trains it again"
        )
