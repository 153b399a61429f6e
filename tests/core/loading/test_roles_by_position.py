"""A role that is declared for the place after the image in a tuple."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from nose_core import Augment, Loader

from helpers import noise

pytestmark = pytest.mark.filterwarnings("ignore:cannot look at the data")

IMAGES = [noise(24, 24, seed) for seed in range(8)]


@pytest.mark.parametrize("collate_fn", [None, default_collate])
def test_a_second_image_is_treated_as_the_first(collate_fn):
    augment = Augment("segmentation", targets={1: "image", 2: "mask"})
    dataset = [(image, image, image[..., 0] // 128) for image in IMAGES]
    [(before, after, masks)] = Loader(dataset, augment, collate_fn=collate_fn)
    assert torch.equal(before, after) and masks.shape == (8, 24, 24)


def test_a_map_is_not_taken_for_a_mask():
    augment = Augment("segmentation", targets={1: "map"}, ignore_index=255)
    depth = np.full((24, 24), 1000, np.uint16)
    [(_, depths)] = Loader([(image, depth) for image in IMAGES * 4], augment)
    assert depths.dtype == torch.uint16 and (depths.numpy() == 1000).all()
