"""The compiled conversions of pixel values, against plain arithmetic in float64."""

import numpy as np
import pytest
import torch

from nose_core.data.scaling import extremes, from_unit_floats, to_levels, to_unit_floats

LAYOUTS = {
    "planar": lambda images: images,
    "channels last": lambda images: images.contiguous(memory_format=torch.channels_last),
    "strided": lambda images: images[..., ::2, 1:],
    "one image": lambda images: images.contiguous(memory_format=torch.channels_last)[0],
}
each_layout = pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)


@each_layout
@pytest.mark.parametrize(
    ("dtype", "value_range"), [(np.uint16, (0, 65535)), (np.int16, (-1000, 3000)), (np.int32, (5, 90000))]
)
def test_whole_numbers_go_to_floats_and_back(lay_out, dtype, value_range):
    black, white = value_range
    values = np.random.default_rng(0).integers(black, white, (2, 5, 9, 11), endpoint=True).astype(dtype)
    images = lay_out(torch.from_numpy(values))

    floats = to_unit_floats(images, value_range)

    assert np.allclose(floats, (images.numpy().astype(float) - black) / (white - black), atol=1e-6)
    assert np.array_equal(from_unit_floats(floats, value_range, images.dtype), images)


def test_floats_beyond_the_type_are_clamped():
    floats = torch.tensor([[[-0.5, 0.25, 1.5]]])
    assert from_unit_floats(floats, (0, 65535), torch.uint16).tolist() == [[[0, 16384, 65535]]]


@each_layout
def test_only_whole_255ths_become_levels(lay_out):
    levels = torch.randint(256, (2, 3, 50, 60), dtype=torch.uint8)
    floats = lay_out(levels / 255)
    assert torch.equal(to_levels(floats), lay_out(levels))

    floats[..., -1, -1, -1] += 1e-3  # far beyond the first values that are checked together
    assert to_levels(floats) is None


def test_nan_shows_in_the_extremes():
    images = torch.rand(1, 3, 40, 40)
    images[0, 1, 20, 7] = np.nan
    assert np.isnan(extremes(images)).all()
