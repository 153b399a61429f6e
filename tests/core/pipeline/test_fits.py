"""The fits "pad" and "patch", and mapping predictions back under every fit."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from nose_core import Augment, Loader, NoseError
from nose_core.pipeline.examples import ExampleReader
from nose_core.targets import TargetRules
from nose_tasks.classification.classifier import Classifier

from helpers import image_bytes, noise, scenery, write_files

RECIPES = ["classification", "segmentation", "detection", "keypoints", "face", "imagenet"]
FITS = ["whole", "crop", "pad", "patch"]
PLAIN = {"mean": 0, "std": 1}
sides = st.integers(24, 120)


def pixels(inputs):
    return (255 * inputs).round().byte().movedim(-3, -1).numpy()


def ruler(height, width):
    """An image whose red is its column, whose green is its row, and whose blue is 255."""
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([columns, rows, np.full_like(rows, 255)]).astype(np.uint8)


def bounds(shown):
    rows, columns = np.nonzero(shown)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("shape", [(60, 120), (192, 96), (24, 32), (48, 64)])
def test_a_letterbox_is_pillows(recipe, shape):
    image = scenery(*shape)
    expected = np.array(ImageOps.pad(Image.fromarray(image), (64, 48), Image.Resampling.BILINEAR))
    augment = Augment(recipe, size=(48, 64), fit="pad", ignore_index=255, **PLAIN)
    assert np.abs(pixels(augment.prepare(image)).astype(int) - expected).max() <= 6


@pytest.mark.parametrize("recipe", RECIPES[:5])
def test_the_last_stage_letterboxes_as_testing_does(recipe):
    images = [scenery(61, 97), scenery(90, 33)]
    augment = Augment(recipe, epochs=30, size=(48, 64), fit="pad", flip=False, ignore_index=255)
    torch.testing.assert_close(augment(images, epoch=29, step=0)[0], augment.prepare(images))


@pytest.mark.parametrize("size", [48, 96])
@pytest.mark.parametrize("recipe", RECIPES[:4])
def test_zooming_into_a_letterbox_keeps_the_aspect_ratio(recipe, size):
    crop = "crop" if recipe == "classification" else "scale_jitter"
    augment = Augment(recipe, size=size, fit="pad", schedule=[{"name": "a", "ops": {crop: 1}}], **PLAIN)
    results = pixels(augment([ruler(100, 250), ruler(240, 130)] * 8, epoch=0, step=0)[0]).astype(float)
    for result in results:
        left, top, right, bottom = bounds(result[..., 2])
        across = (result[top, right - 1, 0] - result[top, left, 0]) / (right - left - 1)
        down = (result[bottom - 1, left, 1] - result[top, left, 1]) / (bottom - top - 1)
        assert across == pytest.approx(down, rel=0.07)
    assert (results[..., 2] == 0).any() and len({result.tobytes() for result in results}) > 8


@pytest.mark.parametrize(
    "arguments",
    [
        *({"recipe": recipe} for recipe in RECIPES[:5]),
        {"recipe": "classification", "schedule": "none"},
        {"recipe": "detection", "exclude_ops": ["scale_jitter"]},
        {"recipe": "detection", "schedule": [{"name": "a", "ops": {}}]},
        {"recipe": "face", "schedule": [{"name": "a", "ops": {}}]},
        {"recipe": "detection", "schedule": [{"name": "a", "ops": {"scale_jitter": 1e-9}}]},
    ],
    ids=str,
)
def test_the_last_stage_takes_exact_patches_from_anywhere(arguments):
    image = ruler(40, 50)
    augment = Augment(**arguments, epochs=30, size=(32, 40), fit="patch", flip=False, **PLAIN)
    corners = set()
    for result in pixels(augment([image] * 200, epoch=29, step=0)[0]):
        left, top = result[0, 0, :2].tolist()
        assert np.array_equal(result, image[top : top + 32, left : left + 40])
        corners.add((left, top))
    assert {left for left, _ in corners} == set(range(11)) and {top for _, top in corners} == set(range(9))


@pytest.mark.parametrize("recipe", RECIPES[:4])
def test_patches_are_jittered_about_the_images_own_scale(recipe):
    augment = Augment(recipe, size=64, fit="patch", schedule="baseline", flip=False, **PLAIN)
    rows = pixels(augment([ruler(250, 250), ruler(200, 230)] * 100, epoch=0, step=0)[0])[:, 32].astype(float)
    zooms = 40 / (rows[:, 52, 0] - rows[:, 12, 0])
    assert 0.65 < zooms.min() < 0.85 and 1.2 < zooms.max() < 1.5
    assert np.median(zooms) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("fit", ["pad", "patch"])
def test_targets_follow_through_mosaics_of_mixed_sizes(fit):
    images, targets = [], []
    for number, (height, width) in enumerate([(40, 50), (90, 70), (64, 100), (30, 80)]):
        mask = np.zeros((height, width), np.uint8)
        mask[8:26, 15:45] = number + 1
        images.append(np.dstack([mask * 60] * 3))
        points = [[(30, 17, 1)]]
        targets.append(
            {"mask": mask, "boxes": [(15, 8, 45, 26)], "labels": [number + 1], "keypoints": points}
        )
    stage = {"name": "a", "ops": {"scale_jitter": 0.7, "mosaic": 0.5}}
    augment = Augment("detection", size=64, fit=fit, schedule=[stage], ignore_index=255)
    checked = 0
    for step in range(12):
        inputs, moved = augment(images, targets, epoch=0, step=step)
        for result, own in zip(pixels(inputs)[..., 0], moved, strict=True):
            mask = own["mask"].numpy()
            assert not result[mask == 255].any()
            assert np.mean((result / 60).round() == mask % 255) > 0.93
            for box, label, [(x, y, visible)] in zip(
                own["boxes"], own["labels"], own["keypoints"], strict=True
            ):
                assert box.tolist() == pytest.approx(bounds(mask == int(label)), abs=1.5)
                assert not visible or mask[int(y), int(x)] == label
                checked += 1
    assert checked > 20


def test_patch_prepares_at_the_images_own_scale_and_pads_to_the_largest():
    augment = Augment("segmentation", size=32, fit="patch", ignore_index=255, **PLAIN)
    assert np.array_equal(pixels(augment.prepare(noise(70, 90))), noise(70, 90))
    inputs, masks = augment.prepare(
        [noise(20, 50), noise(25, 10)], [np.ones((20, 50), int), np.ones((25, 10), int)]
    )
    assert np.array_equal(pixels(inputs[1]), np.pad(noise(25, 10), [(0, 7), (0, 40), (0, 0)]))
    assert np.array_equal(masks[0], np.pad(np.ones((20, 50)), [(0, 12), (0, 0)], constant_values=255))


@pytest.mark.parametrize("fit", ["pad", "patch"])
@pytest.mark.parametrize("ignore_index", [None, 255])
def test_an_image_is_padded_alike_with_its_mask_and_without(fit, ignore_index):
    augment = Augment("segmentation", size=64, fit=fit, ignore_index=ignore_index)
    for images in ([noise(30, 60)] * 2, [noise(30, 60), noise(50, 20)]):
        masks = [image[..., 0] % 2 for image in images]
        assert torch.equal(augment.prepare(images), augment.prepare(images, masks)[0])


def test_a_loader_does_not_shrink_the_photographs_that_it_takes_patches_of():
    dataset = [(Image.fromarray(ruler(250, 250)), 0)] * 4
    augment = Augment("classification", num_classes=2, size=16, fit="patch", schedule="none", **PLAIN)
    [(inputs, _)] = Loader(dataset, augment, 4)
    assert (np.diff(pixels(inputs)[..., 0]) == 1).all()


def test_auto_looks_at_patches_of_images_with_labels():
    reader = ExampleReader([(ruler(200, 200), 0)], TargetRules(), "label", None, patch_size=(64, 64))
    assert np.array_equal(reader.examples(1, (64, 64)).images[0], ruler(200, 200)[68:132, 68:132])


def test_a_run_letterboxes_to_train_and_predict_but_refuses_patches(nose, tmp_path):
    images = {f"{n % 2}/{n}.png": image_bytes(noise(12 + n, 40 - n, n), "PNG") for n in range(24)}
    write_files(tmp_path / "data", images)
    run = ("run", "--task", "classification", "--data", "data", "--device", "cpu", "--epochs", 1)
    assert "only for Augment" in nose(*run, "--set", "augment.fit=patch").err
    outcome = nose(*run, "--set", "augment.fit=pad", "--image-size", 16, "--out", "run")
    assert outcome.code == 0, outcome.err
    classifier = Classifier.open(tmp_path / "run", "cpu")
    [white] = classifier.preprocess([np.full((20, 40, 3), 255, np.uint8)])
    assert bounds(white[0].numpy()) == [0, 4, 16, 12] and classifier.exportable().metadata["fit"] == "pad"
    with pytest.raises(NoseError, match="pass size=N"):
        Augment("detection", fit="pad")


@settings(max_examples=40)
@given(st.sampled_from(FITS), st.lists(st.tuples(sides, sides), min_size=1, max_size=3), sides, sides)
def test_a_restored_point_is_where_the_prepared_pixel_came_from(fit, shapes, height, width):
    augment = Augment("detection", size=(height, width), fit=fit)
    images = [ruler(*shape) for shape in shapes]
    prepared = pixels(augment.prepare(images))
    shown = [np.argwhere(image[..., 2] == 255) for image in prepared]
    restored = augment.restore([{"keypoints": places[:, ::-1] + 0.5} for places in shown], images)
    for image, places, own in zip(prepared, shown, restored, strict=True):
        assert np.abs(own["keypoints"] - (image[tuple(places.T)][:, :2] + 0.5)).max() <= 1.1


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("box_format", [{}, {"box_format": "cxcywh", "normalized_boxes": True}], ids=str)
def test_restoring_undoes_preparing(fit, box_format):
    augment = Augment("detection", size=(96, 128), fit=fit, ignore_index=255, **box_format)
    images = [noise(40, 50), noise(45, 70)]
    boxes = torch.tensor([(0.5, 0.5, 0.2, 0.4)] if box_format else [(15.0, 12, 30, 28)])
    targets = []
    for image in images:
        mask = torch.zeros(image.shape[:2], dtype=torch.int64)
        mask[12:28, 15:30] = 3
        objects = {
            "boxes": boxes,
            "masks": mask[None] > 0,
            "labels": torch.tensor([3]),
            "area": torch.tensor([240.0]),
        }
        points = {
            "keypoints": torch.tensor([[(20.0, 15, 2), (0, 0, 0)]]),
            "polygons": 15 + torch.rand(1, 3, 2),
        }
        targets.append({"mask": mask, **objects, **points})
    _, prepared = augment.prepare(images, targets)
    restored = augment.restore(prepared, torch.tensor([(40, 50), (45, 70)]))
    if fit == "crop":  # which cut off the ends of the second image
        assert (restored[1]["mask"][:, :5] == 255).all()
        for own in restored:
            own["mask"] %= 255
    torch.testing.assert_close(restored, targets, rtol=1e-4, atol=1e-3)


def test_logits_at_a_stride_are_interpolated_as_pytorch_does_and_without_the_padding():
    logits = torch.rand(2, 5, 16, 16)
    augment = Augment("segmentation", size=64, fit="pad")
    wide, tall = augment.restore({"logits": logits}, [(50, 100), (200, 50)])["logits"]
    torch.testing.assert_close(wide, F.interpolate(logits[:1, :, 4:12], (50, 100), mode="bilinear")[0])
    torch.testing.assert_close(tall, F.interpolate(logits[1:, ..., 6:10], (200, 50), mode="bilinear")[0])
    assert augment.restore(logits.bfloat16(), torch.zeros(2, 3, 30, 40)).shape == (2, 5, 30, 40)
    assert augment.restore(logits[0].argmax(0).numpy(), Image.new("RGB", (40, 30))).shape == (30, 40)


def test_a_detectors_output_keeps_its_scores_and_may_be_empty():
    def found(count):
        scores = {"scores": torch.rand(count), "keypoints_scores": torch.rand(count, 4)}
        boxes = torch.tensor([[-5.0, 0, 32, 32]]).repeat(count, 1)
        return {
            "boxes": boxes,
            "masks": torch.rand(count, 1, 64, 64),
            "keypoints": torch.rand(count, 4, 3),
            **scores,
        }

    given = [found(2), found(0)]
    some, none = Augment("detection", size=64, fit="pad").restore(given, [(50, 100), (30, 20)])
    assert some["boxes"].tolist() == [[0, 0, 50, 25]] * 2 and some["masks"].shape == (2, 1, 50, 100)
    assert some["scores"] is given[0]["scores"] and some["keypoints_scores"] is given[0]["keypoints_scores"]
    assert none["boxes"].shape == (0, 4) and none["masks"].shape == (0, 1, 30, 20)
    assert given[0]["boxes"][0, 0] == -5


def test_what_cannot_be_mapped_back_is_refused():
    augment = Augment("detection", size=64)
    outputs = {"logits": torch.rand(1, 9, 5), "pred_boxes": torch.tensor([[[0.0, 0, 32, 32]]])}
    with pytest.raises(NoseError, match=r"'pred_boxes'.*roles="):
        augment.restore(outputs, [(20, 40)])
    assert augment.restore(outputs, [(20, 40)], roles={"pred_boxes": "boxes"})["pred_boxes"].tolist() == [
        [[0, 0, 20, 10]]
    ]
    with pytest.raises(NoseError, match="64×64"):
        augment.restore({"mask": np.zeros((64, 64, 3))}, (20, 40))
    with pytest.raises(NoseError, match="for each of the 2 images"):
        augment.restore({"boxes": torch.rand(3, 1, 4)}, [(20, 40)] * 2)
    with pytest.raises(NoseError, match="whole pixels"):
        augment.restore({}, [(0.5, 0.5)])
    with pytest.raises(NoseError, match="prepared together"):
        Augment("segmentation", size=16, fit="patch").restore(torch.zeros(64, 64), (32, 32))
