"""What differs on Windows, macOS and old servers, as far as it can be shown on one machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nose_core.base import files
from nose_core.base.errors import NoseError, require_extra
from nose_core.recipe import load_recipe

from helpers import NOSE, face_bytes, image_bytes, noise, run_nose, write_files

SPAWNING = """
import multiprocessing, sys
from nose_core.cli import main
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    main()
"""


def test_a_console_that_knows_only_ascii_still_gets_a_recipe_in_utf_8(tmp_path):
    (tmp_path / "mine.toml").write_bytes('extends = "cifar10"\n[data]\nclasses = ["猫", "犬"]'.encode())
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.run(
        [*NOSE, "recipes", tmp_path / "mine.toml"], env=plain, capture_output=True, check=True
    )
    assert "猫" in printed.stdout.decode()


def test_spawned_workers_a_narrow_console_and_a_users_own_tasks_py(tmp_path):
    images = {
        f"データ/{name}/{n}.png": image_bytes(noise(16, 16, n), "PNG") for name in "猫犬" for n in range(4)
    }
    write_files(tmp_path, images | {"start.py": SPAWNING, "tasks.py": "raise SystemExit('not ours')"})
    code, errors = run_nose(
        *(
            "run",
            "--task",
            "classification",
            "--data",
            "データ",
            "--epochs",
            2,
            "--workers",
            1,
            "--device",
            "cpu",
        ),
        launcher=[sys.executable, "start.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert code == 0, errors
    assert load_recipe(tmp_path / "runs" / "classification" / "recipe.toml").data.classes == ("犬", "猫")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_path_that_is_not_utf_8(nose, tmp_path):
    home = os.fsdecode(b"caf\xe9")
    write_files(tmp_path / home, {f"data/{n % 2}/{home}{n}.png": face_bytes((n, 0, 0), 16) for n in range(8)})
    run = ("run", "--task", "classification", "--out", f"{home}/run", "--resume")
    assert nose(*run, "--data", f"{home}/data", "--epochs", 2).code == 0
    assert "already finished" in nose(*run).err
    assert nose("predict", f"{home}/run", f"{home}/data").code == 0
    assert home in json.loads((tmp_path / home / "run" / "run.json").read_text())["data"]


def test_a_missing_extra_is_named_with_its_command():
    with pytest.raises(NoseError, match=r"absent.*pip install 'nose-augment\[onnx\]'"), require_extra("onnx"):
        import absent  # noqa: F401


def hold_open(name, tries, monkeypatch):
    """Refuse to replace the named file this many times, as Windows does while another program has it open."""
    replace = Path.replace
    refusals = []

    def replace_unless_open(source, target):
        if name in (source.name, Path(target).name) and len(refusals) < tries:
            refusals.append(PermissionError(13, "The file is being used by another process"))
            refusals[-1].winerror = 32
            raise refusals[-1]
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(files, "_SECONDS_BETWEEN_TRIES", (0, 0, 0))


@pytest.mark.parametrize("name", ["metrics.jsonl", "checkpoint.safetensors"])
@pytest.mark.parametrize(("tries", "warnings"), [(2, 0), (7, 2)])
def test_a_file_that_is_open_in_another_program_does_not_stop_a_run(name, tries, warnings, nose, monkeypatch):
    hold_open(name, tries, monkeypatch)
    outcome = nose("run", "--task", "paint", "--device", "cpu", "--out", "run")
    assert outcome.code == 0 and outcome.err.count(f"{name} is open in another program") == warnings
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) == 6


def test_a_run_does_not_finish_with_a_stale_file(nose, monkeypatch):
    arguments = ("run", "--task", "paint", "--device", "cpu", "--out", "run", "--resume")
    with monkeypatch.context() as patch:
        hold_open("metrics.jsonl", 999, patch)
        refused = nose(*arguments)
    assert refused.code == 1 and "metrics.jsonl: cannot be written: it is open" in refused.err
    assert "Resuming after step 18" in nose(*arguments).err
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) == 6
