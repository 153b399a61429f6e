"""The scripts with which a reader measures the paper's table again."""

import csv
import os
import subprocess
import sys

import numpy as np
from PIL import Image

from helpers import ROOT, image_bytes, noise, write_files

TABLE = """
recipe = "classification-demo"
sets = ["cifar"]
metrics = ["accuracy"]
curve = "accuracy"
curve_rows = ["plain"]
seeds = 1

[rows.plain]
"augment.schedule" = "baseline"
"train.epochs" = 2
"train.min_epoch_size" = 0
"train.test_every" = 1
"""


def run_script(name, *arguments, folder):
    command = [sys.executable, ROOT / "benchmarks" / name, *arguments]
    environment = os.environ | {"NOSE_DATA": str(folder / "downloads")}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_reduced_cifar_is_the_first_400_images_of_each_class(tmp_path):
    # Each image is filled with its batch's number. A batch has 100 cats and 90 dogs.
    labels = [0] * 100 + [1] * 90
    files = {"batches.meta.txt": "cat\ndog\n"}
    for number, name in enumerate(["test_batch", *(f"data_batch_{n}" for n in range(1, 6))]):
        pixels = np.full((len(labels), 3072), number)
        files[f"{name}.bin"] = np.column_stack([labels, pixels]).astype(np.uint8).tobytes()
    write_files(tmp_path / "downloads" / "cifar10" / "cifar-10-batches-bin", files)

    done = run_script("reduced_cifar.py", "data", folder=tmp_path)
    assert done.returncode == 0, done.stderr

    def counts_by_batch(folder):
        images = (tmp_path / "data" / "cifar" / folder).iterdir()
        return np.bincount([Image.open(image).getpixel((0, 0))[0] for image in images]).tolist()

    assert counts_by_batch("train/cat") == [0, 100, 100, 100, 100]
    assert counts_by_batch("train/dog") == [0, 90, 90, 90, 90, 40]
    assert counts_by_batch("test/dog") == [90]


def test_a_table_says_what_it_skips_and_keeps_one_curve_for_a_run(tmp_path):
    files = {"table.toml": TABLE}
    for number in range(24):
        split = "train" if number < 16 else "test"
        files[f"data/cifar/{split}/{number % 2}/{number}.png"] = image_bytes(noise(32, 32, number), "PNG")
    files["table-curves.csv"] = "row,seed,epochs,stage,value\nplain,0,500,base,80\nother,0,500,base,70\n"
    write_files(tmp_path, files)

    def fill_table(*options):
        return run_script("ingredients", "table.toml", "data", "work", *options, folder=tmp_path)

    first = fill_table()
    assert first.returncode == 0 and "Runs to train: 1." in first.stderr, first.stderr
    points = csv.DictReader((tmp_path / "table-curves.csv").read_text().splitlines())
    epochs = [(point["row"], point["epochs"]) for point in points]
    assert epochs == [("other", "500"), ("plain", "1"), ("plain", "2")]

    second = fill_table()
    assert "Runs to train: 0." in second.stderr
    assert second.stdout == first.stdout
    assert fill_table("--rows", "plane").stderr == "error: --rows plane: choose from plain\n"
