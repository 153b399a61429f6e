"""Sheets that show what augmentation does to a job's own images."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from ..augment import Augment
from ..base.rng import Stream, permutation
from ..base.sample import Sample
from ..drawing import Tile, sheet
from ..ops.forms import MixOp
from ..ops.op import BASELINE, Op, Transform
from ..ops.table import TransformTable
from ..pipeline.preview import Preview, draw_stages
from ..pipeline.suiting import Suitability
from ..plan import Plan, Plans
from ..plan.sampler import PlanSampler
from ..plan.schedule import Stage
from ..task import Job

_MAGNITUDES = (0.2, 0.4, 0.6, 0.8, 1.0)


def stage_sheet(job: Job, augment: Augment, count: int = 6) -> np.ndarray:
    """Draw training images in one row as they are, and in another row for each stage of augmentation.

    Args:
        job: The task on its dataset, which supplies the images and their captions.
        augment: The run's augmentation.
        count: The number of images in a row.

    Returns:
        An H×W×3 uint8 RGB picture.
    """
    indices = _choose_images(job, augment, count)
    images, targets = _as_batch([job.sample(index) for index in indices])
    captions = [job.caption(index).splitlines() for index in indices]
    samplers = [augment._sampler(stage) for stage in augment.stages]
    return draw_stages(
        augment._pipeline, samplers, images, targets, seed=augment.seed, count=count, captions=captions
    )


def op_sheet(job: Job, augment: Augment, op: Op, count: int = 3) -> np.ndarray:
    """Draw a row for each of a few images, showing one op at rising magnitudes or in each of its variants.

    The images first go through the baseline ops, such as a crop, that `augment` starts with, up to this op.

    Args:
        job: The task on its dataset, which supplies the images.
        augment: The run's augmentation.
        op: The augmentation to show.
        count: The number of images.

    Returns:
        An H×W×3 uint8 RGB picture.
    """
    indices = _choose_images(job, augment, 4 * count)
    baseline_ops = list(
        takewhile(lambda other: other.category == BASELINE and other.name != op.name, augment.ops)
    )
    plans = PlanSampler(Stage(name="", categories=(BASELINE,)), baseline_ops).draw(augment.seed, 0, indices)
    samples = dict(zip(indices, augment.each([job.sample(index) for index in indices], plans), strict=True))
    # An op that leaves some images alone, as the face ops do profiles, would look broken on those.
    shown = sorted(indices, key=lambda index: _leaves_alone(op, augment, samples[index], index))[:count]
    images, targets = _as_batch([samples[index] for index in shown])
    preview = Preview.of(augment._pipeline, images, targets, count)
    Suitability(preview.images, preview.targets).require([op])

    rows = []
    for row, index in enumerate(shown):
        tiles = [Tile(samples[index], ["before"])]
        for transform in _transforms_to_show(op, row, index):
            tiles.append(preview.augmented(row, _plans_of(transform, row, len(shown))))
        title = f"{op.name}: {op.summary}".removesuffix(": ")
        rows.append((title if row == 0 else "", tiles))
    return sheet(rows)


def _choose_images(job: Job, augment: Augment, count: int) -> list[int]:
    """Return the indices of up to `count` training images, chosen at random by the seed of `augment`."""
    return permutation(job.train_size, augment.seed, Stream.ORDER, 0)[:count].tolist()


def _as_batch(samples: Sequence[Sample]) -> tuple[list[np.ndarray], list[dict[str, object]]]:
    """Return the samples' images, and a dict of targets for each, as a preview takes them.

    The targets are the polygons and their don't-care flags. If no sample has a polygon, each gets a dummy
    label instead, so that ops which mix labelled images, such as Mixup, still show.
    """
    images = [sample.image for sample in samples]
    if any(len(sample.polygons) for sample in samples):
        return images, [{"polygons": sample.polygons, "ignore": sample.ignore} for sample in samples]
    return images, [{"label": 0} for _ in samples]


def _leaves_alone(op: Op, augment: Augment, sample: Sample, seed: int) -> bool:
    """Return whether the op leaves the sample's image as it is, even at its highest magnitude.

    `seed` settles the op's random choices. An op that mixes a batch's images counts as changing them all.
    """
    if isinstance(op, MixOp):
        return False
    after = augment.apply(sample, Plan("", (Transform(op, 1, 1, seed),)))  # The magnitude and sign are 1.
    return np.array_equal(after.image, sample.image)


def _transforms_to_show(op: Op, row: int, seed: int) -> list[Transform]:
    """Return the transforms for one row of an op's preview. Each is the op with a magnitude, sign and seed.

    There is one for each of the op's named variants, or else for each of several rising magnitudes. An op
    that has neither variants nor a magnitude gets several seeds.

    Args:
        op: The augmentation to show.
        row: The number of the row. Odd rows show the opposite direction, such as rotating the other way.
        seed: The seed of the op's random choices.
    """
    if op.choices:
        return [Transform(op, 1, 1, seed).choosing(choice) for choice in op.choices]
    sign = -1 if row % 2 else 1
    if op.limit is None:
        return [Transform(op, 1, sign, seed + column) for column in range(len(_MAGNITUDES))]
    return [Transform(op, magnitude, sign, seed) for magnitude in _MAGNITUDES]


def _plans_of(transform: Transform, row: int, count: int) -> Plans:
    """Return a batch's plans, which say what happens to each image, with only this transform in them.

    Args:
        transform: An op with its magnitude, sign and seed. One that mixes images applies to the whole batch.
        row: The index of the image that any other transform applies to. The rest stay as they are.
        count: The number of images in the batch.
    """
    if isinstance(transform.op, MixOp):
        # Ids count from 1 in the table of transforms, since 0 means none.
        return replace(
            Plans.none(count), table=TransformTable([transform]), mix_id=1, mix_seed=transform.seed
        )
    return Plans.of([Plan("", (transform,) if other == row else ()) for other in range(count)])
