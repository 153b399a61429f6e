"""No metric counts what was trained on, and nothing inferred from one dataset is kept for another."""

import csv
import json
import shutil
import tomllib

import numpy as np
import pytest
from PIL import Image

from nose_core import Augment
from nose_core.plan.findings import any_stage_flips
from nose_core.recipe import load_recipe

from helpers import ROOT, image_bytes, scenery, write_files

RUN = ("run", "--task", "classification", "--epochs", 1, "--batch-size", 8, "--device", "cpu")
EVAL = ("eval", "classification", "--json", "--model", "run", "--data")


def pictures(numbers, name="{}.png", side=24):
    return {name.format(n): image_bytes(scenery(side, side, n), "PNG") for n in numbers}


def resized(number):
    return image_bytes(np.asarray(Image.fromarray(scenery(24, 24, number)).resize((40, 40))), quality=80)


def sheet(numbers, patient, header="file,label,patient"):
    return f"{header}\n" + "".join(f"{n}.png,c{n % 2},{patient(n)}\n" for n in numbers)


def left_out(run):
    return list(csv.DictReader((run / "left-out.csv").read_text().splitlines()))


def scored(outcome):
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)["images"]


def test_a_resized_training_image_is_left_out_and_listed(nose, tmp_path):
    files = pictures(range(6), "train/a/{}.png") | pictures(range(6, 12), "train/b/{}.png")
    files |= (
        pictures([20], "test/a/{}.png") | pictures([21], "test/b/{}.png") | {"test/b/<i>.jpg": resized(7)}
    )
    write_files(tmp_path / "data", files)
    assert nose(*RUN, "--data", "data", "--out", "run").code == 0
    [row] = left_out(tmp_path / "run")
    assert (row["file"], row["match"]) == ("data/test/b/<i>.jpg", "data/train/b/7.png")
    [entry] = json.loads((tmp_path / "run/summary.json").read_text())["left_out"]
    assert entry == {"reason": row["reason"], "count": 1, "examples": [row["file"]]}
    assert "&lt;i&gt;.jpg" in (tmp_path / "run/report.html").read_text().partition("Left out")[2]

    shutil.rmtree(tmp_path / "data/train")  # the run knows them by their hashes
    assert (
        scored(nose(*EVAL, "data/test", "--out", "scores")) == 2 and len(left_out(tmp_path / "scores")) == 1
    )
    assert scored(nose(*EVAL, "data/test", "--keep-copies")) == 3
    (tmp_path / "run/training-images.hashes").unlink()
    assert "training-images.hashes: missing" in nose(*EVAL, "data/test").err


def test_a_resized_copy_of_a_held_out_image_is_not_trained_on(nose, tmp_path):
    files = {f"{n % 2}/{n}.jpg": resized(n) for n in range(20)}
    files |= {f"{n % 2}/{n}.png": image_bytes(scenery(24, 24, n), "PNG") for n in range(20)}
    assert nose(*RUN, "--data", write_files(tmp_path / "data", files), "--out", "run").code == 0
    held = [row["file"] for row in csv.DictReader((tmp_path / "run/results.csv").read_text().splitlines())]
    dropped = [row["file"] for row in left_out(tmp_path / "run")]
    stems = [name.rpartition(".")[0] for name in held + dropped]
    assert len(held) == 4 and all(stems.count(stem) == 2 for stem in stems)


@pytest.fixture
def trained_on_patients(nose, tmp_path):
    """Patients 0 to 3 are in training, and patients 3 to 5 in the test split."""
    content = sheet(
        range(14), lambda n: f"{n // 2},train" if n < 8 else f"{n // 2 - 1},test", "file,label,patient,split"
    )
    write_files(tmp_path, pictures(range(40)) | {"old.csv": content})
    assert nose(*RUN, "--data", "old.csv", "--out", "run").code == 0


def test_a_patient_on_both_sides_of_a_split_is_not_scored(trained_on_patients, nose, tmp_path):
    assert [(row["file"], row["match"]) for row in left_out(tmp_path / "run")] == [
        ("8.png", "person '3'"),
        ("9.png", "person '3'"),
    ]
    assert "6 test images" in nose(*RUN, "--data", "old.csv", "--keep-copies", "--out", "all").err


@pytest.mark.parametrize(
    ("title", "spelling"), [("patient", "{}"), ("Subject ID", "{}.0"), ("case_no", "00{}")]
)
def test_eval_and_from_score_no_patient_that_was_trained_on(
    title, spelling, trained_on_patients, nose, tmp_path
):
    content = sheet(range(20, 40), lambda n: spelling.format(n // 2 - 10), f"file,label,{title}")
    write_files(tmp_path, {"new.csv": content})
    assert scored(nose(*EVAL, "new.csv")) == 12
    outcome = nose(
        "run", "--from", "run", "--data", "old.csv", "--val", "new.csv", "--epochs", 1, "--out", "next"
    )
    assert "12 test images" in outcome.err


def test_a_test_set_of_known_patients_alone_is_refused(trained_on_patients, nose, tmp_path):
    write_files(tmp_path, {"new.csv": sheet(range(20, 24), lambda n: 1)})
    errors = nose(*EVAL, "new.csv").err
    assert "20.png is of person '1', which was trained on" in errors and "--keep-copies" in errors


def test_a_run_of_format_2_is_scored_by_todays_rules_while_its_data_is_there(nose, tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-2/classification", tmp_path, dirs_exist_ok=True)
    evaluate = ("eval", "classification", "--json", "--model", "finished", "--data")
    shutil.copytree(tmp_path / "data/test", tmp_path / "test")
    assert scored(nose(*evaluate, "test")) == 6
    shutil.rmtree(tmp_path / "data")
    outcome = nose(*evaluate, "test")
    assert scored(outcome) == 8 and "only identical copies" in outcome.err


def marked(folder, mirror_matters, classes=("a", "b")):
    """Each class has its mark in another place: on the left or right, or else at the top or the bottom."""
    files = {}
    for number in range(80):
        image = scenery(16, 16, number + 100 * mirror_matters) // 3
        (image.swapaxes(0, 1) if mirror_matters else image)[(slice(4), slice(12, 16))[number % 2]] += 160
        files[f"{classes[number % 2]}/{number}.png"] = image_bytes(image, "PNG")
    return write_files(folder, files)


def mirrors(run):
    return any_stage_flips(load_recipe(run / "recipe.toml").stages)


@pytest.fixture
def first_run(nose, tmp_path):
    assert nose(*RUN, "--data", marked(tmp_path / "first", False), "--out", "run").code == 0
    assert mirrors(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("how", [("--task", "classification", "--recipe", "copy.toml"), ("--extend", "run")])
def test_what_was_inferred_is_inferred_again_for_other_data(how, first_run, nose, tmp_path):
    shutil.copy(first_run / "recipe.toml", tmp_path / "copy.toml")
    outcome = nose(
        "run", *how, "--data", marked(tmp_path / "second", True, ("left", "right")), "--out", "next"
    )
    assert outcome.code == 0, outcome.err
    assert not mirrors(tmp_path / "next")
    assert load_recipe(tmp_path / "next/recipe.toml").data.classes == ("left", "right")


def test_a_value_that_the_user_edited_is_kept(first_run, nose, tmp_path):
    text = (first_run / "recipe.toml").read_text()
    assert {"train.learning_rate", "augment.mean"} <= tomllib.loads(text)["inferred"].keys()
    (tmp_path / "mine.toml").write_text(text.replace("learning_rate = 0.004", "learning_rate = 0.002"))
    recipe = load_recipe(tmp_path / "mine.toml").with_inferred_reset()
    assert (recipe.train.learning_rate, recipe.augment.mean, recipe.train.batch_size) == (0.002, None, 8)


def test_the_same_data_gives_the_same_run_and_a_resume_keeps_to_it(first_run, nose, tmp_path):
    again = (
        "run",
        "--task",
        "classification",
        "--recipe",
        "run/recipe.toml",
        "--data",
        "first",
        "--out",
        "again",
    )
    assert nose(*again).code == 0 and "already finished" in nose(*again, "--resume").err
    assert (tmp_path / "again/model.safetensors").read_bytes() == (
        first_run / "model.safetensors"
    ).read_bytes()


def test_in_your_own_loop_a_runs_recipe_looks_at_the_data_too(first_run, tmp_path):
    files = sorted(marked(tmp_path / "second", True).glob("*/*.png"))
    items = [(np.asarray(Image.open(file)), int(file.parent.name == "b")) for file in files]
    assert any_stage_flips(Augment(first_run / "recipe.toml").stages)
    assert not any_stage_flips(Augment(first_run / "recipe.toml", data=items).stages)


def test_compare_refuses_a_flip_that_the_stages_would_ignore(nose, tmp_path):
    stages = '[[augment.schedule]]\nname = "plain"\ncategories = ["baseline"]\nexclude_ops = ["flip"]'
    write_files(tmp_path, {"mine.toml": stages})
    options = ("--data", marked(tmp_path / "data", True), "--recipe", "mine.toml", "--augment", "recipe")
    assert "--flip: it would never be drawn" in nose("compare", *RUN[1:], *options, "--flip").err
