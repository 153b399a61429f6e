"""A run's stages as a small table, for the terminal and the report."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..ops.op import Op
from .sampler import PlanSampler
from .timeline import Timeline

_NOTHING = "-"
_MAX_NAMED_OPS = 4  # A larger pool is only counted.


class StageRow(NamedTuple):
    """What one stage applies, in words."""

    name: str
    epochs: str
    baseline_ops: str
    random_ops: str
    mixing: str


HEADER = StageRow("Stage", "Epochs", "Every image", "Random ops per image", "Mixing")


def stage_rows(
    timeline: Timeline, samplers: Sequence[PlanSampler], extra_ops: Collection[str]
) -> list[StageRow]:
    """Describe each stage by the ops that it really draws.

    Args:
        timeline: The stages, laid over a run that is counted in epochs.
        samplers: The sampler of each stage.
        extra_ops: The names of the ops that the user added, which are always named.
    """
    rows = []
    for (stage, start, end), sampler in zip(timeline.spans(), samplers, strict=True):
        row = StageRow(
            name=stage.name,
            epochs=f"{round(end - start, 2):g}",
            baseline_ops=_describe_in_order(sampler, sampler.baseline_ops),
            random_ops=_describe_pool(sampler, extra_ops),
            mixing=_describe_mixing(sampler),
        )
        rows.append(row)
    return rows


def _describe_in_order(sampler: PlanSampler, ops: Sequence[Op]) -> str:
    """List the ops, each with its probability if the stage is a fixed pipeline."""
    probabilities = sampler.stage.listed_ops
    phrases = []
    for op in ops:
        if op.name in probabilities:
            phrases.append(f"{op.name} {100 * probabilities[op.name]:.3g}%")
        else:
            phrases.append(op.name)
    return ", ".join(phrases) or _NOTHING


def _describe_pool(sampler: PlanSampler, extra_ops: Collection[str]) -> str:
    """Say how many ops an image draws on average, and from which, as in "1.5 of 14, magnitude up to 0.5"."""
    stage = sampler.stage
    names = [op.name for op in sampler.pool]
    draws = stage.ops_per_image * stage.probability
    if not names or not draws:
        return _NOTHING
    if stage.policy != "random":
        return f"by the policy {stage.policy}"

    added = [name for name in names if name in extra_ops]
    if len(names) <= _MAX_NAMED_OPS:
        text = f"{draws:.2g} of {'/'.join(names)}"
    elif added:
        text = f"{draws:.2g} of {len(names)} (with {', '.join(added)})"
    else:
        text = f"{draws:.2g} of {len(names)}"

    magnitudes = [stage.highest_magnitude(op) for op in sampler.pool if op.limit is not None]
    if magnitudes:
        text += f", magnitude up to {max(magnitudes):.2g}"
    return text


def _describe_mixing(sampler: PlanSampler) -> str:
    """Say which ops mix the images of a batch, and how often."""
    stage = sampler.stage
    if stage.is_fixed:
        return _describe_in_order(sampler, sampler.mix_ops)
    if not sampler.mix_ops or not stage.mix_probability:
        return _NOTHING
    names = "/".join(op.name for op in sampler.mix_ops)
    return f"{names} in {stage.mix_probability:.0%} of batches"
