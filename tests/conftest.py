import multiprocessing
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from nose_core.cli import main
from nose_core.ops import plugins, registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Test processes run side by side, and those that they start must find the paint task too.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NOSE_CACHE"] = "off"
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("paint_task"))
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # which runs the Triton kernel on the CPU


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no GPU")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def nose(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def seeded():
    """An Augment with no seed of its own takes PyTorch's."""
    import torch  # only once the variables above are set

    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def stop_stray_workers():
    """Left to the garbage collector, each would hold up some later test for five seconds."""
    yield
    for worker in multiprocessing.active_children():
        worker.terminate()
        worker.join(1)


@pytest.fixture
def scratch_registry(monkeypatch):
    """Forgets whatever the test registers."""
    monkeypatch.setattr(registry, "_ops", registry.all_ops())
    monkeypatch.setattr(plugins, "_ops_by_file", {})


@pytest.fixture(scope="session")
def real_data():
    def pack(name):
        root = os.environ.get("NOSE_TEST_DATA")
        if not root:
            pytest.skip("NOSE_TEST_DATA does not name a folder of real data")
        return Path(root, name)

    return pack
