"""--from and --extend, on the paint task. With next to no learning rate, a run ends as it began."""

import json
import shutil
import signal

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.torch_version import TorchVersion

from nose_core import NoseError
from nose_core.recipe import load_recipe
from nose_core.run_folder.state_dicts import read_state_dict

from helpers import needs_safe_pickles
from paint import PaintJob, interrupt_at

RUN = ("run", "--task", "paint", "--device", "cpu", "--epochs", 3)
STILL = (*RUN, "--recipe", "paint", "--lr", 1e-12, "--out", "run")


@pytest.fixture
def weights():
    return PaintJob().build_model(fresh=True).state_dict() | {"5.weight": torch.randn(1, 288)}


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("plain.safetensors", lambda weights: weights),
        ("ddp.pth", lambda weights: prefixed("module.", weights)),
        ("lightning.ckpt", lambda weights: {"epoch": 3, "state_dict": prefixed("model._orig_mod.", weights)}),
        ("double.pt", lambda weights: {"model": {name: each.double() for name, each in weights.items()}}),
    ],
)
@needs_safe_pickles
def test_a_state_dict_loads_as_people_save_it(name, saved, weights, nose, tmp_path):
    (save_file if name.endswith("safetensors") else torch.save)(saved(weights), tmp_path / name)
    assert "loaded 9 of 9 tensors" in nose(*STILL, "--from", name).err
    assert torch.allclose(load_file(tmp_path / "run" / "model.safetensors")["5.weight"], weights["5.weight"])


@needs_safe_pickles
def test_it_says_what_did_not_fit(weights, nose, tmp_path):
    torch.save(weights | {"5.weight": torch.zeros(2, 288), "extra": torch.zeros(1)}, tmp_path / "a.pt")
    said = nose(*STILL, "--from", "a.pt").err
    assert "Not in it, and so fresh: 5.weight." in said and "Not used: 5.weight, extra." in said


class Trap:
    def __reduce__(self):
        return exec, ("open('sprung', 'w')",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda weights: {"0.bias": weights["0.bias"]}, "matches only 1 of the 6"),
        (lambda weights: [1, 2], "matches only 0"),
        (lambda weights: weights | {"0.bias": torch.full((8,), torch.nan)}, "not finite, in 0.bias"),
        (lambda weights: weights | {"trap": Trap()}, "only running code could load"),
    ],
)
@needs_safe_pickles
def test_other_files_are_refused_and_nothing_in_them_runs(content, message, weights, nose, tmp_path):
    torch.save(content(weights), tmp_path / "a.pt")
    assert message in nose(*STILL, "--from", "a.pt").err
    (tmp_path / "a.pt").write_text("no weights")
    assert "cannot be read as a state dict" in nose(*STILL, "--from", "a.pt").err
    assert [path.name for path in tmp_path.iterdir()] == ["a.pt"]


def test_an_extension_resumes_without_the_run_that_it_extends(nose, tmp_path, monkeypatch):
    nose(*RUN, "--lr", 0.002, "--out", "first")
    before = {file: file.read_bytes() for file in (tmp_path / "first").iterdir()}
    assert nose("run", "--extend", "first", "--epochs", 4, "--out", "whole").code == 0
    recipe = load_recipe(tmp_path / "whole" / "recipe.toml")
    assert (recipe.seed, recipe.train.epochs, recipe.train.learning_rate) == (1, 4, 0.002)
    assert json.loads((tmp_path / "whole" / "summary.json").read_text())["start"] == str(tmp_path / "first")
    assert before == {file: file.read_bytes() for file in (tmp_path / "first").iterdir()}

    interrupt_at(5, monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    nose("run", "--extend", "first", "--epochs", 4, "--out", "broken")
    assert "began with other weights" in nose("run", "--extend", "whole", "--out", "broken", "--resume").err
    assert "has not finished" in nose("run", "--extend", "broken").err
    shutil.rmtree(tmp_path / "first")
    same = ("--recipe", "paint", "--seed", 1, "--epochs", 4, "--lr", 0.002)
    assert nose("run", "--out", "broken", "--resume", *same).code == 0
    assert len({(tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "broken")}) == 1
    assert "is a paint run" in nose("run", "--task", "face", "--from", "whole", "--data", ".").err
    assert "use --extend" in nose("run", "--from", "whole").err


def test_no_pickle_is_loaded_by_a_torch_that_could_run_code_from_it(tmp_path, monkeypatch):
    torch.save({"weight": torch.ones(1)}, tmp_path / "a.pt")
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.5.1"))
    monkeypatch.delattr(torch, "load")
    with pytest.raises(NoseError, match=r"a\.pt: before 2\.6"):
        read_state_dict(tmp_path / "a.pt")
