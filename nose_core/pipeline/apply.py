"""Applying plans to a batch on its device: as programs, and image by image only where an op needs it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..backends.dispatch import run_program
from ..base.devices import upload
from ..base.errors import NoseError
from ..base.sample import Sample, Size, size_of
from ..data.in_memory import Batch, stack_if_alike
from ..ops.apply import apply_transforms, blaming
from ..ops.forms import BatchOp
from ..ops.op import Transform
from ..plan import Plans
from ..primitives.primitive import Resample


class RowError(NoseError):
    """An op failed on the image in this row of its batch."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def apply_plans(images: Batch, plans: Plans, resample: Resample) -> Batch:
    """The result may be `images` itself, but they are never changed."""
    if plans.table.is_batch_op.any():
        images, plans = _apply_batch_ops(images, plans), plans.without(plans.batch_ops)
    while plans.ids.size:
        if isinstance(images, list):
            images, done = _one_by_one(images, plans, resample), 1
        else:
            images, done = _together(images, plans, resample)
        plans = plans[:, done:]
    return images


def _together(images: Tensor, plans: Plans, resample: Resample) -> tuple[Batch, int]:
    """As many slots as one program can hold: up to the first in which some image must go alone."""
    alone = plans.per_image()
    if not alone.any():
        return run_program(images, plans.program(size_of(images), resample)), plans.ids.shape[1]
    slot = int(alone.any(axis=0).argmax())
    images = run_program(images, plans.without(alone)[:, : slot + 1].program(size_of(images), resample))
    rows, results = np.flatnonzero(alone[:, slot]), []
    on_host = images[upload(rows, images.device)].permute(0, 2, 3, 1).cpu().numpy()
    for row, image in zip(rows.tolist(), on_host, strict=True):
        with _in_row(row):
            plan = plans[row, slot : slot + 1]
            results.append(apply_transforms(Sample.of(image), plan.transforms, resample).image)
    if {result.shape for result in results} == {on_host.shape[1:]}:
        back = upload(np.stack(results), images.device).permute(0, 3, 1, 2)
        return images.index_copy_(0, upload(rows, images.device), back), slot + 1
    resized = list(images)
    for row, result in zip(rows.tolist(), results, strict=True):
        resized[row] = upload(result, images.device).permute(2, 0, 1)
    return stack_if_alike(resized), slot + 1


def _one_by_one(images: list[Tensor], plans: Plans, resample: Resample) -> Batch:
    """The first slot, after which a crop may have made the images alike."""
    if plans.table.resizes[plans.ids[0, 0]] and not plans.per_image()[0, 0]:
        crops = plans[:, :1].program(Size(*np.array(list(map(size_of, images))).T), resample)
        return torch.cat(
            [run_program(image[None], crops.part(slice(n, n + 1))) for n, image in enumerate(images)]
        )
    results = list(images)
    for row in np.flatnonzero(plans.ids[:, 0]).tolist():
        with _in_row(row):
            [results[row]], _ = _together(images[row][None], plans[row : row + 1, :1], resample)
    return stack_if_alike(results)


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
            return op.apply_batch(chosen, [transforms[row] for row in rows])

    try:
        return apply(list(transforms))
    except NoseError as error:
        for row in transforms:
            with _in_row(row):
                apply([row])
        together = f"on {len(transforms)} images together but on none alone"
        raise NoseError(f"{error}, {together}") from error.__cause__


@contextmanager
def _in_row(row: int) -> Iterator[None]:
    try:
        yield
    except NoseError as cause:
        raise RowError(str(cause), row) from cause.__cause__
