"""TrivialAugment, RandAugment and AutoAugment as torchvision defines them, made of our own ops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypedDict

import numpy as np

from ..base.rng import random_bits, uniform_table
from ..base.sample import Size
from ..ops.op import Op, Transform
from ..primitives.geometry import Affine, matrix
from .schedule import Policy

_TOP_LEVEL = 30  # of TrivialAugment's and RandAugment's magnitudes, which count from 0
_RANDAUGMENT_LEVEL = 9
_AUTOAUGMENT_TOP_LEVEL = 9
_FIRST_UNUSED_DRAW = 4  # the sampler has used a slot's random numbers 0 to 3


def _translate_x_by_pixels(pixels: float, size: Size) -> Affine:
    """Shift sideways by a number of whole pixels, whatever the image's size, as TrivialAugment does."""
    return Affine(matrix(1, 0, int(pixels), 0, 1, 0))


def _translate_y_by_pixels(pixels: float, size: Size) -> Affine:
    """Shift up or down by a number of whole pixels, whatever the image's size, as TrivialAugment does."""
    return Affine(matrix(1, 0, 0, 0, 1, int(pixels)))


class _OpChanges(TypedDict, total=False):
    """Fields of an `Op` to replace."""

    limit: float
    function: Callable[[float, Size], Affine]


# The 14 ops of RandAugment and TrivialAugment, each with how TrivialAugment's wide range differs from ours.
_WIDE_OPS: dict[str, _OpChanges] = {
    "identity": {},
    "solarize": {},
    "auto_contrast": {},
    "equalize": {},
    "shear_x": {"limit": 0.99},
    "shear_y": {"limit": 0.99},
    "brightness": {"limit": 0.99},
    "color": {"limit": 0.99},
    "contrast": {"limit": 0.99},
    "sharpness": {"limit": 0.99},
    "translate_x": {"limit": 32, "function": _translate_x_by_pixels},
    "translate_y": {"limit": 32, "function": _translate_y_by_pixels},
    "rotate": {"limit": 135},
    "posterize": {"limit": 6},
}


class Entry(NamedTuple):
    """One op of a sub-policy, with its magnitude from 0 to 1 and the probability that it is applied."""

    op: str
    magnitude: float
    probability: float = 1


SubPolicy = list[Entry]  # ops that are applied in turn


@cache
def sub_policies(policy: Policy) -> list[SubPolicy]:
    """Return the sub-policies of TrivialAugment, RandAugment or AutoAugment, which are equally likely.

    Each is a list of ops to apply in turn, with a magnitude from 0 to 1 and a probability for each.
    """
    if policy == "trivial":
        magnitudes = [level / _TOP_LEVEL for level in range(_TOP_LEVEL + 1)]
        return [[Entry(op, magnitude)] for op in _WIDE_OPS for magnitude in magnitudes]
    if policy == "randaugment":
        return [[Entry(op, _RANDAUGMENT_LEVEL / _TOP_LEVEL)] for op in _WIDE_OPS]
    return _autoaugment_sub_policies(dataset=policy.removeprefix("autoaugment-"))


def _autoaugment_sub_policies(dataset: str) -> list[SubPolicy]:
    """Return the pairs of ops that AutoAugment found on this dataset, from torchvision's tables."""
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy

    # torchvision's "ShearX" is our "shear_x".
    our_names = {name.replace("_", ""): name for name in (*_WIDE_OPS, "invert")}
    converted = []
    for pair in AutoAugment(AutoAugmentPolicy(dataset)).policies:
        entries = []
        for name, probability, level in pair:
            magnitude = (level or 0) / _AUTOAUGMENT_TOP_LEVEL  # an op without a magnitude has the level None
            entries.append(Entry(our_names[name.lower()], magnitude, probability))
        converted.append(entries)
    return converted


class PolicyTable:
    """A published policy as arrays, from which a whole batch draws at once.

    An entry whose op is not in the pool is never applied.

    Attributes:
        transforms: Two for each entry, with the negative sign first. Their ids count from `first_id`.
    """

    def __init__(self, policy: Policy, pool: Sequence[Op], first_id: int) -> None:
        """Lay out a published policy, such as AutoAugment, as arrays of transform ids and probabilities.

        Args:
            policy: The policy's name. Each of its sub-policies is a list of entries: ops to apply in turn.
            pool: The ops that may be used. An entry whose op is not among them gets probability 0.
            first_id: The id of the first of `transforms`. Each entry gets two: its negative, then its
                positive.
        """
        changes = _WIDE_OPS if policy == "trivial" else {}
        ops = {op.name: replace(op, **changes.get(op.name, _OpChanges())) for op in pool}

        choices = sub_policies(policy)
        shape = (len(choices), len(choices[0]))  # sub-policies × entries in each
        self._negative_ids = np.zeros(shape, int)
        self._probabilities = np.zeros(shape)
        self.transforms: list[Transform] = []
        for choice, sub_policy in enumerate(choices):
            for position, entry in enumerate(sub_policy):
                if entry.op not in ops:
                    continue
                self._negative_ids[choice, position] = first_id + len(self.transforms)
                self._probabilities[choice, position] = entry.probability
                for sign in (-1, 1):
                    self.transforms.append(Transform(ops[entry.op], entry.magnitude, sign, seed=0))

    def draw(self, slot_seeds: np.ndarray, slot_is_applied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draw S sub-policies, each of E ops to apply in turn, for each of N images.

        Args:
            slot_seeds: The S×N seeds of the draws.
            slot_is_applied: S×N: whether each draw is used at all.

        Returns:
            The ids and the seeds of the transforms (ops with a magnitude and sign), each (S·E)×N. The id is 0
            where an op is not applied.
        """
        slot_count, image_count = slot_seeds.shape
        choice_count, entry_count = self._negative_ids.shape
        choice_draws = uniform_table(slot_seeds, first=0, count=1)[0]
        choices = (choice_draws * choice_count).astype(int)

        # From here on, the arrays broadcast to S×E×N.
        choices = choices[:, None]
        positions = np.arange(entry_count)[:, None]
        seeds = random_bits(slot_seeds[:, None], _FIRST_UNUSED_DRAW + positions)
        sign_draws, apply_draws = uniform_table(seeds, first=0, count=2)
        sign_offsets = (sign_draws >= 0.5).astype(int)
        ids = self._negative_ids[choices, positions] + sign_offsets
        is_applied = slot_is_applied[:, None] & (apply_draws < self._probabilities[choices, positions])
        ids = np.where(is_applied, ids, 0)

        shape = (slot_count * entry_count, image_count)
        return ids.reshape(shape), seeds.reshape(shape)
