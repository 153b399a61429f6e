"""Photographs are shrunk as they are read, as far as the crop allows."""

import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.utils.data import Subset
from torchvision.datasets import ImageFolder

from nose_core import Augment, Loader, register_op
from nose_core.base.files import Encoded
from nose_core.data import checker
from nose_core.data.images import Reader, reader_thread_count
from nose_core.data.labelled import ImagesInMemory, ImagesOnDisk
from nose_core.data.settings import DEFAULTS
from nose_core.recipe import load_recipe
from nose_tasks.classification import Classification
from nose_tasks.classification.classifier import Classifier
from nose_tasks.classification.defaults import with_shorter_side

from helpers import image_bytes, noise

CLOSE_UPS = {"name": "close", "categories": ["baseline"], "options": {"crop": {"area": [0.08, 1]}}}


def photograph(width, height, seed=0):
    return Image.fromarray(cv2.resize(noise(3, 4, seed), (width, height), interpolation=cv2.INTER_CUBIC))


@pytest.fixture
def photographs(tmp_path):
    for number in range(12):
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(exist_ok=True, parents=True)
        photograph(*[(400, 300), (300, 400), (60, 50)][number % 3], number).save(folder / f"{number}.jpg")
    return tmp_path / "data"


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(("side", "times"), [(0, 0), (242, 0), (240, 1), (100, 2), (60, 3), (15, 5)])
def test_it_is_what_pillow_makes_of_the_upright_picture(form, mode, side, times):
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x112] = 6
    photograph(640, 480).convert(mode).save(stream, form, exif=exif, quality=95)
    expected = np.array(ImageOps.exif_transpose(Image.open(stream)).convert("RGB").reduce(2**times))
    read, file = Reader(True, DEFAULTS, side), Encoded("photograph", stream.getvalue())
    assert read(file).shape == expected.shape and np.abs(read(file) - expected.astype(int)).mean() < 1.5
    assert np.array_equal(read.shrink(file, read.read_full_size(file)), read(file))


@pytest.mark.parametrize(
    ("recipe", "settings", "side"),
    [
        ("classification", {"augment.size": 64}, 125),  # 64 / √(0.35 × 3/4)
        ("classification", {}, 438),
        ("classification", {"augment.size": 64, "augment.options.crop.area": [0.08, 1]}, 262),
        ("classification", {"augment.size": 64, "data.shorter_side": 0}, 0),
        ("classification", {"augment.size": 64, "data.shorter_side": 500}, 500),
        ("classification", {"augment.size": 224, "data.shorter_side": 125}, 125),
        ("classification", {"augment.size": 64, "augment.schedule": [CLOSE_UPS]}, 262),
        ("classification", {"augment.size": 64, "augment.exclude_ops": ["crop"]}, 64),
        ("classification", {"augment.ops": ["patch", "crop"]}, 0),
    ],
)
def test_the_closest_crop_is_never_enlarged(recipe, settings, side, scratch_registry):
    register_op("patch", category="baseline")(lambda image, magnitude, rng: image[:64, :64])
    assert with_shorter_side(load_recipe(recipe, settings)).data.shorter_side == side


def test_a_run_keeps_its_side_and_one_at_a_larger_size_raises_it(nose, photographs):
    def side_of(run):
        return load_recipe(f"{run}/recipe.toml").data.shorter_side

    run = "run", "--task", "classification", "--data", photographs, "--epochs", 1, "--model", "small"
    own = "--image-size", 32, "--set", "data.shorter_side=40", "--out", "a"
    assert "the crops need 63 px" in nose(*run, *own).err and side_of("a") == 40
    assert nose(*run, *own, "--resume").code == nose(*run[:3], "--out", "a", "--resume").code == 0
    assert nose("run", "--extend", "a", "--image-size", 48, "--out", "b").code == 0 and side_of("b") == 60
    assert nose(*run, "--recipe", "a/recipe.toml", "--image-size", 64, "--out", "c").code == 0
    assert side_of("c") == 80

    picture, classifier = Image.fromarray(noise(300, 400)), Classifier.open("a")
    from_a_file = classifier.recipe.data.reader()(Encoded("a", image_bytes(np.array(picture), "PNG")))
    assert torch.equal(classifier.preprocess([picture]), classifier.preprocess([from_a_file]))


def test_they_are_the_same_whether_or_not_they_fit_in_memory(photographs, monkeypatch):
    recipe = load_recipe("classification", {"augment.size": 32})
    kept = Classification("classification").open(recipe, photographs, []).train
    monkeypatch.setattr(checker, "_MAX_BYTES_IN_MEMORY", 150_000)
    stored = Classification("classification").open(recipe, photographs, []).train
    assert isinstance(kept.images, ImagesInMemory) and isinstance(stored.images, ImagesOnDisk)
    images = kept.load(range(10))
    assert {image.shape[1:] for image in images} == {(75, 100), (100, 75), (50, 60)}
    assert all(map(torch.equal, images, stored.load(range(10))))


@pytest.mark.parametrize(
    ("size", "threads"), [((500, 375), 8), ((4000, 3000), 5), ((6000, 4000), 2), ((9000, 9000), 1)]
)
def test_few_large_ones_are_decoded_at_once(size, threads):
    Image.new("1", size).save(stream := io.BytesIO(), "PNG")
    assert reader_thread_count([Encoded("damaged", b""), Encoded("large", stream.getvalue())]) == threads


def test_a_copy_is_told_by_all_of_its_pixels(photographs, tmp_path):
    (tmp_path / "val" / "a").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "val/a/copy.png"), cv2.imread(str(photographs / "a/0.jpg")))
    photograph(400, 300, 99).save(tmp_path / "val/a/new.jpg")
    recipe = load_recipe("classification", {"augment.size": 32})
    assert Classification("classification").open(recipe, photographs, [tmp_path / "val"]).test_size == 1


def sizes_read(data, recipe="classification", **options):
    loader = Loader(data, Augment(recipe, size=32, num_classes=2, schedule="baseline"), **options)
    return {entry.item.image.shape[1:] for entry in loader.dataset.__getitems__(range(len(data)))}


def test_a_loader_shrinks_each_image_as_it_comes_unless_it_has_spatial_targets():
    picture, mask = photograph(400, 300), np.zeros((300, 400), np.uint8)
    assert sizes_read([(picture, 1), (np.array(picture), 0)]) == {(75, 100)}
    assert sizes_read([{"image": picture, "label": 1, "name": "rex"}]) == {(75, 100)}
    assert sizes_read([{"image": picture, "label": 1, "boxes": [[0, 0, 9, 9]]}]) == {(300, 400)}
    assert sizes_read([(picture, [0, 1], np.int64(3), None)]) == {(75, 100)}
    assert sizes_read([(picture, mask), {"pixel_values": picture, "labels": mask}]) == {(300, 400)}
    assert (
        sizes_read([(picture, mask)], "segmentation") == sizes_read([picture], shrink=False) == {(300, 400)}
    )


def test_an_image_folder_whose_targets_are_its_own_is_left_whole(photographs):
    data = ImageFolder(photographs, target_transform=lambda label: {"boxes": [[0, 0, 9, 9]]})
    assert sizes_read(data) == {(300, 400), (400, 300), (50, 60)}


def test_a_loader_decodes_an_image_folder_at_a_smaller_scale(photographs, monkeypatch):
    data, decoded, convert = ImageFolder(photographs), set(), Image.Image.convert
    augment = Augment("classification", size=32, num_classes=2, schedule="baseline")
    expected = augment.prepare([image for image, _ in data])
    loader = Loader(Subset(data, range(12)), augment, train=False)
    monkeypatch.setattr(
        Image.Image, "convert", lambda image, *to: decoded.add(image.size) or convert(image, *to)
    )
    [(inputs, labels)] = loader
    assert decoded == {(100, 75), (75, 100), (60, 50)} and labels.tolist() == data.targets
    assert (inputs - expected).abs().mean() < 0.03 and data[0][0].size == (400, 300)
