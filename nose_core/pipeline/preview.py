"""Sheets that show what augmentation does to a job's own images."""

from itertools import cycle, takewhile
from typing import Protocol, cast

import numpy as np
import torch

from ..base.rng import Stream, permutation
from ..base.sample import Sample
from ..data.images import resize
from ..drawing import Tile, sheet
from ..ops.forms import MixOp, SampleMixOp
from ..ops.op import BASELINE, Op, Transform
from ..plan import Plan
from ..plan.sampler import PlanSampler
from ..plan.schedule import Stage
from .augment import Augment


class Previewed(Protocol):
    """The part of a `Job` that a preview needs."""

    train_size: int

    def sample(self, index: int) -> Sample: ...

    def caption(self, index: int) -> str: ...


def stage_sheet(job: Previewed, augment: Augment, count: int = 6) -> np.ndarray:
    """The same images as they are, and as each stage augments them."""
    indices = _choose(job, augment, count)
    samples = [job.sample(index) for index in indices]
    key = " (green: labelled; grey: don't-care)" * any(len(sample.polygons) for sample in samples)
    captions = [job.caption(index).splitlines() for index in indices]
    rows = [(f"Originals{key}", list(map(Tile, samples, captions)))]
    for number, (stage, start, _) in enumerate(augment.timeline.spans(), start=1):
        # Each tile is drawn as a batch of its own, so that one row shows the spread of mixing too.
        batches = [augment.sampler(stage).draw(augment.seed, int(start), [index]) for index in indices]
        results = [augment.apply(sample, plan) for sample, [plan] in zip(samples, batches, strict=True)]
        tiles = []
        for column, (sample, plans) in enumerate(zip(results, batches, strict=True)):
            tile = Tile(sample, [str(transform) for transform in plans[0].transforms])
            tiles.append(_mixed(tile, _others(results, column), plans.mix) if plans.mix else tile)
        rows.append((f"Stage {number}: {stage}", tiles))
    return sheet(rows)


def op_sheet(job: Previewed, augment: Augment, op: Op, count: int = 3) -> np.ndarray:
    """One op at rising magnitudes or with each of its choices, after the first baseline ops."""
    indices = _choose(job, augment, 4 * count)
    first = list(takewhile(lambda other: other.category == BASELINE and other.name != op.name, augment.ops))
    plans = PlanSampler(Stage(name="", categories=(BASELINE,)), first).draw(augment.seed, 0, indices)
    samples = [augment.apply(job.sample(index), plan) for index, plan in zip(indices, plans, strict=True)]
    # An op that leaves some images alone, as the face ops do profiles, would look broken on those.
    shown = sorted(zip(indices, samples, strict=True), key=lambda pair: _spares(op, augment, *pair))[:count]
    rows = []
    for row, (index, before) in enumerate(shown):
        tiles = [Tile(before, ["before"])]
        for transform in _transforms_to_show(op, row, index):
            if isinstance(op, MixOp):
                tiles.append(_mixed(Tile(before), _others([each for _, each in shown], row), transform))
            else:
                tiles.append(Tile(augment.apply(before, Plan("", (transform,))), [str(transform)]))
        rows.append((f"{op.name}: {op.summary}".removesuffix(": ") if row == 0 else "", tiles))
    return sheet(rows)


def _spares(op: Op, augment: Augment, index: int, sample: Sample) -> bool:
    if isinstance(op, MixOp):
        return False
    after = augment.apply(sample, Plan("", (Transform(op, 1, 1, index),)))
    return np.array_equal(after.image, sample.image)


def _transforms_to_show(op: Op, row: int, seed: int) -> list[Transform]:
    if op.choices:
        return [Transform(op, 1, 1, seed).choosing(choice) for choice in op.choices]
    return [
        Transform(op, magnitude, (-1) ** row, seed + (column if op.limit is None else 0))
        for column, magnitude in enumerate((0.2, 0.4, 0.6, 0.8, 1.0))
    ]


def _others(samples: list[Sample], own: int) -> list[Sample]:
    return [samples[own - back] for back in range(1, len(samples) + 1)]


def _mixed(tile: Tile, partners: list[Sample], transform: Transform) -> Tile:
    if isinstance(transform.op, SampleMixOp):
        mixed = transform.op.mixed(tile.sample, cycle(partners), transform.rng())
        return Tile(mixed, [*tile.caption, str(transform)])
    size = tile.sample.size
    mixing = cast(MixOp, transform.op).choose(transform, size, 2)
    pair = np.stack([tile.sample.image, resize(partners[0].image, size)])
    image = (
        mixing.apply(torch.from_numpy(pair).permute(0, 3, 1, 2).float())[0].permute(1, 2, 0).round().byte()
    )
    return Tile(
        Sample.of(image.numpy()), [*tile.caption, f"{transform}: label weight {1 - sum(mixing.weights):.2f}"]
    )


def _choose(job: Previewed, augment: Augment, count: int) -> list[int]:
    return permutation(job.train_size, augment.seed, Stream.ORDER, 0)[:count].tolist()
