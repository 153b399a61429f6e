import csv
import json
import os
import re
import shutil
import signal

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from nose_core import Augment, NoseError
from nose_core.data.labelled import LabelledImages
from nose_core.recipe import load_recipe
from nose_tasks.classification.classifier import Classifier
from nose_tasks.classification.review import build_review
from nose_tasks.classification.scoring import predictions_from
from nose_tasks.face.recogniser import open_embedder

from helpers import image_bytes, noise, run_nose, run_the_docs_on, start_nose, torchrun, write_files

RUN = ("run", "--task", "classification", "--device", "cpu")
CLASSES = ("=1+1", "<b>$x_$", "猫")


def stripes(label, seed):
    """Level, upright or no stripes, under noise."""
    y, x = np.mgrid[:24, :32]
    return (noise(24, 32, seed) // 3 + 170 * [y // 2 % 2, x // 2 % 2, 0 * x][label][..., None]).astype(
        np.uint8
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    files = {
        f"{split}/{name}/{seed}.png": image_bytes(stripes(label, seed), "PNG")
        for split, seeds in (("train", range(21)), ("test", range(100, 105)))
        for label, name in enumerate(CLASSES)
        for seed in seeds
    }
    files[f"test/{CLASSES[2]}/100.png"] = image_bytes(stripes(0, 99), "PNG")  # one that must be got wrong
    return write_files(tmp_path_factory.mktemp("data"), files)


def short(data, schedule=("--augment", "nose")):
    return (*RUN, "--data", data, "--epochs", 12, "--batch-size", 8, *schedule)


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    code, errors = run_nose(*short(data), "--out", run)
    assert code == 0, errors
    return run


def metrics(run):
    return json.loads((run / "summary.json").read_text())["metrics"]


def test_it_learns_through_three_stages_and_names_stay_text(trained):
    lines = [json.loads(line) for line in (trained / "metrics.jsonl").read_text().splitlines()]
    assert [line["stage"] for line in lines] == ["super"] * 10 + ["advanced", "base"]
    assert metrics(trained) == pytest.approx({"accuracy": 14 / 15, "balanced_accuracy": 14 / 15})
    edited = load_recipe(trained / "recipe.toml", {"augment.shares": (1, 1, 2)})
    assert Augment(edited).timeline.lengths == [3, 3, 6]
    report = (trained / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x_$" in report and "<b>" not in report
    assert '<th scope="row" dir="auto">猫</th>' in report
    assert ",猫,'=1+1,0," in (trained / "results.csv").read_text(encoding="utf-8")


def test_predict_gives_the_runs_accuracy_in_a_safe_table(trained, data, nose, tmp_path):
    write_files(tmp_path / "more", {"broken.jpg": "", "large.jpg": image_bytes(noise(300, 200))})
    outcome = nose("predict", trained, data / "test", "more")
    assert outcome.code == 1 and "broken.jpg: unreadable" in outcome.err and "猫" in outcome.out
    with (tmp_path / "predictions" / "predictions.csv").open(encoding="utf-8") as table:
        *rows, large = csv.DictReader(table)
    assert {row["class"] for row in rows} == {"'=1+1", "<b>$x_$", "猫"} and large["file"].endswith(
        "large.jpg"
    )
    assert sum(f"{os.sep}{row['class'].lstrip(chr(39))}{os.sep}" in row["file"] for row in rows) == 14
    assert sum(float(large[key]) for key in large if "probability" in key) == pytest.approx(1, abs=1e-3)
    assert "already exists" in nose("predict", trained, "more").err


def test_the_exported_file_gives_pytorchs_answers(trained, nose, tmp_path):
    assert nose("export", trained, "--out", "new/model.onnx").code == 0
    session, images = (
        onnxruntime.InferenceSession(tmp_path / "new" / "model.onnx"),
        [stripes(n % 3, n) for n in range(5)],
    )
    for count in (1, 5):
        [logits] = session.run(None, {"images": np.float32(images[:count]).transpose(0, 3, 1, 2)})
        expected = Classifier.open(trained).probabilities(images[:count])
        assert np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True) == pytest.approx(expected, abs=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == sorted(CLASSES)
    odd_sizes = [np.asarray(Image.fromarray(image).resize((50, 70))) for image in images]
    from_file = Classifier.open("new/model.onnx").probabilities(odd_sizes)
    assert from_file == pytest.approx(Classifier.open(trained).probabilities(odd_sizes), abs=1e-4)
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    assert (
        nose("predict", "new/model.onnx", "a.png").out == nose("predict", trained, "a.png", "--out", "b").out
    )
    with pytest.raises(NoseError, match="not a face recogniser"):
        open_embedder(tmp_path / "new" / "model.onnx", "cpu")
    assert b"site-packages" not in (tmp_path / "new" / "model.onnx").read_bytes()
    assert "already exists" in nose("export", trained, "--out", "new/model.onnx").err


def test_a_killed_run_resumes_with_other_workers_to_the_same_weights(trained, data, tmp_path):
    process = start_nose(*short(data), "--out", tmp_path, "--workers", 1)
    assert any(line.startswith("epoch 2/") for line in process.stderr)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert (
        "Resuming after step" in run_nose(*short(data), "--out", tmp_path, "--resume", "--augment", "nose")[1]
    )
    assert (tmp_path / "model.safetensors").read_bytes() == (trained / "model.safetensors").read_bytes()


def test_two_processes_see_each_sample_once_draw_apart_and_count_each_test_image_once(data, tmp_path):
    (tmp_path / "spy.py").write_text("""
import os, zlib
from nose_core import register_op

@register_op("spy", category="spy", limit=None)
def spy(image, magnitude, rng):
    with open(f"seen-{os.environ['RANK']}", "a") as log:
        print(zlib.crc32(image), rng.integers(2**62), file=log)
    return image
""")
    (tmp_path / "spy.toml").write_text(
        "[[augment.schedule]]\nname = 'spy'\ncategories = ['spy']\nops_per_image = 1"
    )
    arguments = (*short(data, ()), "--recipe", "spy.toml", "--plugin", "spy.py", "--out", "run")
    code, errors = run_nose(*arguments, launcher=[*torchrun(2), "-m", "nose_core"], cwd=tmp_path)
    assert code == 0, errors
    first, second = (np.loadtxt(tmp_path / f"seen-{rank}", np.int64) for rank in range(2))
    first = first[:-6]  # the report's preview
    for epoch in zip(np.split(first, 12), np.split(second, 12), strict=True):
        assert len(np.concatenate(epoch)) == len(set(np.concatenate(epoch)[:, 0])) == 63
    assert len({*first[:, 1], *second[:, 1]}) == 12 * 63
    assert metrics(tmp_path / "run")["accuracy"] == 14 / 15  # padding to 16 would give sixteenths


def test_awkward_images_and_stray_files_train_without_complaint(real_data, nose, tmp_path):
    shutil.copytree(real_data("awkward-images"), tmp_path / "data" / "awkward")
    count = len(real_data("awkward-images").joinpath("MANIFEST.tsv").read_text().splitlines()) - 1
    strays = {".DS_Store": "x", "plain/.DS_Store": "x", "plain/._a.JPG": "x", "plain/Thumbs.db": "x"}
    write_files(tmp_path / "data", strays | {f"plain/a{n}.JPG": image_bytes(noise(seed=n)) for n in range(4)})
    outcome = nose(*RUN, "--data", "data", "--no-pretrained", "--epochs", 1, "--batch-size", 2)
    assert outcome.code == 0 and "warning" not in outcome.err
    used = re.search(r"(\d+) training images of 2 classes.* so (\d+) others", outcome.err).groups()
    assert sum(map(int, [*used, *re.findall(r"Left out (\d+)", outcome.err)])) == count + 4


def test_16_bit_strips_are_learned_by_their_brightness_at_one_end_and_read_alike_afterwards(nose, tmp_path):
    def strip(level, seed):
        values = 1000 + noise(16, 60 + seed % 9, seed)[..., 0].astype(np.uint16) // 4
        values[:, :12] += level
        return values

    levels = {"dim": 300, "bright": 900}
    files = {
        f"data/{'test' if seed < 4 else 'train'}/{name}/{seed}.png": image_bytes(strip(level, seed), "PNG")
        for name, level in levels.items()
        for seed in range(20)
    }
    write_files(tmp_path, files)
    assert nose(*RUN, "--data", "data", "--epochs", 10, "--batch-size", 8, "--out", "run").code == 0
    classifier = Classifier.open("run")
    assert metrics(tmp_path / "run")["accuracy"] == 1 and classifier.recipe.data.range == (1000, 1963)

    assert nose("predict", "run", "data/test/dim/0.png").out.split()[-2] == "dim"
    images = [strip(300, 0), Image.fromarray(strip(900, 0))]
    assert [classifier.classes[best] for best in classifier.probabilities(images).argmax(axis=1)] == [*levels]
    assert classifier.exportable().metadata.items() >= {"range": "[1000.0, 1963.0]", "fit": "whole"}.items()


def test_a_large_test_set_is_tested_less_often_but_always_last(data, nose, tmp_path):
    assert nose(*RUN, "--data", data / "test", "--val", data / "train", "--epochs", 15).code == 0
    lines = (tmp_path / "runs" / "classification" / "metrics.jsonl").read_text().splitlines()
    assert [epoch for epoch, line in enumerate(lines) if "accuracy" in line] == [1, 14]


@pytest.mark.parametrize("options", [(), ("--op", "cutmix"), ("--op", "crop"), ("--augment", "autoaugment")])
def test_preview(options, data, nose, tmp_path):
    assert nose("preview", "--task", "classification", "--data", data, *options, "--out", "p.png").code == 0
    assert Image.open(tmp_path / "p.png").width == 6 * 266 + 10


def test_of_many_classes_the_most_confused_are_drawn():
    truth = np.arange(1000)
    test = LabelledImages.of_arrays("set", np.zeros((1000, 1, 1, 3), np.uint8), truth, list(map(str, truth)))
    mistakes, by_class, confusion = build_review(
        test, predictions_from(np.eye(1000)[truth // 2], truth)
    ).sections
    assert (len(mistakes.content.pictures), len(by_class.content.rows)) == (24, 50)
    assert "20 classes" in confusion.note and confusion.content.counts.shape == (20, 20)


def test_the_example_in_the_docs(trained):
    found = run_the_docs_on(trained, "classification.md", image=stripes(1, 0))
    assert found["classifier"].classes[found["probabilities"].argmax()] == CLASSES[1]
