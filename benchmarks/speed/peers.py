"""The same work in other libraries: crop, flip, two random ops, Cutout, and normalising.

Each is set up as its docs advise, and warps by nearest neighbour, as we do. Crops of photographs are
bilinear. `spatial_peers.py` has the pipelines for masks, boxes and keypoints.
"""

import os
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import cv2
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms import v2

from nose_core.recipe.augment_table import IMAGENET_MEAN, IMAGENET_STD

if TYPE_CHECKING:
    import albumentations

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Otherwise importing it goes online.

# Images of CIFAR's side are padded and cropped. Larger ones get a random resized crop.
_CIFAR_SIDE = 32
_CROP_SCALE = (0.35, 1.0)
# Cutout erases a square of a quarter of the image's area.
_CUTOUT_SCALE = (0.25, 0.25)
_CUTOUT_RATIO = (1.0, 1.0)


def _make_torchvision_crop(side: int) -> v2.Transform:
    if side == _CIFAR_SIDE:
        return v2.RandomCrop(side, padding=4)
    return v2.RandomResizedCrop(side, _CROP_SCALE, antialias=True)


def make_torchvision(side: int) -> v2.Compose:
    """Return a pipeline for a uint8 tensor. Given a batch, it treats all images alike."""
    return v2.Compose(
        [
            _make_torchvision_crop(side),
            v2.RandomHorizontalFlip(),
            v2.RandAugment(num_ops=2),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(IMAGENET_MEAN, IMAGENET_STD),
            v2.RandomErasing(p=1, scale=_CUTOUT_SCALE, ratio=_CUTOUT_RATIO),
        ]
    )


def make_timm(side: int) -> Callable[[Image.Image], Tensor]:
    """Return a pipeline for a PIL image."""
    from timm.data import create_transform

    pipeline = create_transform(
        side,
        is_training=True,
        scale=_CROP_SCALE,
        auto_augment="rand-m9-mstd0.5-n2-p1",
        interpolation="nearest",
        re_prob=1,
    )
    # timm's own crop would share the warps' interpolation, and cannot pad.
    pipeline.transforms[0] = _make_torchvision_crop(side)
    return pipeline


def make_albumentations(side: int, *, antialias: bool = False) -> "albumentations.Compose":
    """Return a pipeline for an 8-bit RGB array, which gives a normalised tensor."""
    import albumentations as A

    return A.Compose([*albumentations_steps(side, antialias=antialias), A.Normalize(), A.ToTensorV2()])


def albumentations_steps(
    side: int, *, antialias: bool = False, skipped: Collection[str] = ()
) -> list["albumentations.BasicTransform | albumentations.BaseCompose"]:
    """Return the crop, the flip, two random ops and Cutout.

    Albumentations has no RandAugment, so these are its nearest ops to the paper's 15. Those named in
    `skipped` are still drawn, but do nothing, as ours do on pixels that they do not suit.
    """
    import albumentations as A

    warp = {"interpolation": cv2.INTER_NEAREST, "p": 1}
    ops = {
        "shear_x": A.Affine(shear={"x": (-17, 17), "y": 0}, **warp),
        "shear_y": A.Affine(shear={"x": 0, "y": (-17, 17)}, **warp),
        "translate_x": A.Affine(translate_percent={"x": (-0.45, 0.45), "y": 0}, **warp),
        "translate_y": A.Affine(translate_percent={"x": 0, "y": (-0.45, 0.45)}, **warp),
        "rotate": A.Affine(rotate=(-30, 30), **warp),
        "auto_contrast": A.AutoContrast(p=1),
        "invert": A.InvertImg(p=1),
        "equalize": A.Equalize(p=1),
        "solarize": A.Solarize(threshold_range=(0, 1), p=1),
        "posterize": A.Posterize(num_bits=(4, 7), p=1),
        "contrast": A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.9, p=1),
        "brightness": A.RandomBrightnessContrast(brightness_limit=0.9, contrast_limit=0, p=1),
        "color": A.HueSaturationValue(hue_shift_limit=0, sat_shift_limit=90, val_shift_limit=0, p=1),
        "sharpness": A.Sharpen(p=1),
        "cutout": A.CoarseDropout(num_holes_range=(1, 1), p=1),
    }
    pool = [A.NoOp(p=1) if name in skipped else op for name, op in ops.items()]
    if side == _CIFAR_SIDE:
        crop = [A.Pad(4), A.RandomCrop(side, side)]
    else:
        area_for_downscale = "image" if antialias else None
        crop = [A.RandomResizedCrop((side, side), _CROP_SCALE, area_for_downscale=area_for_downscale)]
    cutout = A.CoarseDropout(
        num_holes_range=(1, 1), hole_height_range=(0.5, 0.5), hole_width_range=(0.5, 0.5), p=1
    )
    return [*crop, A.HorizontalFlip(), A.SomeOf(pool, n=2, replace=True), cutout]


def make_kornia(side: int) -> nn.Module:
    """Return a pipeline for a batch of floats. It picks its two ops once for the whole batch."""
    import kornia.augmentation as K

    if side == _CIFAR_SIDE:
        crop = K.RandomCrop((side, side), padding=4)
    else:
        crop = K.RandomResizedCrop((side, side), _CROP_SCALE)
    pipeline = K.AugmentationSequential(
        crop,
        K.RandomHorizontalFlip(),
        K.auto.RandAugment(n=2, m=9),
        K.RandomErasing(p=1, scale=_CUTOUT_SCALE, ratio=_CUTOUT_RATIO),
        K.Normalize(IMAGENET_MEAN, IMAGENET_STD),
    )
    return pipeline.requires_grad_(False)
