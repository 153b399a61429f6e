"""The baselines: typical albumentations pipelines for masks, boxes and keypoints.

Each comes in two kinds of `geometry`: "affine" warps the image, and "crop" takes a random resized crop.
"""

import os
from collections.abc import Callable

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Otherwise importing it goes online.

import albumentations as A
import numpy as np
import torch
from torch import Tensor

from nose_core.base.sample import Size

IGNORE_INDEX = 255

Target = dict[str, Tensor]
Item = tuple[np.ndarray, Target]
ItemTransform = Callable[[np.ndarray, Target], Item]


def typical_transforms(geometry: str, size: Size, degrees: float) -> list[A.BasicTransform | A.BaseCompose]:
    """Return what most pipelines put between a flip and normalising, with the default colour ranges."""
    warp = A.Affine(
        scale=(0.75, 1.33),
        translate_percent=(-0.1, 0.1),
        rotate=(-degrees, degrees),
        keep_ratio=True,
        fill_mask=IGNORE_INDEX,
        p=0.7,
    )
    ratios = (0.75 * size.width / size.height, 1.33 * size.width / size.height)
    crop = A.RandomResizedCrop((size.height, size.width), scale=(0.4, 1), ratio=ratios)
    geometric_transforms = {"affine": warp, "crop": crop}
    return [
        geometric_transforms[geometry],
        A.RandomBrightnessContrast(p=0.5),
        A.HueSaturationValue(p=0.3),
        A.OneOf([A.GaussianBlur(sigma_limit=(0.3, 1)), A.MotionBlur(3), A.GaussNoise((0.01, 0.05))], p=0.2),
    ]


def make_mask_transform(geometry: str, size: Size, seed: int) -> ItemTransform:
    pipeline = A.Compose([A.HorizontalFlip(), *typical_transforms(geometry, size, degrees=10)], seed=seed)

    def transform(image: np.ndarray, target: Target) -> Item:
        result = pipeline(image=image, mask=target["mask"].numpy())
        return result["image"], {"mask": torch.from_numpy(result["mask"].copy())}

    return transform


def make_box_transform(geometry: str, size: Size, seed: int) -> ItemTransform:
    pipeline = A.Compose(
        [A.HorizontalFlip(), *typical_transforms(geometry, size, degrees=0)],
        bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"], min_visibility=0.25),
        seed=seed,
    )

    def transform(image: np.ndarray, target: Target) -> Item:
        result = pipeline(image=image, bboxes=target["boxes"].numpy(), labels=target["labels"].tolist())
        boxes = torch.tensor(result["bboxes"]).float().reshape(-1, 4)
        labels = torch.tensor(result["labels"]).long()
        return result["image"], {"boxes": boxes, "labels": labels}

    return transform


def make_keypoint_transform(
    geometry: str, size: Size, seed: int, mirrored_order: np.ndarray
) -> ItemTransform:
    """Flip by hand, since albumentations does not swap left and right points, and then apply the rest."""
    pipeline = A.Compose(
        typical_transforms(geometry, size, degrees=20),
        keypoint_params=A.KeypointParams("xy", remove_invisible=False),
        seed=seed,
    )
    rng = np.random.default_rng(seed)
    far_corner = torch.tensor([size.width, size.height])

    def transform(image: np.ndarray, target: Target) -> Item:
        points = target["keypoints"][:, :2].numpy()
        if rng.random() < 0.5:
            image = image[:, ::-1].copy()
            points = points * [-1, 1] + [size.width, 0]
            points = points[mirrored_order]
        # albumentations counts from the centres of pixels, and we count from their corners.
        result = pipeline(image=image, keypoints=points - 0.5)
        moved = torch.tensor(result["keypoints"]).float() + 0.5
        visible = ((moved >= 0) & (moved <= far_corner)).all(dim=1, keepdim=True)
        return result["image"], {"keypoints": torch.cat([moved, visible], dim=1)}

    return transform
