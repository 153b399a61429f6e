import json
import signal
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nose_core.comparing.metrics import metric_table, paired_t_test, summarise_schedules
from nose_core.run_folder.folder import RunFolder

from helpers import image_bytes, noise, start_nose, write_files

TRAINING = ("--task", "classification", "--data", "data", "--epochs", 3, "--device", "cpu")


@given(st.integers(2, 9), st.floats(-0.05, 0.05), st.integers(0, 999))
def test_the_noise_is_that_of_a_paired_t_test(count, gain, seed):
    rng = np.random.default_rng(seed)
    theirs = rng.normal(0.7, 0.1, count)
    mine = theirs + rng.normal(gain, 0.02, count)
    ours = paired_t_test(mine.tolist(), theirs.tolist())
    test = stats.ttest_rel(mine, theirs)
    assert ours["difference"] / ours["standard_error"] == pytest.approx(test.statistic)
    assert ours["within_noise"] == (test.pvalue > 0.05)


@pytest.mark.parametrize(
    ("values", "row"),
    [
        ([0.52, 0.63], ["0.5750", "0.0778", "+0.0250", "0.0050", "0:01:05", "within the noise"]),
        ([0.40, 0.51], ["0.4550", "0.0778", "-0.0950", "0.0050", "0:01:05", "lower"]),
        ([0.6, 0.7], ["0.6500", "0.0707", "+0.1000", "0.0000", "0:01:05", "too few seeds to say"]),
        ([0.9], ["0.9000", "", "+0.4000", "", "0:01:05", "too few seeds to say"]),
    ],
)
def test_the_table_worked_out_on_paper(values, row):
    runs = {"baseline": [0.5, 0.6][: len(values)], "mine": values}
    summaries = {name: [{"seconds": 65, "metrics": {"f1": f1}} for f1 in each] for name, each in runs.items()}
    results = {"reference": "baseline", "schedules": summarise_schedules(summaries)}
    assert metric_table(results, "f1")[2] == ["mine", *row]


@pytest.fixture
def data(tmp_path):
    files = {
        f"{'ab'[n % 2]}<i>/{n}.png": image_bytes(noise(16, 16, n) // (1 + n % 2), "PNG") for n in range(40)
    }
    return write_files(tmp_path / "data", files)


def weights(run):
    return (run / "model.safetensors").read_bytes()


def test_each_run_is_an_ordinary_one_and_more_can_be_added(data, nose, tmp_path):
    out = tmp_path / "runs" / "compare-classification"
    assert (
        "too few seeds to say" in nose("compare", *TRAINING, "--augment", "nose,baseline", "--seeds", 1).out
    )
    written = (out / "nose" / "seed-0" / "summary.json").stat().st_mtime_ns

    refused = nose("compare", *TRAINING, "--augment", "trivial,nose", "--batch-size", 4)
    assert refused.code == 1 and "train.batch_size was 64, and is now 4" in refused.err
    assert "did you mean 'trivial'" in nose("compare", *TRAINING, "--augment", "nose,trivail").err
    assert not (out / "trivial").exists()

    results = json.loads(
        nose("compare", *TRAINING, "--augment", "nose, baseline", "--seeds", 2, "--json").out
    )
    assert (out / "nose" / "seed-0" / "summary.json").stat().st_mtime_ns == written
    assert results == json.loads((out / "comparison.json").read_text())
    assert (results["reference"], results["seeds"]) == ("baseline", [0, 1])
    assert nose("run", *TRAINING, "--augment", "nose", "--seed", 1, "--out", "alone").code == 0
    assert weights(tmp_path / "alone") == weights(out / "nose" / "seed-1")
    assert len({weights(run) for run in out.glob("*/seed-*")}) == 4
    report = (out / "comparison.html").read_text(encoding="utf-8")
    assert "a&lt;i&gt;" in report and "<i>" not in report

    history = out / "nose" / "seed-1" / "metrics.jsonl"
    again = ("compare", *TRAINING, "--augment", "nose", "--seeds", 2)
    whole = history.read_text()
    history.write_text(whole.partition("\n")[0])
    assert nose(*again).code == 0 and history.read_text() == whole
    history.write_text("")
    history.with_name("checkpoint.safetensors").unlink()
    assert "metrics.jsonl: damaged: it has 0 of the run's 3 epochs" in nose(*again).err


def test_ones_own_stages_and_ops_can_be_compared(data, nose, tmp_path, scratch_registry):
    stages = 'schedule = [{ name = "foggy", categories = ["weather"] }]'
    fog = "import nose_core\nnose_core.register_op('fog', category='weather')(lambda image, *_: image // 2)"
    write_files(tmp_path, {"mine.toml": f'extends = "classification"\n[augment]\n{stages}', "fog.py": fog})
    options = ("--recipe", "mine.toml", "--plugin", "fog.py", "--seeds", 1, "--out", "out")
    assert "never be drawn" in nose("compare", *TRAINING, *options, "--augment", "baseline,nose").err
    assert nose("compare", *TRAINING, *options, "--augment", "recipe", "--augment", "baseline").code == 0
    for name, stage, ops in (("recipe", "foggy", ("fog",)), ("baseline", "base", ())):
        used = RunFolder(tmp_path / "out" / name / "seed-0").recipe().augment
        assert ([stage.name for stage in used.stages()], used.extra_ops) == ([stage], ops)


@pytest.mark.slow
def test_runs_side_by_side_stop_when_asked_and_go_on_to_the_same_weights(data, nose, tmp_path):
    arguments = ("compare", *TRAINING, "--epochs", 40, "--augment", "nose", "--seeds", 2, "--out", "out")
    process = start_nose(*arguments, "--jobs", 2, cwd=tmp_path)
    while process.poll() is None and not [*tmp_path.glob("out/nose/*/metrics.jsonl")]:
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)  # to it alone, so it must pass the request on
    errors = process.communicate(timeout=100)[1]
    assert process.returncode == 130 and "Traceback" not in errors, errors
    assert not [*tmp_path.glob("out/nose/*/summary.json")]

    assert "Resuming after step" in nose(*arguments).err
    assert nose(*arguments[:-1], "unbroken").code == 0
    for run in ("nose/seed-0", "nose/seed-1"):
        assert weights(tmp_path / "out" / run) == weights(tmp_path / "unbroken" / run)
