import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import interp1d

from nose_core import NoseError
from nose_tasks.face.verification import roc_curve, score_verification, squared_distances

ALTERNATING = np.arange(40) % 2 == 0


@pytest.mark.parametrize("name", ["lfw", "cfp"])
def test_every_fold_of_the_reference_distances(name, real_data):
    table = np.loadtxt(
        real_data("face-models") / f"reference-distances-{name}.csv", delimiter=",", skiprows=1
    )
    expected = json.loads((real_data("face-models") / "reference-expected.json").read_text())[name]
    scores = score_verification(*table.T)
    assert {key: scores[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("genuine", "impostor", "accuracy", "tar"),
    [(0.5, 1.5, 1, 1), (1, 1, 0.5, 0), (0, 0, 0.5, 0), (1.5, 0.5, 0.5, 0), (0, 4, 1, 0)],
    ids=["separated", "tied", "collapsed", "backwards", "no threshold reaches the rate"],
)
def test_tied_and_separated_distances(genuine, impostor, accuracy, tar):
    scores = score_verification(np.where(ALTERNATING, genuine, impostor), ALTERNATING, far=0.1)
    assert (scores["accuracy"], scores["std"], scores["tar_at_far"]) == (accuracy, 0, tar)


def test_a_rate_that_the_impostor_pairs_cannot_show_gives_no_tar():
    same = np.arange(400) % 2 == 0
    distances = np.where(same, 0.7, np.linspace(0, 2, 400))  # a third of the impostors are nearer
    scores = [score_verification(distances, same, far) for far in (0.001, 0.005, 0.5)]
    assert [(each["far"], each["tar_at_far"]) for each in scores] == [(0.001, None), (0.005, 0), (0.5, 1)]


@given(st.integers(10, 70), st.integers(0, 1000))
def test_accuracy_agrees_with_a_naive_search(count, seed):
    same = np.arange(count) % 3 == 0
    distances = np.random.default_rng(seed).integers(0, 25, count) / 10 + 0.5 * ~same
    expected = []
    for fold in np.array_split(np.arange(count), 10):
        right = np.array([(distances < threshold) == same for threshold in np.arange(0, 4, 0.01)])
        expected.append(right[np.delete(right, fold, axis=1).mean(axis=1).argmax(), fold].mean())
    assert score_verification(distances, same)["folds"] == expected


def test_tar_agrees_with_interpolating_each_folds_curve():
    same = np.arange(6000) % 2 == 0
    distances = np.random.default_rng(0).normal(np.where(same, 1, 1.9), 0.2)
    thresholds, expected = np.arange(0, 4, 0.001), []
    for fold in np.split(np.arange(6000), 10):
        impostors = np.delete(distances, fold)[~np.delete(same, fold)]
        threshold = interp1d((impostors < thresholds[:, None]).mean(axis=1), thresholds)(1e-3)
        expected.append((distances[fold][same[fold]] < threshold).mean())
    assert 0.5 < score_verification(distances, same)["tar_at_far"] == pytest.approx(np.mean(expected))


def test_distances_and_the_curve_on_paper():
    assert squared_distances([[3, 0]] * 3, [[9, 0], [0, 2], [-1, 0]]).tolist() == [0, 2, 4]
    false, true = roc_curve(np.array([1, 2, 2, 3]), np.array([True, True, False, False]))
    assert (false.tolist(), true.tolist()) == ([0, 0, 0.5, 1], [0, 0.5, 1, 1])


@pytest.mark.parametrize(
    ("distances", "same"), [([1] * 4, ALTERNATING[:4]), ([1] * 40, [1] * 40), ([np.nan] * 40, ALTERNATING)]
)
def test_what_cannot_be_scored_is_refused(distances, same):
    with pytest.raises(NoseError):
        score_verification(distances, same)
