"""Measuring a run's speed for --time, by training and testing a network that is then thrown away."""

import time
from contextlib import closing

import torch

from .batches import Batches
from .deadline import Speed
from .loop import Trainer

_WARM_UP_STEPS = 2
_MIN_TIMED_STEPS = 3


def measure_speed(trainer: Trainer, workers: int, seconds: float) -> Speed:
    """Train for about this many seconds, test one batch, and return the first process's speed.

    This changes the trainer's network, but writes no files.
    """
    seconds_per_step = _time_training_step(trainer, workers, seconds)
    seconds_per_test = _time_test(trainer)
    test_seconds_per_step = seconds_per_test / trainer.test_every / trainer.epochs.steps_each
    return trainer.world.from_first(Speed(seconds_per_step + test_seconds_per_step, seconds_per_test))


def _time_training_step(trainer: Trainer, workers: int, seconds: float) -> float:
    """Return the mean seconds of a training step, over about this many seconds after a warm-up."""
    total_steps = trainer.epochs.steps
    with closing(trainer.batches(workers)) as batches:
        warm_up_steps = min(_WARM_UP_STEPS, total_steps - 1)  # At least one step is left to time.
        for _ in range(warm_up_steps):
            _train_step(trainer, batches)
        trainer.catch_up()

        started_at = time.monotonic()
        timed_steps = 0
        while trainer.progress.step < total_steps:
            _train_step(trainer, batches)
            timed_steps += 1
            is_long_enough = timed_steps >= _MIN_TIMED_STEPS and time.monotonic() - started_at > seconds
            if trainer.world.any(is_long_enough):
                break
        trainer.catch_up()
        return (time.monotonic() - started_at) / timed_steps


def _train_step(trainer: Trainer, batches: Batches) -> None:
    """Train on the next batch."""
    with trainer.world.failing_together():
        batch = trainer.to_device(*next(batches))
    trainer.train_step(batch)


def _time_test(trainer: Trainer) -> float:
    """Estimate from one batch the seconds that the processes together take to test the validation set."""
    job = trainer.job
    model = trainer.model.eval()
    indices = range(min(job.test_batch_size, job.test_size))
    with torch.no_grad():
        job.test(model, indices)  # The first call may compile kernels, so it is not timed.
        started_at = time.monotonic()
        job.test(model, indices)
    batch_seconds = time.monotonic() - started_at
    return batch_seconds * job.test_size / len(indices) / trainer.world.size
