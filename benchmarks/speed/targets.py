"""The speed of going from uint8 images with masks or boxes to a normalised batch, at 224 px on one thread."""

from itertools import count
from pathlib import Path

import peers  # noqa: F401 (it keeps albumentations offline)

# isort: split
import albumentations as A
import cv2
import numpy as np
import torch
from batches import load_images
from timing import Candidate, print_rates, time_by_turns
from torch import Tensor

from nose_core import Augment
from nose_tasks.spatial.ops import JitterOptions

SIDE = 224
BATCH_SIZE = 32
BOXES_PER_IMAGE = 13  # as many as a BCCD image has
IGNORE_INDEX = 255

Targets = dict[str, Tensor] | list[dict[str, Tensor]]


def make_equivalent(augment: Augment, bbox_params: A.BboxParams | None = None) -> A.Compose:
    """Imitate the first stage with the nearest albumentations transforms, as strong and as frequent."""
    stage = augment.stages[0]
    magnitude = stage.magnitude
    nearest = {
        "rotate": A.Affine(rotate=(-30 * magnitude, 30 * magnitude), fill_mask=IGNORE_INDEX, p=1),
        "perspective_warp": A.Perspective(scale=(0, 0.15 * magnitude), fill_mask=IGNORE_INDEX, p=1),
        "brightness": A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.9 * magnitude, p=1),
        "contrast": A.RandomBrightnessContrast(brightness_limit=0.9 * magnitude, contrast_limit=0, p=1),
        "color": A.HueSaturationValue(0, 90 * magnitude, 0, p=1),
        "hue": A.HueSaturationValue(22 * magnitude, 0, 0, p=1),
        "gamma": A.RandomGamma(gamma_limit=(100 * 2**-magnitude, 100 * 2**magnitude), p=1),
        "sharpness": A.Sharpen(p=1),
        "blur": A.GaussianBlur(sigma_limit=(0.1, 2.24 * magnitude), p=1),
        "motion_blur": A.MotionBlur(blur_limit=(3, 7), p=1),
        "noise": A.GaussNoise(std_range=(0, 0.1 * magnitude), p=1),
        "jpeg": A.ImageCompression(quality_range=(round(100 * 0.1**magnitude), 100), p=1),
        "low_resolution": A.Downscale(
            scale_range=(1 / (1 + 3 * magnitude), 0.99),
            interpolation_pair={"downscale": cv2.INTER_AREA, "upscale": cv2.INTER_LINEAR},
            p=1,
        ),
    }
    pool = [nearest[op.name] for op in augment.ops if op.category == "transform"]
    [jitter] = [op.options for op in augment.ops if op.name == "scale_jitter"]
    assert isinstance(jitter, JitterOptions)
    transforms = [
        A.Affine(scale=jitter.scale, translate_percent=(-0.1, 0.1), fill_mask=IGNORE_INDEX, p=1),
        A.HorizontalFlip(),
        A.SomeOf(pool, n=stage.ops_per_image, replace=True),
        A.Normalize(),
        A.ToTensorV2(),
    ]
    return A.Compose(transforms, bbox_params=bbox_params)


def random_boxes() -> np.ndarray:
    """Return a batch's xyxy boxes, as N×boxes×4."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 150, (BATCH_SIZE, BOXES_PER_IMAGE, 2))
    sizes = rng.uniform(10, 70, corners.shape)
    return np.dstack([corners, corners + sizes]).astype(np.float32)


def main(data: Path) -> None:
    images = load_images(data, SIDE, BATCH_SIZE)
    arrays = list(images.permute(0, 2, 3, 1).contiguous().numpy())
    masks = images[:, 1] // 24  # The green channel, in 11 levels, stands in for 11 classes.
    boxes = random_boxes()
    objects = [{"boxes": torch.from_numpy(own), "labels": torch.arange(BOXES_PER_IMAGE)} for own in boxes]

    segmentation = Augment("segmentation", flip=True)
    segmentation_with_ignore = Augment("segmentation", flip=True, ignore_index=IGNORE_INDEX)
    detection = Augment("detection", flip=True)
    mask_pipeline = make_equivalent(segmentation)
    box_pipeline = make_equivalent(detection, A.BboxParams("pascal_voc", ["labels"], min_visibility=0.25))
    steps = count()

    def albumentations_masks() -> object:
        results = []
        for array, mask in zip(arrays, masks.numpy(), strict=True):
            results.append(mask_pipeline(image=array, mask=mask))
        inputs = torch.stack([result["image"] for result in results])
        return inputs, torch.stack([result["mask"] for result in results])

    def albumentations_boxes() -> object:
        results = []
        for array, own_boxes in zip(arrays, boxes, strict=True):
            results.append(box_pipeline(image=array, bboxes=own_boxes, labels=np.arange(BOXES_PER_IMAGE)))
        return torch.stack([result["image"] for result in results])

    def compare(title: str, augment: Augment, targets: Targets, baseline: Candidate) -> None:
        candidates = {
            "nose": lambda: augment(images, targets, epoch=0, step=next(steps)),
            "nose, the images alone": lambda: augment(images, epoch=0, step=next(steps)),
            "albumentations, with no mixing": baseline,
        }
        seconds = time_by_turns(candidates, turn_seconds=1)
        print_rates(f"{SIDE} px with {title}, batches of {BATCH_SIZE}, one thread", seconds, BATCH_SIZE)

    compare("masks", segmentation, {"mask": masks}, albumentations_masks)
    compare("masks and ignore_index", segmentation_with_ignore, {"mask": masks}, albumentations_masks)
    compare("boxes", detection, objects, albumentations_boxes)
