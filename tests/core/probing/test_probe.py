import numpy as np
import pytest
import torch
from cues import generate

from nose_core.probing.probe import Probe, ProbeInputs


@pytest.mark.parametrize("count", [30, 450], ids=["fewer examples than features", "more"])
def test_its_scores_are_those_of_a_plain_ridge_regression_that_never_saw_the_example(count):
    images, labels = generate("mirror", count)
    inputs = ProbeInputs(torch.from_numpy(images).permute(0, 3, 1, 2), torch.zeros(count, 0, 0))
    probe = Probe(inputs, torch.from_numpy(labels))
    flipped = probe.features(inputs._replace(images=inputs.images.flip(2)))
    features = np.stack([probe.features(inputs), flipped]).astype(float)
    features -= features.mean(axis=(0, 1))

    held = np.argsort(np.argsort(labels, kind="stable")) % 5 == 0
    x, y = np.concatenate(features[:, ~held]), np.tile(np.eye(2)[labels[~held]] - 0.5, (2, 1))
    weights = np.linalg.solve(x.T @ x + 0.15 * 2 * count * np.eye(x.shape[1]), x.T @ y)
    np.testing.assert_allclose(probe.scores(flipped)[:, held], features[:, held] @ weights, atol=2e-3)
