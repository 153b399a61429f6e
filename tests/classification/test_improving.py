"""The manual's walk-through, and what it promises of each step."""

import csv
import json
import shlex
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from nose_core import NoseError
from nose_core.base.entry_points import find_task
from nose_core.data.duplicates import signatures_of
from nose_core.data.labelled import LabelledImages
from nose_core.data.planner import Samples, SplitPlanner
from nose_core.data.record import TrainingRecord
from nose_core.recipe import load_recipe
from nose_tasks.classification.scoring import overall_metrics, per_class_metrics, predictions_from

from helpers import ROOT, blocks, image_bytes, noise, run_nose, write_files


def stripes(label, seed):
    y, x = np.mgrid[:16, :16]
    pattern = [y // 2 % 2, x // 2 % 2, (x // 2 + y // 2) % 2][label]
    return image_bytes((noise(16, 16, seed) // 3 + 170 * pattern[..., None]).astype(np.uint8), "PNG")


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    folders = {"pets/cat": 0, "pets/dog": 1, "rabbits": 2}
    files = {f"{name}/{n}.png": stripes(label, n) for name, label in folders.items() for n in range(40)}
    for label, name in enumerate(("cat", "DOG", "rabbit")):
        files |= {f"new_photos/{name}/{n}.png": stripes(label, n) for n in range(100, 104)}
    files |= {"new_photos/cat/=wrong.png": stripes(1, 200), "new_photos/cat/seen.png": stripes(0, 0)}
    root, said = write_files(tmp_path_factory.mktemp("walk"), files), ""
    guide = "".join(blocks(ROOT / "docs/guides/train-classifier.md", "sh")[:3]).splitlines()
    for line in [*guide, "nose run --extend runs/second --epochs 5 --out runs/third"]:
        program, *words = shlex.split(line)
        if program == "cp":
            shutil.copytree(root / words[1], root / words[2])
            continue
        code, errors = run_nose(*words, cwd=root)
        assert code == 0, errors
        said += errors
    return root, said


def results(folder):
    with (folder / "results.csv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def test_the_walk_through_adds_a_class_and_finds_the_wrong_label(walked):
    root, said = walked
    assert "Kept the head for 2 of the 3 classes" in said and "New classes: rabbit." in said
    wrong = [row for row in results(root / "scores") if row["correct"] == "0"]
    assert [(row["file"], row["predicted"]) for row in wrong] == [("new_photos/cat/=wrong.png", "dog")]
    assert len(results(root / "scores")) == 13 and "training image: new_photos/cat/seen.png" in said
    page = (root / "scores" / "report.html").read_text()
    assert page.count("<figure") == 1 and "taken for dog" in page
    assert (root / "pets.onnx").exists() and (root / "runs" / "third" / "summary.json").exists()


def test_no_run_is_tested_on_what_one_before_it_was_trained_on(walked):
    runs = walked[0] / "runs"
    first, second, third = (
        {row["file"].split("pets/")[1] for row in results(runs / name)}
        for name in ("first", "second", "third")
    )
    assert first == {name for name in second if "rabbit" not in name} and second == third and len(third) == 12


def test_eval_on_the_training_folder_scores_what_the_run_did(walked, nose, tmp_path):
    root, _ = walked
    scoring = ("eval", "classification", "--model", root / "runs" / "second", "--data", root / "pets")
    printed = json.loads(nose(*scoring, "--json").out)
    metrics = json.loads((root / "runs" / "second" / "summary.json").read_text())["metrics"]
    assert printed["images"] == 12 and metrics == {name: printed[name] for name in metrics}
    assert list(printed["classes"]) == ["cat", "dog", "rabbit"]
    assert not any(tmp_path.iterdir())
    assert (
        "rabbit  40" in nose(*scoring, "--keep-copies").out
        and len(results(tmp_path / "runs" / "eval")) == 120
    )
    assert "not in the run" in nose(*scoring[:3], root / "runs" / "first", *scoring[4:]).err


def test_the_heads_rows_follow_their_names(walked, nose, tmp_path):
    root, _ = walked
    for old, new in (("rabbit", "Rabbit"), ("cat", "cat"), ("dog", "ant")):
        shutil.copytree(root / "pets" / old, tmp_path / "data" / new)
    outcome = nose("run", "--from", root / "runs" / "second", "--data", "data", "--epochs", 1, "--lr", 1e-12)
    assert "Classes dropped: dog." in outcome.err
    runs = root / "runs" / "second", tmp_path / "runs" / "classification"
    before, after = (load_file(run / "model.safetensors")["5.2.weight"] for run in runs)
    assert torch.allclose(after[[0, 2]], before[[2, 0]]) and not torch.allclose(
        after[1], before[1], atol=0.01
    )


@pytest.mark.parametrize("groups", [None, np.arange(90) // 2])
def test_only_images_that_no_earlier_run_saw_are_held_out_and_too_few_are_refused(groups):
    images = np.stack([noise(4, 4, n) for n in range(90)])
    labels = np.arange(90) // 30
    whole = Samples("set", signatures_of(images), str, units=groups)

    def held_out_after(rows):
        planner = SplitPlanner(earlier=TrainingRecord(whole.signatures[rows]))
        return planner.hold_out_by_class(whole, labels, 0.2).held_out

    held = held_out_after(slice(10, 70))
    assert not set(held) & set(range(10, 70)) and set(labels[held]) == {0, 2}
    with pytest.raises(NoseError, match="pass other images as --val"):
        held_out_after(slice(60))


def test_the_metrics_are_those_worked_out_on_paper():
    labels, predicted = np.array([0, 0, 0, 0, 1, 1]), [0, 0, 0, 1, 1, 2]
    test = LabelledImages.of_arrays("set", np.zeros((6, 1, 1, 3), np.uint8), labels, "abcd")
    predictions = predictions_from(np.eye(4)[predicted], labels)
    assert overall_metrics(test, predictions) == {"accuracy": 4 / 6, "balanced_accuracy": 0.625}
    by_class = per_class_metrics(test, predictions)
    assert {name: tuple(metrics.values()) for name, metrics in by_class.items()} == {
        "a": (4, 1, 0.75, 6 / 7),
        "b": (2, 0.5, 0.5, 0.5),
        "c": (0, 0, 0, 0),
    }


@pytest.mark.parametrize(("rare", "balance", "expected"), [(3, None, 0.5), (3, False, 0.1), (18, None, 0.4)])
def test_a_network_that_sees_nothing_does_not_learn_that_a_class_is_rare(rare, balance, expected, tmp_path):
    files = {
        f"train/{name}/{n}.png": stripes(0, n)
        for name, numbers in (("a", range(27)), ("b", range(30, 30 + rare)))
        for n in numbers
    }
    data = write_files(tmp_path, files | {"test/a/0.png": stripes(1, 0), "test/b/0.png": stripes(2, 0)})
    job = find_task("classification").open(
        load_recipe("classification", {"train.balance": balance}), data, []
    )
    logits, labels = torch.zeros(2, requires_grad=True), torch.from_numpy(job.train.labels)
    optimizer = torch.optim.SGD([logits], lr=2)
    for _ in range(100):
        optimizer.zero_grad()
        [loss] = job.losses(
            lambda _: logits.expand(len(labels), 2), {"inputs": None, "targets": labels}
        ).values()
        loss.backward()
        optimizer.step()
    assert logits.softmax(0)[1].item() == pytest.approx(expected, abs=0.01)
