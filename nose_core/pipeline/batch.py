"""One batch's way through the pipeline, with its targets: apply its plans, choose its mixing, and follow."""

from collections.abc import Callable, Sequence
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
from .targets import Borders, Kind, Pieces, TargetRules, Targets, follow, object_quads, plan_borders
from .targets.columns import Path, label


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
    borders: Borders
    aligned: dict[Path, Images]  # the targets that are images, after the same ops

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
        if targets.spatial or images.deep_channels:
            suitability = Suitability(images, targets, rules)
            suitability.require(asked_for)
            plans = suitability.only_suitable(plans)
        quads = object_quads(targets) if targets.spatial and plans.table.is_numpy_op[plans.ids].any() else []

        def apply(batch: Batch, trace: Trace | None) -> Batch:
            try:
                results = Applier(resample, trace, quads).apply(batch, plans)
            except RowError as error:
                raise RowError(error.cause, error.row, plans[error.row]) from error.__cause__
            return resizing.resize(results, trace) if resizing else results

        return cls._from_function(apply, images, targets, plans, rules)

    @classmethod
    def for_testing(
        cls, images: Images, targets: Targets, rules: TargetRules, resizing: NetworkInput
    ) -> "Applied":
        """Resize a batch for validation, and keep every object that shows at all, as a metric needs."""
        lenient = rules.model_copy(update={"min_visibility": 0, "min_side": 0, "measure_masks": False})
        return cls._from_function(resizing.central, images, targets, Plans.none(len(images.batch)), lenient)

    @classmethod
    def _from_function(
        cls,
        apply: Callable[[Batch, Trace | None], Batch],
        images: Images,
        targets: Targets,
        plans: Plans,
        rules: TargetRules,
    ) -> "Applied":
        """Apply the same function to the images and to those aligned with them, and fill their borders."""

        def moved(batch: Images) -> tuple[Tensor, Trace | None]:
            trace = Trace.start(targets.sizes) if targets.spatial else None
            return _as_one_tensor(apply(batch.batch, trace), batch), trace

        results, trace = moved(images)
        borders = plan_borders(targets, trace, size_of(results)) if trace else Borders()
        aligned = {}
        for key in targets.keys(Kind.IMAGE):
            others = _read_aligned(targets, key, images)
            pixels, _ = moved(others)
            aligned[key] = others._replace(batch=_with_borders(pixels, borders))
        results = _with_borders(results, borders)
        return cls(results, targets, plans, trace, rules, borders, aligned)

    def mixing(self) -> Mixing | None:
        return mixing_of(self.plans, self.images)

    def followed(self, mixing: Mixing | None = None, as_tensors: bool = True) -> dict[Any, Any]:
        """The new columns of the targets that depend on where pixels are."""
        if not self.trace:
            return {}
        size = size_of(self.images)
        return follow(Pieces(self.targets, self.trace, self.borders, mixing, size, self.rules, as_tensors))

    def aligned_inputs(self, network_input: NetworkInput, mixing: Mixing | None = None) -> dict[Path, Tensor]:
        """Mix and normalise the targets that are images."""
        return {
            key: network_input.finish(cast(Tensor, images.batch), mixing)
            for key, images in self.aligned.items()
        }


def _read_aligned(targets: Targets, key: Path, images: Images) -> Images:
    """Read a target that is a second image. It shares the first one's range of values."""
    try:
        others = Images.of(targets.columns[key], images.value_range)
    except NoseError as error:
        raise NoseError(f"{label(key)}: {error}") from None
    if others.sizes != images.sizes or others.dtype != images.dtype:
        raise NoseError(f"{label(key)} must have the size and the type of the image that it is aligned with")
    return others._replace(grey=others.grey and images.grey)


def _with_borders(images: Tensor, borders: Borders) -> Tensor:
    if borders.copies:  # so ops have run, and these are no longer the user's pixels
        images = images.contiguous()
        borders.fill(images)
    return images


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
