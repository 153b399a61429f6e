"""Albumentations' transforms as ops, and our stages inside its `Compose` and torchvision's."""

import pickle

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import v2

from nose_core import Augment, NoseError, Stage, apply_op, register_albumentations
from nose_core.base.polygons import rectangle
from nose_core.ops.registry import find_op
from nose_core.pipeline.contract import check_op

from helpers import noise

pytestmark = pytest.mark.usefixtures("scratch_registry")

BOX = (40, 30, 70, 50)
MOVES = ["shear_x", "shear_y", "translate_x", "translate_y", "rotate"]


def marked():
    image = np.zeros((90, 120, 3), np.uint8)
    image[30:50, 40:70] = 255
    return image


def centre_of_white(image):
    rows, columns = np.nonzero(image[..., 0] > 127)
    return np.array([columns.mean(), rows.mean()]) + 0.5


@pytest.mark.parametrize(
    "transform",
    [
        A.HorizontalFlip(),
        A.VerticalFlip(),
        A.Transpose(),
        A.RandomRotate90(),
        A.Rotate(limit=40),
        A.Affine(scale=(0.8, 1.2), translate_percent=(-0.1, 0.1), shear=(-10, 10)),
        A.Affine(rotate=(-10, 10), translate_px=(-8, 8), border_mode=cv2.BORDER_REFLECT_101),
        A.Perspective(),
        A.RandomCrop(80, 100),
        A.Compose([A.HorizontalFlip(p=1), A.Blur(p=1)]),
        A.Blur(),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_polygons_follow_a_transform(transform):
    register_albumentations("theirs", transform)
    for seed in range(5):
        sample = apply_op("theirs", marked(), seed=seed, polygons=[rectangle(*BOX)])
        assert sample.image.shape == (90, 120, 3) and not sample.ignore[0]
        assert sample.polygons[0].mean(axis=0) == pytest.approx(centre_of_white(sample.image), abs=0.8)


def test_a_drawn_transform_always_acts_and_follows_only_our_seed():
    theirs = A.GaussNoise(p=0.01)
    register_albumentations("theirs", theirs)
    results = [apply_op("theirs", noise(), seed=seed % 10).tobytes() for seed in range(20)]
    assert results[:10] == results[10:] and len({*results, noise().tobytes()}) == 11
    assert check_op(find_op("theirs")) == [] and theirs.p == 0.01
    assert pickle.loads(pickle.dumps(find_op("theirs"))).name == "theirs"


def test_a_polygon_that_is_cropped_away_becomes_dont_care():
    register_albumentations("theirs", A.Crop(0, 0, 50, 90))
    assert apply_op(
        "theirs", marked(), polygons=[rectangle(*BOX), rectangle(5, 5, 20, 20)]
    ).ignore.tolist() == [True, False]


def test_what_cannot_be_an_op_is_explained():
    with pytest.raises(NoseError, match=r"such as A.Blur\(\)"):
        register_albumentations("theirs", A.Blur)
    register_albumentations("theirs", A.Normalize())
    with pytest.raises(NoseError, match="leave out Normalize"):
        apply_op("theirs", noise())


def moves_only():
    stage = Stage(name="moves", categories=("transform",), ops_per_image=1)
    others = [op.name for op in Augment("cifar10").ops if op.name not in MOVES]
    return Augment("cifar10", schedule=[stage], exclude_ops=others)


def test_boxes_and_keypoints_follow_a_stage_in_their_compose():
    pipeline = A.Compose(
        [A.HorizontalFlip(), moves_only().as_albumentations("moves")],
        bbox_params=A.BboxParams("pascal_voc", label_fields=["names"]),
        keypoint_params=A.KeypointParams("xy"),
        seed=0,
    )
    moved = 0
    for _ in range(40):
        result = pipeline(image=marked(), bboxes=[BOX], names=["cat"], keypoints=[(54.5, 39.5)])
        rows, columns = np.nonzero(result["image"][..., 0])
        if len(rows) > 590:
            assert result["bboxes"][0] == pytest.approx(
                [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1.2
            )
            assert np.add(result["keypoints"][0], 0.5) == pytest.approx(
                centre_of_white(result["image"]), abs=0.6
            )
            assert result["names"] == ["cat"]
            moved += rows.min() != 30
    assert moved > 10


class Repeats:
    def __init__(self, transform, keyword):
        self.transform, self.keyword = transform, keyword

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.transform(image=noise())["image"] if self.keyword else self.transform(noise())


@pytest.mark.parametrize("theirs", [True, False], ids=["albumentations", "torchvision"])
def test_workers_and_epochs_do_not_repeat_a_stages_draws(theirs):
    augment = Augment("cifar10")
    transform = A.Compose([augment.as_albumentations("super")]) if theirs else augment.as_transform("super")
    loader = DataLoader(Repeats(pickle.loads(pickle.dumps(transform)), theirs), num_workers=2)
    assert len({image.numpy().tobytes() for _ in range(3) for image in loader}) == 24


@pytest.mark.parametrize("library", [transforms, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_stage_in_torchvisions_compose_treats_every_kind_of_image_alike(library, mode):
    stage, results = Augment("cifar10").as_transform("super"), []
    for steps in (
        [stage, library.PILToTensor(), library.ConvertImageDtype(torch.float32)],
        [library.PILToTensor(), stage, library.ConvertImageDtype(torch.float32)],
        [library.PILToTensor(), library.ConvertImageDtype(torch.float32), stage],
    ):
        torch.manual_seed(0)
        results.append(library.Compose(steps)(Image.fromarray(noise()).convert(mode)))
    assert results[0].shape == (len(mode), 48, 80)
    torch.testing.assert_close(results[:2], results[1:])


def test_a_label_passes_through_and_a_box_or_a_wrong_stage_is_refused():
    pipeline = v2.Compose([Augment("cifar10").as_transform("base", baseline=False)])
    image, label = pipeline(noise(), 7)
    assert np.array_equal(image, noise()) and label == 7
    with pytest.raises(NoseError, match=r"position 1.* would not follow"):
        pipeline(noise(), torch.zeros(1, 4))
    with pytest.raises(NoseError, match="did you mean 'super'"):
        Augment("cifar10").as_transform("supper")


def reflected_and_blank(make):
    register_albumentations("reflected", make(cv2.BORDER_REFLECT_101), category="baseline")
    register_albumentations("blank", make(cv2.BORDER_CONSTANT), category="baseline")


@pytest.mark.parametrize(
    "make",
    [
        lambda mode: A.PadIfNeeded(200, 260, border_mode=mode),
        lambda mode: A.Affine(translate_percent={"x": (0.45, 0.45), "y": (0, 0)}, border_mode=mode, p=1),
        lambda mode: A.Compose(
            [A.ElasticTransform(alpha=60, sigma=12, p=1), A.Affine(scale=(0.6, 0.6), border_mode=mode, p=1)]
        ),
    ],
    ids=["padding", "a long shift", "a bend"],
)
def test_a_box_stays_on_its_object_and_not_on_a_reflection(make):
    reflected_and_blank(make)
    image, moved = apply_op("reflected", marked(), targets={"boxes": [BOX]})
    alone = apply_op("blank", marked())
    rows, columns = np.nonzero(alone[..., 0] > 127)
    assert moved["boxes"][0] == pytest.approx(
        [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1.5
    )
    assert np.array_equal(image, apply_op("reflected", marked())) and not np.array_equal(image, alone)
