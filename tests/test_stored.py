"""What a release wrote must open in every later one. Never edit `stored/`: add a folder for a new format."""

import json
import shutil

import pytest

from nose_core import Augment
from nose_core.recipe import load_recipe

from helpers import ROOT

STORED = ROOT / "tests" / "stored"


@pytest.mark.parametrize("run", sorted(STORED.glob("*/paint")), ids=lambda run: run.parent.name)
def test_a_stopped_run_goes_on(run, nose, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    outcome = nose("run", "--task", "paint", "--device", "cpu", "--out", "run", "--resume")
    assert outcome.code == 0 and "Resuming after step 5" in outcome.err, outcome.err
    before, after = (
        (folder / "metrics.jsonl").read_text().splitlines() for folder in (run, tmp_path / "run")
    )
    assert len(after) == 6 and json.loads(after[0]) == json.loads(before[0])


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*.toml")), ids=lambda file: file.stem)
def test_a_recipe_opens(file):
    assert Augment(load_recipe(file), epochs=200).stage(0).name == "super"
