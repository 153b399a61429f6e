"""The README and the guides, followed from top to bottom as a new user would, but briefly."""

import pickle
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import timm

from nose_core.ops import plugins, registry

from helpers import ROOT, face_bytes, image_bytes, noise, write_files

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs" / "guides").glob("*.md"))]
SMALL_CROPS = ["--set", "train.min_epoch_size=0", "--image-size", "64"]
# For each page, files that it says are written.
WRITES = {
    "README.md": ["words/predictions.json", "runs/textdet/report.html", "runs/classification/report.html"],
    "faces.md": ["predictions/embeddings.npz"],
    "find-text.md": ["words/pictures/photo.jpg", "words/res_photo.txt", "words/submission.zip", "boxes.png"],
    "long-runs.md": ["runs/longer/report.html"],
    "masks-boxes-keypoints.md": ["augmented.png", "augmented-mask.png", "stages.png"],
    "own-loop.md": ["augment.toml", "stages.png"],
    "own-ops.md": ["fog.png", "foggy.png"],
    "own-schedule.md": ["stages.png", "runs/compare-classification/comparison.html"],
    "score-icdar.md": ["mistakes/report.html"],
    "train-classifier.md": ["runs/first/results.csv", "predictions/predictions.csv", "pets.onnx"],
    "train-text-detector.md": ["runs/textdet/report.html", "found/predictions.json"],
}


def class_folders(folder, names, seed):
    return {
        f"{folder}/{name}/{n}.png": image_bytes(noise(16, 16, seed + 10 * label + n), "PNG")
        for label, name in enumerate(names)
        for n in range(6)
    }


def write_what_the_user_has(folder, *, with_splits):
    files = {
        "photo.jpg": image_bytes(noise(120, 160)),
        "mask.png": image_bytes(noise(120, 160)[..., 0] // 64, "PNG"),
    }
    files |= class_folders("pets/train" if with_splits else "pets", ["cat", "dog"], seed=0)
    if with_splits:
        files |= class_folders("pets/test", ["cat", "dog"], seed=100)
    files |= class_folders(".", ["rabbits"], seed=200)
    files |= class_folders("new_photos", ["cat", "dog", "rabbit"], seed=300)

    word = "10,10,70,10,70,30,10,30"
    for n in range(4):
        files[f"signs/{n}.jpg"] = image_bytes(noise(64, 96, 400 + n))
        files[f"signs/gt_{n}.txt"] = f"{word},word"
    files["test_images/img_1.jpg"] = image_bytes(noise(64, 96))
    write_files(folder / "gt.zip", {"gt_img_1.txt": f"{word},word"})
    write_files(folder / "submit.zip", {"res_img_1.txt": word})

    for person, name in enumerate(["anna", "ben", *"cdef"]):
        for n in range(3):
            files[f"faces/{name}/{n}.png"] = image_bytes(noise(112, 112, 500 + 10 * person + n), "PNG")
    red, blue = face_bytes((255, 0, 0)), face_bytes((0, 0, 255))
    same = (np.arange(20) % 2 == 0).tolist()
    files["lfw.bin"] = pickle.dumps(([face for flag in same for face in (red, red if flag else blue)], same))
    write_files(folder, files)


def briefly(words):
    """Return the arguments of a `nose` command, with its training cut to an epoch or a few seconds."""
    if words[0] not in ("run", "compare"):
        return words
    if "--time" in words:
        return [{"30m": "6s"}.get(word, word) for word in words]
    more = ["--epochs", "1"]
    if words[0] == "compare":
        more += ["--seeds", "1"]
    if "textdet" in words:
        more += [*SMALL_CROPS, "--set", "data.generated=20"]
    return words + more


def run_shell_line(line, nose):
    program, *words = shlex.split(line, comments=True)
    if program == "nose":
        with pytest.MonkeyPatch.context() as patch:  # A command's plugins end with its process.
            patch.setattr(registry, "_ops", registry.all_ops())
            patch.setattr(plugins, "_ops_by_file", {})
            outcome = nose(*briefly(words))
        assert outcome.code == 0, (line, outcome.err)
    elif program == "cp":
        shutil.copytree(*words[1:])
    else:  # test_installing.py runs the first, and the second is running now.
        assert [program, *words] in (["pip", "install", "."], ["make", "test"])


@pytest.fixture
def offline_and_quick(monkeypatch, tmp_path):
    create_model = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, **given: create_model(name, **given | {"pretrained": False})
    )
    monkeypatch.setattr("nose_core.cli.check._SECONDS_PER_TIMING", 0.01)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_ops", None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_runs(page, nose, tmp_path, scratch_registry, offline_and_quick):
    text = page.read_text(encoding="utf-8")
    write_what_the_user_has(tmp_path, with_splits="pets/train" in text)
    variables = {"__name__": "guide"}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        if file_name := re.match(r"# (\w+\.\w+)\n", code):
            Path(file_name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code.replace("epochs = 30", "epochs = 2"), variables)
        elif language == "sh":
            for line in code.splitlines():
                run_shell_line(line, nose)
        else:
            assert language == "text"
    assert [name for name in WRITES.get(page.name, []) if not Path(name).is_file()] == []
