"""What a release wrote must open in every later one. Never edit `stored/`: add a folder for a new format."""

import csv
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from nose_core import Augment
from nose_core.recipe import load_recipe

from helpers import ROOT

STORED = ROOT / "tests" / "stored"


def each_folder_with(name):
    folders = sorted(found.parent for found in STORED.glob(f"*/*/{name}"))
    return pytest.mark.parametrize("stored", folders, ids=lambda path: f"{path.parent.name}-{path.name}")


@pytest.mark.parametrize("run", sorted(STORED.glob("*/paint")), ids=lambda run: run.parent.name)
def test_a_stopped_run_goes_on(run, nose, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    outcome = nose("run", "--task", "paint", "--device", "cpu", "--out", "run", "--resume")
    assert outcome.code == 0 and "Resuming after step 5" in outcome.err, outcome.err
    before, after = (
        (folder / "metrics.jsonl").read_text().splitlines() for folder in (run, tmp_path / "run")
    )
    assert len(after) == 6 and json.loads(after[0]) == json.loads(before[0])


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*.toml")), ids=lambda file: file.stem)
def test_a_recipe_opens(file):
    assert Augment(load_recipe(file), epochs=200).stage(0).name == "super"


@pytest.mark.parametrize("saved", sorted(STORED.glob("*/saved")), ids=lambda path: path.parent.name)
def test_a_saved_augment_keeps_its_arguments_and_findings(saved):
    white = np.full((10, 20, 3), 255, np.uint8)

    classification = Augment(saved / "classification.toml")
    assert (classification.epochs, classification.seed) == (40, 7)
    assert list(classification.classes) == ["blue", "red"]
    assert classification.findings.images == 24
    assert "solarize" not in [op.name for op in classification.ops]
    np.testing.assert_allclose(classification.prepare(white), np.full((3, 24, 24), 2), atol=1e-5)

    detection = Augment(saved / "detection.toml")
    assert (detection.steps, detection.steps_per_epoch) == (900, 30)
    _, targets = detection.prepare(white, {"boxes": np.array([[5.0, 0, 10, 5]]), "gps": [1, 2]})
    # The image grows from 20 px wide to 32, and so the box from 10×5 to 16×8.
    np.testing.assert_allclose(targets["boxes"][0, 2:], [16, 8])
    assert targets["gps"] == [1, 2]


def figures_in(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{key: record[key] for key in record.keys() - {"stage", "seconds"}} for record in records]


def numbers_in(predictions):
    if (table := predictions / "predictions.csv").exists():
        rows = csv.DictReader(table.read_text().splitlines())
        return [float(row["probability" if row["class"] == "red" else "probability_2"]) for row in rows]
    if (embeddings := predictions / "embeddings.npz").exists():
        return np.load(embeddings)["embeddings"]
    return np.concatenate([np.loadtxt(file, delimiter=",") for file in sorted(predictions.glob("res_*"))])


@each_folder_with("predictions")
def test_a_finished_run_predicts_what_it_did(stored, nose, tmp_path):
    pattern = {"classification": "test", "textdet": "train*", "face": "p0"}[stored.name]
    images = max((stored / "data").glob(pattern))
    outcome = nose("predict", stored / "finished", images, "--device", "cpu")
    assert outcome.code == 0, outcome.err
    np.testing.assert_allclose(
        numbers_in(tmp_path / "predictions"),
        numbers_in(stored / "predictions"),
        atol=1 if stored.name == "textdet" else 2e-4,
    )


@each_folder_with("finished")
@pytest.mark.parametrize("options", [(), ("--recipe", "given.toml")], ids=["alone", "as it was started"])
def test_a_run_resumes_to_the_end_that_it_had(stored, options, nose, tmp_path):
    """Other processors round differently, so the match is close and not exact."""
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    run = tmp_path / "stopped"
    if not run.exists():  # then it is one that stopped before its first checkpoint
        shutil.copytree(stored / "finished", run, ignore=shutil.ignore_patterns("summary*", "m*"))
    outcome = nose("run", "--device", "cpu", "--out", run, "--resume", *options)
    assert outcome.code == 0, outcome.err
    then, now = figures_in(stored / "finished"), figures_in(run)
    for old, new in zip(then, now, strict=True):  # there may be more metrics now
        old = {key: value for key, value in old.items() if "tar_at_far" not in key}  # from too few pairs
        assert {key: new[key] for key in old} == pytest.approx(old, rel=5e-3)
    if not (stored / "finished" / "model.safetensors").exists():
        return
    then, now = (load_file(folder / "model.safetensors") for folder in (stored / "finished", run))
    for name in then:
        np.testing.assert_allclose(now[name], then[name], rtol=1e-2, atol=2e-3, err_msg=name)
