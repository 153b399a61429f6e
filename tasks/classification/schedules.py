"""What `--augment` can name besides `auto`: the paper's schedule, its rivals and its ablations."""

from collections.abc import Sequence
from typing import Any

from nose_core.ops.op import BASELINE, MIX, TRANSFORM
from nose_core.plan.schedule import Stage

AUGMIX_RATE = round(1 - (15 / 16) ** 2, 3)  # as in the first stage, where it is one of 16 ops in two draws


def named_schedules(shares: Sequence[float], cutout: bool, searched_on: str) -> dict[str, tuple[Stage, ...]]:
    def stage(name: str, share: float, *categories: str, cutout: bool = cutout, **more: Any) -> Stage:
        left_out = () if cutout else ("mean_cutout",)
        return Stage(name=name, share=share, categories=(BASELINE, *categories), exclude_ops=left_out, **more)

    def paper(*shares: float) -> tuple[Stage, ...]:
        """The three stages, less any whose share is 0."""
        kinds: list[tuple[str, tuple[str, ...], dict[str, Any]]] = [
            ("super", (MIX, TRANSFORM), {"mix_once": False}),  # two draws from 16 ops, with replacement
            ("advanced", (MIX,), {"ops_per_image": 1, "probability": AUGMIX_RATE}),
            ("base", (), {}),
        ]
        return tuple(
            stage(name, share, *categories, **more)
            for (name, categories, more), share in zip(kinds, shares, strict=True)
            if share
        )

    def rival(name: str, policy: str) -> tuple[Stage, ...]:
        return (stage(name, 1, TRANSFORM, policy=policy),)

    first, second, third = shares
    return {
        "nose": paper(first, second, third),
        "baseline": (stage("base", 1, cutout=False),),
        "cutout": (stage("cutout", 1, cutout=True),),
        "trivial": rival("trivial", "trivial"),
        "trivial-wide": (stage("trivial-wide", 1, TRANSFORM, cutout=False, policy="trivial"),),
        "randaugment": rival("randaugment", "randaugment"),
        "autoaugment": rival("autoaugment", f"autoaugment-{searched_on}"),
        # Table 3. It gives no lengths for two stages, so the first of them takes the missing one's share.
        "stages-1-2": paper(first + third, second, 0),
        "stages-1-3": paper(first + second, 0, third),
        "stages-2-3": paper(0, first + second, third),
        "lengths-50-100-50": paper(50, 100, 50),
        "lengths-50-50-100": paper(50, 50, 100),
        "lengths-70-70-60": paper(70, 70, 60),
        # Table 4
        "simple-to-complex": paper(first, second, third)[::-1],
        # Table 6
        "stochastic": (stage("stochastic", 1, TRANSFORM),),
        "stochastic-2-stage": (stage("stochastic", first + second, TRANSFORM), stage("base", third)),
        "stochastic-mix": paper(1, 0, 0),
        # Appendix A.4
        **{
            f"ops-{count}": (stage("stochastic", 1, TRANSFORM, ops_per_image=count),) for count in range(1, 7)
        },
    }
