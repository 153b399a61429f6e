"""Three real sets, each with its loss, its metric, and two typical albumentations pipelines.

Images are shrunk once, to the size that they train at, so that all augmentations start from the same pixels.
"""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.detection import MeanAveragePrecision
from torchvision.ops import batched_nms, generalized_box_iou_loss, sigmoid_focal_loss

STRIDE = 4
Item = tuple[np.ndarray, dict[str, Tensor]]


def read(path: Path, size: tuple[int, int]) -> tuple[np.ndarray, Tensor]:
    """The image at this width and height, and the two scales that took it there."""
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA), torch.tensor(size) / torch.tensor(
        image.shape[1::-1]
    )


def cell_centres(outputs: Tensor) -> Tensor:
    """cells×2, in pixels."""
    height, width = outputs.shape[2:]
    return (torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5) * STRIDE


def usual_transforms(geometry: str, height: int, width: int, degrees: float) -> list[Any]:
    """What goes between a flip and normalising in most pipelines, at albumentations' own colour ranges."""
    warp = A.Affine(
        (0.75, 1.33), (-0.1, 0.1), rotate=(-degrees, degrees), keep_ratio=True, fill_mask=255, p=0.7
    )
    crop = A.RandomResizedCrop((height, width), (0.4, 1), (0.75 * width / height, 1.33 * width / height))
    return [
        {"affine": warp, "crop": crop}[geometry],
        A.RandomBrightnessContrast(p=0.5),
        A.HueSaturationValue(p=0.3),
        A.OneOf([A.GaussianBlur(sigma_limit=(0.3, 1)), A.MotionBlur(3), A.GaussNoise((0.01, 0.05))], p=0.2),
    ]


class Problem(ABC):
    metric: ClassVar[str]
    outputs: ClassVar[int]
    options: ClassVar[dict[str, Any]] = {}  # what Augment must be told
    train: list[Item]
    test: list[Item]

    @abstractmethod
    def albumentations(self, geometry: str, seed: int) -> Callable[[np.ndarray, dict[str, Tensor]], Item]: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> Tensor: ...

    @abstractmethod
    def score(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> float: ...


class CamVid(Problem):
    metric, outputs = "mIoU", 11
    options: ClassVar[dict[str, Any]] = {"ignore_index": 255}

    def __init__(self, data: Path, held_out: bool) -> None:
        def split(name: str) -> list[Item]:
            return [self.item(path) for path in sorted((data / "camvid" / name).iterdir())]

        self.train, self.test = split("train"), split("val" if held_out else "test")

    def item(self, path: Path) -> Item:
        mask = cv2.imread(f"{path.parent}annot/{path.stem}.png", cv2.IMREAD_GRAYSCALE)
        mask = cv2.resize(np.where(mask == 11, 255, mask), (160, 120), interpolation=cv2.INTER_NEAREST_EXACT)
        return read(path, (160, 120))[0], {"mask": torch.from_numpy(mask)}

    def albumentations(self, geometry: str, seed: int) -> Callable[[np.ndarray, dict[str, Tensor]], Item]:
        pipeline = A.Compose([A.HorizontalFlip(), *usual_transforms(geometry, 120, 160, 10)], seed=seed)

        def one(image: np.ndarray, target: dict[str, Tensor]) -> Item:
            result = pipeline(image=image, mask=target["mask"].numpy())
            return result["image"], {"mask": torch.from_numpy(result["mask"].copy())}

        return one

    def logits_and_masks(
        self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]
    ) -> tuple[Tensor, Tensor]:
        masks = torch.stack([target["mask"] for target in targets]).long()
        return F.interpolate(outputs, masks.shape[1:], mode="bilinear"), masks

    def loss(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> Tensor:
        return F.cross_entropy(*self.logits_and_masks(outputs, targets), ignore_index=255)

    def score(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> float:
        logits, masks = self.logits_and_masks(outputs, targets)
        confusion = torch.bincount((11 * masks + logits.argmax(dim=1))[masks != 255], minlength=121).view(
            11, 11
        )
        return (
            100 * (confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())).mean().item()
        )


class BloodCells(Problem):
    """Detected as FCOS does, on one level: the cells near a box's centre give its class and its sides."""

    metric, outputs = "AP50", 3 + 4

    def __init__(self, data: Path, held_out: bool) -> None:
        def split(name: str) -> list[Item]:
            names = (data / "bccd/ImageSets/Main" / f"{name}.txt").read_text().split()
            return [self.item(data / "bccd", name) for name in names]

        self.train, self.test = map(split, ("train", "val") if held_out else ("trainval", "test"))

    def item(self, folder: Path, name: str) -> Item:
        image, scales = read(folder / "JPEGImages" / f"{name}.jpg", (160, 120))
        objects = ElementTree.parse(folder / "Annotations" / f"{name}.xml").findall("object")
        sides = [
            [float(each.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")]
            for each in objects
        ]
        boxes = (torch.tensor(sides) * scales.repeat(2)).clamp(max=torch.tensor([160.0, 120] * 2))
        labels = torch.tensor([["RBC", "WBC", "Platelets"].index(each.findtext("name")) for each in objects])
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(
            dim=1
        )  # albumentations would refuse the two that have none
        return image, {"boxes": boxes[has_area], "labels": labels[has_area]}

    def albumentations(self, geometry: str, seed: int) -> Callable[[np.ndarray, dict[str, Tensor]], Item]:
        boxes = A.BboxParams("pascal_voc", ["labels"], min_visibility=0.25)
        pipeline = A.Compose([A.HorizontalFlip(), *usual_transforms(geometry, 120, 160, 0)], boxes, seed=seed)

        def one(image: np.ndarray, target: dict[str, Tensor]) -> Item:
            result = pipeline(image=image, bboxes=target["boxes"].numpy(), labels=target["labels"].tolist())
            boxes = torch.tensor(result["bboxes"]).float().reshape(-1, 4)
            return result["image"], {"boxes": boxes, "labels": torch.tensor(result["labels"]).long()}

        return one

    def logits_and_boxes(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        logits, sides = outputs.flatten(2).transpose(1, 2).split([3, 4], dim=2)
        return logits - 4, cell_centres(outputs).repeat(1, 2) + 12 * F.softplus(sides) * torch.tensor(
            [-1, -1, 1, 1]
        )

    def loss(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> Tensor:
        (logits, boxes), cells = self.logits_and_boxes(outputs), cell_centres(outputs)
        classes, found, true = torch.zeros_like(logits), [boxes[0, :0]], [boxes[0, :0].detach()]
        for row, target in enumerate(targets):
            if len(target["boxes"]):
                centres = (target["boxes"][:, :2] + target["boxes"][:, 2:]) / 2
                distances, nearest = torch.cdist(cells, centres).min(dim=1)
                near = distances < 1.2 * STRIDE
                classes[row, near, target["labels"][nearest[near]]] = 1
                found.append(boxes[row, near])
                true.append(target["boxes"][nearest[near]])
        overlap = generalized_box_iou_loss(torch.cat(found), torch.cat(true), "sum")
        return (sigmoid_focal_loss(logits, classes, reduction="sum") + overlap) / classes.sum().clamp(min=1)

    def score(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> float:
        metric = MeanAveragePrecision()
        for logits, boxes, target in zip(*self.logits_and_boxes(outputs), targets, strict=True):
            scores, best = logits.flatten().sigmoid().topk(600)
            kept = batched_nms(boxes[best // 3], scores, best % 3, 0.5)[:100]
            metric.update(
                [{"boxes": boxes[best[kept] // 3], "scores": scores[kept], "labels": best[kept] % 3}],
                [target],
            )
        return 100 * metric.compute()["map_50"].item()


def _facing(first: int, last: int) -> list[tuple[int, int]]:
    return [(first + n, last - n) for n in range((last - first + 1) // 2)]


# In iBUG's order: the jaw, brows, nostrils, upper and lower eyelids, and outer and inner lips.
MIRROR_PAIRS = [*_facing(0, 16), *_facing(17, 26), *_facing(31, 35), *_facing(36, 45)[:4], (40, 47), (41, 46)]
MIRROR_PAIRS += [*_facing(48, 54), *_facing(55, 59), *_facing(60, 64), *_facing(65, 67)]


class FaceLandmarks(Problem):
    """Each point is the mean of a heat map. Its error is in % of the span of the eyes."""

    metric, outputs = "error", 68
    options: ClassVar[dict[str, Any]] = {"mirror_pairs": MIRROR_PAIRS}

    def __init__(self, data: Path, held_out: bool) -> None:
        def split(name: str) -> dict[str, Item]:
            rows = (data / "face-keypoints" / f"{name}_frames_keypoints.csv").read_text().splitlines()[1:]
            cells = (row.split(",") for row in rows)
            return {file: self.item(data / "face-keypoints" / name / file, points) for file, *points in cells}

        train = split("training")
        apart = [file for file in train if zlib.crc32(file.rpartition("_")[0].encode()) % 4 == 0]  # by person
        self.test = list(map(train.pop, apart) if held_out else split("test").values())
        self.train = list(train.values())

    def item(self, path: Path, cells: list[str]) -> Item:
        image, scales = read(path, (96, 96))
        points = torch.tensor(list(map(float, cells))).view(68, 2) * scales
        return image, {"keypoints": F.pad(points, (0, 1), value=1)}

    def albumentations(self, geometry: str, seed: int) -> Callable[[np.ndarray, dict[str, Tensor]], Item]:
        """Its flip does not swap points, so that is done for it."""
        points = A.KeypointParams("xy", remove_invisible=False)
        pipeline, rng = (
            A.Compose(usual_transforms(geometry, 96, 96, 20), keypoint_params=points, seed=seed),
            np.random.default_rng(seed),
        )
        swapped, pairs = np.arange(68), np.array(MIRROR_PAIRS)
        swapped[pairs] = pairs[:, ::-1]

        def one(image: np.ndarray, target: dict[str, Tensor]) -> Item:
            points = target["keypoints"][:, :2].numpy()
            if rng.random() < 0.5:
                image, points = image[:, ::-1].copy(), (points * [-1, 1] + [96, 0])[swapped]
            result = pipeline(image=image, keypoints=points - 0.5)  # it counts from pixels' centres
            points = torch.tensor(result["keypoints"]).float() + 0.5
            inside = ((points >= 0) & (points <= 96)).all(dim=1, keepdim=True)
            return result["image"], {"keypoints": torch.cat([points, inside], dim=1)}

        return one

    def errors(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> tuple[Tensor, Tensor]:
        true = torch.stack([target["keypoints"] for target in targets])
        return (outputs.flatten(2).softmax(dim=2) @ cell_centres(outputs) - true[..., :2]).norm(dim=2), true

    def loss(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> Tensor:
        errors, true = self.errors(outputs, targets)
        return (errors * true[..., 2]).sum() / true[..., 2].sum()

    def score(self, outputs: Tensor, targets: Sequence[dict[str, Tensor]]) -> float:
        errors, true = self.errors(outputs, targets)
        return 100 * (errors.mean(dim=1) / (true[:, 36, :2] - true[:, 45, :2]).norm(dim=1)).mean().item()


PROBLEMS: dict[str, type[Problem]] = {
    "segmentation": CamVid,
    "detection": BloodCells,
    "keypoints": FaceLandmarks,
}
