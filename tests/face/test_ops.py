"""The ops age, expression and pose, with the weights that ship."""

import hashlib
import shutil
import tomllib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from nose_core import Augment, NoseError, Sample, apply_op
from nose_core.base.entry_points import find_task
from nose_core.ops.forms import ImageOp
from nose_core.ops.op import PAPER_OPS, Transform
from nose_core.ops.registry import find_op
from nose_core.pipeline.samples import apply_transform
from nose_core.recipe import load_recipe
from nose_core.reporting import preview
from nose_core.training.batches import Epochs
from nose_tasks.face.align import TEMPLATE
from nose_tasks.face.augmenters import stored
from nose_tasks.face.augmenters.drawn_face import draw_face
from nose_tasks.face.augmenters.generator import Edit
from nose_tasks.face.augmenters.head import Head, _source_columns, render
from nose_tasks.face.augmenters.narrow import Narrow
from nose_tasks.face.data.aligned import read_aligned
from nose_tasks.face.data.pairs import open_pairs
from nose_tasks.face.detectors import open_detector
from nose_tasks.face.recogniser import OnnxRecogniser
from nose_tasks.face.verification import squared_distances

from helpers import image_bytes, noise, scenery, write_files


@pytest.fixture
def people(tmp_path):
    faces = [draw_face() // 2 + scenery(112, 112, seed) // 2 for seed in range(32)]
    files = {f"p{n % 4}/{n}.png": image_bytes(face, "PNG") for n, face in enumerate(faces)}
    return write_files(tmp_path / "people", files)


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """Return the folder of a copy of the shipped weights, none of them loaded yet."""
    monkeypatch.setattr(
        stored, "WEIGHTS_FOLDER", shutil.copytree(stored.WEIGHTS_FOLDER, tmp_path / "weights")
    )
    stored._load_cached_generator.cache_clear()
    stored.load_landmarks.cache_clear()
    return stored.WEIGHTS_FOLDER


@pytest.fixture(scope="module")
def lfw(real_data):
    """Return two lists of 30 people's faces: one photograph of each, and another."""
    pairs = open_pairs(real_data("lfw"))
    return [[read_aligned(pairs.images[row]) for row in side] for side in pairs.rows[pairs.same][::100].T]


def test_the_manifest_accounts_for_every_file_and_they_are_small():
    manifest = tomllib.loads((stored.WEIGHTS_FOLDER / "manifest.toml").read_text(encoding="utf-8"))
    files = {
        path.relative_to(stored.WEIGHTS_FOLDER).as_posix(): path.read_bytes()
        for path in stored.WEIGHTS_FOLDER.rglob("*.safetensors")
    }
    assert {name: hashlib.sha256(content).hexdigest() for name, content in files.items()} == {
        name: entry["sha256"] for name, entry in manifest.items()
    }
    assert all(entry["data"] and entry["terms"] and entry["command"] for entry in manifest.values())
    assert max(map(len, files.values())) < 4 * 10**6


@pytest.mark.parametrize("name", ["age", "expression", "landmarks"])
@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_bad_weights_stop_a_run_before_it_starts(name, fault, shipped, people, nose, tmp_path):
    path = shipped / f"{name}.safetensors"
    content = path.read_bytes()
    path.unlink()
    if fault == "damaged":
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    outcome = nose("run", "--task", "face", "--data", people, "--out", "run", "--augment", "nose")
    assert outcome.code == 1 and f"{path}: {fault}" in outcome.err
    assert not (tmp_path / "run" / "recipe.toml").exists()


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ((), 0),
        (("--epochs", "200"), 0),
        (("--augment", "nose"), 1),
        (("--add-op", "age"), 1),
        (("--augment", "nose", "--recipe", "face-without-age"), 0),
    ],
)
def test_the_terms_of_the_age_weights_are_stated_if_they_are_used(options, told, shipped, people, nose):
    outcome = nose("preview", "--task", "face", "--data", people, "--out", "stages.png", *options)
    assert (outcome.code, outcome.err.count("non-commercial")) == (0, told)


@pytest.mark.parametrize("epochs", [2, 15, 500])
def test_the_default_draws_only_the_ops_that_have_shown_a_gain(epochs):
    augment = Augment("face", epochs=epochs)
    plans = [plan for epoch in (0, epochs - 1) for plan in augment.draw(range(500), epoch=epoch)]
    drawn = {each.op.name for plan in plans for each in plan.transforms}
    assert drawn == {"flip", "pose", "shear_x", "translate_x", "zoom"}


def test_each_network_runs_once_a_batch_on_clean_faces_and_never_in_a_worker(people):
    job = find_task("face").open(load_recipe("face", {"augment.schedule": "nose"}), people, [])
    augment = Augment(job.recipe, exclude_ops=PAPER_OPS[3:])  # so that many faces draw `age`
    order = next(Epochs(1, job.train_size, job.train_size, seed=0).orders(augment))
    plans = order.plans
    generator = stored.load_generator("age", None, torch.device("cpu"))
    seen = []
    with generator.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        batch = job.batch(order.samples, plans, augment)
        assert not seen
        inputs = job.on_device(batch, order, augment)["inputs"]
    aging = [
        i
        for i, plan in zip(order.samples, plans, strict=True)
        if plan.transforms and "age" in str(plan.transforms[0])
    ]
    clean = torch.from_numpy(np.stack([job.sample(i).image for i in aging])).permute(0, 3, 1, 2)
    assert len(aging) > 1 and torch.allclose(seen[0], generator.make_views(clean), atol=1e-5)

    singly = [augment.apply(job.sample(i), plan).image for i, plan in zip(order.samples, plans, strict=True)]
    assert np.abs(inputs.permute(0, 2, 3, 1).numpy() * 127.5 + 127.5 - singly).mean() < 0.05


@pytest.mark.parametrize("op", ["age", "expression", "pose"])
def test_a_face_that_is_not_aligned_is_refused(op):
    with pytest.raises(NoseError, match="only images of 112×112, not 80×48"):
        apply_op(op, noise(), 1)


def test_they_keep_the_op_contract(nose):
    outcome = nose("ops", "--task", "face", "--check")
    assert outcome.code == 0 and "pose" in outcome.out, outcome.err


def test_the_recipe_without_age_stays_so_when_other_ops_are_excluded():
    pools = [Augment(recipe, exclude_ops=["pose"]).ops for recipe in ("face", "face-without-age")]
    assert [op.name for op in pools[0] if op.name != "age"] == [op.name for op in pools[1]]


def test_a_run_finds_its_own_generator_from_anywhere_and_notices_a_change(
    people, nose, tmp_path, monkeypatch
):
    shutil.copy(stored.WEIGHTS_FOLDER / "age.safetensors", tmp_path / "mine.safetensors")
    write_files(tmp_path, {"r.toml": 'extends = "face"\n[augment.options.age]\nweights = "mine.safetensors"'})
    command = ("run", "--task", "face", "--out", tmp_path / "run")
    outcome = nose(*command, "--data", people, "--recipe", "r.toml", "--epochs", "1")
    assert outcome.code == 0 and "non-commercial" not in outcome.err
    monkeypatch.chdir(people)
    assert nose(*command, "--resume").code == 0
    save_file(Narrow(5, 32, 8).state_dict(), tmp_path / "mine.safetensors")
    assert "a file that its recipe names" in nose(*command, "--resume").err


def head_at(nose_shift):
    landmarks = torch.tensor(TEMPLATE + 0.5).float()
    landmarks[2, 0] += nose_shift
    return Head.fit(landmarks[None], torch.tensor([-9.0]))


@given(st.floats(-30, 30))
def test_a_head_that_is_not_turned_is_rendered_as_it_was(nose_shift):
    y, x = torch.meshgrid(torch.arange(112), torch.arange(112), indexing="ij")
    face = torch.stack([2 * x, 2 * y, x + y]).byte()[None]
    head = head_at(nose_shift)
    assert (render(face, head, head.turn(torch.zeros(1, 1, 1))).int() - face).abs().max() <= 1


@given(st.floats(-30, 30), st.floats(-0.8, 0.8))
def test_a_turn_never_folds_the_picture_or_goes_towards_a_profile(nose_shift, angle):
    before = head_at(nose_shift)
    after = before.turn(torch.full((1, 1, 1), angle))
    assert after.yaw.abs() <= max(before.yaw.abs(), np.radians(55)) + 1e-6
    pixels = torch.arange(112) + 0.5
    assert (
        _source_columns(pixels, (pixels[:, None] - after.y) / after.scale, before, after).diff().min() > -1e-3
    )


@pytest.mark.parametrize("sign", [-1, 1])
def test_pose_moves_the_nose_between_the_eyes_as_a_detector_sees_it(sign, lfw, real_data):
    detect = open_detector(str(real_data("face-models") / "yunet_n_320_320.onnx"), 0.5)

    def nose_offset(face):
        padded = np.pad(face[..., ::-1], ((56, 56), (56, 56), (0, 0)))
        left, right, nose = detect(padded).landmarks[0, :3, 0]
        return (nose - (left + right) / 2) / (right - left)

    moves = [nose_offset(apply_op("pose", face, 30 / 33, sign=sign)) - nose_offset(face) for face in lfw[0]]
    # A nose stands out by about half the distance between the eyes: 0.5 × tan 30° = 0.29.
    assert 0.18 < sign * np.median(moves) < 0.42


@pytest.mark.parametrize("op", ["age", "expression", "pose"])
def test_an_edit_shows_and_keeps_the_identity(op, lfw, real_data):
    embed = OnnxRecogniser(real_data("face-models") / "reference-recogniser.onnx").embed_with_mirror
    edited = [apply_op(op, face, (0.4, 0.7, 1)[seed % 3], seed) for seed, face in enumerate(lfw[0])]
    assert np.median(np.abs(np.array(edited, int) - lfw[0]).max((1, 2, 3))) > 15
    assert (squared_distances(embed(edited), embed(lfw[1])) < 1.39).mean() >= 0.9


@pytest.mark.parametrize("op", ["age", "expression", "pose"])
def test_profiles_are_mostly_left_alone(op, real_data):
    pairs = open_pairs(real_data("cfp"))
    files = (pairs.images[row] for row in range(0, len(pairs.images), 60))
    profiles = [read_aligned(file) for file in files if "profile" in file.full_path.parts]
    changes = [
        np.abs(apply_op(op, face, 1, seed).astype(int) - face).mean() for seed, face in enumerate(profiles)
    ]
    assert len(profiles) > 10 and np.median(changes) < 0.2


def test_a_preview_passes_over_images_that_the_op_leaves_alone(people, monkeypatch):
    job = find_task("face").open(load_recipe("face", {"augment.schedule": "nose"}), people, [])
    monkeypatch.setattr(preview, "sheet", lambda rows: [tiles for _, tiles in rows])
    augment = Augment(job.recipe)
    spared = [tiles[0].sample.image for tiles in preview.op_sheet(job, augment, find_op("invert"))]

    def picky(image, amount, rng):
        return image if any(np.array_equal(image, other) for other in spared) else 255 - image

    for before, *_, after in preview.op_sheet(job, augment, ImageOp("picky", picky, "transform")):
        assert np.array_equal(after.sample.image, 255 - before.sample.image)


def augment_with_expressions(*choices):
    settings = {"augment.ops": ["expression"], "augment.options.expression.choices": choices}
    return Augment(load_recipe("face").changed(settings), schedule="nose")


def test_other_expressions_are_drawn_only_if_a_recipe_asks_for_them():
    def drawn(augment):
        plans = augment.draw(range(2000), epoch=0)
        choices = {transform.choice for plan in plans for transform in plan.transforms}
        return choices - {None}

    usual = Augment("face-without-age", schedule="nose")
    assert drawn(usual) == {"disgusted", "happy", "neutral", "surprised"}
    assert drawn(augment_with_expressions("sad", "angry")) == {"sad", "angry"}
    with pytest.raises(NoseError, match=r"unknown expression 'angy'.*angry"):
        augment_with_expressions("angy")


def test_shade_keeps_a_colours_hue_and_leaves_black_alone():
    skin_and_black = torch.tensor([[0.6, -1], [0.2, -1.1], [-0.2, -1]]).view(1, 3, 1, 2).expand(-1, -1, 2, -1)
    light = Edit(torch.full((1, 1, 2, 2), -0.1)).apply(skin_and_black)[0, :, 0] + 1
    assert (light[:, 0] / light[0, 0]).tolist() == pytest.approx([1, 0.75, 0.5])
    assert light[0, 0] < 1.5 and light[:, 1].max() <= 0


@pytest.mark.parametrize(("op", "choice"), [("age", "50+"), ("expression", "happy")])
def test_a_mirrored_face_gets_the_mirrored_edit(op, choice):
    face = draw_face() + noise(112, 112) // 16
    edit, of_mirrored = (apply_op(op, each, 1, choice=choice) for each in (face, face[:, ::-1].copy()))
    assert np.abs(edit - face.astype(int)).max() > 15
    assert np.abs(edit - of_mirrored[:, ::-1].astype(int)).max() <= 2


def test_contempt_is_one_sided(lfw):
    [op] = augment_with_expressions("contemptuous").ops
    edits = np.array(
        [apply_transform(Sample.of(face), Transform(op, 1, 1, 0), "bilinear").image for face in lfw[0]], int
    )
    change = np.abs(edits - lfw[0])
    assert change[:, :, 64:].mean() > 4 * change[:, :, :48].mean()


def test_the_default_draws_a_generator_of_ones_own():
    recipe = load_recipe("face").changed({"augment.options.age.weights": "mine.safetensors"})
    drawn = {each.op.name for plan in Augment(recipe).draw(range(200), epoch=0) for each in plan.transforms}
    assert "age" in drawn and "expression" not in drawn
