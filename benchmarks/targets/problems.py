"""Three real datasets, each with its loss and its metric.

Images are shrunk once, to the size that they train at, so that all augmentations start from the same pixels.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, TypedDict
from xml.etree import ElementTree

import baselines
import cv2
import numpy as np
import torch
import torch.nn.functional as F
from baselines import IGNORE_INDEX, Item, ItemTransform, Target
from torch import Tensor
from torchmetrics.detection import MeanAveragePrecision
from torchvision.ops import batched_nms, generalized_box_iou_loss, sigmoid_focal_loss

from nose_core.base.sample import Size

STRIDE = 4  # The network's output has one cell for each square of this many pixels a side.


class AugmentOptions(TypedDict, total=False):
    """What `Augment` must be told about a problem's targets."""

    ignore_index: int
    mirror_pairs: list[tuple[int, int]]


def read_pixels(path: Path, mode: int) -> np.ndarray:
    pixels = cv2.imread(str(path), mode)
    if pixels is None:
        raise OSError(f"{path}: cannot be read as an image")
    return pixels


def read_resized(path: Path, size: Size) -> tuple[np.ndarray, Tensor]:
    """Return the RGB image at this size, and the factors by which x and y were scaled."""
    image = read_pixels(path, cv2.IMREAD_COLOR_RGB)
    height, width = image.shape[:2]
    scales = torch.tensor([size.width, size.height]) / torch.tensor([width, height])
    return cv2.resize(image, (size.width, size.height), interpolation=cv2.INTER_AREA), scales


def cell_centres(outputs: Tensor) -> Tensor:
    """Return the x and y of each output cell's centre, in the input's pixels, as cells×2."""
    height, width = outputs.shape[2:]
    rows_and_columns = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    return (rows_and_columns.flip(1) + 0.5) * STRIDE


class Problem(ABC):
    """A dataset, and the way to train and score the network's N×C×h×w outputs on it."""

    metric: ClassVar[str]
    output_channels: ClassVar[int]
    augment_options: ClassVar[AugmentOptions] = {}
    train: list[Item]
    test: list[Item]

    @abstractmethod
    def __init__(self, data: Path, *, held_out: bool) -> None:
        """Read the dataset. With `held_out`, `test` has validation images instead of the test set's."""

    @abstractmethod
    def make_baseline(self, geometry: str, seed: int) -> ItemTransform:
        """Return the albumentations pipeline with this geometry, "affine" or "crop"."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Sequence[Target]) -> Tensor:
        """Return the training loss of a batch."""

    @abstractmethod
    def score(self, outputs: Tensor, targets: Sequence[Target]) -> float:
        """Return the metric over the whole test set, in %."""


class CamVid(Problem):
    """Semantic segmentation of street scenes."""

    SIZE = Size(width=160, height=120)
    NUM_CLASSES = 11
    UNLABELLED = 11  # in the masks' files

    metric = "mIoU"
    output_channels = NUM_CLASSES
    augment_options: ClassVar[AugmentOptions] = {"ignore_index": IGNORE_INDEX}

    def __init__(self, data: Path, *, held_out: bool) -> None:
        self.train = self._read_split(data / "camvid", "train")
        self.test = self._read_split(data / "camvid", "val" if held_out else "test")

    def make_baseline(self, geometry: str, seed: int) -> ItemTransform:
        return baselines.make_mask_transform(geometry, self.SIZE, seed)

    def loss(self, outputs: Tensor, targets: Sequence[Target]) -> Tensor:
        logits, masks = self._logits_and_masks(outputs, targets)
        return F.cross_entropy(logits, masks, ignore_index=IGNORE_INDEX)

    def score(self, outputs: Tensor, targets: Sequence[Target]) -> float:
        logits, masks = self._logits_and_masks(outputs, targets)
        labelled = masks != IGNORE_INDEX
        true = masks[labelled]
        predicted = logits.argmax(dim=1)[labelled]
        counts = torch.bincount(self.NUM_CLASSES * true + predicted, minlength=self.NUM_CLASSES**2)
        confusion = counts.view(self.NUM_CLASSES, self.NUM_CLASSES)
        intersection = confusion.diag()
        union = confusion.sum(0) + confusion.sum(1) - intersection
        return 100 * (intersection / union).mean().item()

    def _read_split(self, folder: Path, split: str) -> list[Item]:
        items = []
        for path in sorted((folder / split).iterdir()):
            image, _ = read_resized(path, self.SIZE)
            mask = read_pixels(folder / f"{split}annot" / f"{path.stem}.png", cv2.IMREAD_GRAYSCALE)
            mask = np.where(mask == self.UNLABELLED, IGNORE_INDEX, mask)
            mask = cv2.resize(mask, self.SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
            items.append((image, {"mask": torch.from_numpy(mask)}))
        return items

    def _logits_and_masks(self, outputs: Tensor, targets: Sequence[Target]) -> tuple[Tensor, Tensor]:
        """Return the outputs upsampled to the masks' size, and the masks as one batch."""
        masks = torch.stack([target["mask"] for target in targets]).long()
        return F.interpolate(outputs, masks.shape[1:], mode="bilinear"), masks


class BloodCells(Problem):
    """Detection as in FCOS, on one level: output cells near a box's centre give its class and its sides."""

    SIZE = Size(width=160, height=120)
    CLASSES = ("RBC", "WBC", "Platelets")
    POSITIVE_RADIUS = 1.2 * STRIDE  # around a box's centre, in pixels
    LOGIT_BIAS = -4  # Most cells are background.
    PIXELS_PER_UNIT = 12  # of a predicted distance to a side

    metric = "AP50"
    output_channels = len(CLASSES) + 4

    def __init__(self, data: Path, *, held_out: bool) -> None:
        self.train = self._read_split(data / "bccd", "train" if held_out else "trainval")
        self.test = self._read_split(data / "bccd", "val" if held_out else "test")

    def make_baseline(self, geometry: str, seed: int) -> ItemTransform:
        return baselines.make_box_transform(geometry, self.SIZE, seed)

    def loss(self, outputs: Tensor, targets: Sequence[Target]) -> Tensor:
        """Return the focal loss of all cells plus the GIoU loss of the positive ones, per positive cell."""
        logits, boxes = self._decode(outputs)
        cells = cell_centres(outputs)
        one_hot = torch.zeros_like(logits)
        # These start with no boxes, since a batch may have none.
        predicted_boxes = [boxes[0, :0]]
        true_boxes = [boxes[0, :0].detach()]
        for row, target in enumerate(targets):
            if len(target["boxes"]) == 0:
                continue
            box_centres = (target["boxes"][:, :2] + target["boxes"][:, 2:]) / 2
            distances, nearest_box = torch.cdist(cells, box_centres).min(dim=1)
            positive = distances < self.POSITIVE_RADIUS
            matched_box = nearest_box[positive]
            one_hot[row, positive, target["labels"][matched_box]] = 1
            predicted_boxes.append(boxes[row, positive])
            true_boxes.append(target["boxes"][matched_box])
        box_loss = generalized_box_iou_loss(
            torch.cat(predicted_boxes), torch.cat(true_boxes), reduction="sum"
        )
        class_loss = sigmoid_focal_loss(logits, one_hot, reduction="sum")
        return (class_loss + box_loss) / one_hot.sum().clamp(min=1)

    def score(self, outputs: Tensor, targets: Sequence[Target]) -> float:
        metric = MeanAveragePrecision()
        all_logits, all_boxes = self._decode(outputs)
        for logits, cell_boxes, target in zip(all_logits, all_boxes, targets, strict=True):
            scores, indices = logits.flatten().sigmoid().topk(600)
            boxes = cell_boxes[indices // len(self.CLASSES)]
            labels = indices % len(self.CLASSES)
            kept = batched_nms(boxes, scores, labels, iou_threshold=0.5)[:100]
            prediction = {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}
            metric.update([prediction], [target])
        return 100 * metric.compute()["map_50"].item()

    def _read_split(self, folder: Path, split: str) -> list[Item]:
        names = (folder / "ImageSets" / "Main" / f"{split}.txt").read_text().split()
        return [self._read_item(folder, name) for name in names]

    def _read_item(self, folder: Path, name: str) -> Item:
        """Read an image and its Pascal VOC annotations."""
        image, scales = read_resized(folder / "JPEGImages" / f"{name}.jpg", self.SIZE)
        corners = []
        classes = []
        for element in ElementTree.parse(folder / "Annotations" / f"{name}.xml").findall("object"):
            texts = [element.findtext(f"bndbox/{side}", "") for side in ("xmin", "ymin", "xmax", "ymax")]
            corners.append([float(text) for text in texts])
            classes.append(self.CLASSES.index(element.findtext("name", "")))
        limits = torch.tensor(self.SIZE, dtype=torch.float32).repeat(2)
        boxes = (torch.tensor(corners) * scales.repeat(2)).clamp(max=limits)
        labels = torch.tensor(classes)
        # Two boxes of the dataset have no area, and albumentations would refuse them.
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
        return image, {"boxes": boxes[has_area], "labels": labels[has_area]}

    def _decode(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's logits, as N×cells×classes, and its xyxy box, as N×cells×4."""
        logits, sides = outputs.flatten(2).transpose(1, 2).split([len(self.CLASSES), 4], dim=2)
        distances = self.PIXELS_PER_UNIT * F.softplus(sides)
        directions = torch.tensor([-1, -1, 1, 1])  # left, up, right and down
        boxes = cell_centres(outputs).repeat(1, 2) + distances * directions
        return logits + self.LOGIT_BIAS, boxes


def _pair_from_both_ends(first: int, last: int) -> list[tuple[int, int]]:
    """Pair the first point with the last, the second with the one before the last, and so on."""
    count = (last - first + 1) // 2
    return [(first + offset, last - offset) for offset in range(count)]


# The points that swap places in a flip, in iBUG's numbering.
MIRROR_PAIRS = [
    *_pair_from_both_ends(0, 16),  # jaw
    *_pair_from_both_ends(17, 26),  # brows
    *_pair_from_both_ends(31, 35),  # nostrils
    *[(36, 45), (37, 44), (38, 43), (39, 42)],  # upper eyelids
    *[(40, 47), (41, 46)],  # lower eyelids
    *_pair_from_both_ends(48, 54),  # outer upper lip
    *_pair_from_both_ends(55, 59),  # outer lower lip
    *_pair_from_both_ends(60, 64),  # inner upper lip
    *_pair_from_both_ends(65, 67),  # inner lower lip
]


class FaceLandmarks(Problem):
    """Facial keypoints, each the mean of a heat map. The error is in % of the span of the eyes."""

    SIZE = Size(width=96, height=96)
    NUM_POINTS = 68
    OUTER_EYE_CORNERS = (36, 45)

    metric = "error"
    output_channels = NUM_POINTS
    augment_options: ClassVar[AugmentOptions] = {"mirror_pairs": MIRROR_PAIRS}

    def __init__(self, data: Path, *, held_out: bool) -> None:
        folder = data / "face-keypoints"
        training = self._read_split(folder, "training")
        if held_out:
            self.train = [item for name, item in training.items() if not self._is_held_out(name)]
            self.test = [item for name, item in training.items() if self._is_held_out(name)]
        else:
            self.train = list(training.values())
            self.test = list(self._read_split(folder, "test").values())

    def make_baseline(self, geometry: str, seed: int) -> ItemTransform:
        mirrored_order = np.arange(self.NUM_POINTS)
        for left, right in MIRROR_PAIRS:
            mirrored_order[left] = right
            mirrored_order[right] = left
        return baselines.make_keypoint_transform(geometry, self.SIZE, seed, mirrored_order)

    def loss(self, outputs: Tensor, targets: Sequence[Target]) -> Tensor:
        """Return the mean error of the visible points, in pixels."""
        keypoints = torch.stack([target["keypoints"] for target in targets])
        visible = keypoints[..., 2]
        return (self._pixel_errors(outputs, keypoints) * visible).sum() / visible.sum()

    def score(self, outputs: Tensor, targets: Sequence[Target]) -> float:
        keypoints = torch.stack([target["keypoints"] for target in targets])
        left, right = self.OUTER_EYE_CORNERS
        eye_spans = (keypoints[:, left, :2] - keypoints[:, right, :2]).norm(dim=1)
        mean_errors = self._pixel_errors(outputs, keypoints).mean(dim=1)
        return 100 * (mean_errors / eye_spans).mean().item()

    def _read_split(self, folder: Path, split: str) -> dict[str, Item]:
        """Return a split's items by their file names. Each keypoint is x, y and a visibility of 1."""
        items = {}
        _header, *lines = (folder / f"{split}_frames_keypoints.csv").read_text().splitlines()
        for line in lines:
            file_name, *coordinates = line.split(",")
            image, scales = read_resized(folder / split / file_name, self.SIZE)
            points = torch.tensor([float(value) for value in coordinates]).view(self.NUM_POINTS, 2) * scales
            items[file_name] = (image, {"keypoints": F.pad(points, (0, 1), value=1)})
        return items

    @staticmethod
    def _is_held_out(file_name: str) -> bool:
        """Return whether the image shows one of the quarter of the people who are held out."""
        person, _, _ = file_name.rpartition("_")
        return zlib.crc32(person.encode()) % 4 == 0

    @staticmethod
    def _pixel_errors(outputs: Tensor, keypoints: Tensor) -> Tensor:
        """Return the distance from each heat map's mean to its true point, as N×points."""
        heat_maps = outputs.flatten(2).softmax(dim=2)
        predicted = heat_maps @ cell_centres(outputs)
        return (predicted - keypoints[..., :2]).norm(dim=2)


PROBLEMS: dict[str, type[Problem]] = {
    "segmentation": CamVid,
    "detection": BloodCells,
    "keypoints": FaceLandmarks,
}
