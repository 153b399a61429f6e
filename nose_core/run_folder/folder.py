"""The run folder: what it holds, and who may write to it."""

import json
import math
import os
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter

from ..base.errors import NoseError, raise_problems
from ..base.files import write_atomically
from ..data.record import TrainingRecord
from ..plan.course import Turn
from ..recipe import Recipe, load_recipe
from ..recipe.inferred import dotted
from ..recipe.loading import recipe_from
from ..settings import AUTO, Settings
from .formats import FORMAT_VERSION, as_in_format_1, as_in_format_2, stored_stages
from .records import read_digests, read_record, write_record

_IN_EVERY_SUMMARY = {"task", "model", "data", "epochs", "seconds", "metrics"}


class Manifest(Settings):
    """Everything that decides a run's result. It is written first, and never changed."""

    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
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

    def is_of(self, fingerprint: str) -> bool:
        """Return whether its data has this fingerprint, of which earlier formats kept only the start."""
        return f"{fingerprint}+".startswith(f"{self.data_fingerprint}+")


def next_free(name: str) -> Path:
    """Of runs/NAME, runs/NAME-2 and so on."""
    paths = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_file = path / "run.json"
        self.recipe_file = path / "recipe.toml"
        self.checkpoint_file = path / "checkpoint.safetensors"
        self.previous_checkpoint_file = path / "checkpoint-previous.safetensors"
        self.metrics_file = path / "metrics.jsonl"
        self.weights_file = path / "model.safetensors"
        self.record_file = path / "training-images.hashes"
        self.earlier_record_file = path / "earlier-images.hashes"
        self.left_out_file = path / "left-out.csv"
        self.turns_file = path / "turns.json"
        self.finish_request_file = path / "finish-requested"
        self.tensorboard_folder = path / "tensorboard"
        self.results_file = path / "results.csv"
        self.report_file = path / "report.html"
        self.summary_file = path / "summary.json"  # written last: it marks a finished run

    @classmethod
    def default(cls, task: str, resume: bool) -> "RunFolder":
        """A new one in runs/; or, to resume, the newest there that holds a run."""
        started = [*Path("runs").glob(f"{task}/run.json"), *Path("runs").glob(f"{task}-[0-9]*/run.json")]
        if resume and started:
            return cls(max(started, key=lambda manifest: manifest.stat().st_mtime).parent)
        return cls(next_free(task))

    @property
    def started(self) -> bool:
        return self.manifest_file.exists()

    @property
    def has_checkpoint(self) -> bool:
        return self.checkpoint_file.exists() or self.previous_checkpoint_file.exists()

    @property
    def finished(self) -> bool:
        return self.summary_file.exists()

    def manifest(self) -> Manifest:
        if not self.started:
            raise NoseError(f"{self.path} is not a run folder: it has no {self.manifest_file.name}")
        try:
            table = json.loads(self.manifest_file.read_bytes())
            newer = table["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError, RecursionError):
            raise NoseError(f"{self.manifest_file}: damaged") from None
        if newer:
            raise NoseError(f"{self.path} was written by a newer version of nose; upgrade to open it")
        return Manifest.checked(table, str(self.manifest_file))

    def recipe(self) -> Recipe:
        return self.as_started(recipe_from(self.manifest().recipe, str(self.manifest_file)))

    def as_started(self, recipe: Recipe) -> Recipe:
        """A recipe for this run, with whatever it leaves open meaning what it did when the run began."""
        manifest = self.manifest()
        try:
            stored = dotted(manifest.recipe)
            recipe = recipe.changed({key: stored.get(key) for key in recipe.inferred})
            if recipe.augment.schedule == AUTO and self._began_with_auto(manifest):
                recipe = recipe.changed(
                    {"augment.schedule": stored_stages(manifest.recipe, manifest.format_version)}
                )
            recipe = recipe.filled({"augment.flip": stored.get("augment.flip")})
            if manifest.format_version == 1:
                recipe = as_in_format_1(recipe, manifest.recipe, manifest.data_fingerprint)
            if manifest.format_version <= 2:
                recipe = as_in_format_2(recipe)
            return recipe
        except (LookupError, TypeError, AttributeError):
            raise NoseError(f"{self.manifest_file}: damaged") from None

    def inferred_keys(self) -> list[str]:
        """Return the dotted keys whose values it chose for its own data."""
        manifest = self.manifest()
        if manifest.format_version > 2:
            return list(recipe_from(manifest.recipe, str(self.manifest_file)).inferred)
        # Earlier formats do not say. These are the choices that can be wrong for other data.
        keys = ["detect.scales", "detect.upright", "augment.scales", "augment.num_classes", "data.classes"]
        if self._began_with_auto(manifest):
            keys.append("augment.schedule")
        return [key for key in keys if key in dotted(manifest.recipe)]

    def _began_with_auto(self, manifest: Manifest) -> bool:
        """Its recipe.toml says so, unless it has the stages that `auto` found in the data."""
        if "augment.schedule" in manifest.recipe.get("inferred", ()):
            return True
        if manifest.findings or not self.recipe_file.exists():
            return True
        return load_recipe(self.recipe_file).augment.schedule == AUTO

    def own_record(self) -> TrainingRecord | None:
        """Return what it was trained on itself. A run of format 1 kept no record, and nor do some tasks."""
        return self._record_in(self.record_file)

    def earlier_record(self) -> TrainingRecord | None:
        """Return what the runs that it started from were trained on, if there were any."""
        return self._record_in(self.earlier_record_file)

    def _record_in(self, file: Path) -> TrainingRecord | None:
        if file.exists():
            return read_record(file)
        in_format_2 = file.with_suffix(".digests")
        return read_digests(in_format_2) if in_format_2.exists() else None

    def summary(self) -> dict[str, Any]:
        summary = self._read(self.summary_file, json.loads)
        if not isinstance(summary, dict) or not summary.keys() >= _IN_EVERY_SUMMARY:
            raise NoseError(f"{self.summary_file}: damaged; delete it, and {self.how_to_resume()}")
        return summary

    def history(self) -> list[dict[str, Any]]:
        """Of a finished run."""
        records = self._read(self.metrics_file, lambda content: list(map(json.loads, content.splitlines())))
        summary = self.summary()
        epochs, figures = summary["epochs"], summary["metrics"]
        whole = [record.get("epoch") for record in records if isinstance(record, dict) and "loss" in record]
        if whole != list(range(epochs)) or not records[-1].keys() >= figures.keys():
            raise NoseError(f"{self.metrics_file}: damaged: it has {len(whole)} of the run's {epochs} epochs")
        return records

    def write_history(self, records: list[dict[str, Any]]) -> None:
        write_atomically(self.metrics_file, "".join(json.dumps(record) + "\n" for record in records))

    def turns(self, planned_steps: float = math.inf) -> list[Turn]:
        """Each time that the run's end was moved."""
        if not self.turns_file.exists():
            return []
        turns: list[Turn] = self._read(self.turns_file, TypeAdapter(list[Turn]).validate_json)
        earliest, end = 0, planned_steps
        for turn in turns:
            if not earliest <= turn.step < min(end, turn.end):
                raise NoseError(f"{self.turns_file}: damaged")
            earliest, end = turn.step, turn.end
        return turns

    def write_turns(self, turns: list[Turn]) -> None:
        write_atomically(self.turns_file, json.dumps([turn._asdict() for turn in turns], indent=2) + "\n")

    def _read(self, file: Path, parse: Callable[[bytes], Any]) -> Any:
        try:
            return parse(file.read_bytes())
        except FileNotFoundError:
            raise NoseError(f"{file}: missing") from None
        except (ValueError, RecursionError):
            raise NoseError(f"{file}: damaged") from None

    def how_to_resume(self) -> str:
        manifest = self.manifest()
        command = ["nose", "run", "--task", manifest.recipe["task"], "--out", str(self.path), "--resume"]
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return f"continue with `{join(command)}`" + (" and the same --plugin" if manifest.plugin_ops else "")

    def refuse_overwriting(self) -> None:
        if self.started:
            raise NoseError(
                f"{self.path} already holds a run; add --resume to continue it, or choose another --out"
            )
        for name, file in vars(self).items():
            if name.endswith("_file") and file.exists():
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
        """Hold the folder against other runs, after checking that it is new or holds this same run."""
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
            for file, record in ((self.record_file, own), (self.earlier_record_file, earlier)):
                if record is not None:
                    write_record(file, record)
            yield

    def refuse_changes(self, now: Manifest) -> None:
        then = self.manifest()
        started = _readable(self.recipe())
        changes = list(_differences(started, _readable(recipe_from(now.recipe, "this run"))))
        if not changes and self.recipe_file.exists():
            changes = [
                f"{self.recipe_file} was edited: {change}. Undo that, or pass it as --recipe to a new run"
                for change in _differences(started, _readable(self.as_started(load_recipe(self.recipe_file))))
            ]
        if not then.is_of(now.data_fingerprint):
            changes.append(
                f"the images or labels differ from those it started on ({then.data or 'built in'}), "
                "or a file that its recipe names does"
            )
        if then.start_digest != now.start_digest:
            changes.append(f"it began with other weights ({then.start or 'without --from'})")
        if then.processes != now.processes:
            changes.append(f"it started on {then.processes} process(es), not {now.processes}")
        raise_problems([f"cannot resume {self.path}: {change}" for change in changes])


def _readable(recipe: Recipe) -> dict[str, Any]:
    """With its stages by number, so that a difference is one key and not two long lists."""
    table = recipe.table()
    del table["inferred"]  # where a value came from makes no difference to the run
    stages = {str(number): stage.table() for number, stage in enumerate(recipe.stages, start=1)}
    return table | {"augment": table["augment"] | {"schedule": stages}}


def _differences(then: dict[str, Any], now: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in then | now:
        old, new = then.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{prefix}{key}.")
        elif old != new:
            yield f"{prefix}{key} was {old!r}, and is now {new!r}"
