"""Which ops suit a batch. One that does not is skipped or, if it was asked for by name, refused."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..base.errors import NoseError
from ..base.sample import Size
from ..data.in_memory import Images
from ..ops.forms import GeometricOp, MixOp, PrimitiveOp, SampleMixOp, SampleOp
from ..ops.op import Op, Transform
from ..plan import Plans
from ..targets import Kind, Targets
from ..targets.columns import Path, describe_key
from ..targets.kinds import OBJECTS, SPATIAL

# For each effect of mixing, the kinds of target that cannot follow it.
_CANNOT_FOLLOW = {"blend": SPATIAL, "paste": (*OBJECTS, Kind.POINTS), "tile": (Kind.POINTS,), "hide": ()}


@dataclass
class Suitability:
    """Judges ops for one batch's pixels and targets."""

    images: Images
    targets: Targets

    def require(self, ops: Iterable[Op]) -> None:
        """Raise an error for the first of these ops that cannot handle the batch's pixels or targets."""
        for op in ops:
            cause = self._conflict_with_targets(op) or self._conflict_with_pixels(op)
            if cause:
                raise NoseError(f"op {op.name!r} {cause}")

    def suits_targets(self, op: Op) -> bool:
        """Return whether this op can keep all the batch's targets, such as boxes, true to their images."""
        return self._conflict_with_targets(op) is None

    def only_suitable(self, plans: Plans) -> Plans:
        """Return the plans (each image's drawn ops) without ops that would spoil this batch.

        Those are mirrors, if keypoints have no left-right pairs, and ops that cannot take high-bit-depth
        images. How the batch is mixed stays as it is.
        """
        if self._unpaired_keypoints():
            plans = plans.without(plans.table.mirrors[plans.ids])
        table = plans.table
        has_other_ops = table.has_numpy_ops or table.has_batch_ops
        # A `PrimitiveOp` that cannot take floats is skipped as it runs.
        if has_other_ops and self.images.float_channels:
            others = [op for op in table.ops if not isinstance(op, PrimitiveOp)]
            unsuitable = [op for op in others if self._conflict_with_pixels(op)]
            if unsuitable:
                plans = plans.without(table.mask_of_ops(unsuitable)[plans.ids])
        return plans

    def _unpaired_keypoints(self) -> list[Path]:
        """Return the keys of the keypoints, unless the user has said which of them swap in a mirror."""
        if self.targets.rules.mirror_pairs is not None:
            return []
        return self.targets.keys(Kind.KEYPOINTS, Kind.POINTS)

    def _conflict_with_targets(self, op: Op) -> str | None:
        """Say why some target cannot follow this op, as the end of a sentence, or return None."""
        if op.mirrors and (keys := self._unpaired_keypoints()):
            name = describe_key(keys[0])
            return f"mirrors, so {name} must swap; pass mirror_pairs=[(left, right), ...], or []"
        if isinstance(op, SampleOp) and not self._suits_sample_ops():
            return (
                'has form="sample", so moves only polygons or boxes, and these images have other targets; '
                'register it with form="geometric" or "image", or leave it out'
            )
        if isinstance(op, SampleMixOp):
            if self._has_only_flagged_polygons() and not self.images.float_channels:
                return None
            return "mixes 8-bit images that have polygons, `ignore` flags and no other targets; leave it out"
        if isinstance(op, MixOp) and self.targets.spatial:
            keys = self.targets.keys(*_CANNOT_FOLLOW[op.effect])
            if keys:
                return f"mixes images in a way that {describe_key(keys[0])} cannot follow; leave it out"
        return None

    def _suits_sample_ops(self) -> bool:
        """Return whether nothing has to follow the pixels but one set of polygons or of boxes."""
        return self.targets.spatial == self.targets.keys(Kind.POLYGONS, Kind.BOXES)[:1]

    def _has_only_flagged_polygons(self) -> bool:
        """Return whether the targets are polygons with `ignore` flags, and nothing that mixing spoils."""
        targets = self.targets
        if len(targets.spatial) != 1 or targets.keys(Kind.LABEL, Kind.IMAGE) or targets.fields("area"):
            return False
        return bool(targets.keys(Kind.POLYGONS) and targets.fields("ignore"))

    def _conflict_with_pixels(self, op: Op) -> str | None:
        """Say why this op would spoil high-bit-depth images, as the end of a sentence, or return None."""
        channels = self.images.float_channels
        if not channels or op.takes_floats or isinstance(op, GeometricOp | MixOp):
            return None
        dtype = str(self.images.dtype).removeprefix("torch.")
        given = f"{channels}-channel {dtype} images"
        if isinstance(op, PrimitiveOp):
            primitives = op.primitives(Transform(op, 1, 1, seed=0), Size(32, 32))
            as_seen = 3 if channels == 1 else channels  # whatever suits RGB suits grey
            if all(primitive.takes_floats(as_seen) for primitive in primitives):
                return None
            return f"is for 8-bit RGB, and would spoil {given}; leave it out"
        if channels in (1, 3) and self.images.value_range == (0, 1):  # a photograph loses little in 8 bits
            return None
        return f"takes 8-bit RGB, not {given}; leave it out, or register it with takes_floats=True"
