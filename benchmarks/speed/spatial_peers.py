"""The work of the recipes for masks, boxes and keypoints, in albumentations."""

import peers  # noqa: F401 (it keeps albumentations offline)

# isort: split
import albumentations as A
import cv2

from nose_core import Augment
from nose_tasks.spatial.ops import JitterOptions

IGNORE_INDEX = 255


def first_stage_steps(augment: Augment) -> list[A.BasicTransform | A.BaseCompose]:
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
    return [
        A.Affine(scale=jitter.scale, translate_percent=(-0.1, 0.1), fill_mask=IGNORE_INDEX, p=1),
        A.HorizontalFlip(),
        A.SomeOf(pool, n=stage.ops_per_image, replace=True),
    ]
