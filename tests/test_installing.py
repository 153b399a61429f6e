"""Installing from a wheel and from a git URL."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from helpers import ROOT, image_bytes, noise, write_files

SMALL_DEMO = ["--set", "data.generated=20", "--set", "train.min_epoch_size=0", "--image-size", "64"]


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

    pets = {f"{n % 2}/{n}.png": image_bytes(noise(16, 16, n), "PNG") for n in range(12)}
    write_files(tmp_path / "pets", pets)
    run(python.with_name("nose"), "run", "--task", "classification", "--data", "pets", "--epochs", "2")
    run(python.with_name("nose"), "run", "--task", "textdet", "--epochs", "1", *SMALL_DEMO)
    run(python.with_name("nose"), "ops", "--task", "face", "--check")  # which loads the shipped weights
    assert len([*tmp_path.glob("runs/*/report.html")]) == 2
