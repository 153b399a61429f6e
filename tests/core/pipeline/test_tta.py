"""Test-time augmentation averages over exactly the views that training ends with."""

import numpy as np
import pytest
import torch
from cues import generate
from PIL import Image

from nose_core import Augment, Loader, NoseError

from helpers import noise

T = Image.Transpose
TURNS = [T.ROTATE_90, T.ROTATE_180, T.ROTATE_270]
MIRRORS = [T.FLIP_LEFT_RIGHT, T.FLIP_TOP_BOTTOM, T.TRANSPOSE, T.TRANSVERSE]


def ending_with(*ops, recipe="classification", **options):
    first = {"name": "first", "ops": {"flip": 0.5, "quarter_turn": 1}}
    last = {"name": "last", "ops": dict.fromkeys(ops, 0.5)}
    return Augment(recipe, schedule=[first, last], epochs=2, **options)


def as_batch(image):
    return torch.tensor(np.array(image)).permute(2, 0, 1)[None].float()


@pytest.mark.parametrize(
    ("ops", "width", "transposes"),
    [
        (["blur"], 4, []),
        (["flip"], 4, [T.FLIP_LEFT_RIGHT]),
        (["vertical_flip"], 4, [T.FLIP_TOP_BOTTOM]),
        (["flip", "vertical_flip"], 4, [T.FLIP_LEFT_RIGHT, T.FLIP_TOP_BOTTOM, T.ROTATE_180]),
        (["quarter_turn"], 4, TURNS),
        (["flip", "quarter_turn"], 4, TURNS + MIRRORS),
        (["flip", "quarter_turn"], 6, [T.FLIP_LEFT_RIGHT, T.FLIP_TOP_BOTTOM, T.ROTATE_180]),
    ],
)
def test_the_result_is_the_mean_over_pillows_views(ops, width, transposes):
    image = Image.fromarray(noise(4, width))
    views = [image, *(image.transpose(transpose) for transpose in transposes)]
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 4 * width, 5))
    expected = torch.stack([model(as_batch(view)) for view in views]).mean(0)
    torch.testing.assert_close(ending_with(*ops).tta(model, as_batch(image)), expected, atol=1e-3, rtol=0)


def test_a_model_may_view_its_turned_input():
    inputs = torch.ones(2, 3, 4, 4)
    assert ending_with("quarter_turn").tta(lambda batch: batch.view(2, -1), inputs).shape == (2, 48)


def test_maps_are_turned_back():
    augment = ending_with("flip", "quarter_turn", recipe="segmentation")
    inputs = torch.rand(2, 3, 5, 5)
    torch.testing.assert_close(augment.tta(lambda batch: batch, inputs), inputs)


@pytest.mark.parametrize(("cue", "is_mirrored"), [("mirror", False), ("hue", True)])
def test_it_mirrors_only_what_auto_did(cue, is_mirrored):
    augment = Augment("classification", epochs=30, data=list(zip(*generate(cue, 160), strict=True)))
    corner = augment.tta(lambda batch: batch[:, :, 0, 0], torch.tensor([[[[0.0, 2.0]]]]))
    assert corner.item() == (1 if is_mirrored else 0)


def test_an_augment_whose_loader_saw_the_data_points_to_that_copy():
    augment = Augment("classification", epochs=30, num_classes=2)
    Loader(list(zip(*generate("hue", 60), strict=True)), augment, batch_size=8).set_epoch(0)
    with pytest.raises(NoseError, match=r"loader\.augment\.tta"):
        augment.tta(lambda batch: batch.flatten(1), torch.zeros(1, 3, 4, 4))


@pytest.mark.parametrize(
    ("recipe", "model", "shape", "cause"),
    [
        ("classification", lambda batch: batch, (1, 3, 4, 4), "N×classes floats"),
        ("classification", lambda batch: batch.flatten(1).argmax(1), (1, 3, 4, 4), "torch.int64"),
        ("classification", lambda batch: {"logits": batch}, (1, 3, 4, 4), "not dict"),
        ("classification", lambda batch: batch.flatten(1), (3, 4, 4), "N×C×H×W batch"),
        ("segmentation", lambda batch: batch.flatten(1), (1, 3, 4, 4), "N×classes×H×W"),
        ("detection", lambda batch: batch, (1, 3, 4, 4), "classification or segmentation"),
        ("keypoints", lambda batch: batch, (1, 3, 4, 4), "classification or segmentation"),
    ],
)
def test_what_cannot_be_averaged_is_refused(recipe, model, shape, cause):
    with pytest.raises(NoseError, match=cause):
        Augment(recipe).tta(model, torch.zeros(shape))
