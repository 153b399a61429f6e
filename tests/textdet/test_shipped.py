"""The detectors that come with the package: using them, handing over to a recogniser, and fine-tuning."""

import json
import runpy
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image, ImageDraw

from nose_core import NoseError
from nose_core.base.polygons import rectangle
from nose_core.drawing.fonts import font
from nose_core.recipe import load_recipe
from nose_tasks.textdet.detector import Detector, build_network
from nose_tasks.textdet.east.folding import fold_batch_norms
from nose_tasks.textdet.handover import reading_order, upright_crops
from nose_tasks.textdet.icdar import Detections, Labels, score_icdar

from helpers import ROOT, box, image_bytes, noise, scenery, write_files

LINES = (
    "The quick brown fox jumps over the lazy dog, and runs back again to the farm",
    "Total to pay 128.50",
    "Pack my box with five dozen jugs of water before the sun sets in the west",
)
WORDS = ("BAKERY", "Open", "daily")


def written(texts, places, size, ground):
    """Return a picture with the texts at these top left corners, and their boxes as Pillow has them."""
    picture = Image.fromarray(ground)
    pen = ImageDraw.Draw(picture)
    boxes = []
    for text, place in zip(texts, places, strict=True):
        pen.text(place, text, fill="black", font=font(size))
        boxes.append(rectangle(*np.add(pen.textbbox(place, text, font(size)), [-3, -3, 3, 3])))
    return picture, Labels(boxes)


def page(seed=0):
    tops = 20 + 45 * np.random.default_rng(seed).permutation(5)[:3]
    places = [(20 + 7 * seed, top) for top in sorted(tops)]
    return written(LINES, places, 18, np.full((260, 860, 3), 250 - seed, np.uint8))


def sign(seed=0):
    ground = scenery(240, 320, seed) // 3 + 160
    return written(WORDS, [(60 + 3 * seed, 50), (50, 130 + 3 * seed), (170, 130 + 3 * seed)], 34, ground)


def save(folder, make, seeds):
    for seed in seeds:
        picture, labels = make(seed)
        lines = "".join(",".join(map(str, quad.astype(int).ravel())) + ",text\n" for quad in labels.quads)
        write_files(folder, {f"{seed}.png": image_bytes(np.asarray(picture), "PNG"), f"gt_{seed}.txt": lines})


@pytest.fixture(scope="module")
def scene_text():
    return Detector.open("scene-text")


def matches_in_order(labels, found):
    pairs = zip(labels.quads, found.quads, strict=True)
    return all(score_icdar([Labels([true])], [Detections([quad])])["f1"] == 1 for true, quad in pairs)


def test_scene_text_finds_words_in_reading_order(scene_text):
    picture, labels = sign()
    assert matches_in_order(labels, scene_text(picture))


def test_document_text_finds_whole_lines_of_thirty_times_their_height():
    picture, labels = page()
    assert matches_in_order(labels, Detector.open("document-text")(picture))


def test_scene_text_scores_on_photographs_of_a_dataset_that_it_never_saw(real_data, nose):
    test = real_data("icdar2003") / "test"
    assert (
        json.loads(
            nose("eval", "icdar", "--gt", test, "--images", test, "--model", "scene-text", "--json").out
        )["f1"]
        > 0.7
    )


def test_a_path_a_picture_an_array_a_tensor_and_a_list_give_the_same(scene_text, tmp_path):
    grey = sign()[0].convert("L")
    grey.save(tmp_path / "a.png")
    array = np.array(grey)
    forms = [
        tmp_path / "a.png",
        str(tmp_path / "a.png"),
        grey,
        array,
        array[..., None],
        array / 255,
        257 * array.astype(np.uint16),
    ]
    forms += [np.dstack([array] * 3), torch.from_numpy(array)[None]]
    first, *others = scene_text(forms)
    assert len(first.quads) == 3 and all(np.array_equal(first.quads, other.quads) for other in others)
    assert scene_text([]) == []


@pytest.mark.parametrize(
    ("image", "cause"), [("missing.jpg", "missing.jpg"), (3, "pass a path"), ([[1]], "pass a path")]
)
def test_what_is_no_image_is_refused(image, cause, scene_text):
    with pytest.raises(NoseError, match=cause):
        scene_text(image)


def test_the_crops_outlive_a_reused_array(scene_text):
    frame = np.array(sign()[0])
    found = scene_text(frame)
    before = found.crops()[0]
    frame[:] = 0
    assert np.array_equal(found.crops()[0], before)


def test_an_image_without_text_has_no_crops(scene_text):
    found = scene_text(np.full((50, 70), 200, np.uint8))
    assert found.quads.shape == (0, 4, 2) and found.crops() == []


def test_a_phones_photograph_gives_the_boxes_and_crops_of_the_upright_picture(scene_text, tmp_path):
    upright, exif = sign()[0], Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    found, expected = scene_text(tmp_path / "a.png"), scene_text(upright)
    assert np.array_equal(found.quads, expected.quads)
    assert np.array_equal(found.crops()[0], expected.crops()[0])


@pytest.mark.parametrize("degrees", [0, 8, -12])
def test_reading_order_follows_slanted_rows(degrees):
    upright = np.array(
        [box(100 + 130 * column, 100 + 30 * row, 110, 20) for row in range(4) for column in range(5)]
    )
    turn = np.exp(-1j * np.radians(degrees))
    turned = (upright[..., 0] + 1j * upright[..., 1]) * turn
    shuffle = np.random.default_rng(0).permutation(20)
    quads = np.stack([turned.real, turned.imag], axis=-1)[shuffle]
    assert shuffle[reading_order(quads)].tolist() == list(range(20))


@pytest.mark.parametrize("degrees", [0, 30, -40, 60, -80])
@pytest.mark.parametrize("first_corner", [0, 1, 3])
def test_a_crop_undoes_pillows_rotation(degrees, first_corner):
    image = scenery(200, 200)
    turned = np.asarray(Image.fromarray(image).rotate(degrees, Image.BICUBIC))
    quad = np.roll(box(100, 100, 120, 30, degrees), first_corner, axis=0)
    [crop] = upright_crops(turned, quad[None])
    assert np.abs(crop.astype(int) - image[85:115, 40:160]).mean() < 2


def test_a_level_crop_has_the_images_own_pixels_and_a_lone_digit_is_not_turned():
    image = noise(60, 200)
    word, digit = upright_crops(image, np.array([rectangle(10, 10, 110, 34), rectangle(150, 10, 158, 34)]))
    assert np.array_equal(word, image[10:34, 10:110]) and np.array_equal(digit, image[10:34, 150:158])


def test_predict_prints_json_and_writes_crops(nose, scene_text, tmp_path):
    sign()[0].save(tmp_path / "shop.png")
    outcome = nose("predict", "scene-text", "shop.png", "--crops", "--json")
    assert outcome.out == (tmp_path / "predictions" / "predictions.json").read_text()
    [record] = json.loads(outcome.out)
    found = scene_text(tmp_path / "shop.png")
    assert record["file"] == "shop.png" and [each["quad"] for each in record["boxes"]] == found.quads.tolist()
    for each, crop in zip(record["boxes"], found.crops(), strict=True):
        assert np.array_equal(Image.open(tmp_path / each["crop"]), crop)


def test_a_folder_of_images_does_not_hide_a_detector_and_a_misspelt_name_is_corrected(nose, tmp_path):
    write_files(tmp_path / "scene-text", {"a.jpg": image_bytes()})
    assert nose("predict", "scene-text", "scene-text").code == 0
    assert "'scene-text'" in nose("predict", "scene_text", "scene-text", "--out", "other").err


def test_the_export_works_wherever_the_detector_does_and_decodes_without_nose(nose, tmp_path):
    assert nose("export", "document-text", "--out", "lines.onnx").code == 0
    save(tmp_path / "pages", page, [0, 1])
    picture, _ = page()
    expected = Detector.open("document-text")(picture)
    np.testing.assert_allclose(Detector.open("lines.onnx")(picture).quads, expected.quads, atol=1)
    assert nose("predict", "lines.onnx", "pages").code == 0
    scored = nose("eval", "icdar", "--gt", "pages", "--images", "pages", "--model", "lines.onnx", "--json")
    assert json.loads(scored.out)["f1"] == 1 and "does not record its training images" in scored.err
    assert "cannot be trained" in nose("run", "--from", "lines.onnx", "--data", "pages").err
    assert (
        "a textdet run, not a classifier"
        in nose("eval", "classification", "--data", "pages", "--model", "lines.onnx").err
    )

    example = ROOT / "examples" / "detect_with_onnx.py"
    assert "import nose" not in example.read_text() and "from nose" not in example.read_text()
    session = onnxruntime.InferenceSession(tmp_path / "lines.onnx")
    quads = [quad for quad, _ in runpy.run_path(str(example))["detect"](session, np.asarray(picture))]
    np.testing.assert_allclose(quads, expected.quads, atol=1.5)


def test_folding_removes_every_batch_norm_and_changes_no_map():
    network = build_network(load_recipe("textdet"))
    images = torch.randint(256, (2, 3, 70, 90))
    network(images)  # which moves the norms' statistics from 0 and 1
    folded = fold_batch_norms(network.eval())
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in folded.modules())
    torch.testing.assert_close(folded(images), network(images), rtol=1e-4, atol=1e-4)


def test_a_norm_that_is_declared_after_a_convolution_but_runs_before_it_is_not_folded():
    class PreActivation(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3)
            self.norm.running_mean += 50

        def forward(self, images):
            return (self.conv(self.norm(images.float())),)

    network = PreActivation().eval()
    assert fold_batch_norms(network) is network


BRIEFLY = ("--epochs", 2, "--set", "train.min_epoch_size=8", "--batch-size", 4, "--image-size", 128)


@pytest.mark.parametrize(("make", "expected"), [(sign, "scene-text"), (page, "document-text")])
def test_a_run_fine_tunes_the_detector_that_suits_its_data(make, expected, nose, tmp_path, monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_pretrained", None)  # so that a download would fail
    save(tmp_path / "mine" / "train", make, range(4))
    save(tmp_path / "mine" / "test", make, [7])
    run = ("run", "--task", "textdet", "--data", "mine", "--keep-copies", *BRIEFLY)
    outcome = nose(*run, "--out", "run")
    assert outcome.code == 0, outcome.err
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary["start"] == expected and summary["metrics"]["f1"] > 0.7

    (tmp_path / "run" / "summary.json").unlink()
    assert nose(*run, "--out", "run", "--resume").code == 0
    assert nose("run", "--from", "run", "--data", "mine", "--keep-copies", *BRIEFLY, "--out", "on").code == 0
    assert (
        load_recipe(tmp_path / "on" / "recipe.toml").train
        == load_recipe(tmp_path / "run" / "recipe.toml").train
    )
    assert f"fine-tunes {expected}" in nose(*run, "--out", "again", "--recipe", "run/recipe.toml").err


def test_another_model_and_the_long_recipe_start_from_their_backbone(nose, tmp_path):
    save(tmp_path / "mine", sign, range(4))
    for number, options in enumerate([("--model", "tiny"), ("--recipe", "textdet", "--no-pretrained")]):
        outcome = nose(
            "run", "--task", "textdet", "--data", "mine", "--keep-copies", *BRIEFLY, *options, "--out", number
        )
        assert outcome.code == 0, outcome.err
        assert json.loads((tmp_path / str(number) / "summary.json").read_text())["start"] == ""
    assert "--from scene-text" in nose("run", "--extend", "scene-text").err


def test_its_own_training_images_are_neither_started_on_nor_scored(real_data, nose, tmp_path):
    from nose_core.base.entry_points import find_task

    icdar = real_data("icdar2015")
    assert find_task("textdet").default_start(load_recipe("textdet-fine-tune"), icdar) is None

    save(tmp_path / "mixed", sign, [0])
    for name in ("img_1.jpg", "gt_img_1.txt"):
        shutil.copy(
            next(path for path in icdar.rglob(name) if "train" in str(path.relative_to(icdar))),
            tmp_path / "mixed",
        )
    outcome = nose("eval", "icdar", "--gt", "mixed", "--images", "mixed", "--model", "scene-text", "--json")
    assert json.loads(outcome.out)["images"] == 1 and "Left out 1 test image" in outcome.err
