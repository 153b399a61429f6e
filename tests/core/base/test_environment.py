"""Other packages, other devices, and what this machine lacks."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from nose_core import Sample
from nose_core.base import devices
from nose_core.drawing import Tile, fonts, sheet

from helpers import ROOT, write_files


def installed(folder, name, entry_points="", **files):
    """The variables of a process that finds this package ahead of all others."""
    about = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1", "entry_points.txt": entry_points}
    write_files(folder, {f"{name}-1.dist-info/{file}": text for file, text in about.items()} | files)
    return os.environ | {"PYTHONPATH": str(folder)}


def python(code, variables):
    return subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)


def test_no_package_replaces_what_is_ours_or_breaks_the_rest(tmp_path):
    entry_points = """
[nose.tasks]
a_rival = rival:Rival
textdet = rival:Rival
broken = absent:Task
[nose.ops]
broken = absent
clashing = clashing
"""
    files = {
        "rival.py": "from nose_core.task import Task\nclass Rival(Task): default_recipe = open = None",
        "clashing.py": "from nose_core import register_op\nregister_op('crop')(lambda image, *_: image)",
        "recipes/textdet.toml": 'task = "a_rival"\n[model]\nname = "theirs"\n[augment]',
    }
    code = """
from nose_core.cli import build_app
from nose_core.recipe import load_recipe
from nose_core.ops.registry import find_op
from nose_core.base.entry_points import find_task
build_app()
print(load_recipe("textdet").task, load_recipe("textdet", task=find_task("a_rival")).model.name)
print(type(find_task("textdet")).__name__, find_op("crop").category)
"""
    done = python(code, installed(tmp_path, "rival", entry_points, **files))
    assert done.stdout.split() == ["textdet", "theirs", "TextDetection", "baseline"], done.stderr
    assert "passing over 'broken' in nose.tasks, from the package rival: ModuleNotFoundError" in done.stderr


def test_albumentationsx_is_named_and_never_imported(tmp_path):
    variables = installed(tmp_path, "albumentationsx", **{"albumentations.py": "print('imported')"})
    done = python("from nose_core import register_albumentations", variables)
    assert "NoseError: AlbumentationsX is installed" in done.stderr and not done.stdout


def test_compiling_is_announced_and_loading_from_the_cache_is_not(tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    code = "from nose_core.base.rng import permutation; permutation(3, 0)"
    assert [python(code, variables).stderr.count("Compiling") for _ in range(2)] == [1, 0]


def test_a_cached_kernel_notices_edits_to_what_it_uses_from_other_files(tmp_path):
    head = "from nose_core.base.compiled import compiled\n"
    outer = "from inner import one\nfrom constant import TENS\n@compiled\ndef total(): return TENS + one()"
    write_files(tmp_path, {"outer.py": head + outer})
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    for tens, one, compiles in ((10, 1, True), (10, 1, False), (10, 2, True), (20, 2, True)):
        inner = f"{head}@compiled\ndef one(): return {one}"
        write_files(tmp_path, {"inner.py": inner, "constant.py": f"TENS = {tens}"})
        done = python("import outer; print(outer.total())", variables)
        assert (int(done.stdout), "Compiling" in done.stderr) == (tens + one, compiles)
    # An edit between the import and the first call must not store the old kernel as the new one.
    edit = f"open({str(tmp_path / 'inner.py')!r}, 'a').write(' + 5')"
    write_files(tmp_path, {"constant.py": "TENS = 30"})
    assert python(f"import outer; {edit}; print(outer.total())", variables).stdout == "32\n"
    assert python("import outer; print(outer.total())", variables).stdout == "37\n"


@pytest.mark.parametrize("kind", ["mps", "cuda"])
def test_only_cuda_gets_channels_last_and_unwaited_copies(kind):
    device = torch.device(kind)
    tensor = SimpleNamespace(to=lambda device, non_blocking: non_blocking)
    is_non_blocking = devices.move(tensor, device)
    is_channels_last = devices.memory_format(device) == torch.channels_last
    assert is_non_blocking == is_channels_last == (kind == "cuda")


def test_what_is_unsafe_on_mps_is_done_in_one_place():
    files = [file for folder in ("nose_core", "tasks") for file in (ROOT / folder).rglob("*.py")]
    for unsafe, elsewhere in (
        ("F.grid_sample", set()),
        ("torch.channels_last", {"norm_prelu.py", "probe.py"}),  # on the CPU alone
        ("non_blocking", {"checkpoint.py"}),  # on CUDA alone
    ):
        assert {file.name for file in files if unsafe.encode() in file.read_bytes()} == {
            "devices.py",
            *elsewhere,
        }


def test_names_that_no_font_has_can_still_be_told_apart(monkeypatch):
    monkeypatch.setattr(fonts, "_installed_fonts", list)
    cat, dog = (sheet([("", [Tile(Sample.of(np.zeros((8, 8, 3), np.uint8)), [name])])]) for name in "猫犬")
    assert not np.array_equal(cat, dog) and fonts.choose_font("é猫")[0] == "é\\u732b"
