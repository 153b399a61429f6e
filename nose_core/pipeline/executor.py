"""The executor, which applies plans to images: as programs, and image by image only where an op needs it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..backends.dispatch import run_program
from ..backends.remap import remap
from ..base.devices import Batch, from_numpy, upload
from ..base.errors import NoseError, RowError, blame_row
from ..base.sample import Sample, Size, size_of
from ..data.in_memory import stack_if_alike, to_array
from ..ops.forms import BatchOp, GeometricOp, GuidedOp, ImageOp, PrimitiveOp, SampleMixOp, SampleOp
from ..ops.op import Op, Transform
from ..plan import Plans
from ..primitives.colour import Saturation
from ..primitives.geometry import Affine
from ..primitives.primitive import Resample
from ..primitives.program import Program
from ..primitives.trace import Bend, Trace
from ..targets.polygons import Polygons


@dataclass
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
        """Augment each image by its plan: the ops that were drawn for it.

        The result may be `images` itself, but they are never changed. An error names the failing plan.
        """
        try:
            return self._apply(images, plans)
        except RowError as error:
            raise RowError(error.cause, error.row, plans[error.row]) from error.__cause__

    def run(self, images: Batch, program: Program, rows: np.ndarray | None = None) -> Tensor:
        """Run a program (each image's low-level pixel operations), and record how it moves the pixels.

        `rows` says which rows of the whole batch `images` are. By default, they are all of it.
        """
        if self.trace:
            self.trace.add_program(np.arange(len(program.instructions)) if rows is None else rows, program)
        return run_program(images, program)

    def _apply(self, images: Batch, plans: Plans) -> Batch:
        """Apply each image's drawn ops: first any that take whole batches, and then the rest in order.

        `plans` is an N×slots table, with an op or none (id 0) in each slot. Each turn of the loop applies one
        or more leading slots: to all images at once if it can, and otherwise image by image.
        """
        if plans.table.has_batch_ops:
            images = _apply_batch_ops(images, plans)
            plans = plans.without(plans.batch_op_mask)
        while plans.ids.size:
            if isinstance(images, list) and not plans.starts_with_shared_resize():
                slots = 1  # after which a crop may have made the sizes alike
                images = _with_rows(images, self._apply_singly(images, plans, plans.ids[:, 0] > 0))
            else:
                images, slots = self._apply_together(images, plans)
            if slots == plans.ids.shape[1]:
                break
            plans = plans[:, slots:]
        return images

    def _apply_together(self, images: Batch, plans: Plans) -> tuple[Batch, int]:
        """Apply ops to the whole batch at once, up to the first op that must run image by image.

        `plans` is an N×slots table of each image's ops, in order. The slot (column) with that op is applied
        too.

        Returns:
            The new images, and the number of slots that were applied.
        """
        alone = plans.per_image_mask()
        if not np.count_nonzero(alone):
            return self._run_plans(images, plans), plans.ids.shape[1]
        slot = int(alone.any(axis=0).argmax())
        together = plans.without(alone)[:, : slot + 1]
        is_a_copy = bool(together.ids.any())
        if is_a_copy:
            images = self._run_plans(images, together)
        results = self._apply_singly(images, plans[:, slot:], alone[:, slot])
        return _with_rows(images, results, in_place=is_a_copy), slot + 1

    def _apply_singly(self, images: Batch, plans: Plans, chosen: np.ndarray) -> dict[int, Tensor]:
        """Apply the first op in each chosen image's plan (its list of ops), one image at a time.

        `chosen` has a flag for each image. The result has the new C×H×W images, by their row in the batch.
        """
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
        """Apply each image's ops in one pass. They must all reduce to built-in pixel operations.

        `rows` says which rows of the whole batch `images` are. By default, they are all of it.
        """
        size = sizes_of(images) if isinstance(images, list) else size_of(images)
        program = plans.program(size, self.resample, for_targets=self.trace is not None)
        return self.run(images, program, rows)

    def _apply_one(self, image: Tensor, plans: Plans, row: int) -> Tensor:
        """Apply one op to one image, in the way that the op's class needs.

        Args:
            image: A 1×C×H×W tensor.
            plans: The plan of this image alone, which holds one op with its drawn parameters.
            row: The image's row in the whole batch, under which its movement is recorded.
        """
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
        """Apply an op that looks at the image's polygons to choose what to do, such as where to crop.

        `transform` holds the op's drawn parameters. `image` is 1×C×H×W, and is this `row` of the batch.
        """
        sample = self._sample_at(row, image[0].permute(1, 2, 0).numpy())
        for primitive in op.choose(sample, transform):
            image = self.run(image, Program.of(primitive, size_of(image), self.resample), np.array([row]))
        return image

    def _apply_geometric_op(self, op: GeometricOp, transform: Transform, image: Tensor, row: int) -> Tensor:
        """Warp a 1×C×H×W image, which is this `row` of the batch, and record the warp for its targets.

        From `transform`, its drawn parameters, the op gives a map from output points to source points: a 3×3
        matrix, or a function.
        """
        size = size_of(image)
        source = op.source(transform, size)
        if self.trace:
            self.trace.add_warp(row, Bend.of(source) if callable(source) else source, size)
        if not callable(source) and source[2].tolist() == [0, 0, 1]:  # affine, with no perspective
            return run_program(image, Program.of(Affine(source), size, self.resample))
        return to_tensor(remap(to_array(image[0]), source, self.resample))[None]

    def _apply_image_op(self, op: ImageOp, transform: Transform, pixels: np.ndarray, row: int) -> np.ndarray:
        """Apply an op that edits an H×W×C array, and record any warp that it reports, for the targets.

        `transform` holds the op's drawn parameters, and `row` is the image's row in the batch.
        """
        if not self.trace:
            return op.edit(pixels, transform)
        result, source = op.edit_with_map(pixels, transform)
        if source is not None:
            self.trace.add_warp(row, source, Size.of(result))
        return result

    def _apply_sample_op(
        self, op: SampleOp, transform: Transform, pixels: np.ndarray, row: int
    ) -> np.ndarray:
        """Apply an op that edits an image and its polygons together. Keep the polygons; return the image.

        `transform` holds the op's drawn parameters. `pixels` is H×W×C, and is this `row` of the batch.
        """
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
        """Bundle an image with the polygons and don't-care flags of its batch row, after the ops so far."""
        if not self.polygons:
            return Sample(pixels, np.zeros((0, 4, 2)), np.zeros(0, bool))
        [(corners, ignore)] = self.polygons.current([row])
        return Sample(pixels, corners, ignore)


class without_row:
    """Turn an error that names a row of the batch into one that does not, for a call on a single image."""

    def __enter__(self) -> None:
        """Do nothing on entering the block."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Replace a `RowError` that leaves the block by a plain `NoseError` with its cause."""
        if isinstance(error, RowError):
            raise NoseError(error.cause) from error.__cause__


def sizes_of(images: list[Tensor]) -> Size:
    """Return the images' sizes as an array of widths and one of heights, which crops take."""
    widths, heights = np.array([size_of(image) for image in images]).T
    return Size(widths, heights)


def to_tensor(image: np.ndarray) -> Tensor:
    """View an H×W×C array as a C×H×W tensor."""
    return from_numpy(image).permute(2, 0, 1)


def _with_rows(images: Batch, results: dict[int, Tensor], *, in_place: bool = False) -> Batch:
    """Return the batch with some images replaced by `results`, which has the new ones by row.

    With `in_place`, the batch's own tensor may be overwritten. Images of mixed sizes come back as a list.
    """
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
    """Convert N×C×H×W floats, with white at 1, to uint8 RGB if the op cannot take floats."""
    if not images.is_floating_point() or op.takes_floats:
        return images
    return (255 * images.clamp(0, 1)).round().byte().expand(-1, 3, -1, -1)


def _in_type_of(originals: Tensor, results: Tensor) -> Tensor:
    """Convert an op's uint8 RGB results back to the originals' floats, and to grey if those were grey."""
    if results.dtype == originals.dtype:
        return results
    if originals.shape[1] != 3:
        results = Saturation.degenerate(results.int())  # no saturation: one grey channel
    return results.to(originals.dtype) / 255


def _apply_batch_ops(images: Batch, plans: Plans) -> Batch:
    """Apply those of each image's drawn ops that work on whole batches, such as networks, in order.

    Each such op is called once on all the images of one size that drew it at the same point.
    """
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
    """Apply one op to some images of a batch in a single call, and return their results, stacked.

    `transforms` has the op's drawn parameters for each of those images, by row. If the call fails, each image
    is tried alone, so that the error can name the one at fault.
    """
    op = cast(BatchOp, next(iter(transforms.values())).op)

    def apply_to(rows: list[int]) -> Tensor:
        """Stack these rows of `images`, apply the op with each row's parameters, and restore their type."""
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
