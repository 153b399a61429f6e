"""A second image gets the same ops as the first, and comes back in its own form, through every call."""

import numpy as np
import pytest
import torch
from PIL import Image

from nose_core import Augment, Loader, NoseError

from helpers import noise

ROLES = {"after": "image", "depth": "map"}


def levels(count=32):
    return torch.randint(1, 255, (count, 3, 16, 16), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("deep_one", [0, 1])
def test_a_pair_of_which_one_is_whole_255ths_gets_the_same_ops(deep_one):
    pair = [levels() / 255, levels() / 255]
    pair[deep_one] = pair[deep_one] + 1e-3
    augment = Augment("cifar10", schedule="nose", mean=0, std=1, targets=ROLES)

    inputs, targets = augment(pair[0], {"after": pair[1]}, epoch=0, step=0)

    assert (inputs - targets["after"]).abs().max() < 0.01


def test_a_second_image_in_other_units_is_refused():
    augment = Augment("cifar10", targets=ROLES)
    with pytest.raises(NoseError, match=r"'after'.*floats from 0 to 1"):
        augment(levels() / 255, {"after": levels().float()}, epoch=0, step=0)


def test_a_grey_second_image_stays_grey():
    augment = Augment("cifar10", schedule=[{"name": "main", "ops": {"flip": 1}}], targets=ROLES)
    grey = noise(32, 32)[..., 0]

    _, targets = augment(
        Image.fromarray(noise(32, 32, 1)), {"after": Image.fromarray(grey)}, epoch=0, index=0
    )

    assert np.array_equal(targets["after"], grey[:, ::-1])


def test_a_key_with_a_role_is_never_taken_for_the_image_in_a_compose():
    augment = Augment("segmentation", schedule=[{"name": "main", "ops": {"flip": 1}}], targets=ROLES)
    depth = torch.rand(16, 16)
    first, second = levels(2).byte()

    results = augment.as_transform("main")({"depth": depth, "after": second, "before": first})

    assert torch.equal(results["depth"], depth.flip(-1))
    assert torch.equal(results["after"], second.flip(-1))
    assert torch.equal(results["before"], first.flip(-1))


def test_albumentations_additional_images_and_maps():
    pytest.importorskip("nose_core.integrations.albumentations")
    import albumentations as A

    schedule = [{"name": "main", "ops": {"rotate": 1, "brightness": 1}}]
    augment = Augment("segmentation", schedule=schedule, ignore_index=255, targets=ROLES)
    additional = {"image2": "image", "depth": "mask"}
    pipeline = A.Compose([augment.as_albumentations("main")], additional_targets=additional, seed=0)
    image = noise(40, 40)
    depth = np.full((40, 40), 7, np.uint8)

    results = [pipeline(image=image, image2=image, depth=depth) for _ in range(5)]

    assert any(not np.array_equal(result["image"], image) for result in results)
    assert all(np.array_equal(result["image2"], result["image"]) for result in results)
    assert all((result["depth"] == 7).all() for result in results)


def test_auto_does_not_take_a_tuples_second_image_for_a_mask():
    items = [(noise(24, 24, n), noise(24, 24, 100 + n)) for n in range(8)]
    loader = Loader(items, Augment("segmentation", targets={1: "image"}), batch_size=4)
    alone = Loader([(image, {}) for image, _ in items], Augment("segmentation"), batch_size=4)
    assert loader.augment.findings.lines == alone.augment.findings.lines


@pytest.mark.parametrize(("recipe", "others"), [("segmentation", "mask"), ("detection", "boxes")])
def test_an_image_is_padded_alike_with_and_without_its_map(recipe, others):
    augment = Augment(recipe, size=64, fit="pad", ignore_index=255, targets={"depth": "map"})
    images = torch.randint(1, 256, (1, 3, 32, 64), dtype=torch.uint8)
    known = {"mask": torch.zeros(32, 64).long(), "boxes": torch.tensor([[20.0, 12, 30, 18]])}
    inputs, [targets] = augment.prepare(images, [{"depth": torch.rand(32, 64), others: known[others]}])
    assert torch.equal(augment.prepare(images), inputs)
    if others == "mask":  # Wherever it gives a class, the image still shows that pixel.
        unfilled = Augment(recipe, size=64, fit="pad", ignore_index=255).prepare(images)
        assert torch.equal(inputs[0][:, targets["mask"] == 0], unfilled[0][:, targets["mask"] == 0])
