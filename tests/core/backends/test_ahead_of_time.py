"""The Triton kernel must build for every GPU that PyTorch runs on. That needs no GPU."""

import os
import subprocess
import sys

import pytest

# In a process of its own, since the other tests have Triton interpret the kernel.
BUILD = """
import sys, triton
from triton.backends.compiler import GPUTarget
from nose_core.backends.gpu.interpreter import WARPS, interpret

types = dict(zip(interpret.arg_names, ("*i64", "*i32", "*u8", "i32", "i32"), strict=True))
target = GPUTarget("cuda", int(sys.argv[1]), 32)
kernel = triton.compile(triton.compiler.ASTSource(interpret, types), target, {"num_warps": WARPS})
assert f".target sm_{sys.argv[1]}" in kernel.asm["ptx"] and kernel.asm["cubin"].startswith(b"\\x7fELF")
print(kernel.metadata.shared)
"""


@pytest.mark.parametrize(
    "architecture", [75, *(pytest.param(n, marks=pytest.mark.slow) for n in (80, 86, 89, 90, 100)), 120]
)
def test_the_kernel_builds_and_fits(architecture, tmp_path):
    pytest.importorskip("triton", minversion="3.3")  # the first for sm_100 and sm_120
    variables = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    built = subprocess.run(
        [sys.executable, "-c", BUILD, str(architecture)],
        env=variables | {"TRITON_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert built.returncode == 0, built.stderr[-3000:]
    assert int(built.stdout) <= 48 << 10  # the shared memory that every GPU gives a block
