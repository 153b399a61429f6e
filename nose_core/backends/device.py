"""Programs as batched PyTorch, for any device. Nothing is read back, so the host never waits.

In each slot, the images that share a kind of instruction are edited together. Inside this file images are
K×3×H×W int32, and each of an instruction's numbers is K×1×1×1.
"""

import numpy as np
import torch
from torch import Tensor

from ..base.devices import upload
from . import instructions as kinds
from .instructions import NO_CHAINS, Program


def run(images: Tensor, program: Program) -> Tensor:
    images = images.clone(memory_format=torch.contiguous_format)
    slots, rows = np.nonzero(program.instructions[..., 0].T)
    steps = program.instructions[rows, slots]
    groups = slots * (kinds.CHAINS + 1) + steps[:, 0]
    order, counts = groups.argsort(kind="stable"), np.unique(groups, return_counts=True)[1]
    uploaded = upload(np.column_stack([rows, steps[:, 1:]])[order], images.device)
    for end, count in zip(counts.cumsum().tolist(), counts.tolist(), strict=True):
        chosen, numbers = (
            uploaded[end - count : end, 0],
            uploaded[end - count : end, 1:].T[..., None, None, None],
        )
        edited = _edit(images[chosen].int(), steps[order[end - count : end]], numbers, program).byte()
        images = images.index_copy_(0, chosen, edited) if edited.shape[1:] == images.shape[1:] else edited
    return images


def _edit(images: Tensor, steps: np.ndarray, numbers: Tensor, program: Program) -> Tensor:
    """`steps` are the instructions on the host, and `numbers` the same on the device."""
    kind = steps[0, 0]
    if kind in (kinds.NEAREST, kinds.BILINEAR):
        return _warp(images, numbers, kind == kinds.BILINEAR)
    numbers = numbers.int()
    match kind:
        case kinds.CROP:
            return _scale(_scale(images, steps, numbers, axis=1), steps, numbers, axis=0)
        case kinds.TONE:
            inverted = torch.where(images >= numbers[0], 255 - images, images)
            return ((inverted & numbers[1]) + _colour(numbers[2:5])).clamp(0, 255)
        case kinds.STRETCH:
            darkest, lightest = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
            span = lightest - darkest
            return torch.where(span > 0, (images - darkest) * 255 // span.clamp(min=1), images)
        case kinds.EQUALIZE:
            return _equalize(images)
        case kinds.ERASE:
            (x, y), (left, top, right, bottom) = _grid(images), numbers[:4]
            inside = (x >= left) & (x < right) & (y >= top) & (y < bottom)
            return torch.where(inside, _colour(numbers[4:7]), images)
        case kinds.CHAINS:
            chains = program.chains[steps[:, 1]].reshape(-1, *program.chains.shape[2:])
            copies = run(images.byte().repeat_interleave(3, 0), Program(chains, NO_CHAINS, program.size))
            weighted = copies.unflatten(0, (-1, 3)) * numbers[2:5].transpose(0, 1)
            return images * numbers[1] + weighted.sum(1) + 128 >> 8
        case _:
            degenerate = _degenerate(images, kind)
            return (degenerate + ((images - degenerate) * numbers[0] >> 16)).clamp(0, 255)


def _grid(images: Tensor) -> tuple[Tensor, Tensor]:
    height, width = images.shape[2:]
    return torch.arange(width, device=images.device), torch.arange(height, device=images.device)[:, None]


def _colour(channels: Tensor) -> Tensor:
    return channels.squeeze(2).transpose(0, 1)


def _warp(images: Tensor, numbers: Tensor, bilinear: bool) -> Tensor:
    (columns, rows), (a, b, c, d, e, f), (height, width) = _grid(images), numbers[:6], images.shape[2:]
    x, y = a * columns + (b * rows + c), d * columns + (e * rows + f)
    framed = torch.nn.functional.pad(images, (1, 1, 1, 1)).flatten(2)  # in black, which all outside reads

    def read(right: int, down: int) -> Tensor:
        places = ((y >> 16) + (down + 1)).clamp(0, height + 1) * (width + 2)
        places += ((x >> 16) + (right + 1)).clamp(0, width + 1)
        return framed.gather(2, places.flatten(2).expand(-1, 3, -1)).view_as(images)

    def between(first: Tensor, second: Tensor, position: Tensor) -> Tensor:
        return first + ((second - first) * (position.int() >> 8 & 255) + 128 >> 8)

    if not bilinear:
        return read(0, 0)
    return between(between(read(0, 0), read(1, 0), x), between(read(0, 1), read(1, 1), x), y)


def _scale(images: Tensor, steps: np.ndarray, numbers: Tensor, axis: int) -> Tensor:
    """A crop along x (axis 0) or y, with the taps that `kernels._taps` explains."""
    corner, side, offset, new_side = numbers[axis:8:2].long()
    places = torch.arange(steps[0, 9 + axis], device=images.device).view(-1, *[1] * axis) - offset
    inside, reach = (places >= 0) & (places < new_side), torch.maximum(side * numbers[10], new_side)
    start = (2 * places + 1) * side - reach
    first, shape = start // (2 * new_side), [*images.shape]
    shape[3 - axis] = steps[0, 9 + axis]
    sides, new_sides = steps[:, 3 + axis], steps[:, 7 + axis]
    taps = (sides != new_sides) + np.ceil(np.maximum(sides * steps[:, 11] / new_sides, 1))
    total, before = images.new_full(shape, 128), torch.zeros_like(start)
    for tap in range(int(taps.max())):
        covered = torch.minimum((first + (tap + 1)) * 2 * new_side - start, 2 * reach)
        share = (256 * covered + reach) // (2 * reach)
        old = corner + torch.minimum((first + tap).clamp(min=0), side - 1)
        total += images.gather(3 - axis, old.expand(shape)) * ((share - before) * inside).int()
        before = share
    return total >> 8


def _equalize(images: Tensor) -> Tensor:
    values = images.flatten(2).long()
    counts = values.new_zeros(len(images), 3, 256).scatter_add_(2, values, torch.ones_like(values))
    per_level = (values.shape[2] - counts.gather(2, values.amax(2, keepdim=True))) // 255
    tables = ((counts.cumsum(2) - counts + per_level // 2) // per_level.clamp(min=1)).clamp(max=255)
    return torch.where(per_level > 0, tables.gather(2, values), values).view_as(images)


def _degenerate(images: Tensor, kind: int) -> Tensor:
    if kind == kinds.BLACK:
        return images.new_zeros(())
    if kind == kinds.SMOOTH:
        rows = images[:, :, :-2] + images[:, :, 1:-1] + images[:, :, 2:]
        smooth = images.clone()
        centre = smooth[:, :, 1:-1, 1:-1]
        centre.copy_((rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * centre + 6) // 13)
        return smooth
    red, green, blue = images.split(1, dim=1)
    grey, pixels = 19595 * red + 38470 * green + 7471 * blue + 0x8000 >> 16, images[0, 0].numel()
    return (
        grey if kind == kinds.GREY else ((2 * grey.sum((2, 3), keepdim=True) + pixels) // (2 * pixels)).int()
    )
