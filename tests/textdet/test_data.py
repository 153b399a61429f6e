import itertools
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image, ImageOps

from nose_core import NoseError
from nose_core.base.files import File
from nose_core.base.packed import PackedList
from nose_core.recipe import load_recipe
from nose_tasks.textdet.data.generated import GeneratedScenes
from nose_tasks.textdet.data.pairing import pair_images_with_labels
from nose_tasks.textdet.data.scenes import Entry
from nose_tasks.textdet.data.split_files import SplitFiles
from nose_tasks.textdet.data.splits import open_splits
from nose_tasks.textdet.east.rbox import fit_rectangles
from nose_tasks.textdet.icdar import Labels

from helpers import image_bytes, noise, write_files

WORD = "10,10,60,10,60,30,10,30,word"
_SEEDS = itertools.count()  # so that no image is a copy of another


def images(*numbers, name="img_{}.jpg"):
    return {name.format(number): image_bytes(noise(64, 96, next(_SEEDS))) for number in numbers}


def labels(*numbers, name="gt_img_{}.txt", text=WORD):
    return {name.format(number): text for number in numbers}


def lay_out(root, containers):
    for name, files in containers.items():
        write_files(root / name, files)
    return root


def splits(data, val=None, **overrides):
    return open_splits(load_recipe("textdet", overrides), data, val)


MLT = WORD.replace("word", "Arabic,كلمة")
LAYOUTS = {
    "beside": {"train": images(1, 2, 3) | labels(1, 2, 3), "test": images(1, 2) | labels(1, 2)},
    "icdar2015 zips": {
        "ch4_training_images.zip": images(1, 2, 3),
        "ch4_training_localization_transcription_gt.zip": labels(1, 2, 3),
        "ch4_test_images.zip": images(1, 2),
        "Challenge4_Test_Task1_GT.zip": labels(1, 2),
    },
    "icdar2013": {
        "Challenge2_Training_Task12_Images": images(100, 101, 102, name="{}.jpg"),
        "Challenge2_Training_Task1_GT": labels(100, 101, 102, name="gt_{}.txt", text='10 10 60 30 "a"'),
        "Challenge2_Test_Task12_Images": images(1, 2),
        "Challenge2_Test_Task1_GT": labels(1, 2, text='10, 10, 60, 30, "a"'),
    },
    "mlt": {
        "ch8_training_images_1.zip": images(1, 2),
        "ch8_training_images_2.zip": {"img_3.gif": image_bytes(format="GIF")},
        "ch8_training_localization_transcription_gt_v2.zip": labels(1, 2, 3, text=MLT),
        "ch8_validation_images": images(1, 2),
        "ch8_validation_localization_transcription_gt_v2": labels(1, 2, text=MLT),
        "ch8_test_images": images(1, 2, 3, 4, name="ts_img_{}.jpg"),
    },
    "by kind, with strays": {
        "Images/Train": images(1, 2, 3, name="Café {}.JPG") | {".DS_Store": "", "Thumbs.db": ""},
        "Labels/Train": labels(1, 2, 3, name="café {}.txt") | {"readme.txt": "Hello"},
        "Images/val": images(1, 2),
        "Labels/val": labels(1, 2),
    },
    "only the labels say train": {
        "ImagesPart1": images(1, 2),
        "ImagesPart2": images(3),
        "train_gt_t13": labels(1, 2, 3, name="img_{}.txt"),
        "test": images(1, 2) | labels(1, 2),
    },
    "misleading names": {
        "my_training_set/train/eye_test": images(1, 2, 3),
        "my_training_set/train.zip": labels(1, 2, 3),
        "my_training_set/test/train_station": images(1, 2) | labels(1, 2),
    },
    "labels named after the whole file": {
        "train_images": images(1, 2, 3),
        "train_gts": labels(1, 2, 3, name="img_{}.jpg.txt"),
        "test_images": images(4, 5),
        "test_gts": labels(4, 5, name="img_{}.jpg.txt"),
    },
    "ImageSets": {
        "JPEGImages": images(1, 2, 3, 4, 5),
        "labels": labels(1, 2, 3, 4, 5),
        "ImageSets/Main": {
            "train.txt": "img_1\nimg_3\nimg_5",
            "val.txt": "img_2\r\nimg_4\r\n",
            "trainval.txt": "img_2",
        },
    },
    "VOC with masks, and spaces in its names": {
        "JPEGImages": images(1, 2, 3, 4, 5, name="my scan {}.jpg"),
        "SegmentationClass": images(1, 4, name="my scan {}.png"),
        "labels": labels(1, 2, 3, 4, 5, name="my scan {}.txt"),
        ".": {
            "train.txt": "my scan 1\nmy scan 2\nmy scan 3",
            "val.txt": "my scan 4\nJPEGImages/my scan 5.jpg a.xml",
        },
    },
    "data.yaml": {
        "images/monday": images(1, 2, 3),
        "images/tuesday": images(4, 5),
        "labels": labels(1, 2, 3, 4, 5),
        ".": {"data.yaml": "train: [/home/a/images/monday]\nval: ../images/tuesday\ntest:"},
    },
    "a list of test images": {
        "obj": images(1, 2, 3, 4, 5) | labels(1, 2, 3, 4, 5),
        ".": {"autosplit_val.txt": "data/obj/img_1.jpg\n./obj/img_2.jpg"},
    },
    "names that repeat": {
        "train/monday": images(1, 2) | labels(1, 2),
        "train/tuesday": images(1) | labels(1),
        "test": images(1, 2) | labels(1, 2),
    },
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_finds_the_splits(name, tmp_path):
    found = splits(lay_out(tmp_path, LAYOUTS[name]))
    assert (len(found.train), len(found.test), found.protocol) == (3, 2, "mlt" if name == "mlt" else "ic15")
    assert found.train[2].labels.quads.ravel().tolist() == [10, 10, 60, 10, 60, 30, 10, 30]
    assert found.test[1].image.shape == (64, 96, 3)


def test_data_may_name_yolos_yaml_but_no_other_lone_file(tmp_path):
    data = lay_out(tmp_path, LAYOUTS["data.yaml"])
    assert len(splits(data / "data.yaml").test) == 2
    with pytest.raises(NoseError, match="name a folder"):
        splits(data / "images" / "monday" / "img_1.jpg")


def test_of_labels_with_one_name_an_image_takes_the_nearest(tmp_path, monkeypatch):
    wanted = {
        "pictures/a/x/1.jpg": "labels/a/x/1.txt",
        "pictures/a/b/1.jpg": "labels/a/b/1.txt",
        "images/c/1.jpg": "images/c/1.txt",  # beside it, though images/c/old shares as many names
    }
    stored = (*wanted, "elsewhere/1.jpg"), ("images/c/old/1.txt", *wanted.values())
    write_files(tmp_path, dict.fromkeys(stored[1], ""))
    monkeypatch.chdir(tmp_path)
    problems = []
    pairs, _ = pair_images_with_labels(
        SplitFiles("", *([File(Path(name)) for name in names] for names in stored)), problems
    )
    assert {str(image): str(text) for image, text in pairs.items()} == wanted
    assert len(problems) == 1 and "elsewhere/1.jpg: its labels could be" in problems[0]


@pytest.mark.parametrize(("pack", "sizes"), [("icdar2015", (225, 25, 100)), ("icdar2003", (180, 20, 50))])
def test_finds_the_real_splits(pack, sizes, real_data):
    found = splits(real_data(pack))
    assert (len(found.train), len(found.held_out), len(found.test)) == sizes


def test_without_a_test_split_the_same_images_are_held_out_whatever_the_seed(tmp_path):
    data = write_files(tmp_path / "all.zip", images(*range(20)) | labels(*range(20)))
    first, second = splits(data), splits(data, seed=1)
    trained, tested, again = (
        {scenes[i].name for i in range(len(scenes))} for scenes in (first.train, first.test, second.test)
    )
    assert (len(trained | tested), len(tested), tested) == (20, 2, again)
    assert "2 others are held out" in first.description


def test_val_replaces_the_test_split_but_may_not_be_trained_on(tmp_path):
    data = lay_out(tmp_path / "data", LAYOUTS["beside"])
    assert len(splits(data, write_files(tmp_path / "other", images(7) | labels(7))).test) == 1
    with pytest.raises(NoseError, match="leak from training"):
        splits(data, data / "train")


def test_no_copy_of_a_training_image_is_tested_on(tmp_path, capsys):
    train = images(1, 2) | labels(1, 2)
    test = images(1) | labels(1, 2) | {"img_2.jpg": train["img_1.jpg"]}
    found = splits(lay_out(tmp_path / "some", {"train": train, "test": test}))
    assert len(found.test) == 1 and "Left out 1 test image" in capsys.readouterr().err
    with pytest.raises(NoseError, match=r"test/img_1\.jpg is the same picture as .*train/img_1\.jpg"):
        splits(lay_out(tmp_path / "all", {"train": train, "test": train}))
    found = splits(lay_out(tmp_path / "unsplit", {"a": train, "b": train}))
    assert len(found.train) == 2 and not np.array_equal(found.train[0].image, found.test[0].image)


def test_the_held_out_images_hold_a_word(tmp_path):
    files = images(*range(12)) | labels(*range(12), text="") | labels(3, 4)
    assert len(splits(write_files(tmp_path, files)).test[0].labels.quads) == 1


def test_deep_and_transparent_scenes_show_their_words(tmp_path):
    alpha, deep = np.zeros((64, 96, 4), np.uint8), np.full((64, 96), 900, np.uint16)
    alpha[10:30, 10:60, 3], deep[10:31, 10:60] = 255, 100
    files = {"img_1.png": image_bytes(alpha, "PNG"), "img_2.png": image_bytes(deep, "PNG")}
    found = splits(write_files(tmp_path, files | labels(1, 2)), **{"data.keep_copies": True})
    for _, image, _ in (found.train[0], found.test[0]):
        assert (image[20, 20].tolist(), image[0, 0].tolist()) == ([0] * 3, [255] * 3)


def test_every_fault_is_named_at_once_before_training(nose, tmp_path):
    faults = {"gt_img_1.txt": f"{WORD}\n1,2,three", "img_2.jpg": image_bytes()[:900], **images(9)}
    data = lay_out(tmp_path / "data", LAYOUTS["beside"])
    write_files(data / "train", faults)
    write_files(data / "test", {"gt_img_2.txt": "500,500,600,500,600,600,500,600,far"})
    outcome = nose("run", "--task", "textdet", "--data", data)
    assert outcome.code == 1 and not (tmp_path / "runs").exists()
    for fault in ("gt_img_1.txt, line 2", "img_2.jpg: unreadable", "img_9.jpg: has no labels", "lie outside"):
        assert fault in outcome.err


@pytest.mark.parametrize(
    ("containers", "message"),
    [
        ({".": {}}, "data: the folder is empty"),
        ({"train": images(1, 2) | labels(1, 2), "test": {}}, "test: the folder is empty"),
        ({"train": images(1, 2) | labels(1, 2), "test": labels(1)}, "test: holds labels, but their images"),
        (
            {"shops": images(1) | labels(1), "train_station": images(2) | labels(2)},
            "shops: labelled, but in no split",
        ),
        ({".": labels(1)}, "data: holds no images"),
        ({"test": images(1) | labels(1)}, "nothing to train on"),
        ({".": images(1, 2) | labels(1, 2) | images(1, name="img_{}.png")}, "img_1.png: would share"),
        (
            {".": images(1, 2, 3) | labels(1, 2, 3, text=WORD.replace("word", "###"))},
            "of 3 boxes .* 3 are don't-care",
        ),
        ({".": images(1, 2) | labels(1, 2) | {"more.zip": "no zip"}}, "more.zip: not a zip file"),
    ],
)
def test_unusable_data_is_refused_by_name(containers, message, tmp_path):
    with pytest.raises(NoseError, match=message):
        splits(lay_out(tmp_path / "data", containers))


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    here, there = (lay_out(tmp_path / name, LAYOUTS["beside"]) for name in ("here", "there"))
    assert splits(here).fingerprint == splits(there).fingerprint
    write_files(there / "train", labels(2, text=WORD.replace("60", "61")))
    assert splits(here).fingerprint != splits(there).fingerprint


def marked_photo(folder, orientation, upright):
    """A photograph with a white marker, labelled in one frame or the other."""
    stored = np.zeros((60, 120, 3), np.uint8)
    stored[8:22, 80:110] = 255
    picture = Image.fromarray(stored)
    picture.getexif()[0x0112] = orientation
    left, top, right, bottom = (ImageOps.exif_transpose(picture) if upright else picture).getbbox()
    photos = {f"img_{n}.jpg": image_bytes(stored | 8 * n, exif=picture.getexif()) for n in (1, 2)}
    text = f'{left} {top} {right} {bottom} "a"'
    return write_files(folder, photos | labels(1, 2, text=text))


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_marker_stays_inside_its_quad(orientation, upright, tmp_path):
    _, image, found = splits(marked_photo(tmp_path, orientation, upright), **{"data.upright": upright}).train[
        0
    ]
    (left, top), _, (right, bottom), _ = found.quads[0].astype(int)
    assert (image[top:bottom, left:right] > 128).sum() == (image > 128).sum() == 14 * 30 * 3


@pytest.mark.parametrize(("orientation", "upright"), [(1, False), (6, False), (6, True)])
def test_and_so_it_does_in_a_photograph_that_is_decoded_at_half_its_size(orientation, upright, tmp_path):
    stored, exif = np.zeros((200, 400, 3), np.uint8), Image.Exif()
    stored[32:80, 304:384], exif[0x0112] = 255, orientation
    box = "120 304 168 384" if upright else "304 32 384 80"
    photos = {f"img_{n}.jpg": image_bytes(stored | 8 * n, exif=exif) for n in (1, 2)}
    data = write_files(tmp_path, photos | labels(1, 2, text=f'{box} "a"'))
    found = splits(data, **{"data.upright": upright, "data.longest_side": 150})
    _, image, words = found.train[0]
    (left, top), _, (right, bottom), _ = words.quads[0].astype(int)
    assert (image[top:bottom, left:right] > 128).sum() == (image > 128).sum() == 24 * 40 * 3
    assert max(found.test[0].image.shape) == 400  # its boxes are scored in its own pixels


@pytest.mark.parametrize(("upright", "fix"), [(True, "--upright"), (False, "--stored")])
def test_labels_that_fit_only_the_other_frame_are_refused(upright, fix, tmp_path):
    with pytest.raises(NoseError, match=f"img_1.jpg: has an EXIF rotation.*{fix}"):
        splits(marked_photo(tmp_path, 6, upright), **{"data.upright": not upright})


def test_generated_scenes_vary_repeat_and_differ_between_the_splits():
    train, test = ([GeneratedScenes(split, 40)[i] for i in range(40)] for split in ("train", "test"))
    assert len({scene.image.tobytes() for scene in train + test}) == 80
    assert np.array_equal(train[3].image, GeneratedScenes("train", 9)[3].image)
    boxes = fit_rectangles(np.concatenate([scene.labels.quads for scene in train]))
    assert boxes.sizes[:, 1].max() > 2.5 * boxes.sizes[:, 1].min()
    assert np.degrees(boxes.angles).min() < -20 and np.degrees(boxes.angles).max() > 20


@pytest.mark.skipif(sys.platform != "linux", reason="measures a forked process")
@pytest.mark.slow
def test_a_workers_private_memory_stays_flat_over_a_large_index():
    word, folder = Labels([[0, 0, 9, 0, 9, 9, 0, 9]]), Path("images.zip")
    index = PackedList(Entry(File(folder, f"img_{i}.jpg"), word) for i in range(500_000))
    context = multiprocessing.get_context("fork")
    growth = context.Value("q", -1)

    def read_through():
        before = psutil.Process().memory_full_info().uss
        assert all(index[i].file.member == f"img_{i}.jpg" for i in range(0, 500_000, 5))
        growth.value = abs(psutil.Process().memory_full_info().uss - before)

    worker = context.Process(target=read_through)
    worker.start()
    worker.join()
    assert 0 <= growth.value < 15 << 20
