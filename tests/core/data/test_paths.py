"""The rules that all tasks share for naming splits and for finding listed files."""

import pytest

from nose_core.base.files import File
from nose_core.data.paths import FileFinder
from nose_core.data.splits import split_named

from helpers import write_files


@pytest.mark.parametrize(
    ("split", "names"),
    [
        (
            "train",
            "train Training_Set trainset TrainData train2017 ch4_training_images trainval train_val_images",
        ),
        ("validation", "val valid VALIDATION valset eval dev dev_set"),
        ("test", "test test1 seg_test Challenge4_Test_Task1_GT testing_dataset"),
        ("", "trains contest train_test_split dev_board valley sunset"),
    ],
)
def test_a_split_is_known_by_whole_words(split, names):
    assert {name: split_named(name) for name in names.split()} == dict.fromkeys(names.split(), split)


@pytest.mark.parametrize(
    ("listed", "problem"),
    [
        ({"a/1.png": "a/1.png", "C:\\old\\B\\1.PNG": "b/1.png"}, None),
        (
            {"..\\..\\upload\\1\\x y.png": "images/x y.png", "/data/upload/1/z%20z.png": "images/z z.png"},
            None,
        ),
        ({"a/1.png": "a/1.png", "gone/x y.png": None}, "'gone/x y.png' is not in"),
        ({"monday/x y.png": "images/x y.png", "tuesday/x y.png": None}, "cannot both be"),
        ({"1.png": None}, "could be"),
    ],
)
def test_a_listed_path_leads_to_its_own_file_or_to_none(listed, problem, tmp_path):
    write_files(tmp_path, dict.fromkeys(["a/1.png", "b/1.png", "images/x y.png", "images/z z.png"], ""))
    problems = []
    files = FileFinder(tmp_path).find(
        [(path, "line") for path in listed], File(tmp_path / "list.txt"), problems
    )
    assert files == {path: File(tmp_path / file) for path, file in listed.items() if file}
    if problem:
        assert problem in problems[0]
    else:
        assert not problems
