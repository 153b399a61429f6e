"""The executor, which applies plans to images: as programs, and image by image only where an op needs it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor

from ..backends.dispatch import run_program
from ..backends.remap import remap
from ..base.devices import Batch, from_numpy, upload
from ..base.errors import NoseError, RowError, blame_row
from ..base.sample import Sample, Size, size_of
from ..data.in_memory import stack_if_alike
from ..ops.forms import BatchOp, GeometricOp, GuidedOp, ImageOp, PrimitiveOp, SampleMixOp, SampleOp
from ..ops.op import Op, Transform
from ..plan import Plans
from ..primitives.colour import Saturation
from ..primitives.geometry import Affine
from ..primitives.primitive import Resample
from ..primitives.program import Program
from ..primitives.trace import Bend, Trace
from ..targets.polygons import Polygons


@dataclass(frozen=True)
class Executor:
    """Applies plans to one batch, on its device.

    Attributes:
        resample: How warps read pixels.
        trace: Where to record how each image's pixels move, if targets are to follow.
        polygons: The images' objects, for the ops that look at them.
    """

    resample: Resample = "bilinear"
    trace: Trace | None = None
    polygons: Polygons | None = None

    def apply(self, images: Batch, plans: Plans) -> Batch:
        """Return the augmented images. That may be `images` itself, but they are never changed."""
        try:
            return self._apply(images, plans)
        except RowError as error:
            raise RowError(error.cause, error.row, plans[error.row]) from error.__cause__

    def run(self, images: Batch, program: Program, rows: np.ndarray | None = None) -> Tensor:
        """Run a program on images that are these rows of the batch, or all of it."""
        if self.trace:
            self.trace.add_program(np.arange(len(images)) if rows is None else rows, program)
        return run_program(images, program)

    def _apply(self, images: Batch, plans: Plans) -> Batch:
        if plans.table.is_batch_op.any():
            images = _apply_batch_ops(images, plans)
            plans = plans.without(plans.batch_op_mask)
        while plans.ids.size:
            if isinstance(images, list) and not plans.starts_with_shared_resize():
                slots = 1  # after which a crop may have made the sizes alike
                images = _with_rows(images, self._apply_singly(images, plans, plans.ids[:, 0] > 0))
            else:
                images, slots = self._apply_together(images, plans)
            plans = plans[:, slots:]
        return images

    def _apply_together(self, images: Batch, plans: Plans) -> tuple[Batch, int]:
        """Apply the slots up to the first in which some image must go alone, and return their number too."""
        alone = plans.per_image_mask()
        if not alone.any():
            return self._run_plans(images, plans), plans.ids.shape[1]
        slot = int(alone.any(axis=0).argmax())
        together = plans.without(alone)[:, : slot + 1]
        is_a_copy = bool(together.ids.any())
        if is_a_copy:
            images = self._run_plans(images, together)
        results = self._apply_singly(images, plans[:, slot:], alone[:, slot])
        return _with_rows(images, results, in_place=is_a_copy), slot + 1

    def _apply_singly(self, images: Batch, plans: Plans, chosen: np.ndarray) -> dict[int, Tensor]:
        """Apply the first slot to each of the chosen images, and return the results by row."""
        rows = np.flatnonzero(chosen)
        if isinstance(images, list) or images.is_cpu:
            originals = [images[row] for row in rows]
        else:
            originals = list(images[upload(rows, images.device)].cpu())  # in one wait for the device
        results = {}
        for row, image in zip(rows.tolist(), originals, strict=True):
            with blame_row(row):
                results[row] = self._apply_one(image[None], plans[row : row + 1, :1], row)[0]
        return results

    def _run_plans(self, images: Batch, plans: Plans, rows: np.ndarray | None = None) -> Tensor:
        """Run plans that hold only primitive ops, as one program."""
        size = sizes_of(images) if isinstance(images, list) else size_of(images)
        program = plans.program(size, self.resample, for_targets=self.trace is not None)
        return self.run(images, program, rows)

    def _apply_one(self, image: Tensor, plans: Plans, row: int) -> Tensor:
        """Apply one transform to a batch of one, which is this row of the whole batch."""
        [transform] = plans[0].transforms
        op = transform.op
        if isinstance(op, PrimitiveOp):
            return self._run_plans(image, plans, np.array([row]))
        image = image.cpu()
        with op.naming_errors():
            if isinstance(op, GuidedOp):
                return self._apply_guided_op(op, transform, image, row)
            if isinstance(op, GeometricOp):
                return self._apply_geometric_op(op, transform, image, row)
            pixels = to_array(_in_type_for(op, image)[0])
            if isinstance(op, ImageOp):
                pixels = self._apply_image_op(op, transform, pixels, row)
            elif isinstance(op, SampleOp):
                pixels = self._apply_sample_op(op, transform, pixels, row)
            elif isinstance(op, SampleMixOp):
                raise NoseError("it mixes several images, so pass them to an Augment's `each`")
            else:
                raise NoseError("it mixes the images and labels of a batch, so call an Augment on a batch")
        return _in_type_of(image, to_tensor(pixels)[None])

    def _apply_guided_op(self, op: GuidedOp, transform: Transform, image: Tensor, row: int) -> Tensor:
        sample = self._sample_at(row, image[0].permute(1, 2, 0).numpy())
        primitive = op.choose(sample, transform)
        return self.run(image, Program.of(primitive, sample.size, self.resample), np.array([row]))

    def _apply_geometric_op(self, op: GeometricOp, transform: Transform, image: Tensor, row: int) -> Tensor:
        size = size_of(image)
        source = op.source(transform, size)
        if self.trace:
            self.trace.add_warp(row, Bend.of(source) if callable(source) else source, size)
        if not callable(source) and source[2].tolist() == [0, 0, 1]:
            return run_program(image, Program.of(Affine(source), size, self.resample))
        return to_tensor(remap(to_array(image[0]), source, self.resample))[None]

    def _apply_image_op(self, op: ImageOp, transform: Transform, pixels: np.ndarray, row: int) -> np.ndarray:
        if not self.trace:
            return op.edit(pixels, transform)
        result, source = op.edit_with_map(pixels, transform)
        if source is not None:
            self.trace.add_warp(row, source, Size.of(result))
        return result

    def _apply_sample_op(
        self, op: SampleOp, transform: Transform, pixels: np.ndarray, row: int
    ) -> np.ndarray:
        if self.trace and not (self.polygons and self.polygons.are_the_only_targets):
            raise NoseError(
                'an op with form="sample" moves only polygons or boxes, and these images have other targets; '
                'register it with form="geometric" or "image", or leave it out'
            )
        before = self._sample_at(row, pixels)
        after = op.edit(Sample(pixels, before.polygons.copy(), before.ignore.copy()), transform)
        if self.polygons:
            self.polygons.replace(row, before, after)
        return after.image

    def _sample_at(self, row: int, pixels: np.ndarray) -> Sample:
        """Return an image with its polygons as they now are."""
        if not self.polygons:
            return Sample(pixels, np.zeros((0, 4, 2)), np.zeros(0, bool))
        [(corners, ignore)] = self.polygons.current([row])
        return Sample(pixels, corners, ignore)


@contextmanager
def without_row() -> Iterator[None]:
    """Leave the place in the batch out of an error, for a call on one image."""
    try:
        yield
    except RowError as error:
        raise NoseError(error.cause) from error.__cause__


def sizes_of(images: list[Tensor]) -> Size:
    """Return the images' sizes as an array of widths and one of heights, which crops take."""
    widths, heights = np.array([size_of(image) for image in images]).T
    return Size(widths, heights)


def to_array(image: Tensor) -> np.ndarray:
    """Copy a C×H×W tensor into a contiguous H×W×C array."""
    planes = image.numpy(force=True)
    if image.dtype == torch.uint8 and len(image) == 3 and image.is_contiguous():
        return cv2.merge(list(planes))  # several times as fast as NumPy's transposition
    return planes.transpose(1, 2, 0).copy()


def to_tensor(image: np.ndarray) -> Tensor:
    """View an H×W×C array as a C×H×W tensor."""
    return from_numpy(image).permute(2, 0, 1)


def _with_rows(images: Batch, results: dict[int, Tensor], *, in_place: bool = False) -> Batch:
    """Return the batch with these rows replaced. With `in_place`, its own tensor may be reused."""
    device = images[0].device
    if len(images) == len(results) == 1:
        return upload(results[0][None], device)
    keep_their_size = all(result.shape == images[row].shape for row, result in results.items())
    if in_place and keep_their_size and not isinstance(images, list):
        rows = upload(np.array(list(results)), device)
        return images.index_copy_(0, rows, upload(torch.stack(list(results.values())), device))
    replaced = list(images)
    for row, result in results.items():
        replaced[row] = upload(result, device)
    return stack_if_alike(replaced)


def _in_type_for(op: Op, images: Tensor) -> Tensor:
    """Convert floats to 8-bit RGB, for an op that takes nothing else."""
    if not images.is_floating_point() or op.takes_floats:
        return images
    return (255 * images.clamp(0, 1)).round().byte().expand(-1, 3, -1, -1)


def _in_type_of(originals: Tensor, results: Tensor) -> Tensor:
    """Undo `_in_type_for` on an op's results."""
    if results.dtype == originals.dtype:
        return results
    if originals.shape[1] != 3:
        results = Saturation.degenerate(results.int())  # which is grey
    return results.to(originals.dtype) / 255


def _apply_batch_ops(images: Batch, plans: Plans) -> Batch:
    """Apply the plans' batch ops, in their order. Each op takes all its images of one size together."""
    rows = np.flatnonzero(plans.batch_op_mask.any(axis=1)).tolist()
    if not rows:
        return images
    results = list(images)
    batch_plans = plans.without(~plans.batch_op_mask)
    # Each round has the next batch op of every image, or None.
    for round_ in zip_longest(*(batch_plans[row].transforms for row in rows)):
        groups: dict[tuple[str, torch.Size], dict[int, Transform]] = defaultdict(dict)
        for row, transform in zip(rows, round_, strict=True):
            if transform:
                groups[transform.op.name, results[row].shape][row] = transform
        for group in groups.values():
            for row, image in zip(group, _apply_batch_op(results, group), strict=True):
                results[row] = image
    return stack_if_alike(results)


def _apply_batch_op(images: list[Tensor], transforms: dict[int, Transform]) -> Tensor:
    """Apply one op to the rows that `transforms` names. A failure is blamed on the first that fails alone."""
    op = cast(BatchOp, next(iter(transforms.values())).op)

    def apply_to(rows: list[int]) -> Tensor:
        chosen = cast(Tensor, stack_if_alike([images[row] for row in rows]))
        with op.naming_errors():
            results = op.apply_batch(_in_type_for(op, chosen), [transforms[row] for row in rows])
            return _in_type_of(chosen, results)

    try:
        return apply_to(list(transforms))
    except NoseError as error:
        for row in transforms:
            with blame_row(row):
                apply_to([row])
        together = f"on {len(transforms)} images together but on none alone"
        raise NoseError(f"{error}, {together}") from error.__cause__
