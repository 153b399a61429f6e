"""What `--augment` can name besides `auto`: the paper's schedule, its baselines and its ablations."""

from collections.abc import Sequence

from nose_core.ops.op import BASELINE, MIX, TRANSFORM
from nose_core.plan.schedule import Policy, Stage

# The chance that an image gets AugMix in the paper's first stage, where it is one of 16 ops in two draws.
AUGMIX_PROBABILITY = round(1 - (15 / 16) ** 2, 3)

_NO_CUTOUT = ("mean_cutout",)
_AUTOAUGMENT_POLICIES: dict[str, Policy] = {
    "cifar10": "autoaugment-cifar10",
    "svhn": "autoaugment-svhn",
    "imagenet": "autoaugment-imagenet",
}


def named_schedules(
    shares: Sequence[float], *, cutout: bool, autoaugment_dataset: str
) -> dict[str, tuple[Stage, ...]]:
    """Return the augmentation schedules that `--augment` can name, each as its stages of training.

    They are the schedule "nose" of the paper that this project implements, its baselines and its ablations.
    The comments name the paper's tables.

    Args:
        shares: The relative lengths of the paper's three stages, from strongest to mildest.
        cutout: Use the baseline Cutout, in the schedules whose definition leaves that open.
        autoaugment_dataset: The dataset on which AutoAugment's policy was searched.
    """
    excluded = () if cutout else _NO_CUTOUT
    autoaugment_policy = _AUTOAUGMENT_POLICIES[autoaugment_dataset]
    first, second, third = shares
    schedules = {
        "nose": _paper_stages(first, second, third, excluded),
        "baseline": (_plain_stage("base", 1, _NO_CUTOUT),),
        "cutout": (_plain_stage("cutout", 1, excluded=()),),
        "trivial": (_policy_stage("trivial", "trivial", excluded),),
        "trivial-wide": (_policy_stage("trivial-wide", "trivial", _NO_CUTOUT),),
        "randaugment": (_policy_stage("randaugment", "randaugment", excluded),),
        "autoaugment": (_policy_stage("autoaugment", autoaugment_policy, excluded),),
        # Table 3. It gives no lengths for two stages, so the first of them takes the missing one's share.
        "stages-1-2": _paper_stages(first + third, second, 0, excluded),
        "stages-1-3": _paper_stages(first + second, 0, third, excluded),
        "stages-2-3": _paper_stages(0, first + second, third, excluded),
        "lengths-50-100-50": _paper_stages(50, 100, 50, excluded),
        "lengths-50-50-100": _paper_stages(50, 50, 100, excluded),
        "lengths-70-70-60": _paper_stages(70, 70, 60, excluded),
        # Table 4
        "simple-to-complex": _paper_stages(first, second, third, excluded)[::-1],
        # Table 6
        "stochastic": (_stochastic_stage(1, excluded),),
        "stochastic-2-stage": (
            _stochastic_stage(first + second, excluded),
            _plain_stage("base", third, excluded),
        ),
        "stochastic-mix": _paper_stages(1, 0, 0, excluded),
    }
    # Appendix A.4
    for count in range(1, 7):
        schedules[f"ops-{count}"] = (_stochastic_stage(1, excluded, ops_per_image=count),)
    return schedules


def _paper_stages(
    super_share: float, advanced_share: float, base_share: float, excluded: tuple[str, ...]
) -> tuple[Stage, ...]:
    """Return the three stages of the paper's augmentation schedule, leaving out any whose share is 0.

    Args:
        super_share: The relative length of the first stage, which draws random ops and mixes images.
        advanced_share: That of the second, which only mixes, besides the baseline crop and flip.
        base_share: That of the last, which has only the baseline ops.
        excluded: The names of ops that no stage uses.
    """
    stages = []
    if super_share:
        stages.append(
            Stage(
                name="super",
                share=super_share,
                categories=(BASELINE, MIX, TRANSFORM),
                exclude_ops=excluded,
                mix_once=False,  # The paper draws twice from 16 ops, with replacement.
            )
        )
    if advanced_share:
        stages.append(
            Stage(
                name="advanced",
                share=advanced_share,
                categories=(BASELINE, MIX),
                exclude_ops=excluded,
                ops_per_image=1,
                probability=AUGMIX_PROBABILITY,
            )
        )
    if base_share:
        stages.append(_plain_stage("base", base_share, excluded))
    return tuple(stages)


def _plain_stage(name: str, share: float, excluded: tuple[str, ...]) -> Stage:
    """Return a stage of training with only the baseline ops, such as the crop and the flip.

    `share` is its length relative to other stages, and `excluded` names ops that it leaves out.
    """
    return Stage(name=name, share=share, categories=(BASELINE,), exclude_ops=excluded)


def _policy_stage(name: str, policy: Policy, excluded: tuple[str, ...]) -> Stage:
    """Return a stage of training that follows a published policy such as RandAugment, less the ops named."""
    return Stage(name=name, share=1, categories=(BASELINE, TRANSFORM), exclude_ops=excluded, policy=policy)


def _stochastic_stage(share: float, excluded: tuple[str, ...], ops_per_image: int = 2) -> Stage:
    """Return a stage of training in which each image draws random ops, and no images are mixed.

    `share` is its length relative to other stages, and `excluded` names ops that it leaves out.
    """
    return Stage(
        name="stochastic",
        share=share,
        categories=(BASELINE, TRANSFORM),
        exclude_ops=excluded,
        ops_per_image=ops_per_image,
    )
