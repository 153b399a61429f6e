import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, Sample
from nose_core.base.polygons import rectangle
from nose_core.base.sample import Size
from nose_core.recipe import load_recipe
from nose_tasks.textdet.detector import Detector, Level
from nose_tasks.textdet.east.merge import ScaleBoxes, merge_scales
from nose_tasks.textdet.east.targets import encode
from nose_tasks.textdet.scales import choose_scales, pyramid_sides, resize_longest_side, word_heights


@pytest.mark.parametrize(
    ("small", "large", "scales"),
    [
        (19, 32, [1]),
        (20, 26, [1]),
        (9.5, 64, [0.5, 1, 2]),
        (76, 128, [0.25]),
        (2, 3, [2.5]),
        (9.5, 32, [1, 1.41, 2]),
    ],
)
def test_scales_worked_out_on_paper(small, large, scales):
    assert choose_scales([small] * 50 + [large] * 50) == scales


@given(st.lists(st.floats(0, 5000), min_size=1))
def test_any_words_give_a_few_scales_that_a_recipe_takes(heights):
    scales = choose_scales(heights)
    assert len(scales) <= 5 and scales == sorted(set(scales))
    assert load_recipe("textdet").changed({"detect.scales": scales}).detect.scales == tuple(scales)


def test_enlarging_has_a_limit_but_never_shrinks():
    assert pyramid_sides(1280, [2.5, 0.5, 3]) == [640, 2560]
    assert pyramid_sides(4000, [1, 2]) == [4000]


@pytest.mark.parametrize(
    ("height", "in_crop"), [(5, (10, 10)), (12, (19, 24)), (30, (19, 32)), (100, (50, 50))]
)
def test_auto_trains_on_a_word_at_the_scale_that_suits_it(height, in_crop):
    crop = {"east_crop": {"zoom": [1, 1], "aspect": 1, "background": 0}}
    recipe = load_recipe("textdet").changed({"augment.options": crop, "augment.scales": [0.5, 1, 2]})
    image, word = np.zeros((600, 600, 3), np.uint8), [rectangle(200, 200, 200 + 2 * height, 200 + height)]
    for schedule, limits in (("auto", in_crop), ("baseline", (height,) * 2), ("nose", (height,) * 2)):
        augment = Augment(recipe, schedule=schedule, epochs=10)
        words = [augment(image, polygons=word, epoch=9, index=index).polygons[0] for index in range(60)]
        heights = word_heights(np.array(words))
        assert (heights.min(), heights.max()) == pytest.approx(limits, rel=0.06)


def test_unless_it_is_told_the_scales_auto_keeps_a_words_size():
    """A loop of one's own will detect at the images' own size."""
    assert not any(stage.options_of("east_crop").get("scales") for stage in Augment("textdet").stages)


def found(quads, confidences, reliable=True):
    return ScaleBoxes(np.array(quads), np.array(confidences), np.full(len(quads), reliable))


def test_the_surer_of_two_scales_wins_be_it_whole_or_in_pieces():
    whole, far = rectangle(0, 0, 100, 10), rectangle(0, 50, 100, 60)
    pieces = [rectangle(0, 0, 45, 10), rectangle(55, 0, 100, 10)]
    for sure, expected in ((0.9, [whole, far]), (0.6, [*pieces, far])):
        quads, _ = merge_scales([found([whole, far], [sure, 0.5]), found(pieces, [0.8, 0.7])])
        assert np.array_equal(quads, expected)


def test_a_box_that_another_scale_finds_too_is_surer():
    seen_twice, seen_once = rectangle(0, 0, 100, 10), rectangle(0, 50, 100, 60)
    small = found([rectangle(0, 0, 75, 10), rectangle(0, 80, 9, 89)], [0.8, 1], reliable=False)
    quads, confidences = merge_scales([small, found([seen_once, seen_twice], [0.5, 0.5])])
    assert np.array_equal(quads, [seen_twice, seen_once])
    assert confidences == pytest.approx([0.8 * 0.5 + 0.2 * 0.75 * 0.8, 0.8 * 0.5])


def test_each_word_is_found_once_and_in_the_images_own_pixels():
    words = np.array([rectangle(20, 20, 80, 28), rectangle(40, 100, 360, 180)])
    sample, pyramid = Sample.of(np.zeros((200, 400, 3), np.uint8), words), []
    for side in (200, 400, 800):
        scaled = resize_longest_side(sample, side)
        score, geometry, _ = encode(scaled.polygons, scaled.ignore, scaled.size, smallest_text=0)
        pyramid.append(Level(scaled, torch.tensor(20.0 * score - 10)[None], torch.tensor(geometry)[None]))
    found = Detector(None, load_recipe("textdet")).decode_pyramid(pyramid, Size(400, 200))
    assert sorted(found.quads.tolist()) == words.tolist()
