"""If Numba's internals change, `nose` must still import, warn once, and give the same pixels."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from nose_core.backends import dispatch
from nose_core.base.sample import Size
from nose_core.primitives.program import Program

# It saves its results to the file that its first argument names, and prints the name of the CPU's back end.
AUGMENT = """
import sys, warnings
warnings.simplefilter("always", UserWarning)  # so that a repeated warning would show

import numpy as np, torch
from nose_core.backends import dispatch
from nose_core.base.sample import Size
from nose_core.primitives.colour import Equalize, Sharpness
from nose_core.primitives.geometry import Affine, Crop, matrix
from nose_core.primitives.mix import Mix, Mixing
from nose_core.primitives.program import Program

size = Size(21, 17)
images = torch.from_numpy(np.random.default_rng(0).integers(0, 200, (4, 3, 30, 40), np.uint8))
program = Program.of(Crop(3, -2, 30, 25, size), Size(40, 30), "bilinear", 4)
for primitive in (Affine(matrix(0.9, 0.2, -1, -0.2, 0.9, 7)), Equalize(), Sharpness(1.5)):
    program = program.then(Program.of(primitive, size, "bilinear", 4))
batch = dispatch.run_program(images, program)
results = {"batch": batch, "list": dispatch.run_program(list(images), program)}

colours = np.array([[0.02, 0.01, 0.03], [-2, -1, 0]], np.float32)
results["unmixed"] = dispatch.normalise(batch, colours, None)
for effect, layer in (("blend", Mix(0.3, (2, 3, 15, 11))), ("hide", Mix(1, (2, 3, 15, 11), (4, 1)))):
    results[effect] = dispatch.normalise(batch, colours, Mixing.of(effect, [layer], size, 4, seed=0))

from nose_core import Augment, apply_op
results["augment"] = Augment("cifar10", seed=0)(images, [0, 1, 2, 3], epoch=0, step=0)
results["apply_op"] = torch.from_numpy(apply_op("rotate", images[0].permute(1, 2, 0).numpy(), 0.5))

torch.save(results, sys.argv[1])
back_end = dispatch.back_end_on(torch.device("cpu"))
print(back_end.name if back_end else "references")
"""

# Each breaks the internals for `nose` alone, since a new version of Numba would still work by itself.
INTERNALS_MOVED = """
import builtins
real_import = builtins.__import__

def import_without_internals(name, globals=None, locals=None, fromlist=(), level=0):
    importer = (globals or {}).get("__name__", "")
    # Numba's compiled code also imports in its caller's name, but never with a `from`.
    if importer.startswith("nose_core") and name.startswith("numba.core") and fromlist:
        raise ModuleNotFoundError(f"No module named {name!r}")
    return real_import(name, globals, locals, fromlist, level)

builtins.__import__ = import_without_internals
"""
ATTRIBUTES_CHANGED = """
from numba.core import caching, event, registry

caching.FunctionCache = type("FunctionCache", (), {})
event.Event.data = property(lambda self: {})
import nose_core.primitives.mix

# Numba needs this one too, so it is missing only while the CPU kernels are imported.
real_target = registry.cpu_target
registry.cpu_target = object()
import nose_core.backends.dispatch
registry.cpu_target = real_target
"""
KERNELS_DO_NOT_COMPILE = """
from llvmlite import ir
del ir.IRBuilder.shuffle_vector
"""


def run_in_new_process(breakage, results_file, environment):
    command = [sys.executable, "-c", breakage + AUGMENT, str(results_file)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-3000:]
    return process, torch.load(results_file, weights_only=True)


@pytest.fixture(scope="module")
def kernel_results(tmp_path_factory):
    process, results = run_in_new_process("", tmp_path_factory.mktemp("kernels") / "results.pt", os.environ)
    assert process.stdout == "Numba\n"
    assert "cannot be used" not in process.stderr
    return results


@pytest.mark.parametrize(
    ("breakage", "reason", "announcements"),
    [
        pytest.param(INTERNALS_MOVED, "No module named 'numba.core", 0, id="import"),
        pytest.param(ATTRIBUTES_CHANGED, "target_context", 0, id="attribute"),
        pytest.param(KERNELS_DO_NOT_COMPILE, "shuffle_vector", 1, id="compile"),
    ],
)
def test_changed_internals_give_the_same_pixels_and_one_warning(
    breakage, reason, announcements, kernel_results, tmp_path
):
    cache = tmp_path / "cache"  # empty, so that every kernel must be compiled
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    process, results = run_in_new_process(breakage, tmp_path / "results.pt", environment)

    assert process.stdout == "references\n"
    assert process.stderr.count("UserWarning: the Numba kernels cannot be used") == 1
    assert reason in process.stderr
    assert process.stderr.count("Compiling kernels") == announcements
    # Kernels that need no internals are still cached.
    assert list(cache.rglob("*_place_windows*.nbi"))
    # Bytes must be equal, and floats may differ by their rounding.
    torch.testing.assert_close(results, kernel_results)


@pytest.mark.filterwarnings("error:the Numba kernels")
def test_a_bad_call_raises_and_leaves_the_kernels_in_use():
    not_a_batch = torch.zeros((3, 4, 4), dtype=torch.uint8)
    with pytest.raises(Exception, match="tuple length"):
        dispatch.normalise(not_a_batch, np.ones((2, 3), np.float32), None)
    with pytest.raises(IndexError, match="out of bounds"):
        dispatch.run_program(not_a_batch[None][:0], Program.blank(0, 1, Size(4, 4)))
    assert dispatch.back_end_on(torch.device("cpu")) is dispatch.CPU
