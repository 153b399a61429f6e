"""Measuring a run's speed for --time, by training and testing a network that is then thrown away."""

import time
from contextlib import closing
from itertools import islice

import torch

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
        for order, batch in islice(batches, warm_up_steps):
            trainer.train_step(order, batch)
        trainer.catch_up()

        started_at = time.monotonic()
        timed_steps = 0
        for order, batch in islice(batches, total_steps - trainer.progress.step):
            trainer.train_step(order, batch)
            timed_steps += 1
            is_long_enough = timed_steps >= _MIN_TIMED_STEPS and time.monotonic() - started_at > seconds
            if trainer.world.any(is_long_enough):
                break
        trainer.catch_up()
        return (time.monotonic() - started_at) / timed_steps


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
