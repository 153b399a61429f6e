import numpy as np
import pytest
import torch
from cues import generate

from nose_core.probing.edges import edge_scores
from nose_core.probing.probe import Probe, ProbeInputs

from helpers import noise


@pytest.mark.parametrize("count", [30, 450], ids=["fewer examples than features", "more"])
def test_its_scores_are_those_of_a_plain_ridge_regression_that_never_saw_the_example(count):
    images, labels = generate("mirror", count)
    inputs = ProbeInputs(torch.from_numpy(images).permute(0, 3, 1, 2), torch.zeros(count, 0, 0))
    probe = Probe(inputs, torch.from_numpy(labels))
    flipped = probe.features(inputs._replace(images=inputs.images.flip(2)))
    features = np.stack([probe.features(inputs), flipped]).astype(float)
    features = np.pad(features, ((0, 0), (0, 0), (0, 1)), constant_values=10)

    held = np.argsort(np.argsort(labels, kind="stable")) % 5 == 0
    x, y = np.concatenate(features[:, ~held]), np.tile(np.eye(2)[labels[~held]] - 0.5, (2, 1))
    weights = np.linalg.solve(x.T @ x + 0.15 * 2 * count * np.eye(x.shape[1]), x.T @ y)
    np.testing.assert_allclose(probe.scores(flipped)[:, held], features[:, held] @ weights, atol=2e-3)


def test_a_rare_class_of_noise_is_not_recognised():
    images = torch.from_numpy(np.stack([noise(32, 32, seed) for seed in range(100)])).permute(0, 3, 1, 2)
    labels = (torch.arange(100) < 10).long()
    [scores] = Probe(ProbeInputs(images, torch.zeros(100, 0, 0)), labels).scores()
    rare, common = scores[:10, 1], scores[10:, 1]
    assert (rare[:, None] > common).float().mean() < 0.75  # The area under the ROC curve is 0.5 by chance.


def test_by_their_edges_letters_are_nearest_to_their_own_class_and_their_mirrors_to_the_other():
    images, labels = generate("mirror", 200)
    images = torch.from_numpy(images).permute(0, 3, 1, 2)
    original_scores, copy_scores = edge_scores(images, images.flip(-1), torch.eye(2)[labels])
    assert (original_scores.argmax(1).numpy() == labels).mean() > 0.65
    assert (copy_scores.argmax(1).numpy() == labels).mean() < 0.35
