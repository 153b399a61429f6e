import csv
import json
import pickle
import re

import numpy as np
import pytest
from insightface import model_zoo
from onnx import TensorProto, helper, load, numpy_helper, save
from PIL import Image
from safetensors.numpy import load_file

from nose_core import NoseError
from nose_tasks.face.data.pairs import open_pairs
from nose_tasks.face.predict import pair_distances
from nose_tasks.face.recogniser import OnnxRecogniser, Recogniser
from nose_tasks.face.verification import l2_normalise

from helpers import face_bytes, image_bytes, noise, run_nose, run_the_docs_on, write_files, write_records

RED_FACE = np.full((112, 112, 3), (255, 0, 0), np.uint8)


def portrait(person, seed):
    """Return the person's coarse, symmetrical pattern, under noise."""
    half = noise(4, 2, person)
    pattern = np.hstack([half, half[:, ::-1]]).repeat(28, axis=0).repeat(28, axis=1)
    return pattern // 2 + noise(112, 112, seed) // 2


def encoded(person, seed):
    return image_bytes(portrait(person, seed), "PNG")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("faces")
    write_records(root / "data", {key: (key % 6, encoded(key % 6, key)) for key in range(24)})
    images = []
    for index in range(10):
        person = 50 + index
        other = 50 + (index + 1) % 10
        images += [encoded(person, 0), encoded(person, 1)]  # a genuine pair
        images += [encoded(person, 0), encoded(other, 1)]  # an impostor pair
    write_files(root, {"lfw.bin": pickle.dumps((images, [True, False] * 10))})
    write_files(root / "mine", {f"{n}.png": image for n, image in enumerate(images)})
    (root / "mine" / "own.txt").write_text(
        "".join(f"{2 * n}.png {2 * n + 1}.png {n % 2}\n" for n in range(20))
    )
    tests = ("--val", root / "lfw.bin", "--val", root / "mine" / "own.txt")
    data = ("--task", "face", "--data", root / "data")
    training = ("--epochs", 8, "--batch-size", 6, "--workers", 1)
    code, errors = run_nose("run", *data, *tests, *training, "--out", root / "run")
    assert code == 0 and "1,003,136 parameters" in errors, errors
    return root


def test_it_learns_and_each_val_is_scored_as_eval_scores_it(trained, nose, tmp_path):
    lines = [json.loads(line) for line in (trained / "run" / "metrics.jsonl").read_text().splitlines()]
    assert [line["stage"] for line in lines] == ["super"] * 6 + ["base"] * 2
    assert lines[-1]["loss"] < lines[0]["loss"] / 2
    metrics = json.loads((trained / "run" / "summary.json").read_text())["metrics"]
    assert metrics["lfw"] > 0.8 > metrics["own"]  # whose flags are the wrong way round
    evaluate = ("eval", "lfw", "--data", trained / "lfw.bin", "--model", trained / "run")
    outcome = nose(*evaluate, "--json", "--roc", "a/roc.png")
    scores = json.loads(outcome.out)
    assert (scores["accuracy"], scores["pairs"]) == (metrics["lfw"], 20)
    assert scores["tar_at_far"] is None and "lfw_tar_at_far" not in metrics
    assert "a false accept rate of 0.001 needs 1,000 pairs" in outcome.err
    header, values = nose(*evaluate, "--far", 0.2).out.splitlines()
    row = dict(zip(header.split(), values.split(), strict=True))
    assert row["far"] == "0.2" and float(row["tar_at_far"]) > 0.8
    assert Image.open(tmp_path / "a" / "roc.png").size == (900, 660)
    wrong_command = nose("eval", "cfp", "--data", trained / "lfw.bin", "--model", "x")
    assert "score it with `nose eval lfw`" in wrong_command.err


def test_insightface_loads_the_export_and_gives_the_predicted_embeddings(trained, nose, tmp_path):
    write_files(
        tmp_path / "in", {"a.png": encoded(1, 1), "b.png": face_bytes(), "c.png": face_bytes(side=200)}
    )
    outcome = nose("predict", trained / "run", "in")
    assert outcome.code == 1 and "c.png: is 200×200" in outcome.err
    predicted = np.load(tmp_path / "predictions" / "embeddings.npz")
    assert nose("export", trained / "run", "--out", "face.onnx").code == 0
    theirs = model_zoo.get_model(str(tmp_path / "face.onnx"), providers=["CPUExecutionProvider"])
    faces = [np.asarray(Image.open(file)) for file in predicted["files"]]
    assert (theirs.taskname, len(faces)) == ("recognition", 2)
    for embeddings in (
        theirs.get_feat([face[..., ::-1].copy() for face in faces]),
        OnnxRecogniser("face.onnx")(faces),
        Recogniser.open("face.onnx")(faces),
    ):
        assert l2_normalise(embeddings) == pytest.approx(predicted["embeddings"], abs=1e-4)
    assert nose("predict", "face.onnx", "in/a.png", "--out", "from-file").code == 0
    write_mean_colour_model(tmp_path / "theirs.onnx", "N", 112, "ab")
    assert "nose export" in nose("predict", "theirs.onnx", "in/a.png", "--out", "none").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "pass --data"),
        (("--data", ".", "--image-size", 64), "augment.size must be"),
        (("--add-op", "mixup"), "cannot be mixed"),
    ],
)
def test_a_wrong_option_is_explained(options, message, nose):
    assert message in nose("run", "--task", "face", *options).err


def write_mean_colour_model(path, batch, side, names):
    """Write a model whose embedding is the mean of each channel of its input."""
    nodes = [
        helper.make_node("Sub", ["data", "zero"], ["a"], names[0]),
        helper.make_node("Mul", ["a", "one"], ["b"], names[1]),
        helper.make_node("ReduceMean", ["b"], ["fc1"], axes=[2, 3], keepdims=0),
    ]
    data = helper.make_tensor_value_info("data", TensorProto.FLOAT, [batch, 3, side, side])
    fc1 = helper.make_tensor_value_info("fc1", TensorProto.FLOAT, [batch, 3])
    constants = [
        numpy_helper.from_array(np.array(value, np.float32), name)
        for name, value in (("zero", 0), ("one", 1))
    ]
    graph = helper.make_graph(nodes, "mean", [data], [fc1], constants)
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


@pytest.mark.parametrize(
    ("batch", "side", "names", "expected"),
    [
        ("N", 112, ("a", "b"), [1, -1, -1]),
        (2, 224, ("a", "b"), [1, -1, -1]),
        (1, 112, ("_minusscalar0", "_mulscalar0"), [255, 0, 0]),
    ],
    ids=["usual", "fixed batch", "from mxnet"],
)
def test_anyones_onnx_file_is_fed_red_as_insightface_feeds_it(batch, side, names, expected, tmp_path):
    path = write_mean_colour_model(tmp_path / "m.onnx", batch, side, names)
    assert OnnxRecogniser(path)([RED_FACE] * 3).tolist() == [expected] * 3
    theirs = model_zoo.get_model(str(path), providers=["CPUExecutionProvider"])
    batch_size = 1 if batch == "N" else batch
    bgr_faces = [RED_FACE[..., ::-1].copy()] * batch_size
    assert theirs.get_feat(bgr_faces)[0].tolist() == pytest.approx(expected)


def test_the_embedding_is_taken_from_a_model_that_also_returns_its_norm(tmp_path):
    model = load(write_mean_colour_model(tmp_path / "m.onnx", "N", 112, "ab"))
    model.graph.node.append(helper.make_node("ReduceL2", ["fc1"], ["norm"], axes=[1]))
    model.graph.output.insert(0, helper.make_tensor_value_info("norm", TensorProto.FLOAT, ["N", 1]))
    save(model, tmp_path / "m.onnx")
    assert OnnxRecogniser(tmp_path / "m.onnx")([RED_FACE]).tolist() == [[1, -1, -1]]


def test_eval_counts_no_pair_with_an_image_that_the_run_was_trained_on(trained, nose, tmp_path):
    images, same = pickle.loads((trained / "lfw.bin").read_bytes())
    write_files(tmp_path, {"lfw.bin": pickle.dumps(([*images, encoded(1, 1), images[0]], [*same, False]))})
    evaluate = ("eval", "lfw", "--json", "--model", trained / "run", "--data")
    assert nose(*evaluate, "lfw.bin").out == nose(*evaluate, trained / "lfw.bin").out
    assert json.loads(nose(*evaluate, "lfw.bin", "--keep-copies").out)["pairs"] == 21


def test_a_file_that_is_no_recogniser_is_refused(tmp_path):
    with pytest.raises(NoseError, match="not an ONNX model"):
        OnnxRecogniser(write_files(tmp_path, {"m.onnx": "hello"}) / "m.onnx")


@pytest.mark.parametrize(
    ("command", "data", "expected"),
    [
        pytest.param("lfw", "lfw", "lfw", marks=pytest.mark.slow),
        pytest.param("cfp", "cfp", "cfp", marks=pytest.mark.slow),
        ("lfw", "insightface/lfw-100-pairs-python2.bin", "lfw-100-pairs"),
        ("lfw", "insightface/lfw-100-pairs-numpy.bin", "lfw-100-pairs"),
    ],
)
def test_the_reference_recogniser_gets_its_published_scores(command, data, expected, real_data, nose):
    models = real_data("face-models")
    outcome = nose(
        "eval", command, "--data", real_data(data), "--model", models / "reference-recogniser.onnx", "--json"
    )
    scores = json.loads(outcome.out)
    expected = json.loads((models / "reference-expected.json").read_text())[expected]
    assert scores["pairs"] == expected["pairs"]
    assert [scores["accuracy"], scores["std"]] == pytest.approx(
        [expected["accuracy"], expected["std"]], abs=1e-3
    )


@pytest.mark.parametrize("name", ["lfw", "cfp"])
def test_a_part_of_each_dataset_gives_the_reference_distances(name, real_data):
    models = real_data("face-models")
    pairs = open_pairs(real_data(name))
    expected, same = np.loadtxt(models / f"reference-distances-{name}.csv", delimiter=",", skiprows=1).T
    part = np.arange(len(same)) % 97 == 0
    distances = pair_distances(OnnxRecogniser(models / "reference-recogniser.onnx"), pairs.select(part))
    assert np.array_equal(pairs.same, same) and distances == pytest.approx(expected[part], abs=2e-3)


def test_the_example_in_the_docs(trained):
    assert run_the_docs_on(trained / "run", "face.md", faces=[portrait(0, 0)])["embeddings"].shape == (1, 128)


def test_eval_shows_the_worst_pairs_of_both_kinds(trained, nose, tmp_path):
    scoring = ("eval", "agedb", "--data", trained / "mine" / "own.txt", "--model", trained / "run")
    assert nose(*scoring, "--out", "scores").code == 0
    with (tmp_path / "scores" / "results.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [row["same"] for row in rows] == ["0", "1"] * 10
    page = (tmp_path / "scores" / "report.html").read_text()
    for same, worst, part in zip("10", (max, min), page.split("<h2>")[2:], strict=True):
        distance = worst(float(row["distance"]) for row in rows if row["same"] == same)
        assert float(re.search(r'alt="([\d.]+)', part)[1]) == pytest.approx(distance, abs=0.006)
    assert "not empty" in nose(*scoring, "--out", "scores").err


def test_new_people_start_at_their_own_faces_and_known_ones_keep_their_rows(trained, nose, tmp_path):
    def adapt(run, people, out):
        faces = {f"{name}/{n}.png": encoded(70 + ord(name), n) for name in people for n in range(2)}
        data = ("--data", write_files(tmp_path / people, faces), "--val", trained / "lfw.bin")
        options = ("--epochs", 1, "--lr", 1e-12, "--augment", "none", "--out", out)
        said = nose("run", "--from", run, *data, *options).err
        return said, load_file(tmp_path / out / "model.safetensors")["arcface.weight"]

    said, first = adapt(trained / "run", "bc", "first")
    embeddings = Recogniser.open(trained / "run")([portrait(70 + ord(name), 9) for name in "bc"])
    assert "The head is fresh" in said and (l2_normalise(first) * l2_normalise(embeddings)).sum(1).min() > 0.8
    said, second = adapt("first", "abc", "second")
    assert "New classes: a." in said and np.allclose(second[1:], first)
