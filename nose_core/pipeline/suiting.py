"""Which ops suit a batch. One that does not is passed over or, if it was asked for by name, refused."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..base.errors import NoseError
from ..base.sample import Size
from ..data.in_memory import Images
from ..ops.forms import GeometricOp, MixOp, PrimitiveOp
from ..ops.op import Op, Transform
from ..plan import Plans
from .targets import Kind, TargetRules, Targets
from .targets.columns import label
from .targets.kinds import OBJECTS, SPATIAL

_LEFT_BEHIND = {"blend": SPATIAL, "paste": (*OBJECTS, Kind.POINTS), "tile": (Kind.POINTS,), "hide": ()}


@dataclass(frozen=True)
class Suitability:
    images: Images
    targets: Targets
    rules: TargetRules

    def require(self, ops: Iterable[Op]) -> None:
        for op in ops:
            if cause := self._of_targets(op) or self._of_pixels(op):
                raise NoseError(f"op {op.name!r} {cause}")

    def only_suitable(self, plans: Plans) -> Plans:
        if plans.mix_id and self._of_targets(plans.table.transforms[plans.mix_id - 1].op):
            plans = replace(plans, mix_id=0)
        if self.rules.mirror_pairs is None and self.targets.keys(Kind.KEYPOINTS, Kind.POINTS):
            plans = plans.without(plans.table.mirrors[plans.ids])
        if self.images.deep_channels:  # a primitive that cannot take them passes itself over
            others = [op for op in plans.table.ops if not isinstance(op, PrimitiveOp) and self._of_pixels(op)]
            plans = plans.without(plans.table.ids_of(others)[plans.ids])
        return plans

    def _of_targets(self, op: Op) -> str | None:
        targets, keypoints = self.targets, self.targets.keys(Kind.KEYPOINTS, Kind.POINTS)
        if op.mirrors and keypoints and self.rules.mirror_pairs is None:
            return (
                f"mirrors, so {label(keypoints[0])} must swap; pass mirror_pairs=[(left, right), ...], or []"
            )
        if not isinstance(op, MixOp) or not targets.spatial:
            return None
        keys = targets.keys(*_LEFT_BEHIND[op.effect])
        return f"mixes images in a way that {label(keys[0])} cannot follow; leave it out" if keys else None

    def _of_pixels(self, op: Op) -> str | None:
        images, channels = self.images, self.images.deep_channels
        if not channels or op.takes_floats or isinstance(op, GeometricOp | MixOp):
            return None
        given = f"{channels}-channel {str(images.dtype).removeprefix('torch.')} images"
        if isinstance(op, PrimitiveOp):
            primitives = op.primitives(Transform(op, 1, 1, seed=0), Size(32, 32))
            fits = all(primitive.takes_floats(3 if channels == 1 else channels) for primitive in primitives)
            return None if fits else f"is for 8-bit RGB, and would spoil {given}; leave it out"
        if channels in (1, 3) and images.value_range == (0, 1):  # a photograph, which loses little in 8 bits
            return None
        return f"takes 8-bit RGB, not {given}; leave it out, or register it with takes_floats=True"
