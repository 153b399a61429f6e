"""The table of stages that a run prints."""

import pytest

from nose_core import Augment

from helpers import image_bytes, noise, write_files


def test_it_gives_the_papers_schedule():
    assert Augment("cifar10")._stage_table() == [
        (
            "super",
            "200",
            "crop, flip, mean_cutout",
            "2 of 16, magnitude up to 1",
            "mixup/cutmix in 67% of batches",
        ),
        ("advanced", "30", "crop, flip, mean_cutout", "0.12 of augmix", "mixup/cutmix in 67% of batches"),
        ("base", "20", "crop, flip, mean_cutout", "-", "-"),
    ]


def test_a_fixed_pipeline_has_each_ops_probability():
    main = {"name": "main", "ops": {"flip": 0.5, "blur": 0.1, "mixup": 0.25}}
    [row] = Augment("classification", epochs=3, schedule=[main])._stage_table()
    assert row == ("main", "3", "flip 50%, blur 10%", "-", "mixup 25%")


@pytest.mark.parametrize("recipe", ["classification", "textdet", "face", "detection"])
def test_it_names_added_ops_and_none_that_are_left_out(recipe):
    augment = Augment(recipe, epochs=30, extra_ops=["grayscale"], exclude_ops=["color"])
    first, *_, last = augment._stage_table()
    assert "grayscale" in first.random_ops and "grayscale" not in last.random_ops
    assert "color" not in str(first)


def test_a_run_prints_it_and_reports_it(nose, tmp_path):
    files = {f"{n % 2}/{n}.png": image_bytes(noise(16, 16, n), "PNG") for n in range(12)}
    write_files(tmp_path / "pets", files)
    said = nose("run", "--task", "classification", "--data", "pets", "--epochs", 3, "--add-op", "jpeg").err
    [first_stage] = [line for line in said.splitlines() if line.startswith("light ")]
    assert "(with jpeg)" in first_stage and len(first_stage) < 100
    assert "(with jpeg)" in (tmp_path / "runs/classification/report.html").read_text(encoding="utf-8")
