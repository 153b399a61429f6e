"""The op contract's rules for a second, aligned image and for dense maps."""

import numpy as np
import pytest
import torch

from nose_core import Sample, apply_op, register_op
from nose_core.ops.forms import MixOp
from nose_core.ops.registry import all_ops, find_op
from nose_core.pipeline.contract import check_op
from nose_core.primitives.mix import Mix, Mixing
from nose_core.recipe import load_recipe
from nose_core.recipe.pool import build_pool

pytestmark = pytest.mark.usefixtures("scratch_registry")

# Other tests check the ops for text, and the networks for faces.
TEXT_OPS = {op.name for op in build_pool(load_recipe("textdet").augment)}
BUILT_IN = [op for op in all_ops().values() if op.function.__module__.startswith("nose_")]
OTHER_OPS = [op for op in BUILT_IN if op.name not in TEXT_OPS and not op.image_size]


@pytest.mark.parametrize("op", OTHER_OPS, ids=lambda op: op.name)
def test_a_built_in_op_keeps_the_contract(op):
    assert check_op(op) == []


def dim(image, magnitude):
    return (image * (1 - magnitude / 2)).astype(np.uint8)


def shift_by_brightness(sample, magnitude, rng):
    """It moves its polygons truly, so nothing is wrong until there is a second image."""
    shift = int(magnitude * sample.image.mean() / 10)
    image = np.roll(dim(sample.image, magnitude), shift, axis=1)
    return Sample.of(image, sample.polygons + np.array([shift, 0]), sample.ignore)


def flip_if_bright(image, magnitude, rng):
    """It never flips a dark image, on which the other targets are tested."""
    if magnitude and image.mean() > 170:
        image = image[:, ::-1]
    return dim(image, magnitude)


@pytest.mark.parametrize(("function", "form"), [(shift_by_brightness, "sample"), (flip_if_bright, "image")])
def test_a_move_that_depends_on_the_pixels_fails(function, form):
    register_op("faulty", form=form)(function)
    [fault] = check_op(find_op("faulty"))
    assert "a second image would not stay aligned" in fault

    # The complaint is true: a line that the two images share comes apart.
    dark, bright = np.full((2, 20, 60, 3), [[[[20]]], [[[220]]]], np.uint8)
    dark[:, 5] = bright[:, 5] = 255
    targets = {"after": bright, "boxes": [(5, 0, 15, 20)]}
    dark, moved = apply_op("faulty", dark, 1, targets=targets, roles={"after": "image"})
    assert dark[0, :, 0].argmax() != moved["after"][0, :, 0].argmax()


def dim_by_row(images, magnitudes, seeds):
    factors = 1 - magnitudes / (2 + torch.arange(len(images)))
    return (images * factors[:, None, None, None]).byte()


def test_an_op_that_treats_a_second_image_otherwise_fails():
    register_op("faulty", form="batch")(dim_by_row)
    assert "treats a second, aligned image otherwise" in " ".join(check_op(find_op("faulty")))


def undeclared_flip(image, magnitude, rng):
    return image[::-1]


def test_an_op_that_leaves_a_map_behind_fails():
    register_op("faulty", limit=None)(undeclared_flip)
    [fault] = check_op(find_op("faulty"))
    assert "away from their polygons, mask, map, boxes, keypoints;" in fault


class Feathered(Mixing):
    def apply(self, images):
        results = super().apply(images)
        results[..., 20] = results[..., 19] // 2 + results[..., 20] // 2
        return results


class Brightened(Mixing):
    def apply(self, images):
        return super().apply(images) + 1


def paste_left(transform, size):
    return Mix(1, (0, 0, 20, size.height))


def pasting(mixing, monkeypatch):
    choose = MixOp.choose
    monkeypatch.setattr(MixOp, "choose", lambda *arguments: mixing(*choose(*arguments)))
    return MixOp("faulty", paste_left, effect="paste")


@pytest.mark.parametrize("mixing", [Feathered, Brightened])
def test_an_op_that_blends_or_recolours_a_map_fails(mixing, monkeypatch):
    assert check_op(MixOp("sound", paste_left, effect="paste")) == []
    [fault] = check_op(pasting(mixing, monkeypatch))
    assert "gives a map, such as depth, new values" in fault
