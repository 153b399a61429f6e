"""Transforms that follow the schedule inside other libraries' pipelines."""

import copy
import pickle
import runpy
import warnings

import albumentations as A
import numpy as np
import pytest
from torch.utils.data import DataLoader
from torchvision import transforms

from nose_core import Augment, NoseError

from helpers import GREY, ROOT, Greys

INVERTED = 55


def inverting_first(**length):
    """Return an `Augment` whose first stage inverts every image, and whose other two do nothing."""
    others = [op.name for op in Augment("cifar10").ops if op.name != "invert"]
    schedule = [
        {"name": "hard", "share": 6, "categories": ["transform"], "ops_per_image": 1},
        {"name": "middle", "share": 3, "categories": []},
        {"name": "plain", "share": 1, "categories": []},
    ]
    return Augment("classification", schedule=schedule, exclude_ops=others, **length)


def stages_at(transform, set_time, count):
    names = []
    for time in range(count):
        set_time(time)
        names.append(transform.stage.name)
    return names


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_persistent_workers_follow_the_schedule_even_in_a_deep_copy(start):
    augment = inverting_first(epochs=4)
    vision, theirs = augment.as_transform(), augment.as_albumentations()
    dataset = copy.deepcopy(Greys(transforms.Compose([vision]), A.Compose([theirs])))
    loader = DataLoader(dataset, 4, num_workers=1, persistent_workers=True, multiprocessing_context=start)
    seen = []
    for epoch in (0, 1, 2, 3, 0):
        vision.set_epoch(epoch)
        theirs.set_epoch(epoch)
        [batch] = loader
        seen.append(set(np.ravel(batch)))
    assert seen == [{INVERTED}, {INVERTED}, {200}, {200}, {INVERTED}]


def test_a_pickled_copy_keeps_the_stage_and_reaches_its_own_workers():
    original = inverting_first(epochs=10).as_transform()
    original.set_epoch(9)
    loaded = pickle.loads(pickle.dumps(original))
    loader = DataLoader(Greys(loaded, A.NoOp()), 4, num_workers=1, persistent_workers=True)
    assert next(iter(loader))[0].tolist() == [200] * 4
    list(loader)
    loaded.set_epoch(0)
    assert next(iter(loader))[0].tolist() == [INVERTED] * 4
    assert original.stage.name == "plain"


@pytest.mark.parametrize(
    "length", [{"epochs": 10}, {"steps": 70, "steps_per_epoch": 7}, {"steps": 65, "steps_per_epoch": 7}]
)
def test_epochs_go_by_the_shares(length):
    transform = inverting_first(**length).as_transform()
    assert stages_at(transform, transform.set_epoch, 10) == ["hard"] * 6 + ["middle"] * 3 + ["plain"]


@pytest.mark.parametrize("length", [{"steps": 10}, {"epochs": 2, "steps_per_epoch": 5}])
def test_steps_go_by_the_shares(length):
    transform = inverting_first(**length).as_transform()
    assert stages_at(transform, transform.set_step, 10) == ["hard"] * 6 + ["middle"] * 3 + ["plain"]


@pytest.mark.parametrize("expected", [["hard"], ["hard", "plain"]])
def test_too_few_epochs_skip_stages_and_say_so(expected):
    transform = inverting_first(epochs=len(expected)).as_transform()
    with pytest.warns(UserWarning, match="skips 'middle'"):
        assert stages_at(transform, transform.set_epoch, len(expected)) == expected


def test_forgetting_the_epoch_warns_unless_there_is_one_stage():
    with pytest.warns(UserWarning, match=r"stays in its first stage.*set_epoch"):
        assert inverting_first(epochs=10).as_transform()(GREY)[0, 0, 0] == INVERTED
    with warnings.catch_warnings(action="error"):
        transform = Augment("classification", schedule="baseline").as_transform()
        transform(GREY)
        transform.set_epoch(1000)


def test_a_named_stage_stays_and_says_so():
    transform = inverting_first(epochs=10).as_transform("hard")
    with pytest.warns(UserWarning, match="stays in the stage 'hard'"):
        transform.set_epoch(9)
    assert transform(GREY)[0, 0, 0] == INVERTED


def test_a_time_that_gives_no_stage_is_refused():
    with pytest.raises(NoseError, match="epochs=N or steps=N"):
        inverting_first().as_transform()
    with pytest.raises(NoseError, match="call set_step"):
        inverting_first(steps=10).as_transform().set_epoch(0)
    with pytest.raises(NoseError, match="call set_epoch"):
        inverting_first(epochs=10).as_transform().set_step(0)
    with pytest.raises(NoseError, match="counting from 0"):
        inverting_first(epochs=10).as_transform().set_epoch(-1)
    transform = inverting_first(epochs=4, steps_per_epoch=5).as_transform()
    with pytest.raises(NoseError, match="does not restart"):
        for step in (0, 1, 2, 3, 4, 0):
            transform.set_step(step)


def test_the_example_learns_and_ends_in_the_last_stage(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(ROOT / "examples" / "staged_compose.py", run_name="__main__")
    *epochs, accuracy = capsys.readouterr().out.splitlines()
    assert "(super)" in epochs[0] and "(base)" in epochs[-1]
    assert float(accuracy.split()[-1]) > 0.9
