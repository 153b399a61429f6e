"""TrivialAugment, RandAugment and AutoAugment as torchvision defines them, made of our own ops."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..base.rng import random_bits, uniform_table
from ..base.sample import Size
from ..ops.op import Op, Transform
from ..primitives.geometry import Affine, matrix
from .schedule import Policy


def _shift_x(pixels: float, size: Size) -> Affine:
    return Affine(matrix(1, 0, int(pixels), 0, 1, 0))


def _shift_y(pixels: float, size: Size) -> Affine:
    return Affine(matrix(1, 0, 0, 0, 1, int(pixels)))


# The 14 ops of RandAugment and TrivialAugment, each with how the latter's wide space differs from ours.
_WIDE: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("identity", "solarize", "auto_contrast", "equalize")},
    **{name: {"limit": 0.99} for name in ("shear_x", "shear_y")},
    **{name: {"limit": 0.99} for name in ("brightness", "color", "contrast", "sharpness")},
    "translate_x": {"limit": 32, "function": _shift_x},
    "translate_y": {"limit": 32, "function": _shift_y},
    "rotate": {"limit": 135},
    "posterize": {"limit": 6},
}


class Entry(NamedTuple):
    op: str
    magnitude: float
    probability: float = 1


@cache
def sub_policies(policy: Policy) -> list[list[Entry]]:
    """The sequences of ops from which an image draws one."""
    if policy == "trivial":
        return [[Entry(op, level / 30)] for op in _WIDE for level in range(31)]
    if policy == "randaugment":
        return [[Entry(op, 9 / 30)] for op in _WIDE]
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy

    ours = {op.replace("_", ""): op for op in (*_WIDE, "invert")}
    searched = AutoAugment(AutoAugmentPolicy(policy.removeprefix("autoaugment-"))).policies
    return [
        [Entry(ours[op.lower()], (level or 0) / 9, probability) for op, probability, level in pair]
        for pair in searched
    ]


class PolicyTable:
    """A policy's entries as transforms with the ids from `first` on, less any op that is not in the pool."""

    def __init__(self, policy: Policy, pool: Sequence[Op], first: int) -> None:
        wide = _WIDE if policy == "trivial" else {}
        ops = {op.name: replace(op, **wide.get(op.name, {})) for op in pool}
        choices = sub_policies(policy)
        self.transforms: list[Transform] = []
        self._probabilities = np.zeros((len(choices), len(choices[0])))
        self._ids = self._probabilities.astype(int)
        for choice, entries in enumerate(choices):
            for place, (name, magnitude, probability) in enumerate(entries):
                if name in ops:
                    self._ids[choice, place] = first + len(self.transforms)
                    self._probabilities[choice, place] = probability
                    self.transforms += [Transform(ops[name], magnitude, sign, seed=0) for sign in (-1, 1)]

    def draw(
        self, choices: np.ndarray, seeds: np.ndarray, applied: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Ids and seeds from the S×N choices of sub-policies, each of which takes a slot for each entry."""
        count, length = self._ids.shape
        places = np.arange(length)[:, None]
        entries = (choices * count).astype(int)[:, None], places
        seeds = random_bits(seeds[:, None], 4 + places)
        sign, gate = uniform_table(seeds, 0, 2)
        applied = applied[:, None] & (gate < self._probabilities[entries])
        ids = (self._ids[entries] + (sign >= 0.5)) * applied
        shape = len(choices) * length, choices.shape[1]
        return ids.reshape(shape), seeds.reshape(shape)
