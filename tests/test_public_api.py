"""What a user's editor, type checker and `help` show of the public API."""

import doctest
import inspect
import logging
import pydoc
import subprocess
import sys

import pytest
import torch

import nose_core
from nose_core import Augment

from helpers import ROOT, noise

PUBLIC = [getattr(nose_core, name) for name in nose_core.__all__]

SCRIPT = """
from typing import Any, assert_type

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nose_core import Augment, Loader, Sample, Stage, apply_op, register_op

images = torch.zeros(4, 3, 32, 32, dtype=torch.uint8)
labels = torch.arange(4)
array = np.zeros((32, 32, 3), np.uint8)
picture = Image.new("RGB", (32, 32))
boxes = {"boxes": torch.tensor([[1.0, 2, 20, 30]]), "labels": torch.tensor([1])}
stages = [Stage(name="a", categories=("baseline",))]
augment = Augment("classification", epochs=10, num_classes=4, schedule=stages)

assert_type(augment(images, labels, epoch=0, step=0), tuple[Tensor, Tensor])
assert_type(augment([picture, picture], [0, 1], epoch=0, step=0), tuple[Tensor, Tensor])
assert_type(augment(images, epoch=0, step=0), tuple[Tensor, None])
assert_type(augment(images, {"mask": images[:, 0]}, epoch=0, step=0), tuple[Tensor, dict[str, Any]])
assert_type(augment(images, [boxes] * 4, epoch=0, step=0), tuple[Tensor, list[dict[str, Any]]])
assert_type(augment(images, labels, epoch=0, step=0, return_mix=True)[2].weight, Tensor)
assert_type(augment(images, epoch=0, step=0, views=2)[0], list[Tensor])
assert_type(augment(array, polygons=[[(1, 1), (9, 1), (9, 9)]], epoch=0, index=3), Sample)
assert_type(augment(picture, boxes, epoch=0, index=3)[0], Image.Image)
assert_type(augment(array, [[(1, 1), (9, 1), (9, 9)]], epoch=0, index=3)[0], np.ndarray)
roles = {"depth": "map"}
Augment("detection", targets=roles)
assert_type(augment.prepare(images), Tensor)
assert_type(augment.prepare(images, [boxes] * 4)[0], Tensor)
assert_type(augment.stage(3).name, str)
assert_type(augment.draw(4, epoch=0, step=0)[0].stage, str)
assert_type(apply_op("rotate", picture, 0.3), Image.Image)
assert_type(apply_op("rotate", images[0], targets=boxes)[0], Tensor)

loader = Loader([(picture, 0)] * 8, augment, 4, num_workers=2, pin_memory=True)
loader.set_epoch(0)
for inputs, targets in loader:
    assert_type(inputs, Tensor)
dicts: Loader[dict[str, Tensor]] = Loader([(picture, 0)] * 8, augment, as_dict=True)
assert_type(next(iter(dicts))["labels"], Tensor)


@register_op("dim")
def dim(image: np.ndarray, magnitude: float, rng: np.random.Generator) -> np.ndarray:
    return np.array(image // 2)


# Each of these is a mistake, and --strict would report its comment if the mistake went unnoticed.
augment(images, labels, epoch="first", step=0)  # type: ignore[call-overload]
Loader([(picture, 0)], augment, num_worker=2)  # type: ignore[call-arg]
Augment("detection", box_format="yolo")  # type: ignore[arg-type]
"""


@pytest.mark.slow
def test_a_users_script_passes_mypy_strict(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    # As for an installed package, errors within nose are not the user's.
    options = ["--strict", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path / 'cache'}"]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "script.py"]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def own_methods(cls):
    return [
        member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and (name == "__call__" or not name.startswith("_"))
    ]


@pytest.mark.parametrize(
    "public", [nose_core.Augment, nose_core.Loader, nose_core.apply_op, nose_core.register_op]
)
def test_every_argument_is_documented(public):
    for documented in [public, *own_methods(public)] if inspect.isclass(public) else [public]:
        arguments = set(inspect.signature(documented).parameters) - {"self"}
        assert {name for name in arguments if f"{name}:" not in documented.__doc__} == set(), documented


@pytest.mark.parametrize("public", [nose_core, *PUBLIC], ids=lambda public: public.__name__)
def test_the_examples_in_docstrings_run(public, scratch_registry):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public, extraglobs={"Augment": Augment, "torch": torch}):
        assert runner.run(example).failed == 0


def test_help_shows_the_public_names_and_their_methods():
    page = pydoc.render_doc(nose_core, renderer=pydoc.plaintext)
    assert all(
        text in page for text in ("class Augment", "class Loader", "apply_op(", "prepare(", "set_epoch(")
    )


def test_messages_can_be_filtered_as_logs(capsys, caplog):
    data = [(noise(16, 16, seed), seed % 2) for seed in range(20)]
    Augment("classification", epochs=9, data=data)
    assert "mirroring" in capsys.readouterr().err
    with caplog.at_level(logging.WARNING, logger="nose"):
        Augment("classification", epochs=9, data=data)
    assert capsys.readouterr().err == ""
