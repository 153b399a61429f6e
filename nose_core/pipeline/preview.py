"""Previews: a batch as it is and as the pipeline leaves it, with its targets drawn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..base.polygons import rectangle, stack_polygons
from ..base.sample import Sample, Size, size_of
from ..data.in_memory import Images
from ..drawing import ShownClass, Tile, overlay_mask, sheet
from ..ops.forms import SampleMixOp
from ..plan import Plans
from ..plan.sampler import PlanSampler
from ..primitives.mix import Mixing
from ..targets import Kind, Targets, Value
from ..targets.boxes import read_boxes
from ..targets.masks import read_mask
from ..targets.objects import read_ignore_flags
from ..targets.values import to_floats
from ..types import Classes
from .batch import Pipeline
from .class_names import ClassNames, class_field
from .suiting import Suitability

_LONGEST_LABEL = 36  # characters that fit under a tile


def draw_stages(
    pipeline: Pipeline,
    samplers: Sequence[PlanSampler],
    images: Value,
    targets: Value,
    *,
    seed: int,
    count: int,
    captions: Sequence[Sequence[str]] = (),
    classes: Classes | None = None,
) -> np.ndarray:
    """Draw a contact sheet: a row of original images, and a row of their results in each stage of training.

    Args:
        pipeline: What applies the ops.
        samplers: For each stage, what draws its random ops.
        images: A batch.
        targets: Its targets, which are drawn on the images, or None.
        seed: The seed of the draws.
        count: How many of the images to show.
        captions: The lines of text under each original.
        classes: The names of the classes.

    Returns:
        An H×W×3 uint8 picture.
    """
    preview = Preview.of(pipeline, images, targets, count, classes)
    length = len(preview.images.batch)
    originals = [preview.original(row) for row in range(length)]
    if captions:
        originals = [tile._replace(caption=lines) for tile, lines in zip(originals, captions, strict=True)]
    title = "Originals"
    if preview.targets.fields("ignore"):
        title += (
            " (grey: don't-care)" if class_field(preview.targets) else " (green: labelled; grey: don't-care)"
        )

    rows = [(title, originals)]
    for number, sampler in enumerate(samplers, start=1):
        # Each tile comes from a batch of its own, so that one row shows the spread of mixing too.
        draws = [sampler.draw(seed, count * number + row, range(length)) for row in range(length)]
        tiles = [preview.augmented(row, plans) for row, plans in enumerate(draws)]
        rows.append((f"Stage {number}: {sampler.stage}", tiles))
    return sheet(rows)


@dataclass(frozen=True)
class Preview:
    """A few images with their targets, each of which can be drawn as a captioned tile."""

    pipeline: Pipeline
    images: Images
    targets: Targets
    value_span: tuple[float, float]  # what is shown as black and white
    class_names: ClassNames

    @classmethod
    def of(
        cls, pipeline: Pipeline, images: Value, targets: Value, count: int, classes: Classes | None = None
    ) -> "Preview":
        """Check and hold the first `count` images of a batch, unaugmented, with their targets.

        So that every tile is drawn alike, it also finds the pixel values to show as black and white, and
        each class's colour and name. `classes` are the names that the user gave.
        """
        whole = pipeline.read_images(images)
        first = whole._replace(batch=whole.batch[:count])
        given = pipeline.read_targets(targets, whole).select(slice(count))
        first_targets = pipeline.read_targets(given, first)
        return cls(pipeline, first, first_targets, _value_span(first), ClassNames.of(classes, first_targets))

    def original(self, row: int) -> Tile:
        """Draw the image at this row of the batch, unaugmented, with its targets."""
        return self._tile(self.images.batch[row], self.targets, row)

    def augmented(self, row: int, plans: Plans) -> Tile:
        """Augment the batch by `plans` (each image's ops), and draw this row, captioned with its ops."""
        suitability = Suitability(self.images, self.targets)
        plans = suitability.only_suitable(plans)
        if plans.mix and not suitability.suits_targets(plans.mix.op):
            plans = replace(plans, mix_id=0)
        if plans.mix is None:
            return self._augmented_alone(row, plans)

        has_labels = bool(self.targets.keys(Kind.LABEL))
        result = self.pipeline.begin(
            self.images, self.targets.given, plans, return_mix=has_labels, soft=False
        )
        pixels = result.mixing.apply(result.images.float()) if result.mixing else result.images
        moved = self.pipeline.read_targets(result.targets, Images(pixels))
        caption = self._named_labels(row, result.mixing)
        caption += [str(transform) for transform in plans[row].transforms]
        if result.mixing and has_labels:
            caption.append(f"then {plans.mix}: label weight {1 - sum(result.mixing.weights):.2f}")
        elif result.mixing or isinstance(plans.mix.op, SampleMixOp):
            caption.append(f"then {plans.mix}")
        return self._tile(pixels[row], moved, row)._replace(caption=caption)

    def _augmented_alone(self, row: int, plans: Plans) -> Tile:
        """Augment and draw only this row of the batch, by its ops in `plans`, when nothing mixes images."""
        image = self.images._replace(batch=self.images.batch[row][None])
        result = self.pipeline.begin(
            image, self.targets.select(slice(row, row + 1)), plans[row : row + 1], soft=False
        )
        moved = self.pipeline.read_targets(result.targets, Images(result.images))
        caption = self._named_labels(row, mixing=None)
        caption += [str(transform) for transform in plans[row].transforms]
        return self._tile(result.images[0], moved, 0)._replace(caption=caption)

    def _named_labels(self, row: int, mixing: Mixing | None) -> list[str]:
        """Return a line for each named class of this row's image, with its share if `mixing` adds others."""
        sources = [(row, 1.0)]
        if mixing:
            weights = [1 - sum(mixing.weights), *mixing.weights]
            sources = list(zip(mixing.rows[:, row].tolist(), weights, strict=True))
        lines = []
        for key in self.targets.keys(Kind.LABEL):
            shares: dict[str | None, float] = defaultdict(float)
            for source, weight in sources:
                if weight > 0:
                    shares[self.class_names.name_of_label(self.targets.columns[key][source])] += weight
            for name, share in shares.items():
                if name:
                    lines.append(name if len(shares) == 1 else f"{share:.0%} {name}")
        return [line[:_LONGEST_LABEL] for line in lines]

    def _tinted(self, pixels: np.ndarray, targets: Targets, row: int) -> tuple[np.ndarray, list[ShownClass]]:
        """Tint an H×W×3 image by the masks in this row of `targets`. Return it, and the classes that show.

        An object's mask has the colour of its class or, if objects have none, a colour of its own.
        """
        object_classes = self.class_names.of_objects(targets, row)
        legend = []
        for key in targets.keys(Kind.MASK, Kind.MASKS):
            mask = read_mask(targets.columns[key][row], Size.of(pixels), "a mask").cpu()
            if targets.kinds[key] is Kind.MASK:
                numbers = _classes(mask, targets.rules.ignore_index)
                legend += [
                    self.class_names.shown(number) for number in np.unique(numbers[numbers >= 0]).tolist()
                ]
            else:
                numbers = _topmost_planes(mask)
                if object_classes:
                    # The last entry is for -1, which marks the pixels of no object.
                    numbers = np.array([*(shown.number for shown in object_classes), -1])[numbers]
                    legend += object_classes
            pixels = overlay_mask(pixels, numbers)
        return pixels, legend

    def _tile(self, image: Tensor, targets: Targets, row: int) -> Tile:
        """Draw a C×H×W image with the masks, boxes and points of this row of `targets`.

        Any whole-image labels are its caption.
        """

        def values(*kinds: Kind) -> list[Value]:
            """Return this image's value of each target of these kinds, such as its masks or its boxes."""
            return [targets.columns[key][row] for key in targets.keys(*kinds)]

        size = size_of(image)
        pixels, legend = self._tinted(_as_rgb(image, *self.value_span), targets, row)

        outlines = []
        for boxes in values(Kind.BOXES):
            outlines += [rectangle(*box) for box in read_boxes(boxes, size, targets.rules, "boxes")]
        for polygons in values(Kind.POLYGONS):
            outlines += [to_floats(polygon, "polygons") for polygon in polygons]
        flags = read_ignore_flags(targets)
        ignore = np.resize(flags[row], len(outlines)) if flags else None  # boxes and polygons share them
        classes = self.class_names.of_objects(targets, row) * len(targets.keys(Kind.BOXES, Kind.POLYGONS))

        dots = [
            _dots(to_floats(points, "keypoints"))
            for points in values(Kind.KEYPOINTS, Kind.POINTS)
            if len(points)
        ]
        labels = [_describe_label(label, self.class_names) for label in values(Kind.LABEL)]
        return Tile(
            Sample.of(pixels, stack_polygons(outlines), ignore),
            labels,
            np.concatenate(dots) if dots else None,
            classes,
            legend,
        )


def _value_span(images: Images) -> tuple[float, float]:
    """Return the values to show as black and white. High-bit-depth images may use little of their range."""
    if not images.float_channels:
        return 0, 255
    darkest = min(image[:3].min().item() for image in images.batch)
    lightest = max(image[:3].max().item() for image in images.batch)
    return darkest, lightest


def _as_rgb(image: Tensor, black: float, white: float) -> np.ndarray:
    """Return a C×H×W image as H×W×3 uint8: its first three channels, or its first as grey."""
    channels = image[:3] if len(image) >= 3 else image[[0, 0, 0]]
    levels = (channels.float() - black) * 255 / (white - black or 1)
    return levels.round().clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()


def _classes(mask: Tensor, ignore_index: int | None) -> np.ndarray:
    """Return a mask as H×W classes, with −1 for nothing. In a stack of planes, each is a class."""
    if mask.ndim == 2 or (len(mask) == 1 and mask.dtype == torch.int64):
        classes = mask.reshape(mask.shape[-2:]).double().round().long()
        if ignore_index is not None:
            classes = classes.masked_fill(classes == ignore_index, -1)
        return classes.numpy()
    return _topmost_planes(mask)


def _topmost_planes(mask: Tensor) -> np.ndarray:
    """Return, for each pixel of a stack of masks, the number of the one that is most set there, or −1."""
    nothing = torch.full((1, *mask.shape[-2:]), 0.5)  # which wins where no mask is set
    planes = torch.cat([nothing, mask.flatten(0, -3).float()])
    return planes.argmax(dim=0).numpy() - 1


def _dots(keypoints: np.ndarray) -> np.ndarray:
    """Turn …×K×2 or …×K×3 keypoints (x, y, visible) into rows of (x, y, colour) for drawing.

    The colour runs from 0 to 1 with the keypoint's number, so that a swap of left and right shows. It is -1
    for a point that is not visible.
    """
    visible = (keypoints[..., 2:] > 0).all(axis=-1)
    colours = np.where(visible, np.linspace(0, 1, keypoints.shape[-2]), -1)
    return np.c_[keypoints[..., :2].reshape(-1, 2), colours.ravel()]


def _describe_label(label: Value, class_names: ClassNames) -> str:
    """Return a label's name, or else its value, as a caption that is short enough to fit under its image."""
    plain = label.tolist() if hasattr(label, "tolist") else label
    return (class_names.name_of_label(label) or f"label {plain}")[:_LONGEST_LABEL]
