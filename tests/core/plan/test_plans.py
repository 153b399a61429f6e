import pickle
from collections import Counter

import numpy as np
import pytest
import torch

from nose_core import Augment, NoseError, Sample, Stage, register_op
from nose_core.base.rng import random_bits
from nose_core.ops.op import PAPER_OPS

from helpers import box, noise

ALWAYS = [Stage(name="all", categories=("transform",))]


def test_the_generator_is_splitmix64():
    # The first output of the reference generator from seeds 0 and 1234567.
    assert random_bits([0, 1234567]).tolist() == [0xE220A8397B1DCDAF, 6457827717110365317]


def test_ops_levels_and_signs_are_spread_evenly_over_images():
    plans = Augment("textdet", schedule=ALWAYS).draw(range(10_000), epoch=0)
    transforms = [transform for plan in plans for transform in plan.transforms]
    assert len(transforms) == 20_000
    for values, kinds in (
        ([s.op.name for s in transforms], 19),
        ([s.magnitude for s in transforms], 11),
        ([s.sign for s in transforms], 2),
    ):
        counts = Counter(values)
        assert len(counts) == kinds
        assert all(abs(count * kinds / 20_000 - 1) < 0.12 for count in counts.values())
    assert {transform.op.name for transform in transforms} > set(PAPER_OPS)


def test_text_applies_the_crop_always_and_each_extra_op_half_the_time():
    augment = Augment("mlt2017")
    plans = augment.draw(range(4000), epoch=0)
    assert {plan.transforms[0].op.name for plan in plans} == {"east_crop"}
    extras = np.bincount([len(plan.transforms) - 1 for plan in plans]) / 4000
    assert extras == pytest.approx([0.25, 0.5, 0.25], abs=0.03)
    assert {str(plan) for plan in augment.draw(range(50), epoch=160)} == {"base: east_crop"}


def test_a_plan_depends_on_its_sample_but_not_on_its_company():
    augment = Augment("textdet")
    assert augment.draw([5, 9, 2], epoch=3)[1] == augment.draw([9], epoch=3)[0]


def test_no_draw_repeats_over_samples_epochs_seeds_or_steps():
    image = noise(200, 300)
    results = [
        Augment("textdet", size=64, seed=seed)(image, epoch=epoch, index=index).image.tobytes()
        for seed in range(4)
        for epoch in range(4)
        for index in range(4)
    ]
    in_steps = Augment("textdet", size=64, steps=100, seed=9)
    results += [in_steps(image, step=step, index=0).image.tobytes() for step in range(4)]
    assert len(set(results)) == 68


def test_a_copy_agrees_and_nothing_is_advanced_or_spoilt():
    augment, image, polygons = Augment("textdet", size=64), noise(), np.array([box(40, 24, 30, 12)])
    first = [augment(image, polygons=polygons, epoch=1, index=index) for index in range(30)]
    for same in (augment, pickle.loads(pickle.dumps(augment))):
        for index, before in enumerate(first):
            again = same(image, polygons=polygons, epoch=1, index=index)
            assert np.array_equal(again.image, before.image) and np.array_equal(
                again.polygons, before.polygons
            )
    assert np.array_equal(image, noise()) and np.array_equal(polygons, [box(40, 24, 30, 12)])


def test_batch_ops_act_first_and_take_their_images_together(scratch_registry):
    seen = []

    @register_op("network", form="batch")
    def network(images, magnitudes, seeds):
        seen.append(images.clone())
        return (images * (1 - magnitudes / 2)[:, None, None, None]).byte()

    augment = Augment("textdet", schedule=ALWAYS, extra_ops=["network"])
    images = torch.from_numpy(noise(16, 16)).permute(2, 0, 1).expand(300, -1, -1, -1)
    plans = augment.draw(range(300), epoch=0)
    together = augment.apply_batch(images, plans)

    assert len(seen) <= 2 and len(seen[0]) == sum("network" in str(plan) for plan in plans) > 10
    assert (seen[0] == images[0]).all()
    for image, plan in zip(together, plans, strict=True):
        assert np.array_equal(image.permute(1, 2, 0), augment.apply(Sample.of(noise(16, 16)), plan).image)


@pytest.mark.parametrize("image", [noise() / 255, noise()[..., 0], noise().transpose(2, 0, 1), "cat.jpg"])
def test_a_wrong_image_is_told_what_to_be(image):
    with pytest.raises(NoseError, match="H×W×3 uint8"):
        Augment("textdet")(image, epoch=0, index=0)
