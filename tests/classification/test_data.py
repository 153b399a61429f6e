import io
import itertools
import os
import pickle
import tarfile
import urllib.error
from pathlib import Path

import numpy as np
import psutil
import pytest
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat
from torch.utils.data import DataLoader

from nose_core import NoseError
from nose_core.base.files import File
from nose_core.data import labelled
from nose_core.recipe import load_recipe
from nose_tasks.classification import Classification
from nose_tasks.classification.data.splits import open_splits
from nose_tasks.classification.defaults import PHOTOGRAPH_MODEL, with_defaults_from
from nose_tasks.classification.recipe import DataSettings

from helpers import image_bytes, write_files

_SERIAL_NUMBERS = itertools.count()


def flat(grey, height=8, width=8):
    """Its first pixel is this grey, and the rest is a little noise around it, so that it is like no other."""
    rng = np.random.default_rng(next(_SERIAL_NUMBERS))
    image = (grey + rng.integers(-min(grey, 8), 9, (height, width, 1))).repeat(3, axis=2).astype(np.uint8)
    image[0, 0] = grey
    return image_bytes(image, "PNG")


def classes(prefix="", count=2, **greys):
    return {f"{prefix}{name}/{n}.png": flat(grey) for name, grey in greys.items() for n in range(count)}


def opened(data, val=None, **settings):
    return open_splits(DataSettings(**settings), data, val)


def greys_by_class(split):
    return {
        (split.classes[label], int(split.image(index)[0, 0, 0])) for index, label in enumerate(split.labels)
    }


@pytest.mark.parametrize("root", ["data", "données 1.zip"])
@pytest.mark.parametrize(
    ("train", "test"),
    [("train/", "test/"), ("pets/Training/", "pets/VAL/"), ("seg_train/seg_train/", "testset/")],
)
def test_splits_are_found_and_classes_matched_by_name(root, train, test, tmp_path, capsys):
    files = classes(train, 3, ant=1, café=2, dog=3) | classes(test, 1, **{"CAFE\u0301": 2, "dog": 3})
    splits = opened(
        write_files(
            tmp_path / root, files | {".DS_Store": "", f"{train}ant/notes.txt": "", "__MACOSX/a/b.png": ""}
        )
    )
    assert splits.train.classes == splits.test.classes == ("ant", "café", "dog")
    assert (len(splits.train), splits.test.labels.tolist()) == (9, [1, 2])
    assert greys_by_class(splits.test) == {("café", 2), ("dog", 3)} < greys_by_class(splits.train)
    assert "has no images of 'ant'; every class keeps its number" in capsys.readouterr().err


def test_without_a_test_split_a_tenth_of_each_class_is_held_out_and_train_may_be_a_class(tmp_path):
    splits = opened(
        write_files(
            tmp_path / "data", classes("", 30, bus=1) | classes("", 10, train=2) | classes("", 1, tram=3)
        )
    )
    assert np.bincount(splits.test.labels).tolist() == [3, 1] and np.bincount(
        splits.train.labels
    ).tolist() == [27, 9, 1]
    assert not {*splits.train.rows} & {*splits.test.rows} and "held out" in splits.description


def test_test_is_preferred_unless_unlabelled_or_val_is_named(tmp_path):
    files = classes("train/", 2, a=1, b=2) | classes("val/", 1, a=3, b=3)
    both = write_files(tmp_path / "both", files | classes("test/", 1, a=4, b=4))
    unlabelled = write_files(tmp_path / "unlabelled", files | {"test/0.png": flat(4)})
    unknown = write_files(tmp_path / "unknown", files | {"test/unknown/0.png": flat(4)})
    tests = [
        opened(unknown).test,
        opened(both).test,
        opened(both, both / "val").test,
        opened(unlabelled).test,
    ]
    assert [int(test.image(0)[0, 0, 0]) for test in tests] == [3, 4, 3, 3]


def test_what_lies_beside_the_classes_is_never_one_of_them_unnoticed(tmp_path, capsys):
    files = classes(freight_train=1, test_tube=2)
    data = write_files(tmp_path / "data", files | {"bird/0.txt": ""} | classes("held/", 1, test_tube=3))
    write_files(data / "archive.zip", {f"pets/{name}": content for name, content in files.items()})
    splits = opened(data, data / "held")
    assert (splits.train.classes, len(splits.train), len(splits.test)) == (
        ("freight_train", "test_tube"),
        4,
        1,
    )
    assert f"1 folder(s) that hold no image: {data / 'bird'}" in capsys.readouterr().err
    doubtful = write_files(tmp_path / "doubtful", classes(cat=1, test=2))
    assert opened(doubtful, classes=("test", "cat")).train.labels.tolist() == [1, 0]


def test_the_recipes_classes_fix_the_numbers(tmp_path):
    data = write_files(tmp_path / "data", classes(a=1, b=2))
    assert opened(data, classes=("z", "b", "a")).train.labels.tolist() == [2, 1]
    with pytest.raises(NoseError, match=r"not in the recipe's data\.classes: 'b'"):
        opened(data, classes=("a", "c"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            classes("train/", a=1, c=2) | classes("test/", a=1, b=2),
            "test has classes that are not in .*train: 'b'",
        ),
        (
            classes(a=1, b=2) | {"b/cut.jpg": image_bytes()[:200], "a/empty.PNG": ""},
            r"(?s)2 problems.*empty\.PNG.*cut\.jpg",
        ),
        ({"0.png": flat(1)}, "have no class"),
        ({"train/0.png": flat(1), "test/0.png": flat(1)}, "have no class"),
        ({"a/notes.txt": ""}, "holds no images"),
        ({"train/0.png": flat(1), "test1/0.png": flat(1)}, "test1: is named as a split"),
        (classes(cat=1, dog=2, test=3), "test: is named as a split"),
        (classes("images/", a=1, b=2) | classes("masks/", a=1, b=2), "which are the classes"),
        (classes("cat/", train=1, test=1) | classes("dog/", train=2, test=2), "which are the classes"),
        (classes(a=1), "only the class 'a'"),
        (classes("", 1, a=1, b=2), "too few"),
        (classes(cat=1, Cat=2), "one class"),
        (classes("test/", a=1, b=2), "nothing to train on"),
        (classes("train/", steam=1) | classes("car/", van=2), "a split or a class"),
        (classes("train/", a=1) | classes("val/", a=1) | classes("valid/", a=1), "name the same split"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_before_training(files, message, tmp_path):
    with pytest.raises(NoseError, match=message):
        opened(write_files(tmp_path / "data.zip", files))


def test_no_image_is_both_trained_and_tested_on(tmp_path):
    data = write_files(tmp_path / "data", classes(a=1, b=2))
    with pytest.raises(NoseError, match="4 of the 4 test images leak from training"):
        opened(data, data)


def test_a_copy_in_the_test_split_is_left_out_in_any_format(tmp_path, capsys):
    files = classes("train/", a=1, b=2) | classes("test/", a=3, b=4)
    pixels = np.asarray(Image.open(io.BytesIO(files["train/a/1.png"])))
    copies = {"test/a/same.png": files["train/a/0.png"], "test/b/other.bmp": image_bytes(pixels, "BMP")}
    splits = opened(data := write_files(tmp_path, files | copies))
    assert (len(splits.train), len(splits.test), greys_by_class(splits.test)) == (4, 4, {("a", 3), ("b", 4)})
    assert "Left out 2 test image(s)" in capsys.readouterr().err
    assert len(opened(data, keep_copies=True).test) == 6


def test_no_copy_of_a_held_out_image_is_trained_on(tmp_path, capsys):
    rare = {
        f"b/{n}-{copy}.png": file for n, file in enumerate(classes("", 3, b=2).values()) for copy in range(7)
    }
    splits = opened(write_files(tmp_path, classes("", 20, a=1) | rare))
    trained, tested = (
        {part.image(i).tobytes() for i in range(len(part))} for part in (splits.train, splits.test)
    )
    assert not trained & tested and "Left out 6 training image(s)" in capsys.readouterr().err
    assert [np.bincount(part.labels).tolist() for part in (splits.train, splits.test)] == [[18, 14], [2, 1]]


def test_every_file_counts_for_duplicates_and_for_resuming(tmp_path):
    files = classes("train/", 4, a=1, b=2)
    data = write_files(tmp_path, files | classes("test/", 1, a=3) | {"test/b/0.png": files["train/b/3.png"]})
    assert len(opened(data).test) == 1

    def fingerprint():
        return Classification("classification").open(load_recipe("classification"), data, []).fingerprint

    seen = {fingerprint()}
    for name in files:
        write_files(data, {name: flat(9)})
        seen.add(fingerprint())
    assert len(seen) == 9


def test_a_published_set_keeps_its_official_split(tmp_path):
    files = cifar_files("cifar100")
    splits = opened(write_files(tmp_path, files | {"cifar-100-python/test": files["cifar-100-python/train"]}))
    assert len(splits.test) == 10


class Walk:
    """Visits a part of an index, and reports the worker's private memory."""

    def __init__(self, files):
        self.files = files

    def __len__(self):
        return 5

    def __getitem__(self, part):
        assert all(self.files[index].path for index in range(part, len(self.files), 25))
        return psutil.Process().memory_full_info().uss


@pytest.mark.slow
def test_a_workers_memory_stays_flat_over_half_a_million_files():
    folder = Path("some/class")
    stored = labelled.ImagesOnDisk([File(folder, f"{number}.jpg") for number in range(500_000)], read=None)
    first, *_, last = DataLoader(
        Walk(stored.files), batch_size=None, num_workers=1, multiprocessing_context="fork"
    )
    assert last - first < 3 << 20


IMAGES = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)
PLANES, LABELS = IMAGES.transpose(0, 3, 1, 2).reshape(12, -1), [3, 0, 1, 2] * 3
NAMES = ["zebra", "ant", "bee", "cow"]


def cifar_files(name, binary=False):
    """Ten images to train on and two to test on, laid out as the official files are."""
    parts = {f"data_batch_{n + 1}": slice(2 * n, 2 * n + 2) for n in range(5)} | {"test_batch": slice(10, 12)}
    parts = parts if name == "cifar10" else {"train": slice(10), "test": slice(10, 12)}
    if binary:
        records = np.column_stack([[9] * 12] * (name == "cifar100") + [LABELS, PLANES]).astype(np.uint8)
        files = {f"{part}.bin": records[rows].tobytes() for part, rows in parts.items()}
        files["batches.meta.txt" if name == "cifar10" else "fine_label_names.txt"] = "\n".join(
            [*NAMES, ""]
        ).encode()
    else:
        fine = "" if name == "cifar10" else "fine_"
        tables = {part: {"data": PLANES[rows], f"{fine}labels": LABELS[rows]} for part, rows in parts.items()}
        tables["meta" if fine else "batches.meta"] = {f"{fine}label_names": NAMES}
        files = {part: pickle.dumps(table, protocol=2) for part, table in tables.items()}
    folder = {
        "cifar10": ("cifar-10-batches-py", "cifar-10-batches-bin"),
        "cifar100": ("cifar-100-python", "cifar-100-binary"),
    }
    return {f"{folder[name][binary]}/{file}": content for file, content in files.items()}


def tarred(files, mode="w:gz"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def assert_holds_the_images(splits):
    assert np.array_equal(np.concatenate([splits.train.images, splits.test.images]), IMAGES)
    assert [*splits.train.labels, *splits.test.labels] == LABELS


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_in_every_official_form(name, binary, tmp_path):
    files, archive = cifar_files(name, binary), f"cifar-{name[5:]}-{'binary' if binary else 'python'}.tar.gz"
    unpacked, packed = (
        write_files(tmp_path / "a", files),
        write_files(tmp_path / "b", {archive: tarred(files)}),
    )
    for data in (unpacked, next(unpacked.iterdir()), packed, packed / archive):
        assert_holds_the_images(splits := opened(data))
        assert list(splits.test.classes) == NAMES


def test_the_generated_cifar_files_are_ones_that_torchvision_reads_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.cifar, "check_integrity", lambda *_: True)
    theirs = torchvision.datasets.CIFAR100(write_files(tmp_path / "data", cifar_files("cifar100")))
    assert np.array_equal(theirs.data, IMAGES[:10]) and theirs.targets == LABELS[:10]


def test_a_pickle_as_python_2_wrote_it(tmp_path):
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02M\x00\x0c\x86"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T\x00\x18\x00\x00" + PLANES[10:].tobytes() + b"tb"
    )
    batch = b"\x80\x02}(U\x04data" + array + b"U\x06labels](K\x01K\x02eu."
    assert np.array_equal(pickle.loads(batch, encoding="latin1")["data"], PLANES[10:])
    assert_holds_the_images(
        opened(
            write_files(tmp_path / "data", cifar_files("cifar10") | {"cifar-10-batches-py/test_batch": batch})
        )
    )


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    files = cifar_files("cifar10") | {"cifar-10-batches-py/data_batch_2": pickle.dumps({"data": Hostile()})}
    with pytest.raises(NoseError, match=r"data_batch_2: .*mkdir, which is refused"):
        opened(write_files(tmp_path / "data", files))
    assert not (tmp_path / "ran").exists()


@given(place=st.integers(0, 150), byte=st.integers(0, 255), cut=st.booleans())
def test_a_damaged_batch_gives_only_a_clean_error(tmp_path_factory, place, byte, cut):
    files, name = cifar_files("cifar100"), "cifar-100-python/test"
    files[name] = files[name][:place] + (b"" if cut else bytes([byte]) + files[name][place + 1 :])
    try:
        assert_holds_the_images(opened(write_files(tmp_path_factory.mktemp("damaged"), files)))
    except NoseError as error:
        assert "test: damaged" in str(error)


def test_svhn_calls_the_label_ten_zero(tmp_path):
    labels = np.array([label or 10 for label in LABELS], np.uint8)[:, None]
    for split, rows in (("train", slice(10)), ("test", slice(10, 12))):
        savemat(tmp_path / f"{split}_32x32.mat", {"X": IMAGES[rows].transpose(1, 2, 3, 0), "y": labels[rows]})
    assert_holds_the_images(splits := opened(tmp_path / "train_32x32.mat"))
    suited = with_defaults_from(splits, load_recipe("classification")).augment
    assert (suited.flip, suited.autoaugment) == (False, "svhn")
    (tmp_path / "test_32x32.mat").write_text("<html>not found</html>")
    with pytest.raises(NoseError, match=r"test_32x32\.mat: damaged"):
        opened(tmp_path)


def test_imagenets_archives_are_unpacked_into_class_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.imagenet, "_verify_archive", lambda *_: None)  # their checksums
    fields = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "gloss", "num_children")]
    savemat(
        meta := io.BytesIO(),
        {"synsets": np.array([(1, "n02", "two", "", 0), (2, "n01", "one", "", 0)], fields)},
    )
    devkit = {"meta.mat": meta.getvalue(), "ILSVRC2012_validation_ground_truth.txt": b"1\n2\n"}
    archives = {
        "ILSVRC2012_devkit_t12.tar.gz": tarred(
            {f"ILSVRC2012_devkit_t12/data/{name}": data for name, data in devkit.items()}
        ),
        "ILSVRC2012_img_train.tar": tarred(
            {f"n0{n}.tar": tarred({f"n0{n}_1.JPEG": flat(n)}, "w") for n in (1, 2)}, "w"
        ),
        "ILSVRC2012_img_val.tar": tarred(
            {"ILSVRC2012_val_1.JPEG": flat(2), "ILSVRC2012_val_2.JPEG": flat(1)}, "w"
        ),
    }
    splits = opened(write_files(tmp_path / "imagenet", archives))
    assert greys_by_class(splits.train) == greys_by_class(splits.test) == {("n01", 1), ("n02", 2)}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    def refuse(*_):
        raise urllib.error.URLError("no route")

    monkeypatch.setenv("NOSE_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(torchvision.datasets.utils, "download_url", refuse)


@pytest.mark.parametrize(
    ("arguments", "file", "folder"),
    [
        ((), "cifar-10-python.tar.gz", "cifar10"),
        (("--data", "cifar100"), "cifar-100-python.tar.gz", "cifar100"),
        (("--recipe", "svhn"), "test_32x32.mat", "svhn"),
        (("--recipe", "imagenet"), "ILSVRC2012_img_train.tar", "imagenet"),
    ],
)
def test_offline_it_says_what_file_to_put_where(arguments, file, folder, offline, nose, tmp_path):
    outcome = nose("run", "--task", "classification", *arguments)
    error = outcome.err.partition("error:")[2]
    assert outcome.code == 1 and file in error and str(tmp_path / "cache" / folder) in error


def test_a_download_is_announced_and_made_once(offline, monkeypatch, capsys):
    def serve(url, folder, name, md5):
        write_files(folder, {name: tarred(cifar_files("cifar10"))})

    with monkeypatch.context() as online:
        online.setattr(torchvision.datasets.utils, "download_url", serve)
        assert_holds_the_images(opened(Path("cifar10")))
    assert "Downloading https://www.cs.toronto.edu" in capsys.readouterr().err
    assert np.bincount(opened(None, name="reduced-cifar10", per_class=2).train.labels).tolist() == [2] * 4


def test_reduced_cifar_is_400_of_each_class_out_of_more(real_data, tmp_path):
    real = np.load(real_data("cifar") / "test.npz")
    records = np.column_stack(
        [real["labels"], real["images"].transpose(0, 3, 1, 2).reshape(10_000, -1)]
    ).astype(np.uint8)
    files = {f"data_batch_{n + 1}.bin": part.tobytes() for n, part in enumerate(np.split(records, 5))}
    data = write_files(
        tmp_path / "data",
        files | {"test_batch.bin": records[:9].tobytes(), "batches.meta.txt": "\n".join("abcdefghij")},
    )
    train = opened(data, name="reduced-cifar10").train
    assert np.bincount(train.labels).tolist() == [400] * 10
    assert (
        np.array_equal(train.image(77), real["images"][train.rows[77]])
        and train.labels[77] == real["labels"][train.rows[77]]
    )


@pytest.mark.parametrize(
    ("shapes", "given", "model", "size"),
    [
        ([(32, 32)], {}, "small", (32, 32)),
        ([(24, 48)], {}, "small", (24, 48)),
        ([(300, 400), (500, 280)], {}, PHOTOGRAPH_MODEL, (224, 224)),
        ([(16, 60), (16, 72), (16, 68)], {}, "small", (16, 68)),
        ([(16, 60), (16, 72)], {"augment.fit": "crop"}, "small", (16, 16)),
        ([(300, 1200)], {}, PHOTOGRAPH_MODEL, (112, 448)),
        ([(300, 400)], {"augment.size": 48}, "small", (48, 48)),
        ([(32, 32)], {"model.name": "vit_tiny_patch16_224"}, "vit_tiny_patch16_224", (224, 224)),
    ],
)
def test_the_model_and_the_size_suit_the_data_unless_given(shapes, given, model, size, tmp_path):
    files = {f"{name}/{n}.png": flat(51, *shapes[n % len(shapes)]) for name in "abc" for n in range(4)}
    recipe = with_defaults_from(
        opened(write_files(tmp_path / "data", files)), load_recipe("classification", given)
    )
    assert (recipe.model.name, recipe.augment.size, recipe.augment.num_classes) == (model, size, 3)
    assert (
        recipe.model.pretrained
        == (model != "small")
        == (recipe.augment.mean != pytest.approx([0.2] * 3, abs=0.01))
    )
