"""What a caller asks of `Augment` is what it does, or else it says why not."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch

from nose_core import Augment, Loader, NoseError, Stage, register_op
from nose_core.settings import Settings

from helpers import noise

pytestmark = pytest.mark.usefixtures("scratch_registry")
IMAGES, LABELS = torch.zeros(4, 3, 8, 8).byte(), torch.tensor([0, 1, 0, 1])


def drawn(augment, count=400):
    return [
        [transform.op.name for transform in plan.transforms] for plan in augment.draw(range(count), epoch=0)
    ]


def only(name, **more):
    return Augment(
        "classification",
        epochs=1,
        num_classes=2,
        extra_ops=[name],
        schedule=[Stage(name="a", categories=["own"], ops_per_image=1)],
        **more,
    )


def test_the_lists_of_ops_add_to_the_recipes(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'extends = "face"\n[augment]\nexclude_ops = ["age", "pose"]\nextra_ops = ["lighting"]'
    )
    names = {
        op.name for op in Augment(tmp_path / "mine.toml", exclude_ops=["invert"], extra_ops=["pose"]).ops
    }
    assert names & {"age", "invert", "pose", "lighting"} == {"pose", "lighting"}


def test_a_loader_leaves_its_augment_as_it_was():
    augment = Augment("classification", steps=60, num_classes=2)
    before = repr(augment), augment.stage(step=0)
    long, short = (Loader([(noise(8, 8), 0)] * count, augment, batch_size=2) for count in (60, 2))
    for loader in (long, short):
        next(iter(loader))
    assert (repr(augment), augment.stage(step=0)) == before and augment.steps_per_epoch is None
    assert [loader.augment.stage(step=0).name for loader in (long, short)] == ["light", "moderate"]


def test_an_ops_options_are_its_own_unless_it_asks_for_the_recipes():
    class Blur(Settings):
        size: int = 3
        mean: float = 0.5

    class Fill(Settings):
        from_recipe = ("mean",)
        mean: tuple[float, float, float] = (0, 0, 0)

    for name, options in (("blur", Blur()), ("fill", Fill())):
        register_op(name, options=options)(lambda image, *_: image)
    *_, blur, fill = Augment("classification", size=64, mean=0.25, extra_ops=["blur", "fill"]).ops
    assert (blur.options, fill.options) == (Blur(), Fill(mean=(0.25,) * 3))


@pytest.mark.parametrize(("steps", "given", "calls"), [(50, None, 10), (10, None, 5), (50, 5, 5)])
@pytest.mark.parametrize("first", [0, 1])
def test_a_step_that_restarts_each_epoch_is_refused(steps, given, calls, first):
    augment = Augment("classification", steps=steps, steps_per_epoch=given, num_classes=2)
    for call in range(calls):
        augment(IMAGES, LABELS, step=first + call % 5)
    with pytest.raises(NoseError, match="does not restart each epoch"):
        augment(IMAGES, LABELS, step=first)


def test_a_trial_pass_and_a_second_run_are_no_restarts():
    augment = Augment("classification", steps=9, num_classes=2)
    results = [augment(IMAGES, LABELS, step=step)[0] for step in (0, 1, 2, *range(9), *range(9), 0, 0)]
    assert torch.equal(results[0], results[-1])


@pytest.mark.parametrize("row", [[2.0, -1.0], [3.0, 0.5], [np.nan, 1.0], [np.inf, 0.0]])
def test_soft_labels_must_be_probabilities(row):
    with pytest.raises(NoseError, match="soft labels must be from 0 to 1"):
        labels = torch.tensor([[0.5, 0.5]] * 3 + [row])
        Augment("classification", epochs=9, num_classes=2)(IMAGES, labels, epoch=0, step=0)


@pytest.mark.parametrize("epochs", [5, 30, 100, 200])
def test_auto_draws_every_op_that_is_asked_for(epochs):
    register_op("blend", category="mix")(lambda image, *_: image)
    asked = ["blend", "invert", "mean_cutout"]
    augment = Augment("classification", epochs=epochs, extra_ops=[*asked, "mixup"])
    mixes = {transform.op.name for n in range(50) if (transform := augment.draw([n], epoch=0).mix)}
    assert {name for plan in drawn(augment) for name in plan} >= {*asked}
    assert mixes == ({"mixup"} if epochs < 80 else {"mixup", "cutmix"})


@pytest.mark.parametrize(
    ("recipe", "schedule", "op"),
    [
        ("classification", "baseline", "mine"),
        ("classification", "trivial", "mine"),
        ("textdet", "auto", "mixup"),
    ],
)
def test_an_op_that_the_schedule_cannot_draw_is_refused(recipe, schedule, op, nose):
    register_op("mine")(lambda image, *_: image)
    with pytest.raises(NoseError, match=f"{op}' would never be drawn"):
        Augment(recipe, schedule=schedule, extra_ops=[op])
    assert "never be drawn" in nose("run", "--task", recipe, "--augment", schedule, "--add-op", op).err


@pytest.mark.parametrize("categories", [["mix"], ["mix", "transform"]])
def test_a_stage_of_ones_own_applies_augmix_at_most_once(categories):
    augment = Augment(
        "classification", epochs=1, schedule=[Stage(name="a", categories=categories, ops_per_image=4)]
    )
    assert max(plan.count("augmix") for plan in drawn(augment)) == 1


@pytest.mark.parametrize(("policy", "most"), [("trivial", 1), ("randaugment", 2), ("autoaugment-svhn", 2)])
def test_a_policy_draws_as_many_ops_as_was_published(policy, most):
    stage = {"name": "a", "categories": ["transform"], "policy": policy}
    assert max(map(len, drawn(Augment("classification", epochs=1, schedule=[stage])))) == most


def test_the_light_stage_draws_no_op_that_cannot_be_mild():
    counts = Counter(name for plan in drawn(Augment("classification", epochs=5), 2000) for name in plan)
    assert counts["posterize"] and not counts["invert"] + counts["equalize"] + counts["auto_contrast"]


def test_a_batch_ops_seeds_suit_any_generator():
    seen = []

    @register_op("seeded", category="own", form="batch")
    def seeded(images, magnitudes, seeds):
        seen.extend(seeds)
        return images

    only("seeded")(torch.zeros(64, 3, 8, 8).byte(), [0] * 64, epoch=0, step=0)
    np.random.RandomState(max(seen))
    assert len(set(seen)) == 64 and (torch.tensor(seen) ** 2).tolist() == [seed**2 for seed in seen]


def test_a_batch_ops_error_names_the_image_that_it_fails_on():
    register_op("picky", category="own", form="batch")(lambda images, *_: None if images.any() else images)
    register_op("shy", category="own", form="batch")(lambda images, *_: images[:1])
    with pytest.raises(NoseError, match="image 2 of the batch"):
        only("picky")(IMAGES.index_fill(0, torch.tensor(2), 9), LABELS, epoch=0, step=0)
    with pytest.raises(NoseError, match="on 4 images together but on none alone"):
        only("shy")(IMAGES, LABELS, epoch=0, step=0)


@pytest.mark.parametrize("size", [(16, 16), (96, 96)])
def test_the_whole_image_is_seen_unless_the_crop_is_asked_for(size):
    strips = [np.zeros((20, width, 3), np.uint8) for width in (160, 200)]
    for strip in strips:
        strip[:, :20] = 255
    for fit, share in ((None, 0.11), ("crop", 0)):
        augment = Augment("classification", epochs=10, num_classes=2, size=size, fit=fit, mean=0, std=1)
        for inputs in (augment.prepare(strips), augment(strips, [0, 1], epoch=9, step=0)[0]):
            assert inputs.mean((1, 2, 3)).tolist() == pytest.approx([share] * 2, abs=0.02)


def test_ignore_flags_beside_other_targets_are_refused():
    with pytest.raises(NoseError, match="polygons="):
        Augment("segmentation")(noise(8, 8), {"mask": np.zeros((8, 8), int)}, epoch=0, index=0, ignore=[True])


def test_a_stage_must_draw_the_ops_that_it_adds():
    stage = {"name": "a", "categories": ["baseline"], "extra_ops": ["blur"]}
    with pytest.raises(NoseError, match="'blur' would never be drawn in stage a"):
        Augment("classification", epochs=10, schedule=[stage])
    assert "with blur" not in str(Augment("classification", schedule=[stage | {"exclude_ops": ["blur"]}]))


@pytest.mark.parametrize("recipe", ["classification", "face", "textdet", "segmentation", "detection"])
@pytest.mark.parametrize("epochs", [3, 30, 300])
def test_the_default_stages_can_be_passed_back_as_a_schedule(recipe, epochs):
    stages = Augment(recipe, epochs=epochs).stages
    assert Augment(recipe, epochs=epochs, schedule=stages).stages == stages


def test_one_image_has_no_partners_to_return():
    with pytest.raises(NoseError, match="return_mix needs a batch"):
        Augment("classification", epochs=9)(np.zeros((8, 8, 3), np.uint8), epoch=0, index=0, return_mix=True)


def test_a_loader_counts_the_classes_that_its_dataset_lists():
    class Listed(list):
        classes = ("a", "b", "c")

    augment = Augment("classification", epochs=9, size=8)
    [(_, targets)] = Loader(Listed([(np.zeros((8, 8, 3), np.uint8), 1)] * 2), augment)
    assert targets.tolist() == [[0, 1, 0]] * 2 and augment.recipe.augment.num_classes is None


def test_importing_everything_needs_no_optional_package():
    code = "import sys; sys.modules.update(albumentations=None, transformers=None); from nose_core import *"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
