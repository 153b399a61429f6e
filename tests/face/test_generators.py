"""The generators, their files, and their training."""

import json
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

from nose_core import NoseError
from nose_core.data.settings import DEFAULTS
from nose_tasks.face.augmenters.data import open_faces
from nose_tasks.face.augmenters.gan import Gan
from nose_tasks.face.augmenters.narrow import Narrow
from nose_tasks.face.augmenters.published import GANimation, StarGAN
from nose_tasks.face.augmenters.recipe import LossSettings
from nose_tasks.face.augmenters.stored import load_generator
from nose_tasks.face.augmenters.warping import Warping

from helpers import face_bytes, image_bytes, needs_safe_pickles, noise, write_files

CPU = torch.device("cpu")
AGES = (15, 25, 35, 45, 55)
FOLDERS = ("Anger", "disgust", "FEAR", "happy", "neutral", "sad", "surprise")


def test_at_full_width_they_are_the_published_size():
    with torch.device("meta"):
        sizes = [sum(p.numel() for p in network.parameters()) for network in (StarGAN(5), GANimation(17))]
    assert sizes == [8_430_528, 8_471_296]


def checkpoint(project, conditions, width=4):
    """Return random weights under the project's own key names, two inputs, and a naive run's output."""
    torch.manual_seed(0)
    state = {}
    replicate = project == "replicate"
    root = "model" if replicate else "main"
    block = "conv_block" if replicate else "main"

    def layer(prefix, number, inputs, outputs, side, stride=1, transposed=False):
        shape = (inputs, outputs) if transposed else (outputs, inputs)
        kernels = state[f"{prefix}.{number}.weight"] = torch.randn(*shape, side, side)
        bias = gain = shift = None
        if replicate:
            bias = state[f"{prefix}.{number}.bias"] = torch.randn(outputs)
        else:
            gain = state[f"{prefix}.{number + 1}.weight"] = torch.randn(outputs)
            shift = state[f"{prefix}.{number + 1}.bias"] = torch.randn(outputs)
        if project == "stargan":
            for name in ("running_mean", "running_var"):
                state[f"{prefix}.{number + 1}.{name}"] = torch.rand(outputs)
        convolve = F.conv_transpose2d if transposed else F.conv2d
        return lambda x: F.instance_norm(
            convolve(x, kernels, bias, stride, (side - 1) // 2), weight=gain, bias=shift
        )

    def head(name, outputs):
        kernels = state[f"{name}.weight"] = torch.randn(outputs, width, 7, 7) / 20
        return F.conv2d(features, kernels, padding=3)

    views = torch.randn(2, 3, 32, 32)
    wanted = torch.rand(2, conditions)
    features = torch.cat([views, wanted[..., None, None].repeat(1, 1, 32, 32)], 1)
    features = layer(root, 0, 3 + conditions, width, 7)(features).relu()
    for number, inputs in ((3, width), (6, 2 * width)):
        features = layer(root, number, inputs, 2 * inputs, 4, 2)(features).relu()
    for number in range(9, 15):
        first, second = (layer(f"{root}.{number}.{block}", n, 4 * width, 4 * width, 3) for n in (0, 3))
        features = features + second(first(features).relu())
    for number, inputs in ((15, 4 * width), (18, 2 * width)):
        features = layer(root, number, inputs, inputs // 2, 4, 2, transposed=True)(features).relu()
    if project == "stargan":
        return state, views, wanted, head("main.21", 3).tanh()
    colour = head("color_top.0" if replicate else "img_reg.0", 3).tanh()
    kept = head("au_top.0" if replicate else "attetion_reg.0", 1).sigmoid()
    return state, views, wanted, kept * views + (1 - kept) * colour


@pytest.mark.parametrize(
    ("project", "op", "conditions"),
    [("stargan", "age", 5), ("ganimation", "expression", 17), ("replicate", "expression", 17)],
)
@needs_safe_pickles
def test_a_published_checkpoint_computes_what_its_project_does(project, op, conditions, tmp_path):
    state, views, wanted, expected = checkpoint(project, conditions)
    torch.save(state, tmp_path / "G.ckpt")
    generator = load_generator(op, tmp_path / "G.ckpt", CPU)
    assert torch.allclose(generator(views, wanted).apply(views), expected, atol=2e-3)


class Hostile:
    def __reduce__(self):
        return open, ("written", "w")


@needs_safe_pickles
def test_a_file_that_is_no_generator_for_the_op_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = Narrow(5, 32, 8).state_dict()
    save_file(state, "age.safetensors")
    save_file(state | {"moves.bias": torch.tensor([0, torch.nan])}, "nan.safetensors")
    save_file({key: value for key, value in state.items() if key != "moves.bias"}, "part.safetensors")
    torch.save({"main.0.weight": Hostile()}, "hostile.pth")
    write_files(tmp_path, {"cut.safetensors": (tmp_path / "age.safetensors").read_bytes()[:-9]})
    for name, message in {
        "age.safetensors": "takes 5 conditions, but expression has 17",
        "part.safetensors": "holds no generator",
        "cut.safetensors": "damaged",
        "hostile.pth": "holds Python objects",
        "none.pth": "no such file",
    }.items():
        with pytest.raises(NoseError, match=f"{name}: .*{message}"):
            load_generator("expression", tmp_path / name, CPU)
    with pytest.raises(NoseError, match="not finite"):
        load_generator("age", tmp_path / "nan.safetensors", CPU)
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize("kind", [Narrow, Warping, GANimation])
def test_each_loss_trains_one_network_only(kind, monkeypatch):
    """One optimiser steps all three, so a leak would have the critic helping the generator."""
    monkeypatch.setattr("nose_tasks.face.augmenters.gan._PENALTY_INTERVAL", 1)
    torch.manual_seed(0)
    generator = kind(5, 4) if kind is GANimation else kind(5, 32, 8)
    gan = Gan(generator, torch.eye(5), 8, LossSettings(paint=1, strain=1))
    for parameter in gan.generator.parameters():
        nn.init.normal_(parameter, std=0.1)
    reached = {}
    for name, loss in gan(torch.randint(256, (4, 3, 112, 112), dtype=torch.uint8), torch.arange(4)).items():
        gan.zero_grad()
        loss.backward(retain_graph=True)
        moved = (key for key, value in gan.named_parameters() if value.grad is not None and value.grad.any())
        reached[name] = {key.split(".")[0] for key in moved}
    own = ["realism", "target", "cycle", "change", "paint"]
    if kind is not GANimation:
        own.append("strain")
    assert reached == {name: {"generator"} for name in own} | {
        "critic": {"critic"},
        "penalty": {"critic"},
        "classifier": {"classifier"},
    }


@pytest.mark.parametrize("side", [32, 48, 64, 80, 96])
def test_the_classifier_fits_every_side_that_a_recipe_allows(side):
    gan = Gan(Narrow(5, side, 8), torch.eye(5), 8, LossSettings())
    assert gan.classify(torch.zeros(2, 1, side, side)).shape == (2, 5)


def test_labels_come_from_file_and_folder_names(tmp_path):
    ages = (9, 10, 19, 20, 29, 30, 49, 50, 116)
    files = {f"{age}_1_0.png": face_bytes((age, 0, 0)) for age in ages}
    faces, _ = open_faces(write_files(tmp_path / "ages", files), "age", DEFAULTS)
    groups = {int(faces.image(row)[0, 0, 0]): faces.classes[label] for row, label in enumerate(faces.labels)}
    assert groups == dict(
        zip(ages[1:], ("10-19", "10-19", "20-29", "20-29", "30-39", "40-49", "50+", "50+"), strict=True)
    )
    files = {f"{folder}/1.png": face_bytes((n, 0, 0)) for n, folder in enumerate(FOLDERS)}
    faces, _ = open_faces(write_files(tmp_path / "moods", files), "expression", DEFAULTS)
    assert list(faces.classes) == ["angry", "disgusted", "fearful", "happy", "neutral", "sad", "surprised"]


@pytest.mark.parametrize(
    ("op", "names", "side", "message"),
    [
        ("age", ["anna.png"], 112, "anna.png: its name must start with the age"),
        ("age", ["25_a.png"], 112, "none is aged 10-19 or 30-39"),
        ("age", [f"{age}_a.png" for age in AGES], 200, "nose face align"),
        ("age", [f"{age}_a.png" for age in AGES], 112, "each class needs two distinct"),
        ("expression", ["hapy/1.png", "sad/1.png"], 112, "did you mean 'happy'"),
        ("expression", ["happy/1.png", "sad/1.png"], 112, "no folder of faces that are angry"),
    ],
)
def test_data_that_cannot_train_one_is_explained(op, names, side, message, nose, tmp_path):
    write_files(tmp_path / "in", {name: face_bytes((n, 0, 0), side) for n, name in enumerate(names)})
    assert message in nose("face", "train-augmenter", op, "--data", "in").err


def aged(group, seed):
    """Return a face with a band at its age group's own height, faint enough for any generator to paint."""
    face = 100 + noise(112, 112, seed) // 32
    face[36 + 12 * group : 48 + 12 * group, 30:82] += 10
    return face


@pytest.fixture
def train_on_bands(nose, tmp_path):
    files = {
        f"in/{age}_{n}.png": image_bytes(aged(group, age * 100 + n), "PNG")
        for group, age in enumerate(AGES)
        for n in range(40)
    }
    recipe = 'extends = "age-augmenter"\n[model]\nwidth = 16\nside = 32\n[train]\nbatch_size = 10\n'
    write_files(tmp_path, {**files, "tiny.toml": recipe + "learning_rate = 1e-3"})
    return partial(nose, "face", "train-augmenter", "age", "--data", "in", "--recipe", "tiny.toml")


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["narrow", "warping"])
def test_training_learns_the_edit(generator, train_on_bands, tmp_path):
    recipe = tmp_path / "tiny.toml"
    recipe.write_text(recipe.read_text().replace("[model]", f'[model]\nname = "{generator}"'))
    # Long enough to converge: before that, the outcome turns on the seed and the processor's rounding.
    assert train_on_bands("--epochs", 30, "--out", "run").code == 0
    assert len(list((tmp_path / "run" / "samples").glob("*.jpg"))) == 30
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["metrics"]["real_recognised"] > 0.9

    face = torch.from_numpy(aged(0, 1)).permute(2, 0, 1)[None]
    edited = load_generator("age", tmp_path / "run", CPU).edit_faces(
        face, torch.eye(5)[[3]], torch.ones(1, 1, 1, 1)
    )
    gains = (edited.float() - face)[0, :, 36:96, 30:82].reshape(3, 5, -1).mean((0, 2))
    assert gains.tolist() == pytest.approx([-10, 0, 0, 10, 0], abs=2.5)


def test_training_resumes_to_the_same_weights(train_on_bands, nose, tmp_path, monkeypatch):
    from nose_core.training.loop import Trainer

    def crash_from_step_30(trainer):
        if trainer.progress.step >= 30:
            raise IndexError("a simulated crash")

    assert train_on_bands("--epochs", 4, "--out", "whole").code == 0
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_write_metrics", crash_from_step_30)
        with pytest.raises(IndexError):
            train_on_bands("--epochs", 4, "--out", "broken")
    assert nose("face", "train-augmenter", "age", "--out", "broken", "--resume").code == 0
    whole, resumed = (load_file(tmp_path / run / "generator.safetensors") for run in ("whole", "broken"))
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)
