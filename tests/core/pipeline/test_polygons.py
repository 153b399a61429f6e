"""Polygons follow the same rules as a `Sample` and as a target, and through ops that move them themselves."""

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, NoseError, Sample, apply_op, register_op
from nose_core.base.polygons import rectangle
from nose_core.ops.op import Transform
from nose_core.ops.registry import find_op
from nose_core.plan import Plan, Plans

from helpers import box, noise

pytestmark = pytest.mark.usefixtures("scratch_registry")
AUGMENT = Augment("detection", mean=0, std=1)
IMAGE = noise(100, 100)


def plan_of(*steps):
    return Plan(
        "", tuple(Transform(find_op(name), magnitude, sign, seed=3) for name, magnitude, sign in steps)
    )


def as_a_target(plan, target, image=IMAGE):
    inputs, [moved] = AUGMENT([image], [target], plans=Plans.of([plan]))
    return (255 * inputs[0]).round().byte().permute(1, 2, 0).numpy(), moved


def shift_left_by_one():
    register_op("nudge", form="geometric")(lambda size, magnitude, rng: [[1, 0, 1], [0, 1, 0]])
    return "nudge", 1, 1


def test_small_cuts_add_up():
    nudge = shift_left_by_one()
    word = rectangle(0, 40, 50, 60)  # of which each nudge cuts 2%
    for count, is_ignored in ((2, False), (4, True)):
        plan = plan_of(*[nudge] * count)
        assert AUGMENT.apply(Sample.of(IMAGE, [word]), plan).ignore.tolist() == [is_ignored]
        assert as_a_target(plan, {"polygons": [word], "ignore": [False]})[1]["ignore"].tolist() == [
            is_ignored
        ]


OPS = st.tuples(
    st.sampled_from(["rotate", "shear_x", "translate_y", "cutout", "flip", "perspective_warp", "invert"]),
    st.sampled_from([0.1, 0.4, 1]),
    st.sampled_from([-1, 1]),
)


@given(st.lists(OPS, max_size=4), st.floats(5, 95), st.floats(5, 95), st.floats(-60, 60))
def test_a_sample_and_a_target_agree(steps, x, y, degrees):
    words = np.array([box(x, y, 30, 12, degrees), box(50, 50, 10, 6)])
    sample = AUGMENT.apply(Sample.of(IMAGE, words), plan_of(*steps))
    image, target = as_a_target(plan_of(*steps), {"polygons": words, "ignore": [False, False]})
    assert np.array_equal(sample.image, image)
    assert target["polygons"].numpy() == pytest.approx(sample.polygons, abs=1e-3)
    assert target["ignore"].tolist() == sample.ignore.tolist()


def half_turn(sample, magnitude, rng):
    return Sample(sample.image[::-1, ::-1], sample.size - sample.polygons, sample.ignore)


def test_a_sample_op_sees_only_the_users_polygons_where_they_now_are():
    seen = []
    register_op("look", form="sample")(lambda sample, *_: seen.append(sample.polygons) or sample)
    as_a_target(plan_of(("flip", 1, 1), ("look", 1, 1)), {"boxes": [(10, 20, 30, 40)]})
    [[polygon]] = seen
    assert shapely.Polygon(polygon).equals(shapely.box(70, 20, 90, 40))


def test_boxes_follow_a_sample_op_between_other_ops_and_keep_what_they_lost():
    register_op("half_turn", form="sample")(half_turn)
    register_op("shift", form="geometric")(lambda size, magnitude, rng: [[1, 0, 20], [0, 1, 0]])
    boxes = [(40, 10, 60, 30), (10, 50, 30, 70), (3, 80, 23, 90)]  # shifted, the last two keep 50% and 15%
    plan = plan_of(("shift", 1, 1), ("half_turn", 1, 1), ("flip", 1, 1))
    _, moved = as_a_target(plan, {"boxes": boxes, "labels": [1, 2, 3], "area": [400.0, 400, 200]})
    assert moved["labels"].tolist() == [1, 2]
    assert moved["boxes"].numpy() == pytest.approx(np.array([(20, 70, 40, 90), (0, 30, 10, 50)]))
    assert moved["area"].tolist() == pytest.approx([400, 200])


def test_a_sample_op_may_move_each_polygon_in_its_own_way_or_erase_one():
    def shuffle(sample, magnitude, rng):
        moves = np.array([(5, 0), (0, 0), (0, -7)])[:, None]
        return Sample(sample.image, sample.polygons + moves, sample.ignore | [False, True, False])

    register_op("shuffle", form="sample")(shuffle)
    boxes = np.array([(10, 10, 30, 20), (40, 40, 60, 50), (10, 70, 30, 80)])
    plan = plan_of(("shuffle", 1, 1))
    sample = AUGMENT.apply(Sample.of(IMAGE, [rectangle(*each) for each in boxes]), plan)
    assert sample.polygons[:, 0].tolist() == [[15, 10], [40, 40], [10, 63]]
    assert sample.ignore.tolist() == [False, True, False]
    assert as_a_target(plan, {"boxes": boxes})[1]["boxes"].tolist() == [[15, 10, 35, 20], [10, 63, 30, 73]]


@pytest.mark.parametrize(
    "other", [{"mask": IMAGE[..., 0]}, {"keypoints": [[(20, 30)]]}], ids=["mask", "keypoints"]
)
def test_a_sample_op_is_refused_beside_targets_that_it_cannot_move(other):
    register_op("half_turn", form="sample")(half_turn)
    with pytest.raises(NoseError, match='form="geometric"'):
        apply_op("half_turn", IMAGE, targets={"boxes": [(10, 20, 30, 40)], **other})


def test_a_polygon_that_a_warp_loses_is_ignored_and_lies_outside_the_image():
    register_op("horizon", form="geometric")(
        lambda size, magnitude, rng: [[1, 0, 0], [0, 1, 0], [0.02, 0, 1]]
    )
    sample = apply_op("horizon", IMAGE, polygons=[rectangle(2, 2, 12, 12), rectangle(60, 20, 90, 40)])
    assert sample.ignore.tolist() == [False, True]
    assert (sample.polygons[1] < 0).all()


def test_the_result_shares_nothing_with_the_sample():
    sample = Sample.of(IMAGE, [rectangle(2, 2, 12, 12)])
    result = AUGMENT.apply(sample, plan_of())
    assert np.array_equal(result.image, IMAGE)
    assert not any(
        np.shares_memory(*pair) for pair in zip(vars(sample).values(), vars(result).values(), strict=True)
    )
    assert torch.is_tensor(as_a_target(plan_of(), {"polygons": sample.polygons})[1]["polygons"])


def test_a_sample_op_may_clear_a_flag():
    register_op("trust", form="sample")(
        lambda sample, *_: Sample(sample.image, sample.polygons, ~sample.ignore)
    )
    words = [rectangle(10, 10, 30, 20), rectangle(40, 40, 60, 50)]
    plan = plan_of(("trust", 1, 1))
    assert AUGMENT.apply(Sample.of(IMAGE, words, [True, False]), plan).ignore.tolist() == [False, True]
    assert as_a_target(plan, {"polygons": words, "ignore": [True, False]})[1]["ignore"].tolist() == [
        False,
        True,
    ]


def test_polygons_of_mixed_lengths_keep_their_corners_through_a_sample_op():
    register_op("half_turn", form="sample")(half_turn)
    polygons = [rectangle(10, 10, 30, 20), [(40, 40), (60, 40), (50, 60)]]
    _, moved = as_a_target(plan_of(("half_turn", 1, 1)), {"polygons": polygons})
    assert moved["polygons"][1].tolist() == [[60, 60], [40, 60], [50, 40]]


def test_wrong_arguments_are_named():
    plans = AUGMENT.draw([0], epoch=0)
    for call, message in (
        (lambda: AUGMENT.each([IMAGE], plans), "Sample.of"),
        (lambda: AUGMENT.apply(IMAGE, plans[0]), "Sample.of"),
        (lambda: AUGMENT.apply(Sample.of(IMAGE), plans), r"plans\[0\]"),
        (lambda: AUGMENT.preview([IMAGE], count=0), "at least 1"),
    ):
        with pytest.raises(NoseError, match=message):
            call()
