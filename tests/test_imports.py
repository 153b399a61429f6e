import ast
import subprocess
import sys
import tomllib

import pytest

from helpers import ROOT, write_files


def imported_packages(folder):
    nodes = [node for file in folder.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.split(".")[0] for name in names}


@pytest.mark.parametrize("folder", ["nose_core", "tasks"])
def test_nothing_imports_a_task_by_name(folder):
    packages = imported_packages(ROOT / folder)
    assert "numpy" in packages
    assert not packages & {"tasks", "nose_tasks"}


def test_no_task_reaches_into_another():
    for file in (ROOT / "tasks").glob("*/**/*.py"):
        depth = len(file.relative_to(ROOT / "tasks").parts) - 1
        levels = [
            node.level for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ImportFrom)
        ]
        assert max(levels, default=0) <= depth, file


@pytest.mark.parametrize("task", ["classification", "face", "textdet"])
def test_the_tasks_have_one_shape(task):
    parts = {path.stem for path in (ROOT / "tasks" / task).iterdir()}
    assert parts >= {"__init__", "recipe", "recipes", "data", "ops", "job", "predict"}


def test_a_wheel_would_hold_every_file():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packed = set()
    for package in settings["packages"]:
        top, *inner = package.split(".")
        patterns = ["*.py", *settings["package-data"]["*"], *settings["package-data"].get(package, [])]
        packed.update(*map(ROOT.joinpath(settings["package-dir"][top], *inner).glob, patterns))
    everything = {
        file for folder in settings["package-dir"].values() for file in (ROOT / folder).rglob("*.*")
    }
    assert packed == {file for file in everything if "__pycache__" not in file.parts and file.name[0] != "."}


def python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_scoring_loads_nothing_heavy(tmp_path):
    labels = write_files(tmp_path / "gt", {"gt_a.txt": "0,0,9,0,9,9,0,9,a"})
    results = write_files(tmp_path / "res", {"res_a.txt": "0,0,9,0,9,9,0,9"})
    code = """
import atexit, os, sys
sys.path.remove(os.environ["PYTHONPATH"])
atexit.register(lambda: print("heavy:", {"torch", "numba", "cv2"} & set(sys.modules)))
from nose_core.cli import main
main()
"""
    printed = python(code, "eval", "icdar", "--gt", labels, "--pred", results)
    assert "1.0000" in printed and "heavy: set()" in printed


def test_the_library_loads_nothing_of_the_trainer():
    modules = python("import sys; from nose_core import Augment, Loader; print(*sys.modules)").split()
    trainer = ("cli", "comparing", "training", "reporting", "task", "run_folder", "export", "data.checker")
    assert "nose_core.pipeline.executor" in modules
    assert not {f"nose_core.{name}" for name in trainer} & set(modules)


def test_importing_and_augmenting_change_no_global_setting():
    code = """
import os, random, cv2, numba, numpy as np, torch
cv2.setNumThreads(3)
def settings():
    return (cv2.getNumThreads(), torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS, dict(os.environ),
            random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
before = settings()
import nose_core, nose_tasks.textdet.ops
nose_core.Augment("textdet")(np.zeros((99, 99, 3), np.uint8), epoch=0, index=0)
print(settings() == before)
"""
    assert python(code) == "True\n"


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    """A file stands where each cache folder would be made, which stops even the superuser."""
    for name in ("__init__", "compiled", "console", "rng"):
        write_files(
            tmp_path / "locked", {f"{name}.py": (ROOT / "nose_core" / "base" / f"{name}.py").read_bytes()}
        )
    blocked = write_files(tmp_path / "locked", {"__pycache__": ""}) / "__pycache__"
    code = """
import os, sys
sys.path.insert(0, sys.argv[1])
os.environ.update(dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], sys.argv[2]))
from locked.rng import random_bits
print(hex(random_bits(0)[0]))
"""
    assert python(code, tmp_path, blocked) == "0xe220a8397b1dcdaf\n"


def test_every_cached_kernel_is_compiled_that_way():
    sources = [file for folder in ("nose_core", "tasks") for file in (ROOT / folder).rglob("*.py")]
    assert [file.name for file in sources if b"cache=True" in file.read_bytes()] == ["compiled.py"]


@pytest.mark.parametrize("module", ["face.align", "face.recipe", "textdet.recipe"])
def test_a_tasks_module_can_be_the_first_import(module):
    code = f"import nose_tasks.{module}, nose_core.ops.registry as ops; print(*ops.all_ops())"
    assert {"pose", "east_crop"} <= set(python(code).split())
