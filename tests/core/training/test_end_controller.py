"""Deadlines and finishing early, on the paint task: an epoch is 3 steps, and its stages are 3:2:1."""

import json
import shutil
import signal
import time
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nose_core.cli.options import parse_duration
from nose_core.plan.adjustable import AdjustableSchedule, EndChange
from nose_core.plan.timeline import Timeline
from nose_core.recipe import load_recipe
from nose_core.training import end_controller

from helpers import run_nose, torchrun
from paint import PaintJob, interrupt_at

RUN = ("run", "--task", "paint", "--device", "cpu")
LONG = (*RUN, "--epochs", 12)


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def stages_seen(log):
    return [(name, len(list(steps))) for [name], steps in groupby(colours for colours, _ in lines(log))]


@given(st.lists(st.tuples(st.floats(0, 0.99), st.integers(1, 200), st.booleans()), max_size=4))
def test_a_turn_keeps_the_past_and_still_ends_in_the_last_stage(turns):
    course = AdjustableSchedule(Timeline(load_recipe("paint").stages, epochs=12), 5)
    step = 0

    def walk(steps):
        return [(course.timeline.stage(*divmod(n, 5)).name, course.planned_step(n)) for n in range(steps)]

    for share, more, asked in turns:
        step += int(share * (course.steps - step))
        past = walk(step)
        course.move_end(EndChange(step, step + more, "request" if asked else "time"))
        assert walk(step) == past
    names, positions = zip(*walk(course.steps), strict=True)
    assert list(names) == sorted(names, key=["red", "green", "blue"].index) and names[-1] == "blue"
    assert (np.diff([*positions, 60]) > 0).all() and course.planned_step(course.steps) == pytest.approx(60)


@pytest.fixture
def short_finish(monkeypatch):
    monkeypatch.setattr(end_controller, "_MIN_FINISH_STEPS", 9)


def ask_to_finish_at(step, folder, monkeypatch):
    interrupt_at(step, monkeypatch, (folder / "finish-requested").touch)


@pytest.mark.parametrize("workers", [0, 2])
def test_finishing_early_goes_through_every_stage_in_short(
    workers, short_finish, nose, tmp_path, monkeypatch
):
    monkeypatch.setenv("PAINT_LOG", str(tmp_path / "log"))
    ask_to_finish_at(7, tmp_path / "run", monkeypatch)
    assert "take 9 more steps" in nose(*LONG, "--workers", workers, "--out", "run").err
    assert stages_seen(tmp_path / "log") == [("red", 10), ("green", 3), ("blue", 3)]
    history = lines(tmp_path / "run" / "metrics.jsonl")
    assert len(history) == json.loads((tmp_path / "run" / "summary.json").read_text())["epochs"] == 6
    assert history[-1]["tested"] == 7 and history[-1]["learning_rate"] < 0.0003
    (tmp_path / "run" / "metrics.jsonl").unlink()
    assert "Restored" in nose("run", "--out", "run", "--resume").err


def test_killed_after_the_request_it_ends_the_same_from_an_earlier_checkpoint(nose, tmp_path, monkeypatch):
    longer = (*RUN, "--epochs", 30)
    ask_to_finish_at(7, tmp_path / "whole", monkeypatch)
    assert nose(*longer, "--out", "whole").code == 0

    def die():
        interrupt_at(9, monkeypatch, lambda: shutil.copytree(tmp_path / "run", tmp_path / "killed"))
        (tmp_path / "run" / "finish-requested").touch()

    interrupt_at(7, monkeypatch, die)  # the copy is what kill -9 would leave in step 9
    nose(*longer, "--out", "run")
    assert "Resuming after step 6 of 67" in nose("run", "--out", "killed", "--resume").err
    assert len({(tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "killed")}) == 1


def test_a_stopped_run_finishes_when_resumed_and_misses_its_turns(short_finish, nose, tmp_path, monkeypatch):
    interrupt_at(4, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    nose(*LONG, "--out", "run")
    assert "--resume" in nose("finish", "run").err
    interrupt_at(2, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    nose(*LONG, "--out", "run", "--resume")
    turns = tmp_path / "run" / "turns.json"
    assert json.loads(turns.read_text()) == [{"step": 4, "end": 13, "cause": "request"}]
    for damage in ("[]", "{", '[{"step": 99, "end": 100, "cause": "time"}]'):
        turns.write_text(damage)
        assert "damaged" in nose(*LONG, "--out", "run", "--resume").err
    assert "not a run folder" in nose("finish", "elsewhere").err


@pytest.fixture
def clock(monkeypatch):
    """It moves only in training steps, by `clock.pace(now)` seconds each."""
    losses = PaintJob.losses

    class Clock:
        now = 0

    def slow(job, model, batch):
        Clock.now += Clock.pace(Clock.now)
        return losses(job, model, batch)

    monkeypatch.setattr(PaintJob, "losses", slow)
    monkeypatch.setattr(time, "monotonic", lambda: Clock.now)
    return Clock


@pytest.mark.parametrize("later", [1, 3, 0.5])
def test_a_timed_run_ends_on_time_though_the_machine_changes_pace(later, clock, nose, tmp_path, monkeypatch):
    monkeypatch.setenv("PAINT_LOG", str(tmp_path / "log"))
    clock.pace = lambda now: 1 if now < 40 else later
    assert "time for 37.3 epochs" in nose(*RUN, "--time", "2m", "--out", "run").err
    assert clock.now == pytest.approx(120, rel=0.05)
    assert [name for name, _ in stages_seen(tmp_path / "log")] == ["red", "green", "blue"]
    assert lines(tmp_path / "run" / "metrics.jsonl")[-1]["learning_rate"] < 1e-4

    epochs_run = len(lines(tmp_path / "run" / "metrics.jsonl"))
    assert load_recipe(tmp_path / "run" / "recipe.toml").train.epochs == epochs_run
    assert f"epochs = {epochs_run}\n" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "already finished" in nose(*RUN, "--out", "run", "--resume").err
    (tmp_path / "run" / "summary.json").unlink()  # as if it was killed while it wrote its results
    assert nose(*RUN, "--out", "run", "--resume").code == 0


def test_a_timed_run_resumes_as_it_had_decided_unless_given_the_time_again(
    clock, nose, tmp_path, monkeypatch
):
    clock.pace = lambda now: 1 if now < 15 else 2
    interrupt_at(36, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    nose(*RUN, "--time", "2m", "--out", "a")
    decided = (tmp_path / "a" / "turns.json").read_text()
    for copy in "bc":
        shutil.copytree(tmp_path / "a", tmp_path / copy)
    for run, pace, more in (("a", 1, ()), ("b", 9, ()), ("c", 4, ("--time", "2m", "--recipe", "paint"))):
        clock.now = 0
        clock.pace = lambda now, pace=pace: pace
        assert nose(*RUN, "--out", run, "--resume", *more).code == 0
    assert len({(tmp_path / run / "model.safetensors").read_bytes() for run in "ab"}) == 1
    assert (tmp_path / "b" / "turns.json").read_text() == decided
    assert clock.now == pytest.approx(120 - 52, abs=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--time", "30"), "with its unit"),
        (("--time", "-5m"), "with its unit"),
        (("--time", "0s"), "with its unit"),
        (("--time", "1m", "--epochs", 3), "leave out --epochs"),
        (("--time", "1s"), "too short"),
    ],
)
def test_a_time_that_cannot_be_kept_is_refused(options, message, nose, tmp_path):
    assert message in nose(*RUN, *options).err and not any(tmp_path.iterdir())


def test_lengths_of_time():
    durations = ["40s", "30 min", "8H", "1h30m", "1.5h"]
    assert [parse_duration(duration) for duration in durations] == [40, 1800, 28800, 5400, 5400]


@pytest.mark.slow
def test_processes_keep_a_deadline_together(tmp_path):
    launcher = [*torchrun(2), "-m", "nose_core"]
    code, errors = run_nose(*RUN, "--time", "25s", "--out", tmp_path, launcher=launcher)
    assert code == 0 and lines(tmp_path / "metrics.jsonl")[-1]["stage"] == "blue", errors


def test_tensorboard_has_each_epoch_once_with_its_stage_after_a_resume(nose, tmp_path, monkeypatch):
    interrupt_at(8, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    nose(*RUN, "--tensorboard", "--out", "run")
    nose(*RUN, "--out", "run", "--resume")
    events = EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("train/stage")] == [1, 1, 1, 2, 2, 3]
    losses = [record["loss"] for record in lines(tmp_path / "run" / "metrics.jsonl")]
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(losses)
    assert [event.step for event in events.Scalars("validation/tested")] == [1, 2, 3, 4, 5, 6]


def test_a_run_that_finished_early_is_not_compared(short_finish, nose, tmp_path, monkeypatch):
    ask_to_finish_at(2, tmp_path / "both" / "recipe" / "seed-0", monkeypatch)
    outcome = nose("compare", "--task", "paint", "--augment", "recipe", "--seeds", 1, "--out", "both")
    assert outcome.code == 1 and "did not run its full length" in outcome.err
