"""The same work in other libraries: crop, flip, two random ops, Cutout, and normalising.

Each is set up as its docs advise, and warps by nearest neighbour, as we do. Crops of photographs are
bilinear.
"""

import os
from typing import Any

import cv2
import torch
from torchvision.transforms import v2

from nose_core.recipe.tables import IMAGENET_MEAN, IMAGENET_STD

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
AREA = (0.35, 1.0)
_ERASED = {"scale": (0.25, 0.25), "ratio": (1.0, 1.0)}


def _crop(side: int) -> Any:
    return v2.RandomCrop(side, padding=4) if side == 32 else v2.RandomResizedCrop(side, AREA, antialias=True)


def torchvision(side: int) -> Any:
    """For a uint8 tensor. Given a batch, it treats all images alike."""
    return v2.Compose(
        [
            _crop(side),
            v2.RandomHorizontalFlip(),
            v2.RandAugment(num_ops=2),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(IMAGENET_MEAN, IMAGENET_STD),
            v2.RandomErasing(p=1, **_ERASED),
        ]
    )


def timm(side: int) -> Any:
    """For a PIL image."""
    from timm.data import create_transform

    pipeline = create_transform(
        side,
        is_training=True,
        scale=AREA,
        auto_augment="rand-m9-mstd0.5-n2-p1",
        interpolation="nearest",
        re_prob=1,
    )
    pipeline.transforms[0] = _crop(side)  # its own would share the warps' interpolation, and cannot pad
    return pipeline


def albumentations(side: int, antialias: bool = False) -> Any:
    """For an array. It has no RandAugment, so these are its nearest ops to the paper's 15."""
    import albumentations as A

    warp = {"interpolation": cv2.INTER_NEAREST, "p": 1}
    ops = [
        A.Affine(shear={"x": (-17, 17), "y": 0}, **warp),
        A.Affine(shear={"x": 0, "y": (-17, 17)}, **warp),
        A.Affine(translate_percent={"x": (-0.45, 0.45), "y": 0}, **warp),
        A.Affine(translate_percent={"x": 0, "y": (-0.45, 0.45)}, **warp),
        A.Affine(rotate=(-30, 30), **warp),
        A.AutoContrast(p=1),
        A.InvertImg(p=1),
        A.Equalize(p=1),
        A.Solarize((0, 1), p=1),
        A.Posterize((4, 7), p=1),
        A.RandomBrightnessContrast(0, 0.9, p=1),
        A.RandomBrightnessContrast(0.9, 0, p=1),
        A.HueSaturationValue(0, 90, 0, p=1),
        A.Sharpen(p=1),
        A.CoarseDropout((1, 1), p=1),
    ]
    crop = (
        [A.Pad(4), A.RandomCrop(side, side)]
        if side == 32
        else [A.RandomResizedCrop((side, side), AREA, area_for_downscale="image" if antialias else None)]
    )
    cutout = A.CoarseDropout((1, 1), (0.5, 0.5), (0.5, 0.5), p=1)
    return A.Compose(
        [*crop, A.HorizontalFlip(), A.SomeOf(ops, 2, replace=True), cutout, A.Normalize(), A.ToTensorV2()]
    )


def kornia(side: int) -> Any:
    """For a batch of floats. It picks its two ops once for the whole batch."""
    import kornia.augmentation as K

    return K.AugmentationSequential(
        K.RandomCrop((side, side), padding=4) if side == 32 else K.RandomResizedCrop((side, side), AREA),
        K.RandomHorizontalFlip(),
        K.auto.RandAugment(n=2, m=9),
        K.RandomErasing(p=1, **_ERASED),
        K.Normalize(IMAGENET_MEAN, IMAGENET_STD),
    ).requires_grad_(False)
