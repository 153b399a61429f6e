import csv
import json
import os
import shutil
import signal
import zipfile

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

from nose_core.base.sample import Size
from nose_core.data.images import resize
from nose_tasks.textdet.data.generated import GeneratedScenes
from nose_tasks.textdet.detector import Detector
from nose_tasks.textdet.icdar import Detections, Labels, score_icdar

from helpers import NOSE, image_bytes, run_nose, run_the_docs_on, start_nose, write_files


def save_scenes(folder, split, count):
    for index in range(count):
        _, image, labels = GeneratedScenes(split, count)[index]
        lines = "".join(
            ",".join(map(str, quad.round().astype(int).ravel())) + ",word\n" for quad in labels.quads
        )
        write_files(folder, {f"img_{index}.png": image_bytes(image, "PNG"), f"gt_img_{index}.txt": lines})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A short run on generated scenes saved as files, with no compiler on the PATH."""
    root = tmp_path_factory.mktemp("trained")
    save_scenes(root / "data" / "train", "train", 250)
    save_scenes(root / "data" / "test", "test", 10)
    arguments = ("--data", root / "data", "--recipe", "textdet-demo", "--epochs", 8, "--batch-size", 8)
    code, errors = run_nose(
        "run",
        "--task",
        "textdet",
        *arguments,
        "--out",
        root / "run",
        launcher=NOSE,
        env=os.environ | {"PATH": ""},
    )
    assert code == 0, errors
    return root / "run", root / "data" / "test"


def test_it_learns_and_logs_e_score_each_epoch(trained):
    lines = [json.loads(line) for line in (trained[0] / "metrics.jsonl").read_text().splitlines()]
    assert [line["stage"] for line in lines] == ["super"] * 6 + ["base"] * 2
    assert lines[-1]["f1"] > 0.4 and lines[-1]["e_score"] > lines[0]["e_score"]


def test_the_run_eval_and_predicted_files_all_give_the_same_figures(trained, nose, tmp_path):
    run, test = trained
    metrics = json.loads((run / "summary.json").read_text())["metrics"]
    assert nose("predict", run, test, "--out", "ic15").code == 0
    assert nose("predict", run, test, "--out", "mlt", "--protocol", "mlt").code == 0
    for source in (
        ("--pred", "ic15"),
        ("--model", run, "--images", test),
        ("--pred", "mlt"),
        ("--pred", "ic15/submission.zip"),
    ):
        figures = json.loads(nose("eval", "icdar", "--gt", test, *source, "--json").out)
        assert figures["f1"] == metrics["f1"]
        assert figures["ap"] == (None if "ic15" in str(source[1]) else pytest.approx(metrics["ap"], abs=1e-3))
    assert zipfile.ZipFile(tmp_path / "ic15" / "submission.zip").namelist() == [
        f"res_img_{i}.txt" for i in range(10)
    ]
    assert Image.open(tmp_path / "ic15" / "pictures" / "img_0.jpg").size == (256, 256)


def test_eval_counts_no_image_that_the_run_was_trained_on(trained, nose, tmp_path):
    run, test = trained
    shutil.copytree(test, tmp_path / "mixed")
    for name in ("img_0.png", "gt_img_0.txt"):
        write_files(tmp_path / "seen", {name.replace("0", "77"): (test.parent / "train" / name).read_bytes()})
    shutil.copytree(tmp_path / "seen", tmp_path / "mixed", dirs_exist_ok=True)

    def evaluate(folder, *options):
        return nose("eval", "icdar", "--json", "--model", run, "--gt", folder, "--images", folder, *options)

    mixed = evaluate("mixed")
    assert mixed.out == evaluate(test).out and "Left out 1 test image" in mixed.err
    assert "seen/img_77.png is the same picture as an image that the run" in evaluate("seen").err
    assert json.loads(evaluate("seen", "--keep-copies").out)["images"] == 1


@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_a_phones_photograph_is_read_upright_and_its_boxes_are_in_the_stored_pixels(
    orientation, trained, nose, tmp_path
):
    upright, exif = Image.fromarray(GeneratedScenes("test", 1)[0].image).crop((0, 0, 256, 224)), Image.Exif()
    turn = {3: Image.ROTATE_180, 6: Image.ROTATE_90, 7: Image.TRANSVERSE}[orientation]
    exif[0x0112] = orientation
    upright.transpose(turn).save(tmp_path / "a.png", exif=exif)
    assert nose("predict", trained[0], "a.png").code == 0

    def mask(size, quads):
        pen = ImageDraw.Draw(picture := Image.new("1", size))
        for quad in quads:
            pen.polygon((quad - 0.5).ravel().tolist(), fill=1)
        return picture

    expected = mask(upright.size, Detector.open(trained[0])(np.asarray(upright)).quads).transpose(turn)
    found = mask(expected.size, np.loadtxt(tmp_path / "predictions" / "res_a.txt", delimiter=",", ndmin=2))
    assert np.logical_and(found, expected).sum() > 0.8 * np.logical_or(found, expected).sum() > 0


def test_predict_overwrites_nothing_and_names_what_it_could_not_read(trained, nose, tmp_path):
    write_files(tmp_path / "in", {"a.jpg": "broken", "b.jpg": image_bytes()})
    outcome = nose("predict", trained[0], "in")
    assert outcome.code == 1 and "a.jpg: unreadable" in outcome.err
    assert (tmp_path / "predictions" / "res_b.txt").exists()
    assert "not empty" in nose("predict", trained[0], "in").err
    assert "not a run folder" in nose("predict", "in", "in").err


def test_boxes_come_back_in_the_pixels_of_a_large_image(trained):
    detector = Detector.open(trained[0])
    data = detector.recipe.data.model_copy(update={"longest_side": 256})
    detector.recipe = detector.recipe.model_copy(update={"data": data})
    image = GeneratedScenes("test", 1)[0].image
    small, large = detector(image), detector(resize(image, Size(1024, 1024)))
    assert score_icdar([Labels(4 * small.quads)], [large])["f1"] > 0.7


def test_other_data_is_not_resumed_on(trained, nose, tmp_path):
    shutil.copytree(trained[0], tmp_path / "run")
    outcome = nose("run", "--task", "textdet", "--out", "run", "--resume", "--data", trained[1])
    assert outcome.code == 1 and "images or labels differ" in outcome.err


@pytest.mark.slow
def test_a_killed_run_resumes_with_other_workers_and_threads_to_the_same_weights(tmp_path):
    recipe = "[model]\nname='tiny'\n[train]\nepochs=4\nbatch_size=4\n[augment]\nsize=64\n[data]\ngenerated=24"
    (tmp_path / "small.toml").write_text(recipe)
    run = ("run", "--task", "textdet", "--device", "cpu")
    two_threads = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "PASSIVE"}  # cores are shared
    fresh = (*run, "--recipe", tmp_path / "small.toml", "--checkpoint-every", 0, "--out")
    code, errors = run_nose(*fresh, tmp_path / "whole", launcher=NOSE, env=two_threads)
    assert code == 0 and "Generated scene text" in errors

    process = start_nose(*fresh, tmp_path / "killed", "--workers", 1, env=two_threads)
    assert any(line.startswith("epoch 1/4") for line in process.stderr)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert (
        "Resuming after step" in run_nose(*run, "--out", tmp_path / "killed", "--resume", "--workers", 2)[1]
    )
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "killed")}) == 1


def test_preview_draws_boxes_in_a_row_for_each_stage(nose, tmp_path):
    heights = []
    for schedule in ("baseline", "nose"):
        assert nose("preview", "--task", "textdet", "--augment", schedule, "--out", "new/sheet.png").code == 0
        sheet = np.asarray(Image.open(tmp_path / "new" / "sheet.png")).astype(int)
        assert (np.abs(sheet[-300:] - (0, 230, 70)).sum(axis=2) < 40).sum() > 300
        heights.append(len(sheet))
    assert heights[1] > heights[0] + 256


def test_the_exported_file_gives_pytorchs_maps_at_any_size(trained, nose, tmp_path):
    outcome = nose("export", trained[0], "--out", "east.onnx")
    assert outcome.code == 0, outcome.err
    session, scene = onnxruntime.InferenceSession(tmp_path / "east.onnx"), GeneratedScenes("test", 1)[0].image
    for image in (scene, scene[:75, :201]):
        maps = session.run(None, {"images": np.float32([image]).transpose(0, 3, 1, 2)})
        for got, expected in zip(maps, Detector.open(trained[0]).predict_maps(image), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3)


def test_the_example_in_the_docs(trained):
    assert len(
        run_the_docs_on(trained[0], "textdet.md", image=GeneratedScenes("test", 1)[0].image)["found"].quads
    )


def test_the_best_thresholds_come_from_images_that_were_neither_trained_nor_tested_on(
    trained, nose, tmp_path
):
    run, test = trained
    best = json.loads((run / "summary.json").read_text())["best_thresholds"]
    assert best["images"] == 25 and best["f1"] >= best["f1_as_set"]
    # `eval` leaves out the images that it was trained on, which leaves those.
    scoring = ("eval", "icdar", "--gt", test.with_name("train"), "--images", test.with_name("train"))
    chosen = ("--score-threshold", best["score_threshold"], "--min-confidence", best["min_confidence"])
    figures = json.loads(nose(*scoring, "--model", run, *chosen, "--json", "--out", "scores").out)
    assert (figures["images"], figures["f1"]) == (25, pytest.approx(best["f1"]))
    with (tmp_path / "scores" / "results.csv").open() as table:
        words, found, _, false = np.array([row[1:] for row in csv.reader(table)][1:], int).sum(axis=0)
    assert (words, found, found + false) == (figures["gt_care"], figures["matched"], figures["det_care"])


def test_a_test_size_enlarges_small_images_and_boxes_stay_in_their_pixels(trained, nose, tmp_path):
    run, test = trained
    image = Image.open(test / "img_0.png")
    image.resize((image.width // 2, image.height // 2)).save(tmp_path / "half.png")
    assert nose("predict", run, "half.png", "--test-size", max(image.size)).code == 0
    found = np.loadtxt(tmp_path / "predictions" / "res_half.txt", delimiter=",", ndmin=2)
    assert score_icdar([GeneratedScenes("test", 1)[0].labels], [Detections(2 * found)])["recall"] > 0
    assert (
        "detect.score_threshold" in nose("predict", run, "half.png", "--score-threshold", 2, "--out", "x").err
    )
