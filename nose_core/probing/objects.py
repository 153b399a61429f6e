"""Examples for the probe from boxes and masks: a close-up of each object, and where in its image it lies."""

from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np

from .examples import Example, thumbnail

# The most that one image contributes.
_MAX_CLASSES = 20
_MAX_BOXES_PER_CLASS = 2

_MARGIN = 0.15  # around an object in its close-up, as a share of its sides
_POSITION_MAP_SIDE = 8


def examples_from_boxes(image: np.ndarray, boxes: np.ndarray, labels: np.ndarray) -> Iterator[Example]:
    """Yield a close-up thumbnail, with its class and a map of where it lies, of each class's first few boxes.

    `boxes` are N×4, as xyxy in pixels of the H×W×3 image, and `labels` are their N classes.
    """
    height, width = image.shape[:2]
    boxes = boxes.clip(0, (width, height, width, height)).round().astype(int)
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    for label in np.unique(labels[has_area])[:_MAX_CLASSES]:
        class_boxes = boxes[has_area & (labels == label)]
        for left, top, right, bottom in class_boxes[:_MAX_BOXES_PER_CLASS]:
            region = np.zeros((height, width), np.uint8)
            region[top:bottom, left:right] = 1
            yield _close_up(image, region, label)


def examples_from_mask(image: np.ndarray, mask: np.ndarray, ignore_index: int | None) -> Iterator[Example]:
    """Yield a close-up thumbnail of the largest connected region of each class in a segmentation mask.

    Each comes with its class, and a coarse map of where in the image it lies. `ignore_index` is no class.
    """
    for label, class_mask in islice(_split_by_class(mask, ignore_index), _MAX_CLASSES):
        count, components, stats, _ = cv2.connectedComponentsWithStats(class_mask.astype(np.uint8))
        # Component 0 is the background.
        if count > 1:
            largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
            region = (components == largest).astype(np.uint8)
            yield _close_up(image, region, label)


def _split_by_class(mask: np.ndarray, ignore_index: int | None) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each class number of a segmentation mask, with an H×W boolean mask of that class's pixels.

    One plane of integers holds class numbers. With several planes, or with floats, each plane is a class.
    """
    planes = mask.reshape(-1, *mask.shape[-2:])
    if len(planes) > 1 or planes.dtype.kind == "f":
        for label, plane in enumerate(planes):
            yield label, plane > 0.5
    else:
        for value in np.unique(planes):
            if value != ignore_index:
                yield int(value), planes[0] == value


def _close_up(image: np.ndarray, region: np.ndarray, label: int) -> Example:
    """Return a thumbnail of one object and its surroundings, its class, and a coarse map of where it lies.

    `region` is an H×W uint8 mask of the image, which is 1 on the object.
    """
    left, top, width, height = cv2.boundingRect(region)
    margin_x = round(_MARGIN * width)
    margin_y = round(_MARGIN * height)
    rows = slice(max(top - margin_y, 0), top + height + margin_y)
    columns = slice(max(left - margin_x, 0), left + width + margin_x)

    position_map = thumbnail(region.astype(np.float32), _POSITION_MAP_SIDE)
    position_map = position_map / max(position_map.max(), 1e-9)
    return Example(thumbnail(image[rows, columns]), np.array(label), position_map)
