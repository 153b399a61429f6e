"""Each schedule is tested at the scale that its last stage trains on."""

import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from nose_core import Augment
from nose_core.plan.findings import Findings
from nose_core.recipe import load_recipe
from nose_tasks.classification.classifier import Classifier
from nose_tasks.classification.defaults import with_test_crop

from helpers import image_bytes, noise, write_files

RUN = "--task", "classification", "--data", "pets", "--model", "small", "--image-size", 72, "--epochs", 2
ANY_CROP = Findings(limits=())


@pytest.fixture
def pets(tmp_path):
    files = {f"pets/{n % 2}/{n}.png": image_bytes(noise(80, 80, n), "PNG") for n in range(20)}
    write_files(tmp_path, files)


def stored_test_crop(run):
    return json.loads((run / "run.json").read_text())["recipe"]["augment"]["test_crop"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "baseline"}, 0.875),
        ({"schedule": "trivial-wide"}, 0.875),
        ({"schedule": "nose", "fit": "crop"}, 0.875),
        ({"schedule": [{"name": "main", "ops": {"crop": 1}}]}, 0.875),
        ({"schedule": [{"name": "main", "ops": {"crop": 0.2}}]}, 1),
        ({"schedule": [{"name": "main", "categories": ["baseline"], "magnitudes": {"crop": 0.2}}]}, 1),
        ({"schedule": "auto"}, 1),
        ({"schedule": "none"}, 1),
        ({"schedule": "baseline", "size": 32}, 1),
        ({"schedule": "baseline", "fit": "pad"}, 1),
        ({"schedule": "baseline", "exclude_ops": ["crop"]}, 1),
        ({"schedule": "baseline", "options": {"crop": {"area": [0.9, 1]}}}, 1),
        ({"schedule": "baseline", "test_crop": 1}, 1),
        ({"schedule": "auto", "test_crop": 0.5}, 0.5),
    ],
)
def test_only_a_run_that_ends_on_zoomed_crops_is_tested_on_the_centre(settings, expected):
    overrides = {f"augment.{key}": value for key, value in ({"size": 112} | settings).items()}
    recipe = load_recipe("classification", overrides | {"train.epochs": 30})
    assert with_test_crop(recipe, ANY_CROP).augment.test_crop == expected


@pytest.mark.parametrize(
    ("settings", "findings", "test_crop", "last_stage_zooms"),
    [
        ({}, ANY_CROP, 0.875, True),
        ({}, Findings(limits=(("crop", 0.5),)), 1, False),
        ({}, Findings(), 1, False),
        ({"model.pretrained": False}, ANY_CROP, 1, False),
        ({"augment.size": 64}, ANY_CROP, 1, False),
        ({"augment.fit": "pad"}, ANY_CROP, 1, False),
        ({"augment.exclude_ops": ["crop"]}, ANY_CROP, 1, False),
        ({"augment.test_crop": 1}, ANY_CROP, 1, False),
        ({"augment.test_crop": 0.5}, ANY_CROP, 0.5, True),
    ],
)
def test_auto_fine_tunes_on_zoomed_crops_to_the_end_if_the_data_allows_it(
    settings, findings, test_crop, last_stage_zooms
):
    fine_tuning = {"augment.size": 112, "train.epochs": 30, "model.pretrained": True}
    recipe = with_test_crop(load_recipe("classification", fine_tuning | settings), findings)
    *_, last = recipe.augment.stages(30, pretrained=recipe.model.pretrained, findings=findings)
    assert recipe.augment.test_crop == test_crop
    assert last.draws("crop", "baseline") == last_stage_zooms


def test_in_your_own_loop_auto_ends_on_whole_images_as_prepare_shows_them():
    augment = Augment("classification", epochs=30, size=72, pretrained=True, flip=False, num_classes=2)
    images = torch.from_numpy(noise(72, 72)).permute(2, 0, 1)[None]
    inputs, _ = augment(images, torch.tensor([0]), epoch=29, step=0)
    assert torch.equal(inputs, augment.prepare(images))


def test_a_comparison_tests_each_schedule_in_its_own_way_even_when_it_is_resumed(nose, pets, tmp_path):
    assert nose("compare", *RUN, "--seeds", 1, "--augment", "baseline", "--out", "all").code == 0
    assert nose("compare", *RUN, "--seeds", 2, "--augment", "baseline,none", "--out", "all").code == 0
    for seed in ("seed-0", "seed-1"):
        assert stored_test_crop(tmp_path / "all/baseline" / seed) == 0.875
        assert stored_test_crop(tmp_path / "all/none" / seed) == 1
    assert (tmp_path / "all/comparison.html").read_text().count("tested on the central 87.5%") == 1


def test_a_resumed_comparison_refuses_to_drop_the_users_test_crop(nose, pets):
    command = "compare", *RUN, "--seeds", 1, "--augment", "none", "--out", "all"
    assert nose(*command, "--set", "augment.test_crop=0.5").code == 0
    assert "augment.test_crop was 0.5" in nose(*command).err


def test_a_run_predicts_on_its_centre_crop_and_a_new_run_chooses_again(nose, pets, tmp_path):
    assert "central 87.5%" in nose("run", *RUN, "--augment", "baseline", "--out", "first").err
    framed = np.zeros((80, 80, 3), np.uint8)
    framed[5:75, 5:75] = 200
    assert (Classifier.open("first").preprocess([Image.fromarray(framed)]) == 200).all()

    (tmp_path / "first/summary.json").unlink()
    resume = "--recipe", "classification", "--augment", "baseline", "--out", "first", "--resume"
    assert nose("run", *RUN, *resume).code == 0
    nose("run", "--extend", "first", "--epochs", 1, "--out", "longer")
    assert stored_test_crop(tmp_path / "longer") == 0.875
    nose("run", *RUN, "--recipe", "first/recipe.toml", "--augment", "none", "--out", "plain")
    assert stored_test_crop(tmp_path / "plain") == 1


def test_the_library_prepares_the_whole_image_unless_its_recipe_says_otherwise():
    image = noise(72, 72)
    augment = Augment("classification", schedule="baseline", size=72, mean=0, std=1)
    assert np.array_equal(augment.prepare(image).mul(255).round().permute(1, 2, 0), image)


@pytest.mark.parametrize(
    ("settings", "limits", "highest"),
    [
        ({}, (), 1),
        ({}, (("wide_rotate", 0.25),), 0.25),
        ({}, (("wide_rotate", 0),), 0),
        ({"augment.exclude_ops": ["rotate"]}, (), 0),
        ({"augment.exclude_ops": ["wide_rotate"]}, (), 0),
        ({"augment.ops": ["crop", "flip", "rotate"]}, (), 0),
        ({"model.pretrained": False}, (), 0),
    ],
)
def test_fine_tuning_turns_images_far_unless_the_data_or_the_user_forbids_it(settings, limits, highest):
    fine_tuning = {"augment.size": 112, "augment.test_crop": 0.875, "model.pretrained": True}
    recipe = load_recipe("classification", fine_tuning | settings)
    stages = recipe.augment.stages(30, pretrained=recipe.model.pretrained, findings=Findings(limits=limits))
    plans = Augment(recipe, epochs=30, schedule=stages).draw(2000, epoch=0, step=0)
    turns = [each.magnitude for plan in plans for each in plan.transforms if each.op.name == "wide_rotate"]
    assert max(turns, default=0) == highest


def test_a_run_does_not_turn_one_class_into_another(nose, tmp_path, monkeypatch):
    files = {}
    for number in range(120):
        image = noise(80, 80, number) // 3
        bar = image if number % 2 else image.swapaxes(0, 1)
        bar[32:48] += 160
        class_name = "level" if number % 2 else "upright"
        files[f"bars/{class_name}/{number}.png"] = image_bytes(image, "PNG")
    write_files(tmp_path, files)
    create_model = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, **given: create_model(name, **given | {"pretrained": False})
    )
    outcome = nose("run", "--task", "classification", "--data", "bars", "--epochs", 1, "--out", "run")
    assert outcome.code == 0, outcome.err
    [stage] = load_recipe(tmp_path / "run/recipe.toml").stages
    assert "wide_rotate" in stage.extra_ops and dict(stage.magnitudes)["wide_rotate"] <= 0.5
