"""A third-party task, installed by the entry points beside it. Its pixels show which stage made them."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import torch
from torch import nn

from nose_core import Augment, Sample, register_op
from nose_core.recipe import load_recipe
from nose_core.task import Job, Task

COLOURS = ("red", "green", "blue")


def _paint(image, channel, rng):
    painted = image.copy()
    painted[0] = 255 * np.eye(3)[channel]
    painted[1] = rng.integers(0, 256, painted[1].shape)
    return painted


@register_op("paint_red", category="red", limit=None)
def paint_red(image, magnitude, rng):
    return _paint(image, 0, rng)


@register_op("paint_green", category="green", limit=None)
def paint_green(image, magnitude, rng):
    return _paint(image, 1, rng)


@register_op("paint_blue", category="blue", limit=None)
def paint_blue(image, magnitude, rng):
    return _paint(image, 2, rng)


def colours(images):
    """The stages that painted N×3×H×W images."""
    return sorted({COLOURS[channel] for channel in images[:, :, 0, 0].argmax(dim=1)})


class PaintJob(Job):
    """PAINT_LOG names a file for what each step saw. PAINT_SIGNAL=NAME:N raises a signal in the Nth step."""

    description, fingerprint, train_size, test_size, test_batch_size = (
        "Noise <b>images</b>.",
        "noise",
        18,
        7,
        2,
    )
    steps_taken = 0

    def __init__(self, recipe=None):
        self.recipe = recipe

    def sample(self, index):
        return Sample.of(np.random.default_rng(index).integers(0, 256, (8, 8, 3), np.uint8))

    def batch(self, indices, plans, augment):
        clean = torch.tensor(np.stack([self.sample(index).image for index in indices])).permute(0, 3, 1, 2)
        return {"images": augment.apply_batch(clean, plans), "indices": torch.tensor(indices)}

    def build_model(self, *, fresh):
        # Batch norm and dropout are the usual reasons why a resumed run drifts.
        layers = (
            nn.Conv2d(3, 8, 3),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Dropout(),
            nn.Flatten(),
            nn.Linear(288, 1),
        )
        return nn.Sequential(*layers)

    def losses(self, model, batch):
        self.steps_taken += 1
        name, _, step = os.environ.get("PAINT_SIGNAL", "").partition(":")
        if step == str(self.steps_taken):
            os.killpg(0, getattr(signal, name))
        if log := os.environ.get("PAINT_LOG"):
            with Path(log).open("a") as lines:
                lines.write(json.dumps([colours(batch["images"]), batch["indices"].tolist()]) + "\n")
        return {"error": (model(batch["images"] / 255)[:, 0] - batch["indices"] / 18).square().mean()}

    def test(self, model, indices):
        return list(indices)

    def score(self, results):
        return {"tested": len(results), "index_sum": sum(results)}

    def illustrate(self, model):
        return "Noise.", self.sample(0).image


class Painting(Task):
    def recipes(self):
        return [Path(__file__).with_suffix(".toml")]

    def default_recipe(self, *, has_data):
        return "paint"

    def open(self, recipe, data, val):
        return PaintJob(recipe)


def painting(num_classes=12, **length):
    """The same stages for batches with labels, left unnormalised."""
    stages, ops = load_recipe("paint").stages, [f"paint_{colour}" for colour in COLOURS]
    return Augment(
        "classification", schedule=stages, extra_ops=ops, mean=0, std=1, num_classes=num_classes, **length
    )


def interrupt_at(step, monkeypatch, fault):
    """Call `fault` in that step of the next run, counting from 1."""
    losses = PaintJob.losses

    def faulty(job, model, batch):
        if job.steps_taken + 1 == step:
            monkeypatch.setattr(PaintJob, "losses", losses)
            fault()
        return losses(job, model, batch)

    monkeypatch.setattr(PaintJob, "losses", faulty)
