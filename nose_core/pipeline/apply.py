"""Applying plans to a batch on its device: as programs, and image by image only where an op needs it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..backends.dispatch import run_program
from ..base.devices import Batch, from_numpy, upload
from ..base.errors import NoseError, in_row
from ..base.sample import Sample, Size, size_of
from ..data.in_memory import stack_if_alike
from ..ops.apply import blaming
from ..ops.forms import BatchOp, GeometricOp, PrimitiveOp, SampleOp
from ..ops.op import Op, Transform
from ..plan import Plans
from ..primitives.colour import Saturation
from ..primitives.primitive import Resample
from ..primitives.program import Program
from ..primitives.trace import Trace


@dataclass(frozen=True)
class Applier:
    """Applies plans. Given a trace, it notes there how each image's pixels move."""

    resample: Resample = "bilinear"
    trace: Trace | None = None
    quads: Sequence[np.ndarray] = ()  # each image's objects as M×4×2, for the ops that work on polygons

    def apply(self, images: Batch, plans: Plans) -> Batch:
        """The result may be `images` itself, but they are never changed."""
        if plans.table.is_batch_op.any():
            images, plans = _apply_batch_ops(images, plans), plans.without(plans.batch_ops)
        while plans.ids.size:
            if isinstance(images, list) and not plans.start_by_resizing():
                images, done = self._one_by_one(images, plans), 1
            else:
                images, done = self._together(images, plans, np.arange(len(images)))
            plans = plans[:, done:]
        return images

    def run(self, images: Batch, program: Program, rows: np.ndarray | None = None) -> Tensor:
        """On these rows of the batch, or on all."""
        if self.trace:
            self.trace.add_program(np.arange(len(images)) if rows is None else rows, program)
        return run_program(images, program)

    def _program(self, plans: Plans, size: Size) -> Program:
        return plans.program(size, self.resample, for_targets=self.trace is not None)

    def _together(self, images: Batch, plans: Plans, rows: np.ndarray) -> tuple[Batch, int]:
        """As many slots as one program can hold: up to the first in which some image must go alone."""
        alone, size = plans.per_image(), sizes_of(images) if isinstance(images, list) else size_of(images)
        if not alone.any():
            return self.run(images, self._program(plans, size), rows), plans.ids.shape[1]
        slot = int(alone.any(axis=0).argmax())
        images = self.run(images, self._program(plans.without(alone)[:, : slot + 1], size), rows)
        chosen, results = np.flatnonzero(alone[:, slot]), []
        for n, image in zip(chosen.tolist(), images[upload(chosen, images.device)].cpu(), strict=True):
            with in_row(rows[n]):
                results.append(self._alone(image[None], plans[n : n + 1, slot : slot + 1], rows[n]))
        if {size_of(result) for result in results} == {size_of(images)}:
            back = upload(torch.cat(results), images.device)
            return images.index_copy_(0, upload(chosen, images.device), back), slot + 1
        resized = list(images)
        for n, result in zip(chosen.tolist(), results, strict=True):
            resized[n] = upload(result[0], images.device)
        return stack_if_alike(resized), slot + 1

    def _alone(self, image: Tensor, plans: Plans, row: int) -> Tensor:
        """One transform on a batch of one, on the host."""
        [transform] = plans[0].transforms
        if isinstance(transform.op, PrimitiveOp):
            return self.run(image, self._program(plans, size_of(image)), np.array([row]))
        pixels = _as_it_takes(transform.op, image)[0].permute(1, 2, 0).numpy().copy()
        sample = Sample(pixels, np.zeros((0, 4, 2)), np.zeros(0, bool))
        with blaming(transform.op):
            if self.trace:
                if self.quads and isinstance(transform.op, SampleOp):
                    corners = self.quads[row].reshape(-1, 2)
                    quads = self.trace.points(corners, np.full(len(corners), row))[0].reshape(-1, 4, 2)
                    sample = Sample.of(pixels, quads[np.isfinite(quads).all(axis=(1, 2))])
                pixels, move = transform.op.traced(sample, transform, self.resample)
                if move:
                    self.trace.add_move(row, move, Size.of(pixels))
            else:
                pixels = transform.op.apply(sample, transform, self.resample).image
        return _as_it_was(from_numpy(pixels).permute(2, 0, 1)[None], image)

    def _one_by_one(self, images: list[Tensor], plans: Plans) -> Batch:
        """The first slot, after which a crop may have made the images alike."""
        results = list(images)
        for row in np.flatnonzero(plans.ids[:, 0]).tolist():
            [results[row]], _ = self._together(images[row][None], plans[row : row + 1, :1], np.array([row]))
        return stack_if_alike(results)


def sizes_of(images: list[Tensor]) -> Size:
    """As arrays of widths and heights, which crops take."""
    return Size(*np.array(list(map(size_of, images))).T)


def _as_it_takes(op: Op, images: Tensor) -> Tensor:
    """An op that was written for 8-bit RGB gets that, from floats too."""
    if not images.is_floating_point() or op.takes_floats or isinstance(op, GeometricOp):
        return images
    return (255 * images.clamp(0, 1)).round().byte().expand(-1, 3, -1, -1)


def _as_it_was(results: Tensor, images: Tensor) -> Tensor:
    if results.dtype == images.dtype:
        return results
    return (results if images.shape[1] == 3 else Saturation.degenerate(results.int())).to(images.dtype) / 255


def _apply_batch_ops(images: Batch, plans: Plans) -> Batch:
    """They act first, and each takes its images together."""
    rows = np.flatnonzero(plans.batch_ops.any(axis=1)).tolist()
    if not rows:
        return images
    results = list(images)
    only_these = plans.without(~plans.batch_ops)
    for turn in zip_longest(*(only_these[row].transforms for row in rows)):
        alike: dict[tuple[str, torch.Size], dict[int, Transform]] = defaultdict(dict)
        for row, transform in zip(rows, turn, strict=True):
            if transform:
                alike[transform.op.name, results[row].shape][row] = transform
        for group in alike.values():
            for row, image in zip(group, _apply_batch_op(results, group), strict=True):
                results[row] = image
    return stack_if_alike(results)


def _apply_batch_op(images: list[Tensor], transforms: dict[int, Transform]) -> Tensor:
    """One op, on the rows that `transforms` names. A failure is blamed on the first that fails alone."""
    op = cast(BatchOp, next(iter(transforms.values())).op)

    def apply(rows: list[int]) -> Tensor:
        chosen = cast(Tensor, stack_if_alike([images[row] for row in rows]))
        with blaming(op):
            return _as_it_was(
                op.apply_batch(_as_it_takes(op, chosen), [transforms[row] for row in rows]), chosen
            )

    try:
        return apply(list(transforms))
    except NoseError as error:
        for row in transforms:
            with in_row(row):
                apply([row])
        together = f"on {len(transforms)} images together but on none alone"
        raise NoseError(f"{error}, {together}") from error.__cause__
