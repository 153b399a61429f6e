"""A run looks at its data once, says what it found, and keeps to it ever after."""

import json
import tomllib

import pytest
from cues import generate
from PIL import Image

RUN = "--task", "classification", "--data", "arrows", "--epochs", 2


@pytest.fixture
def arrows(tmp_path):
    for number, (image, label) in enumerate(zip(*generate("mirror", 140), strict=True)):
        (folder := tmp_path / "arrows" / ("<left>", "right")[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")


def stages_of(run):
    return json.loads((run / "run.json").read_text())["recipe"]["augment"]["schedule"]


def test_a_run_reports_and_stores_what_it_found(nose, arrows, tmp_path):
    assert "No mirroring: it makes" in nose("run", *RUN, "--out", "first").err
    stages, report = stages_of(tmp_path / "first"), (tmp_path / "first/report.html").read_text()
    assert all("flip" in stage["exclude_ops"] for stage in stages)
    assert "No mirroring" in report and "<left>" not in report
    assert tomllib.loads((tmp_path / "first/recipe.toml").read_text())["augment"]["schedule"] == stages

    again = nose("run", *RUN, "--recipe", "first/recipe.toml", "--out", "again")
    assert "Looked at" in again.err and stages_of(tmp_path / "again") == stages
    assert len({(tmp_path / run / "model.safetensors").read_bytes() for run in ("first", "again")}) == 1

    (tmp_path / "first/summary.json").unlink()
    resumed = nose("run", *RUN, "--recipe", "classification", "--out", "first", "--resume")
    assert resumed.code == 0 and "Looked at" not in resumed.err
    assert "No mirroring" in (tmp_path / "first/report.html").read_text()

    nose("run", *RUN, "--recipe", "first/recipe.toml", "--flip", "--out", "mirrored")
    assert all("flip" not in stage["exclude_ops"] for stage in stages_of(tmp_path / "mirrored"))

    stored = (tmp_path / "first/recipe.toml").read_text()
    (tmp_path / "fixed.toml").write_text(stored.partition("[inferred]")[0])
    assert "would never be drawn" in nose("run", *RUN, "--recipe", "fixed.toml", "--flip").err


def test_a_comparison_has_fair_baselines_unless_told_otherwise(nose, arrows, tmp_path):
    outcome = nose("compare", *RUN, "--seeds", 1, "--json", "--out", "all")
    assert list(json.loads(outcome.out)["schedules"]) == ["none", "baseline", "trivial-wide", "auto"]
    left_out = {
        name: stages_of(tmp_path / "all" / name / "seed-0")[0]["exclude_ops"] for name in ("baseline", "auto")
    }
    assert "flip" in left_out["auto"] and "flip" not in left_out["baseline"]

    more = nose("compare", *RUN, "--seeds", 2, "--augment", "auto", "--json", "--out", "all")
    assert list(json.loads(more.out)["schedules"]) == ["auto"] and "Looked at" not in more.err
    assert stages_of(tmp_path / "all/auto/seed-1") == stages_of(tmp_path / "all/auto/seed-0")
