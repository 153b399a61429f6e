"""One batch's way through the pipeline, with its targets: apply its plans, choose its mixing, and follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from torch import Tensor

from ..base.devices import Batch, upload
from ..base.errors import NoseError, RowError
from ..base.sample import size_of
from ..data.in_memory import Images
from ..ops.forms import MixOp
from ..ops.op import Op
from ..plan import Plans
from ..primitives.mix import Mixing
from ..primitives.primitive import Resample
from ..primitives.trace import Trace
from .apply import Applier
from .finish import NetworkInput, to_grey
from .suiting import Suitability
from .targets import Pieces, TargetRules, Targets, follow, object_quads


class Partners(NamedTuple):
    """Whom each image was mixed with, for a loss of your own. N each, or N×3 where a mosaic may be drawn."""

    partner: Tensor  # a row of the batch; its own, if it was not mixed
    weight: Tensor  # the partner's share of the image

    @classmethod
    def of(cls, mixing: Mixing | None, images: Tensor, most: int) -> "Partners":
        rows, weights = np.tile(np.arange(len(images)), (most, 1)), np.zeros((most, len(images)), np.float32)
        if mixing:
            rows[: len(mixing.weights)], weights[: len(mixing.weights)] = (
                mixing.rows[1:],
                np.c_[mixing.weights],
            )
        return cls(*(upload(part.T.copy(), images.device).squeeze(1) for part in (rows, weights)))


@dataclass(frozen=True)
class Applied:
    """A batch whose plans have been applied. Its pixels are not yet mixed, nor its targets moved."""

    images: Tensor
    targets: Targets
    plans: Plans
    trace: Trace | None
    rules: TargetRules

    @classmethod
    def of(
        cls,
        images: Images,
        targets: Targets,
        plans: Plans,
        resample: Resample,
        rules: TargetRules,
        asked_for: Sequence[Op] = (),
        resizing: NetworkInput | None = None,
    ) -> "Applied":
        if len(images.batch) != len(plans):
            raise NoseError(f"pass a plan for each of the {len(images.batch)} images, not {len(plans)}")
        trace, quads = None, []
        if targets.spatial or images.deep_channels:
            suitability = Suitability(images, targets, rules)
            suitability.require(asked_for)
            plans = suitability.only_suitable(plans)
        if targets.spatial:
            trace = Trace.start(targets.sizes)
            quads = object_quads(targets) if plans.table.is_numpy_op[plans.ids].any() else []
        try:
            results = Applier(resample, trace, quads).apply(images.batch, plans)
        except RowError as error:
            raise RowError(error.cause, error.row, plans[error.row]) from error.__cause__
        results = resizing.resize(results, trace) if resizing else results
        return cls(_as_one_tensor(results, images), targets, plans, trace, rules)

    @classmethod
    def for_testing(
        cls, images: Images, targets: Targets, rules: TargetRules, resizing: NetworkInput
    ) -> "Applied":
        """Only resized. A figure must count every object that shows, however little."""
        trace = Trace.start(targets.sizes) if targets.spatial else None
        results = _as_one_tensor(resizing.central(images.batch, trace), images)
        lenient = rules.model_copy(update={"min_visibility": 0, "min_side": 0})
        return cls(results, targets, Plans.none(len(results)), trace, lenient)

    def mixing(self) -> Mixing | None:
        return mixing_of(self.plans, self.images)

    def followed(self, mixing: Mixing | None = None, as_tensors: bool = True) -> dict[Any, Any]:
        """The new columns of the targets that depend on where pixels are."""
        if not self.trace:
            return {}
        trace, sources = mixing.pieces(self.trace) if mixing else (self.trace, np.arange(len(self.images)))
        return follow(Pieces(self.targets, trace, sources, size_of(self.images), self.rules, as_tensors))


def mixing_of(plans: Plans, images: Tensor) -> Mixing | None:
    mixer = plans.mix
    return cast(MixOp, mixer.op).choose(mixer, size_of(images), len(images)) if mixer else None


def _as_one_tensor(results: Batch, images: Images) -> Tensor:
    if isinstance(results, list):
        raise NoseError("the plans leave the images at different sizes; apply them one by one")
    return to_grey(results) if images.grey else results


class Unfinished(NamedTuple):
    """A batch that lacks only its last step, which makes it four times as large."""

    images: Tensor
    mixing: Mixing | None
    targets: Any
    partners: Partners | None
    network_input: NetworkInput

    def finish(self) -> tuple[Any, ...]:
        inputs = self.network_input.finish(self.images, self.mixing)
        return (inputs, self.targets, self.partners) if self.partners else (inputs, self.targets)
