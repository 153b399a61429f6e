from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms.autoaugment import _apply_op

from nose_core import Augment, Sample, apply_op
from nose_core.base.sample import Size
from nose_core.ops.op import PAPER_OPS, Params
from nose_core.plan import Plan
from nose_core.plan.findings import Findings
from nose_core.recipe import load_recipe

from helpers import noise

WRN, LONG = [200, 30, 20], [1800, 300, 100]


@pytest.mark.parametrize(
    ("name", "data", "model", "batch", "rate", "decay", "lengths"),
    [
        ("cifar10-wrn-40-2", "cifar10", "wrn-40-2", 256, 0.1, 2e-4, WRN),
        ("cifar10", "cifar10", "wrn-28-10", 256, 0.1, 5e-4, WRN),
        ("cifar10-shake-32", "cifar10", "shake-shake-26-2x32d", 256, 0.01, 1e-3, LONG),
        ("cifar10-shake-96", "cifar10", "shake-shake-26-2x96d", 256, 0.01, 1e-3, LONG),
        ("cifar10-shake-112", "cifar10", "shake-shake-26-2x112d", 256, 0.01, 2e-3, LONG),
        ("cifar10-pyramidnet", "cifar10", "pyramidnet-272", 256, 0.05, 5e-5, LONG),
        ("reduced-cifar10-wrn-28-2", "reduced-cifar10", "wrn-28-2", 128, 0.01, 1e-3, [450, 30, 20]),
        ("reduced-cifar10", "reduced-cifar10", "wrn-28-10", 128, 0.01, 1e-3, [450, 30, 20]),
        (
            "reduced-cifar10-shake-96",
            "reduced-cifar10",
            "shake-shake-26-2x96d",
            128,
            0.2,
            1e-4,
            [1500, 200, 100],
        ),
        ("cifar100-wrn-40-2", "cifar100", "wrn-40-2", 256, 0.1, 2e-4, WRN),
        ("cifar100", "cifar100", "wrn-28-10", 256, 0.1, 5e-4, WRN),
        ("cifar100-shake-96", "cifar100", "shake-shake-26-2x96d", 256, 0.01, 1e-3, LONG),
        ("svhn", "svhn", "wrn-28-10", 256, 0.01, 5e-4, WRN),
        ("imagenet", "imagenet", "resnet-50", 512, 0.05, 1e-4, [270, 30, 20]),
    ],
)
def test_each_row_of_table_7_has_its_recipe(name, data, model, batch, rate, decay, lengths):
    recipe = load_recipe(name)
    train = recipe.train
    assert (recipe.data.name, recipe.model.name, train.optimizer) == (data, model, "sgd")
    assert (train.batch_size, train.learning_rate, train.weight_decay) == (batch, rate, decay)
    assert train.warmup * train.epochs == pytest.approx(5, abs=0.01)
    assert Augment(name).timeline.lengths == Augment(name, schedule="nose").timeline.lengths == lengths


ALL, MIXING, DRAWN, PLAIN = "mix transform", "mix", "transform", ""


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("stages-1-2", [(ALL, 180), (MIXING, 20)]),
        ("stages-1-3", [(ALL, 190), (PLAIN, 10)]),
        ("stages-2-3", [(MIXING, 190), (PLAIN, 10)]),
        ("lengths-50-100-50", [(ALL, 50), (MIXING, 100), (PLAIN, 50)]),
        ("lengths-50-50-100", [(ALL, 50), (MIXING, 50), (PLAIN, 100)]),
        ("lengths-70-70-60", [(ALL, 70), (MIXING, 70), (PLAIN, 60)]),
        ("simple-to-complex", [(PLAIN, 10), (MIXING, 20), (ALL, 170)]),
        ("stochastic", [(DRAWN, 200)]),
        ("stochastic-2-stage", [(DRAWN, 190), (PLAIN, 10)]),
        ("stochastic-mix", [(ALL, 200)]),
    ],
)
def test_the_ablations(name, stages):
    spans = Augment("classification", epochs=200, schedule=name).timeline.spans()
    assert [(" ".join(stage.categories[1:]), end - start) for stage, start, end in spans] == stages


@pytest.mark.parametrize(
    ("epochs", "name", "lengths", "ops", "strongest", "mixed"),
    [
        (10, "light", [7, 3], 0.5, 0.3, 0),
        (30, "moderate", [21, 9], 1, 0.5, 0),
        (150, "strong", [128, 22], 2, 0.5, 0.33),
        (300, "super", [255, 15, 30], 2, 0.65, 0.5),
    ],
)
def test_auto_is_the_default_and_grows_with_the_run(epochs, name, lengths, ops, strongest, mixed):
    augment, samples = Augment("classification", epochs=epochs), range(1000)
    assert (augment.stage(0).name, augment.timeline.lengths) == (name, lengths)
    transforms = [transform for plan in augment.draw(samples, epoch=0) for transform in plan.transforms]
    magnitudes = [transform.magnitude for transform in transforms if transform.op.category != "baseline"]
    assert len(magnitudes) / 1000 == pytest.approx(ops, abs=0.05) and max(magnitudes) == strongest
    mixes = [augment.draw([sample], epoch=0).mix is not None for sample in samples]
    assert np.mean(mixes) == pytest.approx(mixed, abs=0.05)


def test_autos_strength_never_jumps():
    firsts = [Augment("classification", epochs=epochs).stages[0] for epochs in range(10, 400, 3)]
    strengths = [(each.ops_per_image * each.probability, each.magnitude, each.share / 100) for each in firsts]
    assert np.abs(np.diff(strengths, axis=0)).max() < 0.15


def test_images_move_more_in_a_larger_set_and_under_a_pretrained_network():
    def farthest_turn(images, pretrained=False):
        stages = load_recipe("classification").augment.stages(
            30, pretrained=pretrained, findings=Findings(images)
        )
        plans = Augment("classification", epochs=30, schedule=stages).draw(range(3000), epoch=0)
        return max(each.amount for plan in plans for each in plan.transforms if each.op.name == "rotate")

    assert [farthest_turn(500), farthest_turn(50_000), farthest_turn(500, True)] == pytest.approx(
        [3.6, 15, 30]
    )


def test_a_stage_may_shorten_the_crop_and_add_ops_of_its_own():
    stage = {"name": "a", "categories": ["baseline"], "exclude_ops": ["flip", "mean_cutout"]}
    white = torch.full((300, 3, 32, 32), 255).byte()
    for more, shift in (({}, 4), ({"magnitudes": {"crop": 0.5}, "extra_ops": ["vertical_flip"]}, 2)):
        augment = Augment("classification", epochs=1, schedule=[stage | more])
        plans = augment.draw(300, epoch=0, step=0)
        assert (augment.apply_batch(white, plans)[:, 0, 16] == 0).sum(dim=1).max() == shift
        assert ("vertical_flip" in str(plans)) == bool(more)


def test_none_serves_what_testing_sees_and_trivial_wide_erases_nothing():
    photos, options = [noise(200, 300), noise(121, 90)], {"epochs": 10, "size": 80, "num_classes": 2}
    augment = Augment("classification", schedule="none", **options)
    torch.testing.assert_close(augment(photos, [0, 1], epoch=0, step=0)[0], augment.prepare(photos))
    wide, published = (
        Augment("classification", epochs=1, schedule=name).draw(range(99), epoch=0)
        for name in ("trivial-wide", "trivial")
    )
    assert all(op in str(wide) for op in ("crop", "flip", "rotate"))
    assert "cutout" in str(published) and "cutout" not in str(wide) and "solarize" in str(wide)


@pytest.mark.parametrize("recipe", ["cifar10", "svhn", "imagenet", "casia", "mlt2017", "icdar2015"])
def test_a_papers_recipe_keeps_its_stages_in_a_short_run(recipe):
    assert load_recipe(recipe).augment.schedule == "nose"
    assert Augment(recipe, epochs=10).stage(0).name == "super"


def test_auto_counts_epochs_in_a_run_of_steps_where_it_can():
    runs = (Augment("classification", steps=10_000, steps_per_epoch=each) for each in (1000, 10, None))
    assert [augment.stage(step=0).name for augment in runs] == ["light", "super", "moderate"]


def test_a_stage_without_the_crop_serves_what_testing_sees():
    augment = Augment("classification", epochs=10, size=80, flip=False, num_classes=2)
    photos = [noise(200, 300), noise(121, 90), noise(80, 80)]
    torch.testing.assert_close(augment(photos, [0, 1, 0], epoch=9, step=0)[0], augment.prepare(photos))
    assert augment(photos[0], epoch=0, index=0).image.shape == (80, 80, 3)


def drawn(recipe, schedule, count=300, **options):
    return [
        plan.transforms for plan in Augment(recipe, schedule=schedule, **options).draw(range(count), epoch=0)
    ]


def test_ops_for_each_image_and_where_cutout_and_the_crop_come():
    assert {
        sum(transform.op.category == "transform" for transform in transforms)
        for transforms in drawn("cifar10", "ops-4")
    } == {4}
    for recipe, schedule, last in (
        ("cifar10", "baseline", {"crop", "flip"}),
        ("cifar10", "cutout", {"mean_cutout"}),
        ("cifar10", "nose", {"mean_cutout"}),
        ("imagenet", "nose", {"lighting"}),
        ("imagenet", "cutout", {"mean_cutout"}),
    ):
        assert {transforms[-1].op.name for transforms in drawn(recipe, schedule)} == last
    assert (
        {transforms[2].op.name for transforms in drawn("cifar10", "nose")}
        == {transforms[0].op.name for transforms in drawn("imagenet", "nose")}
        == {"crop"}
    )


def in_our_terms(name, magnitude):
    """What torchvision passes to an op, as our op's name and unsigned amount."""
    amount = {"Posterize": 8 - magnitude, "Solarize": 256 - magnitude}.get(name, abs(magnitude))
    return name.lower(), amount


@pytest.mark.parametrize(
    ("recipe", "schedule", "theirs"),
    [
        ("cifar10", "trivial", transforms.TrivialAugmentWide()),
        ("cifar10", "randaugment", transforms.RandAugment()),
        *(
            (name, "autoaugment", transforms.AutoAugment(transforms.AutoAugmentPolicy(name)))
            for name in ("cifar10", "svhn", "imagenet")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rival_policy_draws_as_torchvision_does(recipe, schedule, theirs, monkeypatch):
    count, side, expected = 6000, 100, []

    def note(image, name, magnitude, **_):
        expected.append(in_our_terms(name, magnitude))
        return image

    monkeypatch.setattr(transforms.autoaugment, "_apply_op", note)
    torch.manual_seed(0)
    for _ in range(count):
        theirs(Image.new("RGB", (side, side)))
    ours = [
        (
            transform.op.name.replace("_", ""),
            abs(transform.amount)
            * (side if "translate" in transform.op.name and transform.op.limit < 1 else 1),
        )
        for transforms in drawn(recipe, schedule, count)
        for transform in transforms
        if transform.op.category == "transform"
    ]
    their_counts = Counter(name for name, _ in expected if name != "identity")
    assert {name for name, _ in ours} == set(their_counts)
    for name, times in their_counts.items():
        mine, wanted = ([amount for op, amount in each if op == name] for each in (ours, expected))
        assert len(mine) == pytest.approx(times, abs=5 * times**0.5)
        if max(wanted):
            assert max(mine) == pytest.approx(max(wanted), rel=0.02, abs=0.5 * (name == "posterize"))
            assert np.mean(mine) == pytest.approx(np.mean(wanted), rel=0.2)


def test_trivials_wide_shift_is_in_pixels_at_any_size():
    transform = next(
        s
        for transforms in drawn("cifar10", "trivial", 5000)
        for s in transforms
        if str(s) == "translate_x +1"
    )
    image = noise(40, 200)
    expected = _apply_op(
        Image.fromarray(image), "TranslateX", -32, transforms.InterpolationMode.NEAREST, None
    )
    assert np.array_equal(Augment("cifar10").apply(Sample.of(image), Plan("", (transform,))).image, expected)


def test_a_small_image_is_padded_by_four_and_cropped_anywhere():
    image = noise(32, 32)
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)))
    crops = {padded[y : y + 32, x : x + 32].tobytes() for y in range(9) for x in range(9)}
    assert {apply_op("crop", image, seed=seed).tobytes() for seed in range(800)} == crops


def test_a_large_image_is_zoomed_as_torchvision_does():
    plans = Augment("imagenet", schedule="baseline").draw(range(3000), epoch=0)
    crops = plans[0].transforms[0].op.choose(Params(np.ones(3000), plans.seeds[:, 0]), Size(500, 300))
    ours = np.column_stack([crops.top, crops.left, crops.height, crops.width])
    torch.manual_seed(0)
    theirs = np.array(
        [
            transforms.RandomResizedCrop.get_params(torch.empty(3, 300, 500), (0.1, 1), (3 / 4, 4 / 3))
            for _ in plans
        ]
    )
    for summary in (np.mean, np.std):
        assert summary(ours, axis=0) == pytest.approx(summary(theirs, axis=0), rel=0.07)


@pytest.mark.parametrize(("recipe", "side"), [("cifar10", 16), ("svhn", 20)])
def test_cutout_normalises_to_zero_and_is_cut_by_the_border(recipe, side):
    augment = Augment(recipe, schedule="cutout", exclude_ops=["crop"])
    inputs, _ = augment(torch.zeros(200, 3, 32, 32).byte(), [0] * 200, epoch=0, step=0)
    areas = (inputs.abs() < 0.01).all(dim=1).sum(dim=(1, 2))
    assert areas.max() == side**2 and side**2 / 4 <= areas.min() < side**2 / 2


def test_augmix_changes_a_photograph_about_as_much_as_torchvisions(real_data):
    photo = Image.open(min(real_data("photos").rglob("*.JPEG"))).convert("RGB").resize((64, 64))
    torch.manual_seed(0)
    theirs = transforms.AugMix(all_ops=False)
    changes = [
        np.abs(np.array([augmix(seed) for seed in range(400)], float) - np.array(photo)).mean()
        for augmix in (
            lambda seed: apply_op("augmix", np.array(photo), seed=seed),
            lambda _: np.array(theirs(photo)),
        )
    ]
    assert changes[0] == pytest.approx(changes[1], rel=0.35)


@pytest.mark.parametrize("where", ["ops", "exclude_ops", "stage"])
def test_an_op_that_is_left_out_does_not_come_back_inside_augmix(where):
    stage = {"name": "mix", "categories": ["mix"], "exclude_ops": PAPER_OPS if where == "stage" else []}
    changes = {"ops": {"augment.ops": ["augmix"]}, "exclude_ops": {"augment.exclude_ops": PAPER_OPS}}.get(
        where, {}
    )
    augment = Augment(load_recipe("cifar10", changes), schedule=[stage])
    assert "augmix" in str(augment.draw([0], epoch=0)[0])
    assert np.array_equal(augment(noise(), epoch=0, index=0).image, noise())
