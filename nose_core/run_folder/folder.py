"""The run folder: what it holds, and who may write to it."""

import json
import math
import os
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter

from ..base.errors import NoseError, raise_problems
from ..base.files import write_atomically
from ..data.record import TrainingRecord
from ..plan.adjustable import EndChange
from ..recipe import Recipe, load_recipe
from ..recipe.inferred import flatten_sections
from ..recipe.loading import recipe_from
from ..recipe.pool import with_every_option
from ..settings import AUTO, Settings
from .formats import FORMAT_VERSION, JsonObject, as_in_format_1, as_in_format_2, stored_stages
from .records import read_format_2_record, read_record, write_record

_REQUIRED_SUMMARY_KEYS = {"task", "model", "data", "epochs", "seconds", "metrics"}
# Formats 1 and 2 do not say which keys were inferred. These are the choices that can be wrong for other data.
_INFERRED_BEFORE_FORMAT_3 = (
    "detect.scales",
    "detect.upright",
    "augment.scales",
    "augment.num_classes",
    "data.classes",
)

T = TypeVar("T")


class Manifest(Settings):
    """Everything that decides a run's result. It is written first, and never changed."""

    format_version: int = FORMAT_VERSION
    recipe: JsonObject
    data: Path | None
    val: list[Path]
    data_fingerprint: str
    plugin_ops: list[str]
    processes: int
    findings: list[str] = Field(default_factory=list)  # why `auto` chose its stages
    classes: list[str] = Field(default_factory=list)  # of the rows of the network's head
    start: Path | None = None  # the weights that it began with
    start_digest: str = ""
    has_record: bool = False  # of what it was trained on, so that a lost one is noticed

    def has_fingerprint(self, fingerprint: str) -> bool:
        """Return whether the run started on the data that has this fingerprint, a hash of its content.

        A fingerprint is parts joined by "+". Older run folders stored only the first parts.
        """
        return fingerprint == self.data_fingerprint or fingerprint.startswith(f"{self.data_fingerprint}+")


def next_free_run_path(name: str) -> Path:
    """Return the first of runs/NAME, runs/NAME-2 and so on that does not exist."""
    path = Path("runs", name)
    number = 1
    while path.exists():
        number += 1
        path = Path("runs", f"{name}-{number}")
    return path


class RunFolder:
    """The files of one training run, which need not have started."""

    def __init__(self, path: Path) -> None:
        """Name the files that a training run keeps in the folder at `path`. Nothing is read or created."""
        self.path = path
        self.tensorboard_folder = path / "tensorboard"
        self._files: list[Path] = []
        self.manifest_file = self._add_file("run.json")
        self.recipe_file = self._add_file("recipe.toml")
        self.checkpoint_file = self._add_file("checkpoint.safetensors")
        self.previous_checkpoint_file = self._add_file("checkpoint-previous.safetensors")
        self.metrics_file = self._add_file("metrics.jsonl")
        self.weights_file = self._add_file("model.safetensors")
        self.record_file = self._add_file("training-images.hashes")
        self.earlier_record_file = self._add_file("earlier-images.hashes")
        self.left_out_file = self._add_file("left-out.csv")
        self.turns_file = self._add_file("turns.json")
        self.finish_request_file = self._add_file("finish-requested")
        self.results_file = self._add_file("results.csv")
        self.report_file = self._add_file("report.html")
        self.summary_file = self._add_file("summary.json")  # written last: it marks a finished run

    def _add_file(self, name: str) -> Path:
        """Return the path of a file in the folder, and note it as one that a new run must not overwrite."""
        file = self.path / name
        self._files.append(file)
        return file

    @classmethod
    def default(cls, task: str, *, resume: bool) -> "RunFolder":
        """Return a new folder in runs/ or, to resume, the newest one there that holds a run of this task."""
        if resume:
            runs = Path("runs")
            manifests = [*runs.glob(f"{task}/run.json"), *runs.glob(f"{task}-[0-9]*/run.json")]
            if manifests:
                newest = max(manifests, key=lambda manifest: manifest.stat().st_mtime)
                return cls(newest.parent)
        return cls(next_free_run_path(task))

    @property
    def started(self) -> bool:
        """True if a run has begun here, and so has written run.json."""
        return self.manifest_file.exists()

    @property
    def has_checkpoint(self) -> bool:
        """True if the folder holds the latest checkpoint, or the one before it."""
        return self.checkpoint_file.exists() or self.previous_checkpoint_file.exists()

    @property
    def finished(self) -> bool:
        """True if the run has ended, and so has written summary.json, its last file."""
        return self.summary_file.exists()

    def manifest(self) -> Manifest:
        """Read run.json, the record of the run's settings and data.

        Raises:
            NoseError: If it is missing, damaged, or from a newer version of nose.
        """
        if not self.started:
            raise NoseError(f"{self.path} is not a run folder: it has no {self.manifest_file.name}")
        try:
            table = json.loads(self.manifest_file.read_bytes())
            is_newer = table["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError, RecursionError):
            raise NoseError(f"{self.manifest_file}: damaged") from None
        if is_newer:
            raise NoseError(f"{self.path} was written by a newer version of nose; upgrade to open it")
        return Manifest.checked(table, str(self.manifest_file))

    def recipe(self) -> Recipe:
        """Return the settings that the run started with, migrated if its folder is of an older format."""
        return self.as_started(recipe_from(self.manifest().recipe, str(self.manifest_file)))

    def as_started(self, recipe: Recipe) -> Recipe:
        """Return the recipe with the choices that this run made when it began, so that none is made again.

        Settings that were inferred from the data take the values in run.json, and so do a schedule and a
        flip that are still "auto". A folder of an older format also gets the settings that behave as it did.
        """
        manifest = self.manifest()
        try:
            stored_values = flatten_sections(manifest.recipe)
            recipe = recipe.changed({key: stored_values.get(key) for key in recipe.inferred})
            if recipe.augment.schedule == AUTO and self._began_with_auto(manifest):
                stages = stored_stages(manifest.recipe, manifest.format_version)
                recipe = recipe.changed({"augment.schedule": stages})
            recipe = recipe.with_auto_values({"augment.flip": stored_values.get("augment.flip")})
            if manifest.format_version == 1:
                recipe = as_in_format_1(recipe, manifest.recipe, manifest.data_fingerprint)
            if manifest.format_version <= 2:
                recipe = as_in_format_2(recipe)
            return recipe
        except (LookupError, TypeError, AttributeError):
            raise NoseError(f"{self.manifest_file}: damaged") from None

    def inferred_keys(self) -> list[str]:
        """Return the settings that the run inferred from its data, as dotted keys such as "data.classes".

        Folders of formats 1 and 2 did not record those, so a fixed list stands in.
        """
        manifest = self.manifest()
        if manifest.format_version > 2:
            return list(recipe_from(manifest.recipe, str(self.manifest_file)).inferred)
        keys = list(_INFERRED_BEFORE_FORMAT_3)
        if self._began_with_auto(manifest):
            keys.append("augment.schedule")
        stored_values = flatten_sections(manifest.recipe)
        return [key for key in keys if key in stored_values]

    def _began_with_auto(self, manifest: Manifest) -> bool:
        """Return whether the run's augmentation schedule was `auto`, and not one that the user chose.

        The manifest, run.json, has only the resulting stages, so this looks for other signs: the schedule is
        marked as inferred, the data was analysed for it (`findings`), or recipe.toml says "auto" or is lost.
        """
        if "augment.schedule" in manifest.recipe.get("inferred", ()):
            return True
        if manifest.findings or not self.recipe_file.exists():
            return True
        return load_recipe(self.recipe_file).augment.schedule == AUTO

    def own_record(self) -> TrainingRecord | None:
        """Return the hashes of the images that this run itself was trained on.

        Return None if it stored none. Folders of format 1 have none, nor do the runs of some tasks.
        """
        return _read_record_of_any_format(self.record_file)

    def earlier_record(self) -> TrainingRecord | None:
        """Return the hashes of the images that the weights of --from were trained on; None if not stored."""
        return _read_record_of_any_format(self.earlier_record_file)

    def summary(self) -> JsonObject:
        """Read a finished run's summary.json."""
        summary = _parse_file(self.summary_file, json.loads)
        if not isinstance(summary, dict) or not _REQUIRED_SUMMARY_KEYS.issubset(summary):
            raise NoseError(f"{self.summary_file}: damaged; delete it, and {self.how_to_resume()}")
        return summary

    def history(self) -> list[JsonObject]:
        """Read a finished run's metrics.jsonl, and return a dict of losses and metrics for each epoch.

        Raises:
            NoseError: If the file lacks an epoch, or the last epoch lacks one of the run's final metrics.
        """
        records = _parse_file(self.metrics_file, _parse_json_lines)
        summary = self.summary()
        epochs = summary["epochs"]
        intact_records = [record for record in records if isinstance(record, dict) and "loss" in record]
        recorded_epochs = [record.get("epoch") for record in intact_records]
        if recorded_epochs == list(range(epochs)):
            missing_metrics = summary["metrics"].keys() - records[-1].keys()
            if not missing_metrics:
                return records
        raise NoseError(
            f"{self.metrics_file}: damaged: it has {len(recorded_epochs)} of the run's {epochs} epochs"
        )

    def write_history(self, records: list[JsonObject]) -> None:
        """Write metrics.jsonl, with a line for each epoch's dict of losses and metrics."""
        write_atomically(self.metrics_file, "".join(json.dumps(record) + "\n" for record in records))

    def turns(self, planned_steps: float = math.inf) -> list[EndChange]:
        """Read turns.json: each time that --time or `nose finish` changed the run's length, in order.

        A change says that after `step` steps, the run was set to stop after `end` steps.

        Args:
            planned_steps: The run's length before any change.

        Raises:
            NoseError: If the changes are out of order, or one comes after the run would have ended.
        """
        if not self.turns_file.exists():
            return []
        turns = _parse_file(self.turns_file, TypeAdapter(list[EndChange]).validate_json)
        previous_step = 0
        previous_end = planned_steps
        for turn in turns:
            if not previous_step <= turn.step < min(previous_end, turn.end):
                raise NoseError(f"{self.turns_file}: damaged")
            previous_step = turn.step
            previous_end = turn.end
        return turns

    def write_turns(self, turns: list[EndChange]) -> None:
        """Write turns.json: each time that --time or `nose finish` changed the run's length, in order."""
        write_atomically(self.turns_file, json.dumps([turn._asdict() for turn in turns], indent=2) + "\n")

    def how_to_resume(self) -> str:
        """Return the end of a message, with the command that resumes this run."""
        manifest = self.manifest()
        words = ["nose", "run", "--task", manifest.recipe["task"], "--out", str(self.path), "--resume"]
        command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        advice = f"continue with `{command}`"
        if manifest.plugin_ops:
            advice += " and the same --plugin"
        return advice

    def refuse_overwriting(self) -> None:
        """Refuse a folder that holds a run, or any file that a run would write."""
        if self.started:
            raise NoseError(
                f"{self.path} already holds a run; add --resume to continue it, or choose another --out"
            )
        for file in self._files:
            if file.exists():
                raise NoseError(f"a run would overwrite {file}; choose another --out")

    @contextmanager
    def claim(
        self,
        manifest: Manifest,
        editable: Recipe,
        own: TrainingRecord | None,
        earlier: TrainingRecord | None,
        *,
        resume: bool,
    ) -> Iterator[None]:
        """Lock the folder against other runs, check that it is new or holds this same run, and set it up.

        Args:
            manifest: The settings and data of the run that is starting, to save as run.json.
            editable: The recipe to save as recipe.toml, which users may edit for a new run.
            own: The hashes of the images that the run trains on, if its task keeps them.
            earlier: The hashes of the images that the weights of --from were trained on, if it has any.
            resume: Continue a run that the folder already holds, instead of refusing.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise NoseError(f"{self.path} is in use by a run that is still going") from None
        with lock:
            if resume and self.started:
                self.refuse_changes(manifest)
            else:
                self.refuse_overwriting()
                write_atomically(self.manifest_file, json.dumps(dict(manifest), indent=2, default=str))
            if not self.recipe_file.exists():
                write_atomically(self.recipe_file, editable.toml())
            if own is not None:
                write_record(self.record_file, own)
            if earlier is not None:
                write_record(self.earlier_record_file, earlier)
            yield

    def refuse_changes(self, requested: Manifest) -> None:
        """Refuse to resume with other settings, data or initial weights, or another number of processes.

        `requested` describes the run that is about to resume, and is compared with the folder's run.json.
        """
        original = self.manifest()
        changes = self._recipe_changes(requested)
        if not original.has_fingerprint(requested.data_fingerprint):
            changes.append(
                f"the images or labels differ from those it started on ({original.data or 'built in'}), "
                "or a file that its recipe names does"
            )
        if original.start_digest != requested.start_digest:
            changes.append(f"it began with other weights ({original.start or 'without --from'})")
        if original.processes != requested.processes:
            changes.append(f"it started on {original.processes} process(es), not {requested.processes}")
        raise_problems([f"cannot resume {self.path}: {change}" for change in changes])

    def _recipe_changes(self, resuming: Manifest) -> list[str]:
        """Return a sentence for each setting in `resuming` that differs from what the run started with.

        If none does, return one for each setting that the user has since edited in the folder's recipe.toml.
        """
        original = _comparable_table(self.recipe())
        requested = _comparable_table(recipe_from(resuming.recipe, "this run"))
        changes = list(_describe_differences(original, requested))
        if changes or not self.recipe_file.exists():
            return changes
        in_file = _comparable_table(self.as_started(load_recipe(self.recipe_file)))
        if self.turns_file.exists() and self.weights_file.exists():
            # The run has ended at another length than planned, and wrote that into the file itself.
            in_file["train"]["epochs"] = original["train"]["epochs"]
        return [
            f"{self.recipe_file} was edited: {change}. Undo that, or pass it as --recipe to a new run"
            for change in _describe_differences(original, in_file)
        ]


def _read_record_of_any_format(file: Path) -> TrainingRecord | None:
    """Read the hashes of a run's training images, or return None if it stored none.

    If `file` is absent, try the `.digests` file beside it, which run folders of format 2 have instead.
    """
    if file.exists():
        return read_record(file)
    format_2_file = file.with_suffix(".digests")
    if format_2_file.exists():
        return read_format_2_record(format_2_file)
    return None


def _parse_file(file: Path, parse: Callable[[bytes], T]) -> T:
    """Parse a file's content, and report it by name if it is missing or damaged."""
    try:
        return parse(file.read_bytes())
    except FileNotFoundError:
        raise NoseError(f"{file}: missing") from None
    except (ValueError, RecursionError):
        raise NoseError(f"{file}: damaged") from None


def _parse_json_lines(content: bytes) -> list[JsonObject]:
    """Parse the content of a JSON Lines file."""
    return [json.loads(line) for line in content.splitlines()]


def _comparable_table(recipe: Recipe) -> JsonObject:
    """Return a recipe's settings as nested dicts, for comparing with another's.

    The augmentation stages are keyed by number, so that a difference is one key and not two whole lists.
    """
    # An op may have gained an option since the run began, which then has its default.
    table = with_every_option(recipe).table()
    del table["inferred"]  # where a value came from makes no difference to the run
    stages = {str(number): stage.table() for number, stage in enumerate(recipe.stages, start=1)}
    for stage in stages.values():
        if "ops" in stage:  # a fixed pipeline, whose order counts
            stage["ops"] = list(stage["ops"].items())
    table["augment"]["schedule"] = stages
    return table


def _describe_differences(old: JsonObject, new: JsonObject, prefix: str = "") -> Iterator[str]:
    """Yield a sentence for each dotted key whose value differs between two nested tables."""
    for key in old | new:
        old_value = old.get(key)
        new_value = new.get(key)
        if isinstance(old_value, dict) and isinstance(new_value, dict):
            yield from _describe_differences(old_value, new_value, f"{prefix}{key}.")
        elif old_value != new_value:
            yield f"{prefix}{key} was {old_value!r}, and is now {new_value!r}"
