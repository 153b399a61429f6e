import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from nose_core import NoseError
from nose_core.base.polygons import rectangle
from nose_core.base.sample import Size
from nose_tasks.textdet.east.backbones import build_backbone
from nose_tasks.textdet.east.decode import decode, locality_aware_nms
from nose_tasks.textdet.east.escore import e_score
from nose_tasks.textdet.east.losses import east_losses
from nose_tasks.textdet.east.model import East
from nose_tasks.textdet.east.pvanet import pvanet
from nose_tasks.textdet.east.rbox import fit_rectangles, shrink
from nose_tasks.textdet.east.targets import encode, encode_batch
from nose_tasks.textdet.icdar import read_labels, score_icdar
from nose_tasks.textdet.icdar.results import as_submitted
from nose_tasks.textdet.recipe import DataSettings, DetectSettings

from helpers import box

quads = st.lists(st.integers(-20, 150), min_size=8, max_size=8).map(
    lambda xy: np.reshape(xy, (4, 2)).astype(float)
)


def targets(words, ignore=None):
    words = np.array(words, float).reshape(-1, 4, 2)
    return encode(words, np.array(ignore or [False] * len(words), bool), Size(128, 128), smallest_text=6)


def round_trip(maps, score=None):
    return decode(maps.score.astype(float) if score is None else score, maps.geometry, DetectSettings())


def same_shape(a, b):
    return shapely.hausdorff_distance(shapely.Polygon(a), shapely.Polygon(b)) < 1e-3


def test_targets_worked_out_on_paper():
    # 40 × 20, so the core is 6 in from every side: x from 16 to 44, y from 17 to 25.
    assert shrink(rectangle(10, 11, 50, 31)).tolist() == rectangle(16, 17, 44, 25).tolist()
    maps = targets(
        [rectangle(10, 11, 50, 31), rectangle(61, 61, 99, 79), rectangle(10, 99, 50, 102)], [0, 1, 0]
    )
    assert np.argwhere(maps.score).tolist() == [[row, column] for row in (5, 6) for column in range(4, 11)]
    assert maps.geometry[:, 5, 6].tolist() == [9, 26, 11, 14, 0]
    assert (~maps.mask).sum() == 4 * 9 + 10 and not maps.mask[16:20, 16:25].any()
    tilted = targets([box(64, 64, 60, 20, 20)])
    assert tilted.geometry[:, 16, 16] == pytest.approx([10, 30, 10, 30, math.radians(20)])


def test_each_image_of_a_batch_gets_only_its_own_words():
    word, vague = rectangle(10, 11, 50, 31), rectangle(61, 61, 99, 79)
    quads = [np.array(words).reshape(-1, 4, 2) for words in ([vague], [], [vague, word])]
    ignore = [np.array(flags, bool) for flags in ([1], [], [1, 0])]
    maps = encode_batch(quads, ignore, Size(128, 128), smallest_text=6)
    assert maps.score.sum(axis=(1, 2)).tolist() == [0, 0, 2 * 7]
    assert (~maps.mask).sum(axis=(1, 2)).tolist() == [4 * 9, 0, 4 * 9]
    assert maps.geometry[:, :4, 5, 6].tolist() == [[0] * 4, [0] * 4, [9, 26, 11, 14]]


@given(quads)
def test_the_fitted_rectangle_is_as_small_as_shapelys(quad):
    smallest = shapely.oriented_envelope(shapely.MultiPoint(quad)).area
    assert fit_rectangles(quad[None]).sizes.prod() == pytest.approx(smallest, abs=1e-6)


@given(quads)
def test_all_eight_corner_orders_give_the_same_targets(quad):
    for order in [np.roll(corners, turn, axis=0) for corners in (quad, quad[::-1]) for turn in range(4)]:
        assert all(map(np.array_equal, targets([order]), targets([quad])))


@given(st.floats(45, 80), st.floats(45, 80), st.floats(10, 80), st.floats(10, 30), st.floats(-90, 90))
def test_any_rectangle_survives_the_round_trip(x, y, width, height, degrees):
    word = box(x, y, width, height, degrees)
    [found], [confidence] = round_trip(targets([word]))
    assert same_shape(found, word) and confidence > 0.5


def test_tilted_and_touching_boxes_keep_their_own_score_and_geometry():
    words = [
        box(35, 25, 50, 16, 20),
        box(95, 25, 50, 16, -20),
        rectangle(9, 61, 59, 79),
        rectangle(59, 61, 119, 79),
    ]
    scores, score = [0.99, 0.85, 0.9, 0.95], np.zeros((32, 32))
    for word, value in zip(words, scores, strict=True):
        score[targets([word]).score] = value
    found, confidences = round_trip(targets(words), score)
    assert len(found) == 4
    for word, value in zip(words, scores, strict=True):
        assert confidences[[same_shape(quad, word) for quad in found]] == pytest.approx([value])


def test_overlapping_boxes_keep_their_own_geometry_and_dissent_lowers_confidence():
    large, small = rectangle(9, 85, 119, 125), rectangle(41, 97, 65, 111)
    found, confidences = round_trip(targets([small, large]))
    assert len(found) == 2 and same_shape(found[0], large) and same_shape(found[1], small)
    # 4 of the 84 cells in the large core stand for the small box.
    assert confidences == pytest.approx([(80 + 4 * (24 * 14) / (110 * 40)) / 84, 1])


def test_real_labels_survive_the_round_trip(real_data):
    labels = list(read_labels(real_data("icdar-scoring") / "ic15-test-gt.zip").images.values())
    maps = (
        encode(image.quads, image.ignore, Size(1280, 720), DataSettings().smallest_text) for image in labels
    )
    assert score_icdar(labels, [as_submitted(*round_trip(each)) for each in maps])["f1"] >= 0.95


def test_nms_averages_neighbours_by_score_and_suppresses_weaker_runs():
    a, far = rectangle(0, 0, 20, 10), rectangle(50, 0, 70, 10)
    boxes = np.array([a, np.roll(a + 4, 1, axis=0), far, a + 1])
    assert locality_aware_nms(boxes, np.array([0.3, 0.9, 0.8, 1.0]), 0.2) == pytest.approx(
        np.array([a + 3, far])
    )


def as_batch(maps):
    return [torch.from_numpy(part)[None] for part in maps]


@pytest.mark.parametrize(
    "words",
    [
        [],
        [[5, 5] * 4],
        [[0, 0, 30, 30, 60, 60, 90, 90]],
        [[9, 9, 90, 9, 9, 50, 90, 50]],
        [[9, 9, 90, 9, 90, 9, 9, 50]],
    ],
    ids=["absent", "a point", "collinear", "self-crossing", "a repeated corner"],
)
def test_degenerate_boxes_give_finite_targets_losses_and_gradients(words):
    model, maps = East(build_backbone("tiny", pretrained=False)), targets(words)
    assert np.isfinite(maps.geometry).all()
    loss = sum(east_losses(*model(torch.rand(1, 3, 128, 128) * 255), *as_batch(maps)).values())
    loss.backward()
    assert loss.isfinite() and all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert model.head.bias.grad[0] != 0


def four_cells():
    """Two positives, a negative and a masked cell. The first is predicted at half its area and 60° off."""
    score, mask = torch.tensor([[[1, 1, 0, 1]]]), torch.tensor([[[1, 1, 1, 0]]])
    geometry = torch.tensor([2.0, 2, 2, 2, 0]).view(1, 5, 1, 1).repeat(1, 1, 1, 4)
    predicted = geometry.clone()
    predicted[0, :, 0, 0] = torch.tensor([1, 2, 1, 2, math.pi / 3])
    predicted[0, :, 0, 2:] = 99
    return predicted, score, geometry, mask


def test_losses_worked_out_on_paper():
    losses = east_losses(torch.zeros(1, 1, 4), *four_cells())
    expected = {"score": math.log(2) + 1 - 2 / 3.5, "box": math.log(17 / 9) / 2, "angle": 10 * 0.5 / 2}
    assert {name: float(value) for name, value in losses.items()} == pytest.approx(expected, abs=1e-4)


def test_balanced_words_count_by_their_side_and_not_their_area():
    predicted, score, geometry, mask = four_cells()
    predicted[0, :4, 0, 1] = geometry[0, :4, 0, 1] = 6  # three times as high and wide as the first
    losses = east_losses(torch.zeros(1, 1, 4), predicted, score, geometry, mask, balance=True)
    assert float(losses["box"]) == pytest.approx(0.75 * math.log(17 / 9), abs=1e-4)


def test_e_score_worked_out_on_paper():
    predicted, score, geometry, mask = (part.numpy() for part in four_cells())
    logits = np.array([[[3.0, -3, 3, 3]]])
    # One hit among 2 positives and 2 predicted; IoU × cosine is 0.5 × 0.5 and 1 at the two positives.
    assert e_score(logits, predicted, score, geometry, mask) == pytest.approx(2 / 4 + 1.25 / 2, abs=1e-5)
    assert e_score(score - 0.5, geometry, score, geometry, mask) == pytest.approx(2, abs=1e-5)
    assert e_score(logits, predicted, 0 * score, geometry, mask) == 0


def test_pvanet_has_the_published_kernels_and_strides():
    network = pvanet()
    assert sum(parameter.numel() for parameter in network.parameters() if parameter.ndim == 4) == 2_884_336
    shapes = [tuple(features.shape[1:]) for features in network(torch.zeros(1, 3, 64, 96))]
    assert shapes == [(64, 16, 24), (128, 8, 12), (256, 4, 6), (384, 2, 3)]


@pytest.mark.parametrize("name", ["pvanet", "resnet18", "mobilenetv4_conv_small", "convnext_atto"])
def test_any_backbone_takes_any_size_and_predicts_in_full_precision(name):
    model = East(build_backbone(name, pretrained=False)).eval()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        logits, geometry = model(torch.zeros(1, 3, 45, 70, dtype=torch.uint8))
    assert (logits.shape, geometry.shape, geometry.dtype) == ((1, 12, 18), (1, 5, 12, 18), torch.float32)


def test_a_backbone_that_cannot_serve_is_refused():
    with pytest.raises(NoseError, match="strides 4 to 32"):
        build_backbone("vit_tiny_patch16_224", pretrained=False)
    with pytest.raises(NoseError, match="no pretrained weights"):
        build_backbone("pvanet", pretrained=True)
