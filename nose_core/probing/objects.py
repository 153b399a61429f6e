"""Examples from boxes and masks: a close-up of each object, and where in its image it lies."""

from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np

from .examples import Example, thumbnail

_OF_A_CLASS_IN_AN_IMAGE, _MOST_IN_AN_IMAGE = 2, 20
_CONTEXT = 0.15  # share of an object's sides that is shown around it
_PLACE_SIDE = 8


def of_boxes(image: np.ndarray, boxes: np.ndarray, labels: np.ndarray) -> Iterator[Example]:
    boxes = boxes.clip(0, image.shape[1::-1] * 2).round().astype(int)
    seen = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    for label in np.unique(labels[seen])[:_MOST_IN_AN_IMAGE]:
        for left, top, right, bottom in boxes[seen & (labels == label)][:_OF_A_CLASS_IN_AN_IMAGE]:
            region = np.zeros(image.shape[:2], np.uint8)
            region[top:bottom, left:right] = 1
            yield _close_up(image, region, label)


def of_regions(image: np.ndarray, mask: np.ndarray, ignore_index: int | None) -> Iterator[Example]:
    """Each class's largest region. Of several planes of flags, each plane is a class."""
    planes = mask.reshape(-1, *mask.shape[-2:])
    if len(planes) > 1 or planes.dtype.kind == "f":
        regions = ((number, plane > 0.5) for number, plane in enumerate(planes))
    else:
        regions = ((int(value), planes[0] == value) for value in np.unique(planes) if value != ignore_index)
    for label, region in islice(regions, _MOST_IN_AN_IMAGE):
        count, parts, figures, _ = cv2.connectedComponentsWithStats(region.astype(np.uint8))
        if count > 1:
            largest = parts == 1 + figures[1:, cv2.CC_STAT_AREA].argmax()
            yield _close_up(image, largest.astype(np.uint8), label)


def _close_up(image: np.ndarray, region: np.ndarray, label: int) -> Example:
    left, top, width, height = cv2.boundingRect(region)
    across, down = round(_CONTEXT * width), round(_CONTEXT * height)
    window = image[max(top - down, 0) : top + height + down, max(left - across, 0) : left + width + across]
    place = thumbnail(region.astype(np.float32), _PLACE_SIDE)
    return Example(thumbnail(window), np.array(label), place / max(place.max(), 1e-9))
