"""Labels in a CSV file."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nose_core import NoseError
from nose_core.base.files import File
from nose_core.base.spreadsheets import as_csv, read_rows
from nose_tasks.classification.data.splits import open_splits
from nose_tasks.classification.recipe import DataSettings

from helpers import image_bytes, noise, write_files

ROWS = [(f"{n:02}", ("cat", "Grüne, Katze")[n % 2]) for n in range(12)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    images = {f"train/{n:02}.png": image_bytes(noise(8, 8, n), "PNG") for n in range(60)}
    return write_files(tmp_path_factory.mktemp("sheet"), images | {"test/00.png": image_bytes(format="PNG")})


def opened(root, content, name="train.csv", **settings):
    return open_splits(DataSettings(**settings), write_files(root, {name: content}) / name, None)


def listing(split):
    return [(split.name(n)[-6:-4], split.classes[split.labels[n]]) for n in range(len(split))]


def sheet(header, line, rows=ROWS):
    return header + "".join(line.format(*row, n=n) for n, row in enumerate(rows))


@pytest.mark.parametrize(
    "content",
    [
        sheet("file,label\n", 'train/{}.png,"{}"\n', ROWS[::-1]),
        sheet("\ufeffMy pets;\r\n;\r\nImage ID;Breed\r\n", "{};{}\r\n") + ";\r\n\r\n",
        sheet("sep=;\nDatei;Tier\n", "C:\\Fotos\\TRAIN\\{}.PNG ; {} \n"),
        sheet(",id,width,Class\n", '{n},{},8,"{}"\n'),
        sheet("", "{1}\t{0}.png\r"),
        sheet("id,label\n", '{},"{}"\n') + "00,CAT\n",
        sheet("Pets, spring; batch 2\nImages,12\n\nfile;label\n", "{}.png;{}\n"),
        sheet("Name,Jane Doe\nBild,Klasse\n", '{}.png,"{}"\n'),
        sheet("Pets, spring batch\nid,label\n", '{},"{}"\n'),
        sheet("sep=|\r\nfile|label\r\n", "{}.png|{}\r\n"),
        sheet(
            'filename, cat,"Grüne, Katze", dog\n',
            "{}.png, {}, 0\n",
            [(name, ("1, 0", "0, 1")[n % 2]) for n, (name, _) in enumerate(ROWS)],
        ),
    ],
    ids=[
        "plain",
        "excel",
        "german",
        "pandas",
        "no header",
        "repeated",
        "titles",
        "author",
        "title",
        "sep",
        "one-hot",
    ],
)
def test_a_sheet_is_read_as_its_class_folders_are(content, root, tmp_path):
    folders = {f"{label}/{name}.png": (root / "train" / f"{name}.png").read_bytes() for name, label in ROWS}
    expected, found = open_splits(DataSettings(), write_files(tmp_path, folders), None), opened(root, content)
    assert (listing(found.train), listing(found.test)) == (listing(expected.train), listing(expected.test))
    assert found.train.digest == expected.train.digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n00,a\n\n99,b\n", "line 4: the file '99' is not in"),
        ("id,label\n00,a\n01,\n", "line 3: has no label"),
        ("id,label\n00,a\n01,b\n00,b\n", "line 4: '00' is labelled 'b', but 'a' in line 2"),
        ("id,label\n00,a\n01,b, c\n", "line 3: has 3 cells"),
        ('id,label\n00,"a\n01,b\n', "line 2: a cell runs over several lines"),
        ("id,label\n00,a\n01,grün\n".encode("cp1252"), "line 3: not UTF-8"),
        ("id,label\n00,a\n".encode("utf-16"), "UTF-16"),
        ("id,label,class\n00,0,a\n", "--set data.label_column=NAME"),
        ("id,healthy,rust\n00,0.2,0.8\n", "which column holds the label"),
        ("id,x,y,kind\n00,1,2,a\n", "which column holds the label"),
        ("number,label\n00,a\n", "--set data.file_column=NAME"),
        ("id,label,set\n00,a,3\n", "line 2: the split '3' is none of"),
        ("id,a,b\n00,1,0\n01,1,1\n", "line 3: has several labels, 'a', 'b'"),
        ("id,a,b\n00,1,0\n01,0,0\n", "line 3: has no label"),
        ("id,label\n00,1.1\n01,1.10\n", "line 3: are '1.1' and '1.10' one class"),
        ("id,label\n", "lists no labelled image"),
        ("", "lists no labelled image"),
    ],
)
def test_what_is_wrong_or_in_doubt_is_named(content, message, root):
    with pytest.raises(NoseError, match=message):
        opened(root, content)


def with_labels(labels):
    return sheet("id,label\n", '{},"{}"\n', [(f"{n:02}", labels[n % len(labels)]) for n in range(24)])


def test_a_whole_number_is_one_class_however_it_is_saved(root):
    assert opened(root, with_labels(["1.0", "2", "1", "2,0", "3.00"])).train.classes == ("1", "2", "3")


@pytest.mark.parametrize("mark", ["#N/A", "#NV", "#DIV/0!", "#WERT!", "NA", "n/a", "NaN", "NULL", "?", "-"])
def test_a_mark_for_no_value_is_no_class_unless_the_user_says_so(mark, root):
    with pytest.raises(NoseError, match="line 4: has no label, but"):
        opened(root, with_labels(["a", "b", mark]))
    assert mark in opened(root, with_labels(["a", "b", mark]), labels_as_written=True).train.classes


@pytest.mark.parametrize(
    "labels",
    [
        ["scab", "rust", "scab rust"],
        ["leaf spot", "rust", "rust/leaf spot"],
        ["Mass", "Edema|Hernia"],
        ["cat", "cat, dog"],
        ["['a']", "['a', 'b']"],
        ["0", "2", "0 2"],
        ["red,shirt", "blue,shirt", "red,dress"],
        ["clear primary", "haze primary", "clear primary water", "haze primary water", "clear primary road"],
    ],
)
def test_several_labels_in_a_cell_are_no_class(labels, root):
    with pytest.raises(NoseError, match="seems to be several labels"):
        opened(root, with_labels(labels))


@pytest.mark.parametrize(
    "titles", [("case", "control"), ("decoy", "target"), ("dog", "person"), ("bus", "train")]
)
def test_a_one_hot_class_may_have_another_columns_title(titles, root):
    content = sheet(
        f"id,{','.join(titles)}\n", "{},{}\n", [(f"{n:02}", ("1,0", "0,1")[n % 2]) for n in range(8)]
    )
    assert opened(root, content).train.classes == titles


def test_sessions_that_are_numbered_for_each_subject_join_no_subjects(root):
    rows = [(f"{n:02}", "ab"[n % 2], n // 2, n % 2, "train" if n < 8 else "test") for n in range(12)]
    assert (
        len(opened(root, sheet("id,label,participant_id,session,split\n", "{},{},{},{},{}\n", rows)).test)
        == 4
    )


def test_a_class_may_have_several_words(root):
    labels = ["dog", "hot dog", "white shark", "great white shark", "None", "tench, Tinca tinca", "-1", "C#"]
    labels += ["(0, 2)", "(4, 6)", "apple", "pear", "plum", "rotten apple", "rotten pear", "rotten plum"]
    assert opened(root, with_labels(labels)).train.classes == tuple(sorted(labels))


def test_columns_may_be_named_and_splits_find_their_own_namesakes(root, capsys):
    content = "id,label,kind,Split,patient\n00,x,a,Train,p\n01,x,b,train,q\n00,x,b,TEST,r\n05,,,test,\n"
    splits = opened(root, content, "labels.csv", label_column="Kind")
    assert listing(splits.train) == [("00", "a"), ("01", "b")] and listing(splits.test) == [("00", "b")]
    assert splits.test.name(0) == str(root / "test" / "00.png")
    assert "Left out 1 image(s) that have no label" in capsys.readouterr().err
    with pytest.raises(NoseError, match="has no column named 'sort'"):
        opened(root, content, label_column="sort")


@pytest.mark.parametrize(
    ("title", "train", "test"), [("data set", "train", "test"), ("is_valid", "False", "True")]
)
def test_a_split_under_another_title_is_not_trained_on(title, train, test, root, capsys):
    splits = opened(
        root, f"filepaths,labels,{title},x\n01.png,a,{train},1\n02.png,b,{train},2\n03.png,b,{test},3"
    )
    assert listing(splits.test) == [("03", "b")]
    assert f"'{title}' as the split, and passing over 'x'" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_held_out_whole_and_every_class_is_on_both_sides(seed, root):
    patients = np.random.default_rng(seed).integers(20, size=60)
    rows = [(f"{n:02}", "abc"[patient % 3], patient) for n, patient in enumerate(patients)]
    splits = opened(root, sheet("id,label,Patient ID\n", "{},{},P{}\n", rows))
    train, test = ({patients[int(name)] for name, _ in listing(each)} for each in (splits.train, splits.test))
    assert not train & test and len(splits.train) + len(splits.test) == 60 and len(splits.test) < 16
    assert set(splits.train.labels) == set(splits.test.labels) == {0, 1, 2}
    backwards = opened(root, sheet("id,label,Patient ID\n", "{},{},p{}\n", rows[::-1]))
    assert listing(backwards.test) == listing(splits.test)


CELLS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=5))
def test_what_we_write_is_read_back_and_starts_no_formula(tmp_path_factory, rows):
    text = as_csv([("a", "b"), *rows])
    cells = [cell for row in list(csv.reader(io.StringIO(text, newline="")))[1:] for cell in row]
    for cell, original in zip(cells, (cell for row in rows for cell in row), strict=True):
        assert cell in (original, f"'{original}") and not cell.lstrip().startswith(tuple("=+-@"))
    file = write_files(tmp_path_factory.getbasetemp(), {"written.csv": text}) / "written.csv"
    read = [cell for row in read_rows(File(file)) for cell in row.cells if cell]
    assert read[2:] == [cell.strip() for cell in cells if cell.strip()]


def two_folders_and(name, folder):
    images = {f"part{n % 2}/{n:02}.png": image_bytes(noise(8, 8, n), "PNG") for n in range(12)}
    return write_files(folder, images | {name: sheet("file,label\n", '{}.png,"{}"\n')})


def test_a_folder_of_loose_images_is_refused_with_a_pointer_to_its_csv_file(tmp_path, capsys):
    write_files(tmp_path, {"00.png": image_bytes(format="PNG"), "Labels.CSV": "file,label\n00.png,cat\n"})
    with pytest.raises(NoseError, match="have no class"):
        open_splits(DataSettings(), tmp_path, None)
    assert f"pass the file in place of its folder): {tmp_path / 'Labels.CSV'}" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "is_told"), [("labels.tsv", True), ("._labels.csv", False)])
def test_the_user_is_told_when_folders_give_the_classes_and_a_csv_file_does_not(
    name, is_told, tmp_path, capsys
):
    splits = open_splits(DataSettings(), two_folders_and(name, tmp_path), None)
    assert splits.train.classes == ("part0", "part1")
    assert (name in capsys.readouterr().err) == is_told


def test_a_csv_file_that_gives_the_test_split_is_not_called_left_out(tmp_path, capsys):
    images = {f"data/{('cat', 'dog')[n % 2]}/{n}.png": image_bytes(noise(8, 8, n), "PNG") for n in range(6)}
    held_out = {"new.png": image_bytes(noise(8, 8, 9), "PNG"), "data/val.csv": "file,label\n../new.png,cat\n"}
    write_files(tmp_path, images | held_out)
    splits = open_splits(DataSettings(), tmp_path / "data", tmp_path / "data/val.csv")
    assert len(splits.test) == 1
    assert "Left out" not in capsys.readouterr().err
