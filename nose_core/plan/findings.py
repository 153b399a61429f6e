"""`Findings`: what a training set allows, and the stages that keep to it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..ops.op import BASELINE, MIX
from ..ops.registry import find_op
from .schedule import Stage

MIRROR, VERTICAL_FLIP, QUARTER_TURN = SYMMETRIES = "flip", "vertical_flip", "quarter_turn"
_ON_ANY_DATA: dict[str, float] = {
    **dict.fromkeys(("invert", "solarize", "equalize", "auto_contrast", "hue"), 0),
    **dict.fromkeys(("brightness", "contrast", "color", "gamma", "crop"), 0.5),
}


class Findings(NamedTuple):
    """The defaults are for data that nobody has looked at: what is safe on any set."""

    images: int | None = None
    symmetries: tuple[str, ...] = ()  # the flips and turns that hold
    # The highest magnitude that each of these ops may have, or 0 to leave it out.
    limits: tuple[tuple[str, float], ...] = tuple(_ON_ANY_DATA.items())
    lines: tuple[str, ...] = ()  # the same, in words

    def applied_to(self, stage: Stage, pool: Collection[str], users_own: Collection[str]) -> Stage:
        """Ops that the user has settled stay as they are."""
        limits = dict(self.limits) | ({} if MIRROR in self.symmetries else {MIRROR: 0})
        excluded = list(stage.exclude_ops)
        magnitudes = {name: highest for name, highest in stage.magnitudes if name not in users_own}
        for op in (find_op(name) for name in limits if name in pool and name not in users_own):
            drawn = stage.draws(op.name, op.category)
            within_augmix = MIX in stage.categories and op.name not in excluded
            if not limits[op.name] and (drawn or within_augmix):
                excluded.append(op.name)
                magnitudes.pop(op.name, None)
            elif drawn and limits[op.name] < stage.highest_magnitude(op):
                magnitudes[op.name] = limits[op.name]
        turns = [name for name in self.symmetries if name not in pool]
        changes = {"exclude_ops": excluded, "magnitudes": magnitudes, "extra_ops": [*stage.extra_ops, *turns]}
        return Stage.model_validate(dict(stage) | changes)


def ever_mirror(stages: Iterable[Stage]) -> bool:
    return any(stage.draws(MIRROR, BASELINE) for stage in stages)
