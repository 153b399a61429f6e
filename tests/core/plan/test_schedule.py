from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nose_core import Augment, NoseError, Stage
from nose_core.plan.timeline import Timeline, stage_lengths


def stages(*shares):
    return [Stage(name=str(number), share=share, categories=()) for number, share in enumerate(shares)]


def test_the_papers_lengths():
    assert stage_lengths([85, 10, 5], 200) == [170, 20, 10]
    assert stage_lengths([14, 6, 30], 50) == [14, 6, 30]
    text = Augment("mlt2017")
    assert Counter(text.stage(epoch).name for epoch in range(200)) == {"super": 160, "base": 40}


@pytest.mark.parametrize("shares", [(85, 10, 5), (80, 20), (1, 1, 1000)])
def test_every_length_of_run_passes_through_every_stage_in_order(shares):
    for epochs in range(1, 301):
        timeline = Timeline(stages(*shares), epochs=epochs, steps_per_epoch=4)
        seen = [int(timeline.stage(epoch, step).name) for epoch in range(epochs) for step in range(4)]
        assert seen == sorted(seen)
        assert set(seen) == set(range(len(shares)))


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=6), st.integers(1, 5000))
def test_lengths_add_up_and_end_on_the_last_stage(shares, total):
    lengths = stage_lengths(shares, total)
    assert sum(lengths) == total and lengths[-1] >= 1
    assert min(lengths) >= (total >= len(shares))


def test_a_run_counted_in_steps():
    timeline = Timeline(stages(85, 10, 5), steps=1000)
    assert [timeline.stage(step=step).name for step in (849, 850, 949, 950)] == list("0112")
    with pytest.warns(UserWarning, match="outlasted"):
        assert timeline.stage(step=1000).name == "2"
    with pytest.raises(NoseError, match="does not restart"):
        timeline.stage(epoch=1, step=0)


def test_what_is_missing_is_asked_for():
    with pytest.raises(NoseError, match="steps_per_epoch"):
        Augment("textdet", epochs=1).stage(0)
    with pytest.raises(NoseError, match="pass step="):
        Augment("textdet", epochs=1, steps_per_epoch=10).draw([0], epoch=0)
    with pytest.raises(NoseError, match="either epochs=N or steps=N"):
        Augment("textdet", epochs=5, steps=10).stage(0)


def with_stages(*stages):
    return Augment(
        "textdet", schedule=[{"name": "s", "categories": ["baseline"], **own} for own in stages], epochs=2
    )


def test_a_stages_options_hold_only_there_and_survive_a_file(tmp_path):
    exact = {"aspect": 1, "background": 0}
    augment = with_stages(*({"options": {"east_crop": {"zoom": [zoom] * 2, **exact}}} for zoom in (2, 0.5)))
    (tmp_path / "r.toml").write_text(augment.recipe.toml())
    image, word = np.zeros((600, 600, 3), np.uint8), [[(200, 200), (240, 200), (240, 220), (200, 220)]]
    for each in (augment, Augment(tmp_path / "r.toml", epochs=2)):
        widths = [
            np.ptp(each(image, polygons=word, epoch=epoch, index=0).polygons[..., 0]) for epoch in (0, 1)
        ]
        assert widths == pytest.approx([80, 20])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"east_crp": {"zoom": [1, 1]}}, "east_crop"),
        ({"east_crop": {"zom": 1}}, "stage 's': options.east_crop: unknown key 'zom'"),
        ({"east_crop": {"size": 9}}, "set the size as augment.size"),
        ({"rotate": {"a": 1}}, "has no options"),
        ({"zoom": [1, 2]}, "a table of options for each op"),
    ],
)
def test_a_stages_wrong_options_are_refused_at_once(options, cause):
    with pytest.raises(NoseError, match=cause):
        with_stages({}, {"options": options})
