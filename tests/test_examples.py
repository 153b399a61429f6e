import json
import os
import runpy
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import torch

from helpers import NOSE, ROOT, run_nose, write_files

EXAMPLES, LAST_RELEASE = ROOT / "examples", "094474f"
WHAT_THE_README_ASSUMES = """```python
import torch
import torch.nn.functional as F
from PIL import Image

dataset = [(Image.new("RGB", (300 - 50 * n, 200)), n) for n in range(4)]
loader = [(torch.zeros(4, 3, 8, 8).byte(), torch.arange(4))]
model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(8), torch.nn.Flatten(), torch.nn.Linear(192, 10))
```
"""


def printed_by(script, folder):
    result = subprocess.run([sys.executable, EXAMPLES / script], capture_output=True, text=True, cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "script", ["plain_loop.py", pytest.param("with_lightning.py", marks=pytest.mark.slow)]
)
def test_the_loops_learn(script, tmp_path):
    assert float(printed_by(script, tmp_path).split()[-1]) > 0.9


def figures_printed_by(script, label, capsys):
    """Run it in this process, which saves importing its libraries again. Return its lines' last numbers."""
    torch.manual_seed(0)  # which an `Augment` with no seed goes by
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    return [float(line.split()[-1]) for line in lines if line.startswith(label)]


def test_change_detection_learns(capsys):
    [iou] = figures_printed_by("change_detection.py", "IoU", capsys)
    assert iou > 0.9


def test_the_loss_of_detr_falls(capsys):
    before, after = figures_printed_by("detr.py", "test loss", capsys)
    assert after < 0.85 * before


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("custom_op.py", "inputs (64, 3, 32, 32), targets (64, 10)"),
        ("custom_schedule.py", "step 8000: plain: crop"),
    ],
)
def test_the_others_run(script, expected, tmp_path):
    assert expected in printed_by(script, tmp_path)


def test_a_polygon_follows_an_albumentations_op(tmp_path):
    first_line = printed_by("albumentations_op.py", tmp_path).splitlines()[0]
    corners = json.loads(first_line.partition(": ")[2])
    assert np.allclose(corners, [[35, 35], [65, 35], [65, 65], [35, 65]])


def test_the_ops_are_plugins_that_keep_the_contract(nose, scratch_registry):
    plugins = ("--plugin", EXAMPLES / "custom_op.py", "--plugin", EXAMPLES / "albumentations_op.py")
    outcome = nose("ops", "--task", "classification", *plugins, "--check")
    assert outcome.code == 0 and "vignette" in outcome.out and "zoom_in" in outcome.out, outcome.err


def test_the_third_party_task_trains_once_its_entry_point_is_installed(tmp_path):
    package, site = EXAMPLES / "third_party_task", tmp_path / "site"
    [(name, target)] = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"][
        "nose.tasks"
    ].items()
    shutil.copytree(package / "nose_rotation", site / "nose_rotation")
    record = {"METADATA": "Name: nose-rotation", "entry_points.txt": f"[nose.tasks]\n{name} = {target}"}
    write_files(site / "nose_rotation-1.dist-info", record)
    code, errors = run_nose(
        "run",
        "--task",
        name,
        "--out",
        tmp_path / "run",
        launcher=NOSE,
        env=os.environ | {"PYTHONPATH": str(site)},
    )
    assert code == 0, errors
    assert (
        json.loads((tmp_path / "run" / "summary.json").read_text())["metrics"]["degrees_off"] < 5
    )  # a guess is 15 off


@pytest.mark.slow
def test_the_last_releases_manual_and_examples_run_as_written(tmp_path):
    """Today's tests of the manual and the examples, with that release's in their place."""
    wanted = ["README.md", "docs", "examples"]
    archive = subprocess.run(["git", "archive", LAST_RELEASE, *wanted], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    shutil.copytree(
        ROOT / "tests", tmp_path / "tests", ignore=shutil.ignore_patterns("stored", "__pycache__")
    )
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(EXAMPLES, tmp_path / "examples")  # for the newer ones; that release's overwrite the rest
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=tmp_path, check=True)
    readme = (tmp_path / "README.md").read_text(encoding="utf-8")
    (tmp_path / "docs" / "readme.md").write_text(WHAT_THE_README_ASSUMES + readme, encoding="utf-8")
    chosen = ["tests/test_examples.py", "tests/test_docs.py::test_the_python_runs", "-m", "not slow"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *chosen], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
