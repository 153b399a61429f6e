import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, NoseError, Sample, apply_op
from nose_core.base.polygons import rectangle
from nose_core.recipe import load_recipe

from helpers import box

GROUND = 100


def inside(polygons, side=128, grown=0.0):
    y, x = np.mgrid[:side, :side] + 0.5
    return shapely.intersects_xy(shapely.union_all(shapely.polygons(polygons)).buffer(grown), x, y)


def scene(seed):
    """Light words on a plain ground, the last of them don't-care."""
    rng = np.random.default_rng(seed)
    words = [
        box(rng.uniform(25, 103), y, rng.uniform(12, 40), 9, rng.uniform(-20, 20)) for y in (15, 60, 110)
    ]
    image = np.dstack([GROUND + 120 * inside(words)] * 3).astype(np.uint8)
    return Sample.of(image, words, [False, False, True])


def mixing(op, **options):
    stage = {"name": "mix", "categories": ["mix"], "mix_probability": 1}
    settings = {"ops": [op], "schedule": [stage], "options": {op: options}}
    return Augment(load_recipe("textdet").changed({"augment": settings}))


def mixed(augment, samples, epoch=0):
    return augment.each(samples, augment.draw(np.arange(len(samples)), epoch=epoch))


WAYS = mixing("word_mosaic"), mixing("word_mosaic", rows=3, columns=2), mixing("word_paste")


@given(st.sampled_from(WAYS), st.integers(0, 10_000), st.integers(1, 3))
def test_every_word_that_shows_has_a_polygon_and_every_polygon_its_word(augment, seed, count):
    samples = [scene(seed + row) for row in range(count)]
    for result in mixed(augment, samples, seed % 20):
        light = result.image[..., 0] > GROUND + 90
        assert result.size == (128, 128) and not light[~inside(result.polygons, grown=1.5)].any()
        assert all(light[inside([word])].mean() > 0.85 for word in result.polygons[~result.ignore])
    assert np.array_equal(samples[0].image, scene(seed).image)


def test_a_mosaic_takes_each_tile_from_the_next_image():
    samples = [Sample.of(np.full((64, 64, 3), 10 * row, np.uint8)) for row in range(5)]
    image = mixed(mixing("word_mosaic", rows=2, columns=2), samples)[3].image
    assert image[[0, 0, -1, -1], [0, -1, 0, -1], 0].tolist() == [30, 40, 0, 10]


def test_pasting_adds_words_and_covers_none():
    samples = [scene(seed) for seed in range(4)]
    results = mixed(mixing("word_paste"), samples)
    assert sum(len(result.polygons) for result in results) >= 12 + 8
    for before, after in zip(samples, results, strict=True):
        own = inside(before.polygons)
        assert np.array_equal(after.polygons[:3], before.polygons)
        assert np.array_equal(after.image[own], before.image[own])


@pytest.mark.parametrize(("ground", "letters"), [(0, 200), (255, 55)])
def test_a_pasted_word_stays_legible_on_any_ground(ground, letters):
    page = np.full((128, 128, 3), 220, np.uint8)
    page[50:60, 40:80:2] = 20
    samples = [Sample.of(np.full_like(page, ground)), Sample.of(page, [rectangle(40, 50, 80, 60)])]
    result = mixed(mixing("word_paste", words=1), samples)[0]
    assert set(result.image[inside(result.polygons)].ravel()) == {ground, letters}


@pytest.mark.parametrize("op", ["word_mosaic", "word_paste"])
def test_images_of_any_size_and_polygons_of_any_shape_mix(op):
    outline = [[2, 2], [9, 1], [16, 2], [16, 7], [9, 8], [2, 7]]
    samples = [
        scene(0),
        Sample.of(np.zeros((10, 20, 3), np.uint8), [outline]),
        Sample.of(scene(1).image[:1, :1]),
    ]
    assert [each.size for each in mixed(mixing(op), samples)] == [each.size for each in samples]


def test_they_say_where_they_cannot_be_used():
    with pytest.raises(NoseError, match="several images"):
        apply_op("word_paste", scene(0).image, 1)
    with pytest.raises(NoseError, match=r"word_paste.* never be drawn"):
        Augment("cifar10", extra_ops=["word_paste"])


def drawn(augment):
    batches = [augment.draw(range(8 * step, 8 * step + 8), epoch=0) for step in range(100)]
    mixes = {plans.mix.op.name for plans in batches if plans.mix}
    return mixes | {each.op.name for plans in batches for plan in plans for each in plan.transforms}


def test_auto_mixes_but_adds_nothing_to_a_list_of_ops_that_a_user_narrowed():
    assert drawn(Augment("textdet")) >= {"word_mosaic", "word_paste", "jpeg", "rotate"}
    assert not drawn(Augment("textdet", exclude_ops=["word_paste"])) & {"word_paste", "cutout", "distort"}
    assert "distort" in drawn(Augment("textdet", extra_ops=["distort"]))
    narrowed = load_recipe("textdet").changed({"augment.ops": ["east_crop", "rotate"]})
    assert drawn(Augment(narrowed)) == {"east_crop", "rotate"}


def test_an_op_of_auto_may_be_excluded_under_any_schedule():
    assert drawn(Augment("textdet", schedule="baseline", exclude_ops=["word_paste"])) == {"east_crop"}


def test_plans_that_are_not_the_batchs_are_refused():
    plans = WAYS[0].draw([0, 1], epoch=0)
    for wrong in (plans[:1], list(plans)):
        with pytest.raises(NoseError, match="for these 2 samples"):
            WAYS[0].each([scene(0), scene(1)], wrong)
