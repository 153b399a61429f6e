"""A batch of images with polygons: each is augmented on its own, and then they may be mixed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from ..base.errors import NoseError
from ..base.rng import Stream, random_bits
from ..base.sample import Sample
from ..ops.apply import apply_transforms
from ..ops.forms import SampleMixOp
from ..plan import Plan, Plans
from ..primitives.primitive import Resample


def augment_samples(
    samples: Sequence[Sample], plans: Plans, resample: Resample, names: Sequence[str] | None = None
) -> list[Sample]:
    """An error begins with the sample's name, if there are `names`."""
    if not isinstance(plans, Plans) or len(plans) != len(samples):
        raise NoseError(f"plans must be what `draw` returned for these {len(samples)} samples")

    def augmented(row: int, plan: Plan) -> Sample:
        try:
            return apply_transforms(samples[row], plan.transforms, resample)
        except NoseError as error:
            raise NoseError(f"{names[row] if names else f'sample {row}'} ({plan}): {error}") from error

    def partners(row: int) -> Iterator[Sample]:
        """The next images, each augmented afresh. Parts of the batch's own crops would teach nothing new."""
        for step in count(1):
            other = (row + step) % len(samples)
            seeds = random_bits(Stream.MIXING, step, plans.seeds[other])
            yield augmented(other, replace(plans, ids=plans.ids[[other]], seeds=seeds[None])[0])

    results = [augmented(row, plan) for row, plan in enumerate(plans)]
    if plans.mix is None or not isinstance(op := plans.mix.op, SampleMixOp):
        return results
    rng = plans.mix.rng()
    return [op.mixed(result, partners(row), rng) for row, result in enumerate(results)]
