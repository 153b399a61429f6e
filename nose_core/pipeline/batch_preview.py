"""The sheet of `augment.preview`: a batch as it is and in each stage, with its targets drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..base.polygons import padded, rectangle
from ..base.sample import Sample, size_of
from ..data.in_memory import Images, is_one_image
from ..drawing import Tile, sheet, tinted
from .suiting import Suitability
from .targets import Kind, TargetRules, Targets
from .targets.boxes import read_boxes
from .targets.masks import read_mask
from .targets.values import numbers


def batch_sheet(augment: Any, images: Any, targets: Any, count: int) -> np.ndarray:
    """Each of a stage's tiles comes from a batch of its own, so that one row shows the spread of mixing."""
    if is_one_image(images):
        images, targets = [images], None if targets is None else [targets]
    whole = Images.of(images, augment.value_range)
    batch = whole._replace(batch=whole.batch[:count])
    targets, span = augment.read(targets, whole).first(count), _span(list(batch.batch))
    given, rules = augment.read(targets, batch), augment.rules
    rows = [("Originals", [_tile(image, span, given, row, rules) for row, image in enumerate(batch.batch)])]
    for number, stage in enumerate(augment.stages, start=1):
        tiles = []
        for row in range(len(batch.batch)):
            plans = augment.sampler(stage).draw(augment.seed, count * number + row, range(len(batch.batch)))
            plans = Suitability(batch, given, rules).only_suitable(plans)
            result = augment.begin(batch, targets, plans, return_mix=bool(given.keys(Kind.LABEL)), soft=False)
            pixels = result.mixing.apply(result.images.float()) if result.mixing else result.images
            tile = _tile(pixels[row], span, augment.read(result.targets, Images(pixels)), row, rules)
            caption = [*map(str, plans[row].transforms), *[f"then {plans.mix}"] * (result.mixing is not None)]
            tiles.append(tile._replace(caption=caption))
        rows.append((f"Stage {number}: {stage}", tiles))
    return sheet(rows)


def _span(images: Sequence[Tensor]) -> tuple[float, float]:
    """The values to show as black and white. Deep images may use little of their range."""
    if not images[0].is_floating_point():
        return 0, 255
    return min(image[:3].min().item() for image in images), max(image[:3].max().item() for image in images)


def _tile(image: Tensor, span: tuple[float, float], targets: Targets, row: int, rules: TargetRules) -> Tile:
    def values(*kinds: Kind) -> list[Any]:
        return [targets.columns[key][row] for key in targets.keys(*kinds)]

    levels = (
        (image[[0, 1, 2] if len(image) > 2 else [0, 0, 0]].float() - span[0]) * 255 / (span[1] - span[0] or 1)
    )
    pixels = levels.round().clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()
    for mask in values(Kind.MASK, Kind.MASKS):
        pixels = tinted(pixels, _classes(read_mask(mask, size_of(image), "a mask").cpu(), rules.ignore_index))
    outlines = [
        rectangle(*box)
        for boxes in values(Kind.BOXES)
        for box in read_boxes(boxes, size_of(image), rules, "boxes")
    ]
    outlines += [numbers(polygon, "polygons") for polygons in values(Kind.POLYGONS) for polygon in polygons]
    sample = Sample.of(pixels, padded(outlines))
    dots = [
        _dots(numbers(points, "keypoints")) for points in values(Kind.KEYPOINTS, Kind.POINTS) if len(points)
    ]
    labels = [
        f"label {value.tolist() if hasattr(value, 'tolist') else value}"[:36] for value in values(Kind.LABEL)
    ]
    return Tile(sample, labels, np.concatenate(dots) if dots else None)


def _classes(mask: Tensor, ignore_index: int | None) -> np.ndarray:
    """H×W, with −1 for nothing. A stack of masks has a class for each."""
    if mask.ndim == 2 or (len(mask) == 1 and mask.dtype == torch.int64):
        classes = mask.reshape(mask.shape[-2:]).double().round().long()
        if ignore_index is not None:
            classes = classes.masked_fill(classes == ignore_index, -1)
        return classes.numpy()
    return (
        torch.cat([torch.full((1, *mask.shape[-2:]), 0.5), mask.flatten(0, -3).float()]).argmax(dim=0).numpy()
        - 1
    )


def _dots(keypoints: np.ndarray) -> np.ndarray:
    """A point's colour goes by its number, so that a swap of left and right shows."""
    places = np.where((keypoints[..., 2:] > 0).all(axis=-1), np.linspace(0, 1, keypoints.shape[-2]), -1)
    return np.c_[keypoints[..., :2].reshape(-1, 2), places.ravel()]
