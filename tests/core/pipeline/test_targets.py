"""Masks, boxes, keypoints and polygons against the pixels that they label, and against other libraries."""

from contextlib import contextmanager

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import tv_tensors
from torchvision.ops import box_convert, masks_to_boxes
from torchvision.transforms.v2 import functional as vision

from nose_core import (
    Augment,
    Loader,
    NoseError,
    Sample,
    Stage,
    apply_op,
    register_albumentations,
    register_op,
)
from nose_core.backends import dispatch
from nose_core.base import devices
from nose_core.base.polygons import rectangle
from nose_core.recipe import load_recipe

from helpers import needs_gpu, noise

pytestmark = [
    pytest.mark.usefixtures("scratch_registry"),
    pytest.mark.filterwarnings("ignore:the same images"),
]
RAW = {"mean": 0, "std": 1}
BOX, HEIGHT, WIDTH = (28, 22, 54, 40), 60, 84
NAMES = {"names": "per_object"}
WIDE = {"scale_jitter": {"scale": (0.75, 1.5), "shift": 0.05}}
MOVING = [
    "shear_x",
    "shear_y",
    "translate_x",
    "translate_y",
    "rotate",
    "flip",
    "vertical_flip",
    "quarter_turn",
]
MOVING += ["zoom", "perspective_warp", "low_resolution", "crop", "scale_jitter"]


def scene(count=1, box=BOX, height=HEIGHT, width=WIDTH):
    """A white box on grey, and every kind of target for it. Its keypoints are its centre and a corner."""
    left, top, right, bottom = box
    mask = torch.full((height, width), 3, dtype=torch.uint8)
    mask[top:bottom, left:right] = 7
    image = torch.where(mask == 7, 255, 80).byte().expand(3, -1, -1)
    target = {
        "mask": mask,
        "masks": (mask == 7)[None],
        "boxes": torch.tensor([box]),
        "keypoints": torch.tensor([[[(left + right) / 2, (top + bottom) / 2, 2], [left, top, 2]]]),
        "polygons": torch.from_numpy(rectangle(*box))[None],
        "labels": torch.tensor([5]),
    }
    return image.expand(count, -1, -1, -1), [dict(target) for _ in range(count)]


def only(*ops, per_image=1, resample="bilinear", mix=0, **options):
    recipe = load_recipe(
        "detection", {"augment.ops": ops, "augment.resample": resample, "augment.options": WIDE}
    )
    stage = Stage(
        name="a", categories=("baseline", "transform", "mix"), ops_per_image=per_image, mix_probability=mix
    )
    return Augment(
        recipe, schedule=[stage], **{"mirror_pairs": [], "min_visibility": 0, "ignore_index": 255} | options
    )


def assert_agree(image, target, within=1):
    """The pixels that are white, grey and black, against each target."""
    image, target = 255 * image[0].cpu(), {key: value.cpu() for key, value in target.items()}
    white, mask = image > 167, target["mask"]
    assert set(mask.unique().tolist()) <= {3, 7, 255}
    for pixels, labelled in (
        (white, mask == 7),
        (image < 40, mask == 255),
        (white, target["masks"].any(dim=0)),
    ):
        edge = cv2.morphologyEx(
            labelled.byte().numpy(), cv2.MORPH_GRADIENT, np.ones((2 * within + 1,) * 2), borderValue=0
        )
        edge[[0, -1]] = edge[:, [0, -1]] = 1
        assert not ((pixels != labelled).numpy() & (edge == 0)).any()
    if white.sum() > 60:
        # A sharp corner covers no pixel's centre, so the box may reach a little further.
        slack = (
            target["boxes"][0] - masks_to_boxes(white[None])[0] - torch.tensor([0, 0, 1, 1])
        ) * torch.tensor([-1, -1, 1, 1])
        assert -within <= slack.min() and slack.max() <= 1.5 * within + 0.5
        centre, corner = target["keypoints"][0]
        assert torch.allclose(corner[:2].double(), target["polygons"][0, 0], atol=1e-3)
        if centre[2]:
            assert (
                image[int(centre[1].clamp(max=len(image) - 1)), int(centre[0].clamp(max=image.shape[1] - 1))]
                > 100
            )
        if (
            (target["keypoints"][0, :, 2] == 2).all()
            and target["boxes"].min() > 0
            and mask[1:-1, 1:-1].max() < 255
        ):
            outline = np.zeros(white.shape, np.uint8)
            cv2.fillPoly(
                outline, [(16 * (target["polygons"][0].numpy() - 0.5)).round().astype(np.int32)], 1, shift=4
            )
            assert cv2.dilate(outline, np.ones((3, 3)))[white].all()


@contextmanager
def running_on(back_end):
    with pytest.MonkeyPatch.context() as patch:
        if back_end in ("reference", "triton"):
            patch.setattr(devices, "on_host", lambda tensor: False)
        if back_end == "triton":
            pytest.importorskip("triton", minversion="3.2")
            from nose_core.backends import gpu

            patch.setattr(
                dispatch, "_triton_for", lambda device: dispatch.BackEnd("Triton", gpu.run, gpu.OPCODES)
            )
        yield "cuda" if back_end == "cuda" else "cpu"


def on(device, images, targets):
    return images.to(device), [{key: value.to(device) for key, value in each.items()} for each in targets]


@pytest.mark.parametrize("back_end", ["numba", "reference", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("resample", ["nearest", "bilinear"])
@pytest.mark.parametrize("op", MOVING)
def test_every_target_follows_each_op(op, resample, back_end):
    with running_on(back_end) as device:
        inputs, targets = only(op, resample=resample)(*on(device, *scene(16)), epoch=0, step=0)
    assert {value.device.type for target in targets for value in target.values()} == {device}
    assert len(inputs.unique(dim=0)) > 1
    for image, target in zip(inputs, targets, strict=True):
        assert_agree(image, target)


@pytest.mark.skipif(torch.cuda.is_available(), reason="it is run on the GPU instead")
def test_they_follow_the_triton_kernel_in_its_interpreter():
    with running_on("triton"):
        inputs, targets = only("scale_jitter", "flip", "perspective_warp", size=40)(
            *scene(2), epoch=0, step=0
        )
    for image, target in zip(inputs, targets, strict=True):
        assert_agree(image, target)


@settings(max_examples=30)
@given(st.integers(0, 9999), st.integers(40, 90), st.integers(40, 90))
def test_they_follow_many_ops_in_a_row_from_mixed_sizes(seed, height, width):
    pairs = [scene(1, (20, 18, 44 + n, 40), 56 + 5 * n, 90 - 4 * n) for n in range(6)]
    ops = ("scale_jitter", "flip", "rotate", "translate_x", "shear_y", "perspective_warp")
    augment = only(*ops, per_image=3, size=(height, width), seed=seed)
    inputs, targets = augment(
        [images[0] for images, _ in pairs], [each[0] for _, each in pairs], epoch=0, step=0
    )
    for image, target in zip(inputs, targets, strict=True):
        assert_agree(image, target, within=2)  # each warp blurs the pixels' edge again


def wave(size, pixels, rng):
    return lambda points: points + [0, pixels] * np.sin(points[:, :1] / 30)


USERS = {
    "matrix": lambda: register_op("mine", form="geometric")(
        lambda _, m, rng: [[1, m / 4, -9 * m], [0, 1 + m / 5, 0]]
    ),
    "homography": lambda: register_op("mine", form="geometric")(
        lambda _, m, rng: [[1, 0, 0], [0, 1, 0], [m / 400, 0, 1]]
    ),
    "function": lambda: register_op("mine", form="geometric", limit=5)(wave),
    "A.Affine": lambda: register_albumentations("mine", A.Affine(scale=(0.8, 1.2), rotate=(-20, 20))),
    "A.RandomCrop": lambda: register_albumentations("mine", A.RandomCrop(50, 70)),
    "A.Elastic": lambda: register_albumentations("mine", A.ElasticTransform(alpha=120, sigma=14)),
}


@pytest.mark.parametrize("back_end", ["numba", "reference"])
@pytest.mark.parametrize("kind", USERS)
def test_they_follow_users_ops(kind, back_end):
    USERS[kind]()
    with running_on(back_end):
        inputs, targets = only("flip", "mine")(*scene(8), epoch=0, step=0)
    assert not all(torch.equal(target["mask"], scene()[1][0]["mask"]) for target in targets)
    for image, target in zip(inputs, targets, strict=True):
        assert_agree(image, target, within=1 + kind.startswith("A.E"))


def test_an_op_that_cannot_say_where_pixels_went_is_refused():
    register_op("bent", form="sample")(lambda s, *_: Sample(s.image, s.polygons**1.1, s.ignore))
    register_op("trim", category="baseline")(lambda image, *_: image[2:])
    for name, cause in (("bent", 'form="geometric"'), ("trim", 'form="sample"')):
        with pytest.raises(NoseError, match=f"op '{name}'.*{cause}"):
            only(name)(*scene(2), epoch=0, step=0)


@pytest.mark.parametrize("degrees", [-24, 9, 30])
def test_a_turn_agrees_with_torchvision(degrees):
    images, [target] = scene()
    target["mask"] = torch.from_numpy(noise(HEIGHT, WIDTH)[..., 0] // 2)
    del target["masks"]  # or the box would be theirs
    _, ours = apply_op(
        "rotate", images[0], abs(degrees) / 30, sign=np.sign(degrees), targets=target, ignore_index=255
    )
    boxes = tv_tensors.BoundingBoxes(target["boxes"].float(), format="XYXY", canvas_size=(HEIGHT, WIDTH))
    torch.testing.assert_close(ours["boxes"], vision.rotate(boxes, degrees).data, atol=0.01, rtol=0)
    theirs = vision.rotate(tv_tensors.Mask(target["mask"]), degrees, fill=255)
    assert (ours["mask"] == theirs).float().mean() > 0.995


def test_a_warp_agrees_with_albumentations():
    theirs = A.Affine(
        scale=(1.2, 1.2), rotate=(17, 17), shear=(8, 8), translate_px=(5, 5), fill_mask=255, p=1
    )
    points, mask = np.array([[40.0, 30], [25, 35]]), noise(HEIGHT, WIDTH)[..., 0] // 2
    given = {"image": noise(HEIGHT, WIDTH), "mask": mask, "bboxes": [BOX], "keypoints": points - 0.5}
    expected = A.Compose([theirs], A.BboxParams("pascal_voc", ["n"]), A.KeypointParams("xy"))(**given, n=[0])
    half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # its matrix counts from pixels' centres
    source = np.linalg.inv(half @ theirs.params["matrix"] @ np.linalg.inv(half))
    register_op("same", form="geometric")(lambda *_: source[:2])
    _, ours = apply_op(
        "same", given["image"], targets={"mask": mask, "boxes": [BOX], "keypoints": points}, ignore_index=255
    )
    assert (ours["mask"] == expected["mask"]).mean() > 0.99
    assert ours["keypoints"] == pytest.approx(np.add(expected["keypoints"], 0.5), abs=0.01)
    assert ours["boxes"] == pytest.approx(np.array(expected["bboxes"]), abs=0.5)


@pytest.mark.parametrize("size", [(23, 31), (150, 200)])
def test_a_thin_line_stays_on_its_mask_through_a_resize(size):
    mask = torch.arange(WIDTH).expand(2, HEIGHT, -1)
    inputs, resized = Augment("segmentation", size=size, **RAW).prepare((3 * mask[:, None]).byte(), mask)
    assert torch.equal(
        resized, torch.nn.functional.interpolate(mask[None].float(), size, mode="nearest-exact")[0].long()
    )
    assert (255 * inputs[:, 0] / 3 - resized).abs().max() < 0.85


def test_what_left_the_image_does_not_come_back():
    register_op("out", category="baseline", form="geometric")(lambda *_: [[1, 0, 42], [0, 1, 0]])
    register_op("back", category="baseline", form="geometric")(lambda *_: [[1, 0, -42], [0, 1, 0]])
    _, [target] = only("out", "back")(*scene(), epoch=0, step=0)
    assert target["boxes"].tolist() == [[42, 22, 54, 40]] and (target["mask"][:, :42] == 255).all()
    assert target["keypoints"][0].tolist() == [[41, 31, 0], [28, 22, 0]]
    assert not len(only("out", "back", min_visibility=0.6)(*scene(), epoch=0, step=0)[1][0]["labels"])


def test_what_is_erased_is_dropped_or_hidden():
    images, targets = scene(200, (36, 24, 48, 36))
    inputs, results = only("mean_cutout", min_visibility=0.5)(images, targets, epoch=0, step=0)
    shown = (inputs[:, 0, 24:36, 36:48] == 1).float().mean(dim=(1, 2))
    assert [len(each["boxes"]) for each in results] == (shown >= 0.5).int().tolist() and (shown < 0.5).any()
    for image, each in zip(inputs, results, strict=True):
        assert each["keypoints"][:, 1, 2].tolist() == [2 * (image[0, 24, 36] == 1)] * len(each["boxes"])


def numbered(count, objects=6):
    """Each object is a flat patch whose grey is its number, and it has that number in every field."""
    images, targets, rng = torch.zeros(count, 3, 64, 96, dtype=torch.uint8), [], np.random.default_rng(0)
    for row in range(count):
        own = torch.arange(objects * row + 1, objects * row + 1 + rng.integers(objects + 1))
        boxes = torch.tensor([[32 * (n % 3) + 6, 32 * (n // 3) + 6] for n in range(len(own))]).reshape(-1, 2)
        boxes = torch.cat([boxes, boxes + 20], dim=1).float()
        for number, (left, top, right, bottom) in zip(own, boxes.int(), strict=True):
            images[row, :, top:bottom, left:right] = number
        points = torch.cat([boxes[:, :2] + 10, own[:, None]], dim=1)[:, None]
        fields = {
            "labels": own,
            "iscrowd": own.numpy(),
            "names": list(map(str, own.tolist())),
            "area": 400.0 + 0 * own,
        }
        rest = {"image_id": torch.tensor([row]), "orig_size": torch.tensor([64, 96]), "file": f"{row}.jpg"}
        targets.append(
            {
                "boxes": boxes,
                "masks": images[row, :1] == own[:, None, None],
                "keypoints": points,
                **fields,
                **rest,
            }
        )
    return images, targets


@pytest.mark.parametrize("mix", [0, 1])
@pytest.mark.parametrize("step", range(4))
def test_every_field_stays_with_its_box(mix, step):
    augment = only("scale_jitter", "flip", "mosaic", mix=mix, min_visibility=0.25, min_side=3, targets=NAMES)
    inputs, targets, partners = augment(*numbered(12), epoch=0, step=step, return_mix=True)
    pixels = (255 * inputs[:, 0]).round()
    for row, target in enumerate(targets):
        assert (target["image_id"].tolist(), target["orig_size"].tolist(), target["file"]) == (
            [row],
            [64, 96],
            f"{row}.jpg",
        )
        assert target["boxes"].shape == (len(target["labels"]), 4) and target["masks"].shape[1:] == (64, 96)
        assert target["labels"].tolist() == target["iscrowd"].tolist() == list(map(int, target["names"]))
        assert set((target["labels"] - 1).div(6, rounding_mode="floor").tolist()) <= {
            row,
            *partners.partner[row].tolist(),
        }
        for n, (left, top, right, bottom) in enumerate(target["boxes"].tolist()):
            number = target["labels"][n]
            assert pixels[row, int((top + bottom) / 2), int((left + right) / 2)] == number
            assert pixels[row][target["masks"][n]].median() == number and target["keypoints"][n, 0, 2] in (
                0,
                number,
            )
            assert target["area"][n] == pytest.approx((right - left) * (bottom - top), rel=1e-3)
    foreign = sum(((each["labels"] - 1) // 6 != row).sum() for row, each in enumerate(targets))
    assert (foreign > 0) == (partners.weight.sum() > 0) == bool(mix) and partners.weight.sum(
        dim=1
    ).max() <= 0.75


def diagonal():
    """Return a thin bar from corner to corner, whose box says little of it."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    mask = torch.from_numpy((abs(x - y - 12) < 4) & (y > 4) & (y < 56))
    boxes = masks_to_boxes(mask[None]) + torch.tensor([0, 0, 1, 1])
    return {"boxes": boxes, "masks": mask[None], "area": mask.sum()[None], "labels": torch.tensor([1])}


@pytest.mark.parametrize("mix", [0, 1])
def test_with_instance_masks_boxes_and_areas_are_those_of_the_masks(mix):
    augment = only("scale_jitter", "rotate", "mosaic", mix=mix)
    _, targets = augment(scene(24)[0], [diagonal()] * 24, epoch=0, step=0)
    assert sum(len(target["boxes"]) for target in targets) >= 24
    for target in targets:
        assert torch.equal(target["boxes"], masks_to_boxes(target["masks"]) + torch.tensor([0, 0, 1, 1]))
        assert torch.equal(target["area"], target["masks"].sum(dim=(1, 2)).float())


@pytest.mark.parametrize(
    ("shift", "min_visibility", "left"), [((50, -35), 0, 0), ((0, 30), 0.45, 1), ((0, 30), 0.55, 0)]
)
def test_an_object_survives_by_its_mask(shift, min_visibility, left):
    register_op("out", form="geometric")(lambda *_: [[1, 0, shift[0]], [0, 1, shift[1]]])
    _, target = apply_op("out", scene()[0][0], targets=diagonal(), min_visibility=min_visibility)
    assert len(target["labels"]) == left


def test_an_object_with_an_empty_mask_goes_by_its_box():
    given = {"boxes": [BOX], "masks": MASK[:1], "area": [100]}
    _, target = apply_op("vertical_flip", scene()[0][0], targets=given)
    assert target["boxes"].tolist() == [[28, 20, 54, 38]] and target["area"].tolist() == [100]


def test_a_torchvision_detector_trains_on_the_results_as_they_are():
    from torchvision.models.detection import FCOS
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    backbone = torch.nn.Conv2d(3, 32, 8, 8)
    backbone.out_channels = 32
    model = FCOS(backbone, 80, 64, 96, anchor_generator=AnchorGenerator(((8,),), ((1.0,),)))
    images, targets = numbered(4)
    targets = [{key: each[key] for key in ("boxes", "labels")} for each in targets]
    targets[0] = {"boxes": [[5, 5, 5, 9], [9, 9, 30, 30]], "labels": [1, 2]}  # the first has no area
    augment = Augment("detection")
    assert torch.allclose(augment.prepare(images), images / 255)
    assert sum(model(*augment(images, targets, epoch=0, step=0)).values()).isfinite()


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
def test_boxes_come_back_in_the_format_that_they_came_in(box_format, normalized):
    def converted(corners, width, height):
        scale = torch.tensor([width, height] * 2) if normalized else 1
        return box_convert(corners, "xyxy", box_format) / scale

    images, targets = numbered(6)
    corners = [{"boxes": each["boxes"]} for each in targets]
    given = [{"boxes": converted(each["boxes"], 96, 64)} for each in targets]
    plain = Augment("detection", size=(40, 50), seed=0)
    augment = Augment("detection", size=(40, 50), seed=0, box_format=box_format, normalized_boxes=normalized)
    _, expected = plain(images, corners, epoch=0, step=0)
    _, results = augment(images, given, epoch=0, step=0)
    for ours, theirs in zip(results, expected, strict=True):
        torch.testing.assert_close(ours["boxes"], converted(theirs["boxes"], 50, 40), atol=1e-4, rtol=0)
    assert np.abs(np.array(augment.preview(images, given), int) - plain.preview(images, corners)).mean() < 0.1


def test_an_image_with_no_objects_gets_a_mosaics_boxes_in_the_batchs_format():
    boxes = tv_tensors.BoundingBoxes([[0, 0, WIDTH, HEIGHT]], format="XYWH", canvas_size=(HEIGHT, WIDTH))
    given = [{"image_id": 3}, {"boxes": boxes}]
    _, [target, _] = only("mosaic", mix=1)(scene(2)[0], given, epoch=0, step=0)
    assert len(target["boxes"]) and target["boxes"].format is tv_tensors.BoundingBoxFormat.XYWH
    assert (target["boxes"][:, :2] + target["boxes"][:, 2:] <= torch.tensor([WIDTH, HEIGHT])).all()


def test_a_nested_key_can_have_a_role_of_its_own():
    register_op("out", form="geometric")(lambda *_: [[1, 0, 20], [0, 1, 0]])
    given = {"id": 5, "objects": {"id": [7, 8], "boxes": [(0, 2, 8, 8), BOX]}}
    _, moved = apply_op("out", scene()[0][0], targets=given, roles={"objects.id": "per_object"})
    assert (moved["id"], moved["objects"]["id"]) == (5, [8])


def test_people_without_boxes_keep_their_fields():
    given = [
        {"keypoints": EYES.expand(n, 3, 3), "labels": torch.arange(n), "num_keypoints": [0] * n}
        for n in (1, 2)
    ]
    _, results = Augment("keypoints")(scene(2)[0], given, epoch=99, step=0)
    assert [each["labels"].tolist() for each in results] == [[0], [0, 1]]
    assert [each["num_keypoints"] for each in results] == [[3], [3, 3]]


def test_a_missing_keypoint_stays_missing_in_albumentations():
    points = A.KeypointParams("xy", remove_invisible=False)
    pipeline = A.Compose([only("rotate").as_albumentations("a")], None, points)
    assert list(pipeline(image=noise(), keypoints=[(-1, -1), (20, 20)])["keypoints"][0]) == [-1, -1]


def test_pixels_are_not_taken_for_normalized_boxes():
    with pytest.raises(NoseError, match="leave out normalized_boxes"):
        Augment("detection", normalized_boxes=True).prepare(scene()[0], [{"boxes": [BOX]}])


@pytest.mark.parametrize("train", [True, False])
def test_items_for_detr_keep_their_structure_and_their_format(train):
    labels = {"boxes": torch.tensor([[0.5, 0.5, 0.2, 0.4]]), "class_labels": torch.tensor([1])}
    items = [{"pixel_values": scene()[0][0], "labels": labels, "id": 3, "pixel_mask": MASK[0]}] * 2
    augment = Augment("detection", schedule="none", size=32, box_format="cxcywh", normalized_boxes=True)
    [batch] = Loader(items, augment, train=train)
    assert batch["id"].tolist() == [3, 3] and batch["pixel_mask"].shape == (2, 32, 32)
    torch.testing.assert_close(batch["labels"], [labels] * 2)


@pytest.mark.parametrize("empty", [[], torch.zeros(0, 4), np.zeros(0), torch.tensor([])])
def test_no_objects_come_back_as_none(empty):
    targets = [{"boxes": empty, "labels": [], "masks": torch.zeros(0, HEIGHT, WIDTH), "keypoints": []}] * 2
    for step in range(3):
        for each in Augment("detection", size=32)(scene(2)[0], targets, epoch=0, step=step)[1]:
            assert (each["boxes"].shape, each["labels"].shape, each["masks"].shape) == (
                (0, 4),
                (0,),
                (0, 32, 32),
            )
            assert each["labels"].dtype == torch.int64


@pytest.mark.parametrize("step", range(6))
def test_cutmix_takes_the_mask_with_its_pixels(step):
    numbers = torch.arange(5)
    images = numbers.byte()[:, None, None, None].expand(-1, 3, 20, 30)
    targets = {"mask": images[:, 0].long(), "label": numbers, "id": list("abcde"), "set": "x"}
    inputs, results = only("cutmix", mix=1, num_classes=5)(images, targets, epoch=0, step=step)
    assert torch.equal((255 * inputs[:, 0]).round().long(), results["mask"]) and (
        results["id"],
        results["set"],
    ) == (list("abcde"), "x")
    torch.testing.assert_close(
        torch.nn.functional.one_hot(results["mask"]).float().mean(dim=(1, 2)), results["label"]
    )


def test_mixing_that_a_target_cannot_follow_is_passed_over_or_refused():
    images, targets = scene(4)
    assert not only("mixup", "cutmix", mix=1)(images, targets, epoch=0, step=0, return_mix=True)[
        2
    ].weight.any()
    with pytest.raises(NoseError, match=r"op 'mixup'.*'mask' cannot follow"):
        Augment("segmentation", extra_ops=["mixup"])(images, {"mask": images[:, 0]}, epoch=0, step=0)


def test_augmix_moves_nothing_when_there_are_targets():
    inputs, _ = only("augmix", per_image=1)(*scene(32), epoch=0, step=0)
    assert all(len(image[0].unique()) <= 2 for image in inputs)


@pytest.mark.parametrize(
    ("mask", "ignore_index", "dtype", "fill"),
    [
        (torch.ones(HEIGHT, WIDTH).byte(), 255, torch.uint8, 255),
        (torch.ones(HEIGHT, WIDTH).byte(), -100, torch.int64, -100),
        (torch.ones(1, HEIGHT, WIDTH).int(), 0, torch.int32, 0),
        (torch.ones(HEIGHT, WIDTH).bool(), 255, torch.bool, 1),
        (torch.ones(2, HEIGHT, WIDTH), 255, torch.float32, 1),
        (torch.ones(HEIGHT, WIDTH).byte(), None, torch.uint8, 1),
        (np.ones((HEIGHT, WIDTH), np.uint16), 255, torch.int64, 255),
        (Image.new("P", (WIDTH, HEIGHT), 1), 255, torch.int64, 255),
    ],
)
def test_a_masks_type_has_room_for_what_fills_it(mask, ignore_index, dtype, fill):
    _, results = only("rotate", ignore_index=ignore_index)(scene(4)[0], {"mask": [mask] * 4}, epoch=0, step=0)
    assert results["mask"].dtype == dtype and set(results["mask"].unique().tolist()) == {1, fill}


EYES = torch.tensor([[20.0, 30, 1], [60, 30, 1], [40, 45, 1]])


@pytest.mark.parametrize(
    "points", [EYES.expand(64, 3, 3), [{"keypoints": EYES[None]}] * 64], ids=["bare", "dicts"]
)
@pytest.mark.parametrize("pairs", [None, [(0, 1)]])
@pytest.mark.parametrize("recipe", ["keypoints", "detection"])
def test_the_left_point_stays_left(recipe, pairs, points):
    images = torch.zeros(64, 3, HEIGHT, WIDTH, dtype=torch.uint8)
    images[..., :42] = 255
    points = {"keypoints": points} if recipe == "detection" and torch.is_tensor(points) else points
    augment = Augment(recipe, mirror_pairs=pairs, flip=recipe == "detection" or None, **RAW)
    inputs, results = augment(images, points, epoch=99, step=0)
    moved = results["keypoints"] if isinstance(results, dict) else results
    moved = moved if torch.is_tensor(moved) else torch.cat([each["keypoints"] for each in moved])
    mirrored = inputs[:, 0, 30, 20] < 0.5
    assert (moved[:, 0, 0] < moved[:, 1, 0]).all() and mirrored.any() == bool(pairs)
    assert torch.equal(moved[:, 2, 0] > 42, mirrored) or recipe == "keypoints"


@pytest.mark.parametrize("missing", [(-1, -1), (np.nan, np.nan), (0, 0, 0), (-1, -1, 0), (-1, -1, -1)])
def test_a_missing_keypoint_stays_missing_and_swaps_sides(missing):
    points = np.array([(20, 30, 1)[: len(missing)], missing], float)
    _, moved = apply_op("flip", noise(HEIGHT, WIDTH), targets={"keypoints": points}, mirror_pairs=[(0, 1)])
    np.testing.assert_array_equal(moved["keypoints"], [missing, (64, 30, 1)[: len(missing)]])


def test_fields_that_restate_the_geometry_do_not_go_stale():
    register_op("out", category="baseline", form="geometric")(lambda *_: [[1, 0, 30], [0, 1, 0]])
    size = torch.tensor([HEIGHT, WIDTH])
    person = {"boxes": [BOX], "keypoints": EYES[None], "num_keypoints": [3], "size": size, "orig_size": size}
    nobody = {"size": size, "orig_size": size}
    _, [one, other] = only("out", size=(30, 42))(scene(2)[0], [person, nobody], epoch=0, step=0)
    assert (one["num_keypoints"].tolist(), other["num_keypoints"].tolist()) == ([2], [])
    assert (one["size"].tolist(), one["orig_size"].tolist()) == ([30, 42], [HEIGHT, WIDTH])
    _, lone = apply_op("out", scene()[0][0], targets={"keypoints": EYES, "num_keypoints": 3})
    assert lone["num_keypoints"] == 2


def test_a_mirror_that_is_asked_for_needs_the_pairs():
    register_op("mirror", form="geometric")(lambda size, *_: [[-1, 0, size.width], [0, 1, 0]])
    for name in ("flip", "vertical_flip", "mirror"):
        with pytest.raises(NoseError, match="mirror_pairs"):
            apply_op(name, noise(HEIGHT, WIDTH), targets={"keypoints": EYES})
    _, swapped = apply_op("mirror", noise(HEIGHT, WIDTH), targets={"keypoints": EYES}, mirror_pairs=[(0, 1)])
    assert swapped["keypoints"][:, 0].tolist() == [24, 64, 44]
    with pytest.warns(UserWarning, match="mirrors nothing"):
        assert "flip" not in [op.name for op in Augment("keypoints", flip=True).ops]


def test_polygons_of_any_lengths_are_dropped_or_flagged():
    register_op("out", form="geometric")(lambda *_: [[1, 0, 30], [0, 1, 0]])
    polygons = [rectangle(2, 2, 20, 20), rectangle(25, 2, 45, 20), [(50, 5), (70, 5), (60, 30)]]
    _, kept = apply_op("out", noise(), targets={"polygons": polygons, "texts": ["a", "b", "c"]})
    assert kept["texts"] == ["b", "c"] and kept["polygons"][1].tolist() == [[20, 5], [40, 5], [30, 30]]
    _, flagged = apply_op("out", noise(), targets={"polygons": polygons, "ignore": [False] * 3})
    assert flagged["ignore"].tolist() == [True, True, False]


def test_testing_resizes_every_target_and_drops_no_small_one():
    images, targets = scene(2)
    targets[1]["boxes"] = torch.tensor([[10, 10, 11, 11]])
    augment = Augment("detection", size=(30, 21))
    inputs, results = augment.prepare(images, targets)
    assert_agree(inputs[0], results[0])
    assert results[1]["boxes"].tolist() == [[2.5, 5, 2.75, 5.5]]
    assert torch.equal(augment.prepare(images[0], targets[0])[1]["mask"], results[0]["mask"])


MASK = torch.zeros(2, HEIGHT, WIDTH, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"depth": MASK.float()}, "'depth', a Tensor .* would not follow"),
        ({"heat": torch.zeros(2, 5, HEIGHT // 4, WIDTH // 4)}, "'heat'.* would not follow"),
        ([{"bboxes": [BOX]}] * 2, "'bboxes'.* would not follow"),
        ([{"objects": {"bbox": [BOX], "category": [1]}}] * 2, "'bbox'.* would not follow"),
        ({"landmarks": torch.zeros(2, 10)}, "'landmarks'.* would not follow"),
        ({"mask": MASK, "aux": {"depth": MASK}}, "'depth'.* would not follow"),
        ([{"boxes": [BOX], "bbox_xyxy": [BOX]}] * 2, "'bbox_xyxy'.* would not follow"),
        ([{"annotation": {"object": [{"bndbox": {"xmin": "1"}}]}}] * 2, "'object'.* would not follow"),
        ([{"bndbox": {"xmin": 1, "ymin": 2}}] * 2, "'bndbox'.* would not follow"),
        ([{"boxes": [BOX] * 3, "gps": [52.5, 13.4, 34]}] * 2, 'targets={"gps": "keep"}'),
        ([{"boxes": [BOX], "label": [1]}] * 2, "'label'.* no known role"),
        ([{"boxes": [BOX], "notes": []}] * 2, "'notes'.* no known role"),
        ([{"xy": [BOX], "kind": [1]}] * 2, "'xy'.* no known role"),
        ({"mask": MASK, "image_after": MASK}, "'image_after'.* no known role"),
        ([{"objects": {"area": [4], "bbox": [BOX]}}] * 2, "'bbox'.* no known role"),
        ([{"boxes": [BOX], "masks": MASK[:1, None]}] * 2, "'masks' of image 0 must be M×H×W"),
        ([{"keypoints": EYES.expand(2, 3, 3), "num_keypoints": 6}] * 2, "a number for each object"),
        ([{"both": (1, MASK[0])}] * 2, "'both'.* would not follow"),
        ([{"keypoints": EYES[:, :2], "visibility": [1, 0, 1]}] * 2, "'visibility' .*third column"),
        ([{"b": tv_tensors.BoundingBoxes([BOX], format="XYXY", canvas_size=(9, 9))}] * 2, "canvas_size"),
        ({"mask": [noise(HEIGHT, WIDTH)] * 2}, "class numbers"),
        ({"mask": MASK[:, 1:]}, "'mask' of image 0 is .*, but the image is 60×84"),
        ({"mask": MASK[:1]}, "'mask' must have a value for each of the 2"),
        ({"mask": [Image.new("RGB", (WIDTH, HEIGHT))] * 2}, "class numbers"),
        ([{"mask": MASK[0]}, {}], "'mask' must have a value"),
        ([{"boxes": [BOX]}], "for each of the 2 images, not 1"),
        ([{"boxes": [BOX], "labels": [1, 2]}] * 2, "image 0 has 1 objects, but 2 of 'labels'"),
        ([{"boxes": [BOX]}, {"boxes": [(30, 22, 24, 18)]}], "'boxes' of image 1 .*xywh"),
        ([{"boxes": [(0.1, 0.1, 0.5, 0.5)]}] * 2, "'boxes' must be in pixels"),
        ([{"boxes": [(0.1, 0.1, 0.5, 0.5), (0.5, 0.5, 1.02, 0.9)]}] * 2, "normalized_boxes=True"),
        ([{"boxes": [(0, 0, 1, 1)]}] * 2, "normalized_boxes=True"),
        ([{"boxes": [BOX]}, {"boxes": [BOX, (90, 10, 120, 40)]}], "'boxes' of image 1 .* wholly outside"),
        ([{"boxes": [(1, 1, np.nan, 9)]}] * 2, "not left, top"),
        ({"boxes": torch.tensor([BOX] * 2)}, "M×4"),
        ([{"keypoints": [[1, 2, 3, 4]]}] * 2, "points×3"),
        ([{"keypoints": EYES[:1]}] * 2, "mirror_pairs names point 1"),
    ],
)
def test_a_target_that_cannot_follow_is_refused_by_name(targets, message):
    with pytest.raises(NoseError, match=message):
        Augment("detection", mirror_pairs=[(0, 1)])(scene(2)[0], targets, epoch=0, step=0)


def test_declared_fields_follow_their_objects_however_they_are_nested():
    register_op("out", category="baseline", form="geometric")(lambda *_: [[1, 0, 20], [0, 1, 0]])
    roles = dict.fromkeys(["class_idx", "occluded", "notes"], "per_object") | {"gps": "keep"}
    augment = only("out", targets=roles)
    boxes, pair = torch.tensor([(0.0, 2, 8, 8), BOX]), torch.tensor([7, 8])
    full = {"boxes": boxes, "class_idx": pair, "more": {"occluded": pair}, "keypoints": EYES.expand(2, 3, 3)}
    empty = {"boxes": torch.zeros(0, 4), "more": {}, "keypoints": torch.zeros(0, 3)}
    _, [one, other] = augment(
        scene(2)[0], [full | {"scale_factor": pair, "gps": pair}, empty], epoch=0, step=0
    )
    assert [one["class_idx"].tolist(), one["more"]["occluded"].tolist(), len(one["keypoints"])] == [
        [8],
        [8],
        1,
    ]
    assert one["scale_factor"] is one["gps"] is pair and other["keypoints"].shape == (0, 3, 3)

    given = {"labels": torch.eye(2), "boxes": boxes, "notes": [{"n": 7}, {"n": 8}], "image": scene()[0][0]}
    result = augment.as_transform("a")(given)
    assert (result["labels"].tolist(), result["notes"], result["image"][0, 0, -1]) == (
        [[0, 1]],
        [{"n": 8}],
        0,
    )

    uneven = [
        {"boxes": [BOX] * count, "category": [1] * length}
        for count, length in ((1, 1), (2, 2), (3, 3), (2, 1))
    ]
    with pytest.raises(NoseError, match="image 3 has 2 objects, but 1 of 'category'"):
        only("out")(scene(4)[0], uneven, epoch=0, step=0)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.bfloat16])
def test_masks_alone_say_which_objects_are_left(dtype):
    masks = torch.stack([MASK[0] + 1, MASK[0], MASK[0] + 1]).to(dtype)
    targets = [{"masks": masks, "labels": torch.arange(3) + first} for first in (10, 20)]
    assert [each["labels"].tolist() for each in Augment("detection").prepare(scene(2)[0], targets)[1]] == [
        [10, 12],
        [20, 22],
    ]


def test_masks_of_several_types_all_keep_their_values():
    _, masks = Augment("segmentation").prepare(scene(2)[0], [MASK[0] + 1, MASK[0].long() + 300])
    assert masks.unique().tolist() == [1, 300]


def test_albumentations_must_keep_every_point_for_pairs_to_swap():
    pipeline = A.Compose(
        [only("flip", mirror_pairs=[(0, 1)]).as_albumentations("a")], None, A.KeypointParams("xy")
    )
    with pytest.raises(NoseError, match="remove_invisible=False"):
        pipeline(image=noise(), keypoints=[(1, 2), (3, 4)])


def test_a_key_that_only_looks_like_one_can_be_let_through():
    _, results = Augment("segmentation", pass_through=["style"])(
        scene(2)[0], {"style": MASK}, epoch=0, step=0
    )
    assert results["style"] is MASK


def test_any_key_or_position_takes_the_role_that_it_is_given():
    register_op("out", category="baseline", form="geometric")(lambda *_: [[1, 0, 20], [0, 1, 0]])
    image, boxes = scene()[0][0], [(0, 2, 8, 8), BOX]
    given = {"objects": {"bbox": boxes, "category": [1, 2]}}
    _, moved = apply_op("out", image, targets=given, roles={"bbox": "boxes"})
    assert moved["objects"]["bbox"].tolist() == [[8, 22, 34, 40]] and moved["objects"]["category"] == [2]

    boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(HEIGHT, WIDTH))
    with pytest.raises(NoseError, match=r'targets=\{2: "keep"}'):
        only("out").as_transform("a")(image, boxes, torch.tensor([1, 2]))
    stage = only("out", targets={2: "per_object"}).as_transform("a")
    assert stage(image, boxes, torch.tensor([1, 2]))[2].tolist() == [2]
    with pytest.raises(NoseError, match="per_object"):
        only("out", targets={"gps": "kept"})


def test_beside_labels_alone_a_vector_passes_unless_it_is_named_as_coordinates():
    augment, tokens = Augment("classification", epochs=9, num_classes=2), torch.ones(2, 4)
    _, results = augment(scene(2)[0], {"label": [0, 1], "input_ids": tokens}, epoch=0, step=0)
    assert results["input_ids"] is tokens
    for key, value in (("bbox", tokens), ("saliency", MASK)):
        with pytest.raises(NoseError, match=f"'{key}'.* no known role"):
            augment(scene(2)[0], {"label": [0, 1], key: value}, epoch=0, step=1)


def test_torchvisions_types_follow_a_stage_in_any_structure():
    images, [target] = scene()
    stage, canvas = (
        only("scale_jitter", "rotate", size=(50, 70), targets=NAMES).as_transform("a"),
        (HEIGHT, WIDTH),
    )
    for seed in range(8):
        given = {
            "seg": tv_tensors.Mask(target["mask"]),
            "objects": [tv_tensors.Mask(target["masks"]), {"names": ["cat"]}],
            "depth": tv_tensors.Mask(target["mask"][None]),
            "found": tv_tensors.BoundingBoxes([[28, 22, 26, 18]], format="XYWH", canvas_size=canvas),
        }
        torch.manual_seed(seed)
        image, moved, path = stage(tv_tensors.Image(images[0]), given, "a.jpg")
        torch.manual_seed(seed)
        plain_image, plain = stage(images[0], target)
        assert_agree(plain_image / 255, plain)
        assert type(image) is tv_tensors.Image and torch.equal(image, plain_image) and path == "a.jpg"
        assert torch.equal(moved["depth"][0], plain["mask"])
        assert type(moved["seg"]) is tv_tensors.Mask and torch.equal(moved["seg"], plain["mask"])
        assert torch.equal(moved["objects"][0], plain["masks"]) and moved["objects"][1] == {"names": ["cat"]}
        corners = vision.convert_bounding_box_format(moved["found"], new_format="XYXY")
        assert torch.allclose(corners, plain["boxes"], atol=1e-4) and moved["found"].canvas_size == (50, 70)


def test_a_lone_mask_is_moved_and_never_recoloured():
    stage, mask = Augment("cifar10").as_transform("super"), tv_tensors.Mask(scene()[1][0]["mask"])
    results = torch.stack([stage(mask) for _ in range(30)])
    assert results.unique().tolist() == [3, 7] and len(results.unique(dim=0)) > 20


def test_albumentations_gets_its_masks_back_and_loses_what_was_erased():
    stage = only("flip", "mean_cutout", min_visibility=0.5).as_albumentations("a")
    pipeline = A.Compose([stage], A.BboxParams("coco", ["names"]), A.KeypointParams("xy", ["points"]), seed=0)
    images, [target] = scene(1, (26, 24, 38, 36))
    given = {
        "image": images[0].permute(1, 2, 0).numpy(),
        "mask": target["mask"].numpy(),
        "masks": target["masks"].byte().numpy(),
    }
    kept = set()
    for _ in range(60):
        result = pipeline(**given, bboxes=[(26, 24, 12, 12)], names=["a"], keypoints=[(30, 30)], points=["p"])
        white = result["image"][..., 0] == 255
        assert (result["mask"][white] == 7).all() and np.array_equal(result["masks"][0], result["mask"] == 7)
        assert len(result["bboxes"]) == len(result["names"]) == (white.sum() >= 72)
        assert len(result["keypoints"]) == len(result["points"]) == white[30, [30, 53]].any()
        kept.add((len(result["bboxes"]), len(result["keypoints"])))
    assert kept >= {(0, 0), (1, 1)}


@pytest.mark.parametrize("recipe", ["segmentation", "detection", "keypoints"])
def test_a_recipe_mixes_early_and_ends_as_testing_does(recipe):
    augment = Augment(recipe, size=40, flip=False, **RAW)
    images, targets = scene(4)
    targets = [
        {
            key: each[key]
            for key in {"segmentation": ["mask"], "detection": ["boxes"]}.get(recipe, ["keypoints"])
        }
        for each in targets
    ]
    assert any(augment.draw(4, epoch=0, step=step).mix for step in range(40))
    torch.testing.assert_close(augment(images, targets, epoch=99, step=0), augment.prepare(images, targets))


def test_a_preview_draws_every_stage_with_its_targets():
    images, targets = scene(8)
    augment = Augment("detection", size=64)
    picture, plain = augment.preview(images, targets), augment.preview(images)
    assert picture._repr_png_() and picture.height > 256 * (1 + len(augment.stages))
    green = augment.preview(images, [{"boxes": own["boxes"]} for own in targets])  # as they have no class
    assert [(np.diff(np.array(each, int)[:200, :, :2]) > 150).any() for each in (green, plain)] == [
        True,
        False,
    ]
