"""From uint8 images with masks or boxes to a normalised batch, at 224 px on one thread."""

from itertools import count
from pathlib import Path
from typing import Any

import peers  # noqa: F401 (it keeps albumentations offline)

# isort: split
import albumentations as A
import cv2
import numpy as np
import torch
from batches import real_images
from timing import print_rates, seconds_each

from nose_core import Augment

SIDE, BATCH_SIZE, BOXES = 224, 32, 13  # as many boxes as a BCCD image has


def albumentations(augment: Augment, **targets: Any) -> Any:
    """The nearest transform to each op of the recipe's first stage, as strong, and drawn as often."""
    stage, [jitter] = augment.stages[0], [op.options for op in augment.ops if op.name == "scale_jitter"]
    m, fill = stage.magnitude, {"fill_mask": 255, "p": 1}
    nearest = {
        "rotate": A.Affine(rotate=(-30 * m, 30 * m), **fill),
        "perspective_warp": A.Perspective((0, 0.15 * m), **fill),
        "brightness": A.RandomBrightnessContrast(0, 0.9 * m, p=1),
        "contrast": A.RandomBrightnessContrast(0.9 * m, 0, p=1),
        "color": A.HueSaturationValue(0, 90 * m, 0, p=1),
        "hue": A.HueSaturationValue(22 * m, 0, 0, p=1),
        "gamma": A.RandomGamma((100 * 2**-m, 100 * 2**m), p=1),
        "sharpness": A.Sharpen(p=1),
        "blur": A.GaussianBlur(sigma_limit=(0.1, 2.24 * m), p=1),
        "motion_blur": A.MotionBlur((3, 7), p=1),
        "noise": A.GaussNoise((0, 0.1 * m), p=1),
        "jpeg": A.ImageCompression(quality_range=(round(100 * 0.1**m), 100), p=1),
        "low_resolution": A.Downscale(
            (1 / (1 + 3 * m), 0.99), {"downscale": cv2.INTER_AREA, "upscale": cv2.INTER_LINEAR}, p=1
        ),
    }
    pool = [nearest[op.name] for op in augment.ops if op.category == "transform"]
    transforms = [
        A.Affine(jitter.scale, (-0.1, 0.1), **fill),
        A.HorizontalFlip(),
        A.SomeOf(pool, stage.ops_per_image, replace=True),
    ]
    return A.Compose([*transforms, A.Normalize(), A.ToTensorV2()], **targets)


def main(data: Path) -> None:
    images, rng, steps = real_images(data, SIDE, BATCH_SIZE), np.random.default_rng(0), count()
    arrays = list(images.permute(0, 2, 3, 1).contiguous().numpy())
    masks = images[:, 1] // 24
    corners = rng.uniform(0, 150, (BATCH_SIZE, BOXES, 2))
    boxes = np.dstack([corners, corners + rng.uniform(10, 70, corners.shape)]).astype(np.float32)
    objects = [{"boxes": torch.from_numpy(own), "labels": torch.arange(BOXES)} for own in boxes]
    segmentation, detection = Augment("segmentation", flip=True), Augment("detection", flip=True)
    ignoring = Augment("segmentation", flip=True, ignore_index=255)
    with_masks = albumentations(segmentation)
    with_boxes = albumentations(
        detection, bbox_params=A.BboxParams("pascal_voc", ["labels"], min_visibility=0.25)
    )

    def their_masks() -> object:
        results = [
            with_masks(image=array, mask=mask) for array, mask in zip(arrays, masks.numpy(), strict=True)
        ]
        return [torch.stack([result[key] for result in results]) for key in ("image", "mask")]

    def their_boxes() -> object:
        results = [
            with_boxes(image=array, bboxes=own, labels=np.arange(BOXES))
            for array, own in zip(arrays, boxes, strict=True)
        ]
        return torch.stack([result["image"] for result in results])

    for title, augment, targets, theirs in (
        ("masks", segmentation, {"mask": masks}, their_masks),
        ("masks and ignore_index", ignoring, {"mask": masks}, their_masks),
        ("boxes", detection, objects, their_boxes),
    ):
        rivals = {
            "nose": lambda augment=augment, targets=targets: augment(
                images, targets, epoch=0, step=next(steps)
            ),
            "nose, the images alone": lambda augment=augment: augment(images, epoch=0, step=next(steps)),
            "albumentations, with no mixing": theirs,
        }
        print_rates(
            f"{SIDE} px with {title}, batches of {BATCH_SIZE}, one thread",
            seconds_each(rivals, turn=1),
            BATCH_SIZE,
        )
