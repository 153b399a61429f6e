"""`--balanced` and `--tta`, on a run and on its export."""

import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from nose_tasks.classification.classifier import Classifier

from helpers import ROOT, image_bytes, noise, run_nose, write_files

COUNTS = {"common": 90, "rare": 10}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Runs on images of noise, from which the classes' frequencies are all that can be learnt."""
    names = [f"train/{name}" for name, count in COUNTS.items() for _ in range(count)]
    names += ["test/common"] * 18 + ["test/rare"] * 2
    files = {f"data/{name}/{n}.png": image_bytes(noise(16, 16, n), "PNG") for n, name in enumerate(names)}
    root = write_files(tmp_path_factory.mktemp("unbalanced"), files)
    run = "run", "--task", "classification", "--data", "data", "--epochs", 2
    for command in (
        (*run, "--out", "adjusted", "--flip"),
        (*run, "--out", "plain", "--no-flip", "--set", "train.balance=false"),
        ("export", "adjusted", "--out", "adjusted.onnx"),
    ):
        code, errors = run_nose(*command, cwd=root)
        assert code == 0, errors
    return root


def log_odds(model, image, **options):
    [[common, rare]] = Classifier.open(model, "cpu", **options).probabilities([image])
    return np.log(common / rare)


@pytest.mark.parametrize("model", ["adjusted", "plain", "adjusted.onnx"])
def test_balanced_takes_the_frequencies_out_of_the_odds(root, model):
    image = noise(16, 16, 500)
    difference = log_odds(root / model, image) - log_odds(root / model, image, balanced=True)
    assert difference == pytest.approx(np.log(90 / 10), abs=1e-3)


@pytest.mark.parametrize(("model", "balanced"), [("adjusted", True), ("plain", False)])
def test_the_bare_network_has_the_frequencies_only_if_it_had_to_learn_them(root, model, balanced):
    classifier = Classifier.open(root / model, "cpu", balanced=balanced)
    settings = classifier.recipe.augment
    images = classifier.preprocess([noise(16, 16, 500)])
    inputs = (images / 255 - torch.tensor(settings.mean)[:, None, None]) / torch.tensor(settings.std)[
        :, None, None
    ]
    torch.testing.assert_close(classifier(images), classifier.network(inputs), atol=1e-4, rtol=0)


def test_the_report_has_what_eval_gives_with_and_without_balanced(root, nose):
    summary = json.loads((root / "adjusted/summary.json").read_text())
    assert summary["metrics"] == {"accuracy": 0.9, "balanced_accuracy": 0.5}
    assert "with --balanced" in (root / "adjusted/report.html").read_text()
    command = "eval", "classification", "--data", root / "data", "--model", root / "adjusted", "--json"
    for flags, key in (((), "metrics"), (("--balanced",), "metrics_if_balanced")):
        scores = json.loads(nose(*command, *flags).out)
        assert {name: scores[name] for name in summary[key]} == summary[key]


@pytest.mark.parametrize("model", ["adjusted", "adjusted.onnx"])
def test_tta_averages_an_image_and_its_mirror(root, model, nose, tmp_path):
    image = Image.fromarray(noise(16, 16, 500) // 2 + np.arange(16, dtype=np.uint8)[:, None] * 8)
    plain = log_odds(root / "adjusted", image)
    mirrored = log_odds(root / "adjusted", ImageOps.mirror(image))
    assert abs(plain - mirrored) > 1e-4
    assert log_odds(root / model, image, tta=True) == pytest.approx((plain + mirrored) / 2, abs=1e-5)

    image.save(tmp_path / "one.png")
    assert nose("predict", root / model, "one.png", "--tta", "--balanced").code == 0
    [row] = csv.DictReader((tmp_path / "predictions/predictions.csv").read_text("utf-8-sig").splitlines())
    expected = Classifier.open(root / "adjusted", tta=True, balanced=True).probabilities([image]).max()
    assert float(row["probability"]) == pytest.approx(expected, abs=1e-4)


def test_tta_never_mirrors_for_a_run_that_did_not(root, nose):
    image = noise(16, 16, 500)
    assert log_odds(root / "plain", image, tta=True) == log_odds(root / "plain", image)
    assert "changes nothing" in nose("predict", root / "plain", root / "data/test", "--tta").err


def test_balanced_is_refused_for_an_earlier_run_that_has_no_class_counts(root, nose):
    earlier = ROOT / "tests/stored/format-1/classification/finished"
    outcome = nose("predict", earlier, root / "data/test", "--balanced")
    assert outcome.code == 1 and "size of each class" in outcome.err
