"""The README's shell commands, run as a new user would run them, but briefly."""

import os
import pickle
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, save

from helpers import ROOT, blocks, face_bytes, image_bytes, noise, write_files

LINES = [line for block in blocks(ROOT / "README.md", "sh") for line in block.splitlines()]
BRIEFLY = {"run": ["--epochs", "1"], "compare": ["--epochs", "1", "--seeds", "2"]}
SMALL_DEMO = ["--set", "data.generated=20", "--set", "train.min_epoch_size=0", "--image-size", "64"]


def pets(seed):
    return {
        f"{'cat' if n % 2 else 'dog'}/{n}.png": image_bytes(noise(16, 16, seed + n), "PNG") for n in range(12)
    }


def write_recogniser(path):
    """It takes a face's mean colour for its embedding."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["faces"], ["mean"]),
        helper.make_node("Flatten", ["mean"], ["out"]),
    ]
    faces = helper.make_tensor_value_info("faces", TensorProto.FLOAT, ["N", 3, 112, 112])
    out = helper.make_tensor_value_info("out", TensorProto.FLOAT, ["N", 3])
    graph = helper.make_graph(nodes, "colour", [faces], [out])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def test_every_nose_command_runs(nose, tmp_path, monkeypatch):
    monkeypatch.setattr("nose_core.cli.check._SECONDS_PER_TIMING", 0.01)
    for number, name in enumerate(("pets", "more_pets", "new_pets", "photos")):
        write_files(tmp_path / name, pets(100 * number))
    write_files(tmp_path, {"photo.jpg": image_bytes()})
    write_files(tmp_path / "gt.zip", {"gt_img_1.txt": "0,0,40,0,40,10,0,10,word"})
    write_files(tmp_path / "submit.zip", {"res_img_1.txt": "0,0,40,0,40,10,0,10"})
    red, blue, same = face_bytes((255, 0, 0)), face_bytes((0, 0, 255)), np.arange(20) % 2 == 0
    faces = [face for flag in same for face in (red, red if flag else blue)]
    write_files(tmp_path, {"lfw.bin": pickle.dumps((faces, same.tolist()))})
    write_recogniser(tmp_path / "w600k_r50.onnx")

    commands = [shlex.split(line, comments=True)[1:] for line in LINES if line.startswith("nose ")]
    assert len(commands) >= 10
    for words in commands:
        if "--time" in words:  # which would take just that long
            words[words.index("--time") : words.index("--time") + 2] = []
        words += BRIEFLY.get(words[0], []) + SMALL_DEMO * (words == ["run", "--task", "textdet"])
        outcome = nose(*words)
        assert outcome.code == 0, (words, outcome.err)
    assert all(Path(made).is_file() for made in ("stages.png", "runs/mine/report.html", "model.onnx"))


def test_every_other_command_is_pip_or_a_target_of_make():
    others = [shlex.split(line, comments=True) for line in LINES if not line.startswith("nose ")]
    for words in others:
        assert words[:2] == ["pip", "install"] or f"\n{words[1]}:" in (ROOT / "Makefile").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_trains_outside_the_checkout(source, tmp_path):
    """From the last commit. The dependencies are borrowed from this environment."""

    def run(*command):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(command, cwd=tmp_path, env=variables, check=True, stdout=subprocess.PIPE).stdout

    package, python = f"git+{ROOT.as_uri()}", tmp_path / "venv/bin/python"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", package)
        [package] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    modules = "for name in ('core', 'tasks', 'weights'): print(__import__(f'nose_{name}').__file__)"
    assert run(python, "-c", modules).count(bytes(packages)) == 3

    write_files(tmp_path / "pets", pets(0))
    run(python.with_name("nose"), "run", "--task", "classification", "--data", "pets", "--epochs", "2")
    run(python.with_name("nose"), "run", "--task", "textdet", "--epochs", "1", *SMALL_DEMO)
    run(python.with_name("nose"), "ops", "--task", "face", "--check")  # which loads the shipped weights
    assert len([*tmp_path.glob("runs/*/report.html")]) == 2
