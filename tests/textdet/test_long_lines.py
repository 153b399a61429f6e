"""Lines of any length: trimming those that are cut, the targets of a short reach, and joining the pieces."""

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, Sample, apply_op
from nose_core.base.polygons import rectangle
from nose_core.base.sample import Size
from nose_core.recipe import load_recipe
from nose_tasks.textdet.east.join import join_pieces
from nose_tasks.textdet.east.rbox import decode_cell
from nose_tasks.textdet.east.targets import encode, limit_reach, nearest_equivalent
from nose_tasks.textdet.icdar import read_labels, score_icdar
from nose_tasks.textdet.icdar.results import as_submitted
from nose_tasks.textdet.recipe import DetectSettings
from nose_tasks.textdet.scales import word_heights

from helpers import box

REACH = 3
TRIMMING = load_recipe("textdet", {"augment.trim": True})


def maps_of(words, size=Size(640, 640), ignore=None):  # noqa: B008
    words = np.array(words, float).reshape(-1, 4, 2)
    maps = encode(words, np.zeros(len(words), bool) if ignore is None else ignore, size, smallest_text=6)
    geometry = limit_reach(torch.from_numpy(maps.geometry)[None], REACH)[0].numpy()
    return maps.score.astype(float), geometry


def joined(score, geometry):
    return join_pieces(score, geometry, DetectSettings(), REACH)


def iou(a, b):
    a, b = shapely.Polygon(a), shapely.Polygon(b)
    return a.intersection(b).area / a.union(b).area


def test_a_cell_sees_three_heights_along_its_line_and_no_further():
    _, geometry = maps_of([rectangle(20, 100, 420, 120)])
    assert geometry[:4, 27, 10].tolist() == [8, 60, 12, 20]  # at (40, 108), near the left end
    assert geometry[:4, 27, 55].tolist() == [8, 60, 12, 60]


@given(length=st.integers(20, 600), height=st.integers(16, 40), degrees=st.floats(-90, 90))
def test_a_line_of_any_length_and_angle_survives_the_round_trip(length, height, degrees):
    line = box(320.3, 320.3, length, height, degrees)
    [quad], [confidence] = joined(*maps_of([line]))
    assert iou(quad, line) > 0.97 and confidence > 0.9


def test_a_gap_in_the_score_is_bridged_and_a_gap_between_words_is_not():
    line, next_word, below = (
        rectangle(20, 100, 420, 120),
        rectangle(428, 100, 500, 120),
        rectangle(20, 118, 420, 138),
    )
    score, geometry = maps_of([line, next_word, below])
    score[:, 50:54] = 0.1
    quads, _ = joined(score, geometry)
    assert len(quads) == 3
    assert all(max(iou(quad, word) for quad in quads) > 0.97 for word in (line, next_word, below))


def test_maps_without_text_or_with_nan_give_no_box():
    score, geometry = maps_of([rectangle(20, 100, 420, 120)])
    assert joined(0 * score, geometry)[0].shape == (0, 4, 2)
    assert joined(score, np.full_like(geometry, np.nan))[0].shape == (0, 4, 2)


@given(angle=st.floats(-0.78, 0.78), predicted=st.floats(-1.57, 1.57))
def test_the_nearest_equivalent_is_the_same_rectangle(angle, predicted):
    geometry = torch.tensor([5.0, 30, 9, 12, angle]).reshape(1, 5, 1, 1)
    equivalent = nearest_equivalent(geometry, torch.full_like(geometry, predicted))
    before, after = np.empty((2, 4, 2))
    decode_cell(geometry[0].numpy(), 0, 0, before)
    decode_cell(equivalent[0].numpy(), 0, 0, after)
    assert iou(before, after) > 0.999
    assert abs(equivalent[0, 4] - predicted) <= np.pi / 4 + 1e-6


def test_cells_that_describe_a_steep_word_in_both_ways_agree_on_its_box():
    word = box(320, 320, 200, 30, 44)
    score, geometry = maps_of([word])
    turned = nearest_equivalent(torch.from_numpy(geometry)[None], torch.full((1, 5, 160, 160), -1.0))
    geometry[:, :, ::2] = turned[0, :, :, ::2]
    [quad], _ = joined(score, geometry)
    assert iou(quad, word) > 0.97


def test_real_labels_survive_the_round_trip(real_data):
    labels = list(read_labels(real_data("icdar-scoring") / "ic15-test-gt.zip").images.values())[:100]
    found = [as_submitted(*joined(*maps_of(own.quads, Size(1280, 720), own.ignore))) for own in labels]
    assert score_icdar(labels, found)["f1"] > 0.98


def painted_line(degrees):
    line = box(400, 400, 700, 20, degrees)
    y, x = np.mgrid[:800, :800] + 0.5
    image = 255 * shapely.contains_xy(shapely.Polygon(line), x, y).astype(np.uint8)
    return Sample.of(np.dstack([image] * 3), [line])


@pytest.mark.parametrize("degrees", [0, 20, 90])
def test_a_cut_line_is_trimmed_to_what_shows_of_it(degrees):
    options = {"east_crop": {"part": 6, "background": 0, "zoom": [1, 1]}}
    stage = {"name": "all", "ops": {"east_crop": 1, "rotate": 0.5}, "options": options}
    augment = Augment(TRIMMING, size=200, schedule=[stage])
    samples, plans = [painted_line(degrees)] * 12, augment.draw(12, epoch=0, step=0)
    assert all(result.ignore.all() for result in Augment("textdet", size=200).each(samples, plans))

    # The batch call agrees, and a polygon of another length in the batch changes nothing.
    results = augment.each(samples, plans)
    hexagon = [[(1, 1), (5, 0), (9, 1), (9, 8), (5, 9), (1, 8)]]
    given = [{"polygons": sample.polygons} for sample in samples[:-1]] + [{"polygons": hexagon}]
    _, targets = augment([sample.image for sample in samples], given, plans=plans)
    for result, target in zip(results[:-1], targets, strict=False):
        assert result.ignore.tolist() == target["ignore"].tolist()
        np.testing.assert_allclose(target["polygons"][0], result.polygons[0], atol=1e-3)

    trimmed = [result for result in results if not result.ignore.any()]
    assert len(trimmed) >= 9
    y, x = np.mgrid[:200, :200] + 0.5
    for result in trimmed:
        labelled = shapely.contains_xy(shapely.Polygon(result.polygons[0]), x, y)
        painted = result.image[..., 0] > 127
        assert (labelled & painted).sum() > 0.85 * (labelled | painted).sum()
        assert 16 < word_heights(result.polygons)[0] < 24  # The crop did not zoom out to fit the whole line.


def test_a_line_that_is_cut_lengthwise_stays_dont_care():
    stage = {"name": "all", "ops": {"translate_y": 1}}
    augment = Augment(TRIMMING, schedule=[stage], exclude_ops=["east_crop"])
    sample = Sample.of(np.zeros((100, 300, 3), np.uint8), [rectangle(10, 0, 290, 20)])
    results = augment.each([sample] * 40, augment.draw(40, epoch=0, step=0))
    tops = np.array([result.polygons[0, :, 1].min() for result in results])
    ignored = np.array([result.ignore[0] for result in results])
    assert (tops < -5).any() and ignored[tops < -5].all() and not ignored[tops >= 0].any()


def stripes(height):
    """Return a word whose strokes are a sixth of its height wide, as bold letters' are."""
    image = np.zeros((256, 256, 3), np.uint8)
    image[100 : 100 + height, np.arange(256) // (height // 6) % 2 == 0] = 255
    return Sample.of(image, [rectangle(20, 100, 236, 100 + height)])


@pytest.mark.parametrize("name", ["blur", "motion_blur", "low_resolution"])
def test_the_legible_blurs_keep_the_strokes_that_the_plain_ones_destroy(name):
    def least_contrast(op):
        stage = {"name": "all", "ops": {op: 1}}
        augment = Augment("textdet", schedule=[stage], exclude_ops=["east_crop"])
        results = augment.each([stripes(12)] * 60, augment.draw(60, epoch=0, step=0))
        return min(result.image[106, 40:200].std() for result in results) / 127.5

    assert least_contrast(name) < 0.1 < least_contrast(f"legible_{name}") < 0.9


def test_a_legible_blur_takes_an_image_without_words():
    image = stripes(12).image
    assert apply_op("legible_blur", image, 1).std() < 0.9 * image.std()


def test_leaving_out_a_blur_leaves_out_its_legible_variant():
    plans = str(Augment("textdet", exclude_ops=["blur"]).draw(300, epoch=0, step=0))
    assert "legible_motion_blur" in plans and "legible_blur" not in plans


def test_auto_draws_no_other_blur():
    first, _ = load_recipe("textdet").stages
    assert not {"blur", "motion_blur", "low_resolution"} & set(first.extra_ops)
