"""Timing a few steps and a test on a network that is then thrown away."""

import time
from contextlib import closing
from itertools import islice

import torch

from .deadline import Speed
from .loop import Trainer

_WARM_UP, _FEWEST_STEPS = 2, 3


def rehearse(trainer: Trainer, workers: int, seconds: float) -> Speed:
    """It takes about this long, and writes nothing."""
    job, world, epochs = trainer.job, trainer.world, trainer.epochs
    with closing(trainer.batches(workers)) as batches:
        for batch in islice(batches, min(_WARM_UP, epochs.steps - 1)):
            trainer.train_step(*batch)
        trainer.catch_up()
        began, steps = time.monotonic(), 0
        for batch in islice(batches, epochs.steps - trainer.progress.step):
            trainer.train_step(*batch)
            steps += 1
            if world.any(steps >= _FEWEST_STEPS and time.monotonic() - began > seconds):
                break
        trainer.catch_up()
        step = (time.monotonic() - began) / steps
    tested = range(min(job.test_batch_size, job.test_size))
    with torch.no_grad():
        for _ in range(2):  # the first may compile kernels
            began = time.monotonic()
            job.test(trainer.model.eval(), tested)
    test = (time.monotonic() - began) * job.test_size / len(tested) / world.size
    return world.gather(Speed(step + test / trainer.test_every / epochs.steps_each, test))[0]
