"""`Findings`: which flips and magnitudes a training set allows, and restricting a stage to them."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..ops.op import BASELINE, MIX
from ..ops.registry import find_op
from .schedule import Stage

MIRROR = "flip"
VERTICAL_FLIP = "vertical_flip"
QUARTER_TURN = "quarter_turn"
SYMMETRIES = (MIRROR, VERTICAL_FLIP, QUARTER_TURN)

_LIMITS_SAFE_ON_ANY_DATA: tuple[tuple[str, float], ...] = (
    ("invert", 0),
    ("solarize", 0),
    ("equalize", 0),
    ("auto_contrast", 0),
    ("hue", 0),
    ("brightness", 0.5),
    ("contrast", 0.5),
    ("color", 0.5),
    ("gamma", 0.5),
    ("crop", 0.5),
    ("wide_rotate", 0),
)


class Findings(NamedTuple):
    """What `auto` found out about a training set. The defaults are what is safe on any dataset.

    Attributes:
        images: The size of the training set, if it is known.
        symmetries: The names of the flips and turns that keep the labels right.
        limits: Pairs of an op's name and its highest safe magnitude, which is 0 if it must be left out.
        lines: The same findings as sentences, for the user.
    """

    images: int | None = None
    symmetries: tuple[str, ...] = ()
    limits: tuple[tuple[str, float], ...] = _LIMITS_SAFE_ON_ANY_DATA
    lines: tuple[str, ...] = ()

    def adapt_stage(self, stage: Stage, pool: Collection[str], user_set_ops: Collection[str]) -> Stage:
        """Return a copy of an augmentation stage that keeps to these findings on what the dataset tolerates.

        Each op's magnitude is capped at its safe limit, and an op whose limit is 0 is excluded. The flips and
        turns that keep the labels right (`symmetries`) are added.

        Args:
            stage: A stretch of training, with the ops that it draws.
            pool: The names of the ops that the run's settings list.
            user_set_ops: The names of the ops that the user has decided on, to which no limit applies.
        """
        limits = dict(self.limits)
        if MIRROR not in self.symmetries:
            limits[MIRROR] = 0

        excluded = list(stage.exclude_ops)
        magnitudes = {name: highest for name, highest in stage.magnitudes if name not in user_set_ops}
        for name, limit in limits.items():
            is_available = name in pool or name in stage.extra_ops
            if not is_available or name in user_set_ops:
                continue
            op = find_op(name)
            is_drawn = stage.draws(name, op.category)
            augmix_may_use_it = MIX in stage.categories and name not in excluded
            if limit == 0 and (is_drawn or augmix_may_use_it):
                excluded.append(name)
                magnitudes.pop(name, None)
            elif is_drawn and limit < stage.highest_magnitude(op):
                magnitudes[name] = limit

        added_symmetries = [name for name in self.symmetries if name not in pool]
        changes = {
            "exclude_ops": excluded,
            "magnitudes": magnitudes,
            "extra_ops": [*stage.extra_ops, *added_symmetries],
        }
        return Stage.model_validate(dict(stage) | changes)


def any_stage_flips(stages: Iterable[Stage]) -> bool:
    """Return whether any of the stages allows the horizontal flip."""
    return any(stage.draws(MIRROR, BASELINE) for stage in stages)
