"""Labels other than classes, no labels at all, and several views."""

import numpy as np
import pytest
import torch

from nose_core import Augment, Loader, Stage

from helpers import uneven

GREYS = torch.tensor([0, 255, 51, 102]).byte()[:, None, None, None].expand(-1, 3, 12, 16)


def mixing(*ops, **options):
    stage = Stage(name="mix", categories=("mix",), ops_per_image=0, mix_probability=1)
    return Augment("classification", epochs=1, schedule=[stage], extra_ops=ops, mean=0, std=1, **options)


@pytest.mark.parametrize("step", range(8))
@pytest.mark.parametrize(
    ("labels", "classes", "scale"),
    [
        (torch.tensor([0.0, 50, 10, 20]), None, 50),
        (np.array([[0.0, 0], [-5, -5], [-1, -1], [-2, -2]]), None, -5),
        ([[0.0], [1], [0.2], [0.4]], 1, 1),
    ],
)
def test_values_are_mixed_as_the_pixels_are(labels, classes, scale, step):
    inputs, targets = mixing("mosaic", num_classes=classes)(GREYS, labels, epoch=0, step=step)
    assert targets.shape == np.shape(labels) and targets.dtype == torch.float32
    torch.testing.assert_close(scale * inputs.mean(dim=(1, 2, 3)), targets.view(4, -1)[:, 0])


@pytest.mark.parametrize(
    ("labels", "classes"), [([0, 1], 1), ([False, True], None), ([[0, 1, 0], [1, 1, 0]], 3)]
)
def test_flags_become_the_floats_of_a_binary_loss(labels, classes):
    inputs, targets = mixing(num_classes=classes)(GREYS[:2], labels, epoch=0, step=0)
    assert targets.shape == np.shape(labels) and 0 < targets.view(2, -1)[0, 0] < 1
    torch.testing.assert_close(inputs.mean(dim=(1, 2, 3)), targets.view(2, -1)[:, 0])


@pytest.mark.parametrize("step", range(4))
def test_the_partner_is_reported_and_other_keys_stay_with_the_main_image(step):
    greys = GREYS[:, 0, 0, 0] / 255
    inputs, targets, (partner, weight) = mixing()(GREYS, {"grey": greys}, epoch=0, step=step, return_mix=True)
    assert targets["grey"] is greys and (partner != torch.arange(4)).all()
    torch.testing.assert_close(inputs.mean(dim=(1, 2, 3)), greys.lerp(greys[partner], weight))


@pytest.mark.parametrize("targets", [None, {"id": [1, 2, 3, 4]}])
def test_nothing_is_mixed_that_the_loss_could_not_know_of(targets):
    inputs, results = mixing()(GREYS, targets, epoch=0, step=0)
    assert torch.allclose(inputs, GREYS / 255) and results is targets


def test_views_differ_and_repeat():
    augment, images = Augment("cifar10"), uneven(8, 16, 16)
    views, nothing = augment(images, epoch=0, step=0, views=3)
    assert nothing is None and len(torch.stack(views).unique(dim=0)) == 3
    assert torch.equal(augment(images, epoch=0, step=0, view=2)[0], views[2])
    for _ in range(2):
        assert torch.equal(augment(images, epoch=0, step=1)[0], augment(images, epoch=0, step=1, view=0)[0])
        assert all(torch.equal(augment(images, None, epoch=0, step=0)[0], view) for view in views)
    _, targets = augment(images, torch.arange(8), epoch=0, step=0, views=2)
    assert [each.shape for each in targets] == [(8, 10)] * 2
    with pytest.warns(UserWarning, match="views=2"):
        torch.testing.assert_close(*(augment(images, torch.arange(8), epoch=0, step=5) for _ in range(2)))
    [((first, second), nothing)] = Loader(list(images), augment, views=2)
    assert nothing is None and first.shape == images.shape and not torch.equal(first, second)


def test_an_unset_seed_follows_pytorchs(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "cifar10"\nseed = 4')
    torch.manual_seed(77)
    seeds = Augment("cifar10").seed, Augment("cifar10", seed=0).seed, Augment(tmp_path / "mine.toml").seed
    assert seeds == (77, 0, 4)
    torch.manual_seed(0x9E3779B97F4A7C15)  # such as a process starts with
    assert Augment("cifar10").seed == 0
