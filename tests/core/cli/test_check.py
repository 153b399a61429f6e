import pytest
import torch

from nose_core.backends import dispatch
from nose_core.cli import check
from nose_core.primitives.colour import Equalize, Sharpness


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(check, "_SECONDS_PER_TIMING", 0.01)


def test_it_shows_the_versions_the_back_end_and_the_speed(nose):
    code, out, _ = nose("check", "--device", "cpu")
    assert code == 0 and torch.__version__.split("+")[0] in out and "Numba" in out
    assert "comparisons agree" in out and out.count("images a second") == 2


def test_it_names_each_op_that_is_wrong_or_fails(nose, monkeypatch):
    def faulty(images, program):
        if Sharpness.opcode in program.opcodes:
            raise RuntimeError("not on this device")
        results = right(images, program)
        if Equalize.opcode in program.opcodes[:, -1]:
            results[-1, 2, -1, -1] += 1
        return results

    right = dispatch.CPU.run
    monkeypatch.setattr(dispatch, "CPU", dispatch.CPU._replace(run=faulty))
    code, out, errors = nose("check", "--device", "cpu")
    assert code == 1 and "error: 2 of" in errors and "agree" not in out
    assert "equalize: gives other pixels" in errors and "sharpness: not on this device" in errors
