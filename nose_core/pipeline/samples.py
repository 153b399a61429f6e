"""`Sample`s through the executor, and the mixing that moves polygons from one image to another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from ..base.devices import Batch, upload
from ..base.rng import Stream, random_bits
from ..base.sample import Sample
from ..data.in_memory import stack_if_alike, to_array
from ..ops.forms import NumberedSample, SampleMixOp
from ..ops.op import Transform
from ..plan import Plan, Plans
from ..primitives.primitive import Resample
from ..primitives.trace import Trace
from ..targets import Columns, Kind, Targets
from ..targets.columns import split
from ..targets.objects import flags_like, read_ignore_flags, take_field
from ..targets.polygons import Polygons, polygons_like, read_polygons
from .executor import Executor, to_tensor, without_row


def apply_to_samples(
    samples: Sequence[Sample], plans: Plans, resample: Resample, *, trims: bool = False
) -> list[Sample]:
    """Augment each sample (an image with polygons) by its plan of ops, without mixing.

    The results share no array with the samples. `resample` is how warps interpolate. With `trims`, a quad
    that is cut short becomes the part of it that shows.
    """
    tensors = [to_tensor(sample.image) for sample in samples]
    images = tensors[0][None] if len(tensors) == 1 else tensors  # stacking more would copy them at full size
    if not any(len(sample.polygons) for sample in samples):
        results = Executor(resample).apply(images, plans)
        labels = [(sample.polygons.copy(), sample.ignore.copy()) for sample in samples]
    else:
        trace = Trace.start([sample.size for sample in samples])
        corners = [sample.polygons for sample in samples]
        polygons = Polygons(corners, [sample.ignore for sample in samples], trace, trims=trims)
        results = Executor(resample, trace, polygons).apply(images, plans)
        labels = polygons.current(list(range(len(samples))))
    return [Sample(to_array(image), *own) for image, own in zip(results, labels, strict=True)]


def apply_to_sample(sample: Sample, plans: Plans, resample: Resample, *, trims: bool = False) -> Sample:
    """Augment one image and its polygons. `plans` holds the ops that were drawn for that image alone."""
    with without_row():
        [result] = apply_to_samples([sample], plans, resample, trims=trims)
    return result


def apply_transform(sample: Sample, transform: Transform, resample: Resample) -> Sample:
    """Apply one op, with the parameters drawn for it, to one image and its polygons."""
    return apply_to_sample(sample, Plans.of([Plan("", (transform,))]), resample)


def apply_and_mix(
    samples: Sequence[Sample], plans: Plans, resample: Resample, *, trims: bool
) -> list[NumberedSample]:
    """Augment each sample (an image with polygons) by its plan of ops, and then mix the samples.

    If the plans have a mixing op, it gives each sample parts of the others. A result's `numbers` say which of
    all the batch's original polygons it shows.
    """
    counts = [len(sample.polygons) for sample in samples]
    numbers = split(np.arange(sum(counts)), counts)

    @cache
    def augmented(repeat: int) -> list[NumberedSample]:
        """Augment all the samples: with their own seeds if `repeat` is 0, and otherwise with fresh ones.

        Each result also has its polygons' numbers among those of the whole batch.
        """
        seeds = random_bits(Stream.MIXING, repeat, plans.seeds) if repeat else plans.seeds
        results = apply_to_samples(samples, replace(plans, seeds=seeds), resample, trims=trims)
        return [
            NumberedSample(result.image, result.polygons, result.ignore, own)
            for result, own in zip(results, numbers, strict=True)
        ]

    def partners(row: int) -> Iterator[NumberedSample]:
        """Yield, without end, the samples after this row, for it to be mixed with.

        Each is augmented afresh, since parts of crops that the batch already has would add nothing.
        """
        for distance in count(1):
            yield augmented(distance)[(row + distance) % len(samples)]

    mix = plans.mix
    if mix is None or not isinstance(mix.op, SampleMixOp):
        return augmented(0)
    rng = mix.rng()
    return [mix.op.mix(sample, partners(row), rng) for row, sample in enumerate(augmented(0))]


def mix_polygon_targets(
    images: Batch, targets: Targets, plans: Plans, resample: Resample, *, trims: bool
) -> tuple[Batch, Columns]:
    """Augment a batch that has polygons with `ignore` flags, and mix parts of its images together.

    `plans` holds each image's drawn ops and the mixing op, and `resample` is how warps interpolate.

    Returns:
        The new images; and by key, each image's new polygons and per-polygon fields, such as the flags.
    """
    [key] = targets.spatial
    corners = split(read_polygons(targets, key), targets.counts)
    flags = read_ignore_flags(targets) or []
    arrays = [image.permute(1, 2, 0).numpy(force=True) for image in images]
    samples = [Sample(*parts) for parts in zip(arrays, corners, flags, strict=True)]
    results = apply_and_mix(samples, plans, resample, trims=trims)

    numbers = np.concatenate([result.numbers for result in results])
    counts = [len(result.numbers) for result in results]
    columns = {
        field: take_field(targets, field, numbers, counts, as_tensor=True)
        for field in targets.keys(Kind.FIELD)
    }
    for field in targets.fields("ignore"):
        columns[field] = [
            flags_like(own, result.ignore) for own, result in zip(columns[field], results, strict=True)
        ]
    polygons = [result.polygons for result in results]
    columns[key] = polygons_like(targets, key, polygons, numbers, results[0].size, as_tensor=True)
    device = images[0].device
    return stack_if_alike([upload(to_tensor(result.image), device) for result in results]), columns
