"""Every call of `Augment` beside albumentations doing similar work, at a small and a large size.

Each function here makes one row: our call and theirs, on the same pixels, on one thread. Our batch calls also
mix their images, which albumentations does not.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import peers

# isort: split
import albumentations as A
import numpy as np
import torch
from batches import load_images
from PIL import Image
from spatial_peers import IGNORE_INDEX, first_stage_steps
from timing import Candidate, time_by_turns
from torch import Tensor
from torchvision.transforms import v2

from nose_core import Augment

_ONLY_FOR_8_BITS = ("auto_contrast", "invert", "equalize", "solarize", "posterize")
_POINTS_PER_IMAGE = 17  # as a person has in COCO
_POLYGONS_PER_IMAGE = 13


class Calls(NamedTuple):
    """Two functions that each augment the same batch."""

    ours: Candidate
    theirs: Candidate


def batch_size_for(side: int) -> int:
    """Return a batch size that is usual for images of this side."""
    if side <= 32:
        return 256
    return 32 if side <= 224 else 8


def as_arrays(images: Tensor) -> list[np.ndarray]:
    """Return N×C×H×W images as the H×W×C arrays that albumentations takes."""
    return list(images.permute(0, 2, 3, 1).contiguous().numpy())


def make_classification(side: int) -> Augment:
    """Return the paper's schedule, whose first stage `peers.albumentations_steps` imitates."""
    return Augment("classification", epochs=200, num_classes=10, size=side, schedule="nose")


def batch_call(augment: Augment, images: Tensor, targets: object) -> Candidate:
    """Return a function that augments the batch in the first stage, with new draws at each call."""
    steps = count()
    return lambda: augment(images, targets, epoch=0, step=next(steps))


def their_batch_call(pipeline: A.Compose, items: list[dict[str, object]]) -> Candidate:
    """Return a function that augments each item, and stacks the images and any masks, as a loader would."""

    def call() -> object:
        results = [pipeline(**item) for item in items]
        keys = {"image", "mask"} & results[0].keys()
        return [torch.stack([result[key] for result in results]) for key in keys]

    return call


def one_array(images: Tensor) -> Calls:
    """Pass H×W×3 arrays through `as_transform`, one at a time."""
    side = images.shape[-1]
    arrays = as_arrays(images)
    transform = make_classification(side).as_transform("super")
    pipeline = A.Compose(peers.albumentations_steps(side))
    return Calls(
        lambda: [transform(array) for array in arrays],
        lambda: [pipeline(image=array) for array in arrays],
    )


def in_torchvision(images: Tensor) -> Calls:
    """Pass PIL images through torchvision's `Compose`, with either library before `PILToTensor`."""
    side = images.shape[-1]
    pictures = [Image.fromarray(array) for array in as_arrays(images)]
    ours = v2.Compose([make_classification(side).as_transform("super"), v2.PILToTensor()])
    pipeline = A.Compose(peers.albumentations_steps(side))

    def with_albumentations(picture: Image.Image) -> Image.Image:
        return Image.fromarray(pipeline(image=np.asarray(picture))["image"])

    theirs = v2.Compose([with_albumentations, v2.PILToTensor()])
    return Calls(
        lambda: [ours(picture) for picture in pictures],
        lambda: [theirs(picture) for picture in pictures],
    )


def one_with_mask(images: Tensor, *, ignore_index: int | None) -> Calls:
    """Pass each image and its mask with `index=`."""
    pairs = list(zip(as_arrays(images), masks_of(images).numpy(), strict=True))
    augment = Augment("segmentation", flip=True, ignore_index=ignore_index)
    pipeline = A.Compose(first_stage_steps(augment))
    indices = count()
    return Calls(
        lambda: [augment(image, {"mask": mask}, epoch=0, index=next(indices)) for image, mask in pairs],
        lambda: [pipeline(image=image, mask=mask) for image, mask in pairs],
    )


def labelled_batch(images: Tensor, convert: Callable[[Tensor], Tensor]) -> Calls:
    """Augment a batch with class labels, after `convert` has given it another type or other channels."""
    images = convert(images)
    _, channels, _, side = images.shape
    skipped = []
    if images.dtype != torch.uint8 or channels > 3:
        skipped += _ONLY_FOR_8_BITS
    if channels != 3:
        skipped.append("color")
    steps = peers.albumentations_steps(side, skipped=skipped)
    if images.dtype == torch.uint16:  # Albumentations asks for uint8 or float32.
        steps.insert(0, A.ToFloat())
    white = 255 if images.dtype == torch.uint8 else 1
    normalise = A.Normalize([0.45] * channels, [0.225] * channels, max_pixel_value=white)
    pipeline = A.Compose([*steps, normalise, A.ToTensorV2()])
    labels = torch.arange(len(images)) % 10
    return Calls(
        batch_call(make_classification(side), images, labels),
        their_batch_call(pipeline, [{"image": array} for array in as_arrays(images)]),
    )


def to_floats(images: Tensor) -> Tensor:
    """Return floats from 0 to 1 that lie between the 8-bit levels, so that 8 bits cannot hold them."""
    dither = torch.rand(images.shape, generator=torch.Generator().manual_seed(0))
    return (images + dither) / 256


def to_uint16(images: Tensor) -> Tensor:
    """Return images that use all 16 bits."""
    return (65535 * to_floats(images)).to(torch.uint16)


def to_six_channels(images: Tensor) -> Tensor:
    """Return 8-bit images with the channels of two photographs each."""
    return torch.cat([images, images.roll(1, dims=0)], dim=1)


def to_grey(images: Tensor) -> Tensor:
    """Return the green channel alone."""
    return images[:, 1:2].contiguous()


def masks_of(images: Tensor) -> Tensor:
    """Return the green channel in 11 levels, which stand in for 11 classes."""
    return images[:, 1] // 24


def spatial_pipeline(augment: Augment, **target_params: A.BboxParams | A.KeypointParams) -> A.Compose:
    """Return albumentations' nearest pipeline to the first stage, which gives normalised tensors."""
    return A.Compose([*first_stage_steps(augment), A.Normalize(), A.ToTensorV2()], **target_params)


def batch_with_masks(images: Tensor, *, ignore_index: int | None) -> Calls:
    """Augment a batch with semantic masks."""
    masks = masks_of(images)
    augment = Augment("segmentation", flip=True, ignore_index=ignore_index)
    pairs = zip(as_arrays(images), masks.numpy(), strict=True)
    items = [{"image": image, "mask": mask} for image, mask in pairs]
    return Calls(
        batch_call(augment, images, {"mask": masks}),
        their_batch_call(spatial_pipeline(augment), items),
    )


def random_boxes(images: Tensor, per_image: int) -> np.ndarray:
    """Return N×boxes×4 left, top, right and bottom, with sides from a twentieth to a third of the image's."""
    side = images.shape[-1]
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 2 / 3 * side, (len(images), per_image, 2))
    sizes = rng.uniform(side / 20, side / 3, corners.shape)
    return np.dstack([corners, corners + sizes]).astype(np.float32)


def batch_with_boxes(images: Tensor, *, per_image: int) -> Calls:
    """Augment a batch with labelled boxes."""
    boxes = random_boxes(images, per_image)
    labels = np.arange(per_image)
    augment = Augment("detection", flip=True)
    objects = [{"boxes": torch.from_numpy(own), "labels": torch.from_numpy(labels)} for own in boxes]
    bbox_params = A.BboxParams("pascal_voc", ["labels"], min_visibility=0.25)
    pairs = zip(as_arrays(images), boxes, strict=True)
    items = [{"image": image, "bboxes": own, "labels": labels} for image, own in pairs]
    return Calls(
        batch_call(augment, images, objects),
        their_batch_call(spatial_pipeline(augment, bbox_params=bbox_params), items),
    )


def their_keypoint_call(augment: Augment, images: Tensor, points: np.ndarray) -> Candidate:
    """Return a function that augments a batch and its N×points×2 keypoints in albumentations."""
    pipeline = spatial_pipeline(augment, keypoint_params=A.KeypointParams("xy", remove_invisible=False))
    pairs = zip(as_arrays(images), points, strict=True)
    return their_batch_call(pipeline, [{"image": image, "keypoints": own} for image, own in pairs])


def batch_with_keypoints(images: Tensor) -> Calls:
    """Augment a batch with one person's keypoints in each image."""
    points = random_boxes(images, _POINTS_PER_IMAGE)[..., 2:]
    augment = Augment("keypoints", mirror_pairs=[(1, 2), (3, 4)])
    return Calls(
        batch_call(augment, images, {"keypoints": torch.from_numpy(points)}),
        their_keypoint_call(augment, images, points),
    )


def batch_with_polygons(images: Tensor) -> Calls:
    """Augment a batch with quadrilaterals. Albumentations has no polygons, so it moves only their corners."""
    quads = random_boxes(images, _POLYGONS_PER_IMAGE)[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]
    augment = Augment("detection", flip=True)
    return Calls(
        batch_call(augment, images, [{"polygons": own} for own in quads]),
        their_keypoint_call(augment, images, quads.reshape(len(images), -1, 2)),
    )


def prepare(images: Tensor, *, singly: bool) -> Calls:
    """Resize images to seven eighths of their side and normalise them, as a batch or one at a time."""
    side = images.shape[-1] * 7 // 8
    augment = make_classification(side)
    pipeline = A.Compose([A.Resize(side, side), A.Normalize(), A.ToTensorV2()])
    arrays = as_arrays(images)
    if singly:
        return Calls(
            lambda: [augment.prepare(array) for array in arrays],
            lambda: [pipeline(image=array) for array in arrays],
        )
    return Calls(
        lambda: augment.prepare(images),
        their_batch_call(pipeline, [{"image": array} for array in arrays]),
    )


# Each row's function, and the images' sides at which it is timed.
ROWS: dict[str, tuple[Callable[[Tensor], Calls], tuple[int, ...]]] = {
    "one array, as_transform": (one_array, (32, 224)),
    "one PIL image, in torchvision's Compose": (in_torchvision, (32, 224)),
    "one image and mask, index=": (partial(one_with_mask, ignore_index=None), (64, 224)),
    "the same, with ignore_index": (partial(one_with_mask, ignore_index=IGNORE_INDEX), (64, 224)),
    "one image, prepare": (partial(prepare, singly=True), (32, 224)),
    "batch, prepare": (partial(prepare, singly=False), (32, 224)),
    "batch of 8-bit RGB": (partial(labelled_batch, convert=Tensor.clone), (32, 224)),
    "batch of grey": (partial(labelled_batch, convert=to_grey), (32, 224)),
    "batch of uint16": (partial(labelled_batch, convert=to_uint16), (32, 224)),
    "batch of float32": (partial(labelled_batch, convert=to_floats), (32, 224)),
    "batch of 6 channels": (partial(labelled_batch, convert=to_six_channels), (32, 224)),
    "batch with masks": (partial(batch_with_masks, ignore_index=None), (64, 224, 1024)),
    "batch with masks and ignore_index": (partial(batch_with_masks, ignore_index=IGNORE_INDEX), (64, 1024)),
    "batch with 60 boxes each": (partial(batch_with_boxes, per_image=60), (64, 224)),
    "batch with keypoints": (batch_with_keypoints, (64, 224)),
    "batch with polygons": (batch_with_polygons, (64, 224)),
}


def make_rows(data: Path) -> Iterator[tuple[str, Tensor, Calls]]:
    """Yield each row's name, its images and its calls, for each of its sizes."""
    for name, (make_calls, sides) in ROWS.items():
        for side in sides:
            images = load_images(data, side, batch_size_for(side))
            yield name, images, make_calls(images)


def main(data: Path) -> None:
    print(
        f"\n{'Images a second, on one thread':42}{'side':>6}{'nose':>10}{'albumentations':>16}{'nose is':>10}"
    )
    for name, images, calls in make_rows(data):
        seconds = time_by_turns(calls._asdict(), rounds=5)
        ours = len(images) / seconds["ours"]
        theirs = len(images) / seconds["theirs"]
        print(f"{name:42}{images.shape[-1]:6}{ours:10,.0f}{theirs:16,.0f}{ours / theirs:9.1f}×", flush=True)
