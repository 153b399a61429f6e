import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nose_core import NoseError
from nose_tasks.face.data.aligned import read_aligned
from nose_tasks.face.data.pairs import open_pairs
from nose_tasks.face.data.splits import open_splits
from nose_tasks.face.recipe import DataSettings

from helpers import face_bytes, image_bytes, write_files, write_records

# Ten folds of one genuine pair and one impostor. The red value tells the three images apart.
REDS = [(10, 20), (10, 30)] * 10
SAME = [True, False] * 10
FACES = {red: face_bytes((red, 0, 0)) for red in (10, 20, 30)}
ENCODED = [FACES[red] for pair in REDS for red in pair]


def flat_colours(pairs):
    """Return the colour of each of the dataset's images."""
    return np.array([read_aligned(image)[0, 0] for image in pairs.images])


def assert_reads_right(pairs):
    colours = flat_colours(pairs)
    assert len(colours) == 3 and not colours[:, 1:].any()
    assert colours[pairs.rows, 0].tolist() == [list(pair) for pair in REDS]
    assert pairs.same.tolist() == SAME


LFW = {
    "pairs.txt": "10\t1\n" + "Zoë_A\t1\t12\nZoë_A\t1\tBo\t1\n" * 10,
    "images/Zoë_A/Zoë_A_0001.jpg": FACES[10],
    "images/Zoë_A/Zoë_A_0012.PNG": FACES[20],
    "images/Bo/Bo_0001.jpg": FACES[30],
}
LFW_CSV = {name: content for name, content in LFW.items() if name != "pairs.txt"} | {
    "pairs.csv": "name,imagenum1,imagenum2,\n" + '"Zoë_A","1","12",""\nZoë_A,1,Bo,1.0\n' * 10
}
CFP = {
    "Protocol/Pair_list_F.txt": "1 ../Data/Images/001/frontal/01.jpg\n",
    "Protocol/Pair_list_P.txt": "1 ../Data/Images/002/profile/01.jpg\n2 ../Data/Images/001/profile/01.jpg\n",
    **{
        f"Protocol/Split/FP/{n:02}/{kind}.txt": f"1,{2 if kind == 'same' else 1}\n"
        for n in range(1, 11)
        for kind in ("same", "diff")
    },
    "Data/Images/001/frontal/01.jpg": FACES[10],
    "Data/Images/001/profile/01.jpg": FACES[20],
    "Data/Images/002/profile/01.jpg": FACES[30],
}
IMAGES = {"a/1.png": FACES[10], "a/é 2.png": FACES[20], "b/1.png": FACES[30]}


def as_windows_saves_it(files):
    return {
        name: "\ufeff" + text.replace("\n", " \r\n\r\n") if isinstance(text, str) else text
        for name, text in files.items()
    }


@pytest.mark.parametrize("saved", [dict, as_windows_saves_it])
@pytest.mark.parametrize("root", ["set", "set.zip"])
@pytest.mark.parametrize(
    ("name", "files"), [("lfw", LFW), ("lfw", LFW_CSV), ("cfp", CFP)], ids=["lfw", "csv", "cfp"]
)
def test_a_datasets_own_layout(name, files, root, saved, tmp_path):
    pairs = open_pairs(write_files(tmp_path / root, saved(files)))
    assert_reads_right(pairs)
    assert pairs.name == name


@pytest.mark.parametrize("saved", [dict, as_windows_saves_it])
@pytest.mark.parametrize(
    "lines",
    [
        'a/1.png "a/é 2.png" 1\na/1.png   b/1.png 0\n',
        "a/1.png\ta/é 2.png\t1\n./a/1.png \t b/1.png 0\n",
        "a\\1.png, A\\e\u0301 2.PNG, 1\na/1.png;b/1.png;0\n",
        "a/1.png,a/é 2.png,1.0,\n,,,\na/1.png,b/1.png,0.0,\n",
        '1 a/1.png "a/é 2.png"\n0 a/1.png b/1.png\n',
        "D:\\faces\\a\\1.png,/home/a/é 2.png,TRUE\na/1.png,b/1.png,False\n",
    ],
)
@pytest.mark.parametrize("header", ["", "annotation1,annotation2,same\n"])
def test_a_list_of_pairs(header, lines, saved, tmp_path):
    files = IMAGES | saved({"mine.txt": header + lines * 10})
    assert_reads_right(open_pairs(write_files(tmp_path, files) / "mine.txt"))


@pytest.mark.parametrize(
    ("top", "same", "different"),
    [
        ("My pairs, v2.1\n\n", "a/1.png,a/é 2.png,1", "a/1.png,b/1.png,0"),
        ("sep=;\nA;B;same;note\n", "a/1.png;a/é 2.png;1;easy", "a/1.png;b/1.png;0;hard"),
        ("a,b,same,note\n", "a/1.png,a/é 2.png,1,", "a/1.png,b/1.png,0,twins"),
        (",first,second,label\n", "7,a/1.png,a/é 2.png,1", "1,a/1.png,b/1.png,0"),
        ("fold,first,second,is_same\n", "0,a/1.png,a/é 2.png,1", "1,a/1.png,b/1.png,0"),
    ],
)
def test_a_list_of_pairs_may_have_a_title_and_other_columns(top, same, different, tmp_path):
    files = IMAGES | {"mine.csv": top + f"{same}\n{different}\n" * 10}
    assert_reads_right(open_pairs(write_files(tmp_path, files) / "mine.csv"))


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "content",
    [
        (ENCODED, SAME),
        ([np.frombuffer(image, np.uint8)[:, None].copy() for image in ENCODED], np.array(SAME)),
        (ENCODED, list(np.array(SAME))),
    ],
    ids=["bytes", "arrays", "scalars"],
)
def test_a_bin(content, protocol, tmp_path):
    write_files(tmp_path, {"agedb_30.bin": pickle.dumps(content, protocol), "lfw.bin": ""})
    assert_reads_right(open_pairs(tmp_path, wanted="agedb"))
    with pytest.raises(NoseError, match=r"agedb_30\.bin, lfw\.bin; name one"):
        open_pairs(tmp_path)


def test_a_bin_that_names_another_class_is_refused_and_nothing_runs(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(NoseError, match=r"lfw\.bin: .*mkdir, which is refused"):
        open_pairs(write_files(tmp_path, {"lfw.bin": pickle.dumps((Hostile(), SAME))}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (LFW | {"pairs.txt": LFW["pairs.txt"] + "Bo 1 1\n"}, "line 1: this promises 20 pairs, but 21 follow"),
        (
            LFW | {"pairs.txt": LFW["pairs.txt"].replace("Bo\t1", "Bo\t2")},
            "line 3: there is no image Bo_0002",
        ),
        (LFW | {"pairs.txt": LFW["pairs.txt"].replace("12", "x")}, "line 2: expected"),
        (LFW | {"funneled/Bo/Bo_0001.jpg": ""}, "Bo_0001 could be"),
        (CFP | {"Protocol/Split/FP/04/diff.txt": "1,3"}, r"04/diff\.txt, line 1: expected"),
        ({name: text for name, text in CFP.items() if "07/same" not in name}, r"07/same\.txt' is not in"),
        (IMAGES | {"pairs.txt": "a/1.png b/1.png 2"}, "line 1: expected `path1 path2 1`"),
        (IMAGES | {"pairs.txt": "a/1.png b/1.png 0\n" * 10}, "of both kinds"),
        (IMAGES | {"pairs.txt": "\na/1.png b/9.png 0\n"}, r"line 2: the file 'b/9\.png' is not in"),
        (IMAGES | {"pairs.txt": "a/1.png c/1.png 0\n"}, r"line 1: the file 'c/1\.png' is not in"),
        (IMAGES | {"pairs.txt": "a,b,is_imposter\na/1.png,b/1.png,1"}, "line 1: 1 must mean the same person"),
        (IMAGES | {"pairs.txt": "a/1.png b/1.png 0 1"}, "line 1: several columns hold 0 or 1"),
        (IMAGES, "holds no .bin"),
        ({"a.bin": pickle.dumps((ENCODED, SAME))[:-30]}, "damaged"),
        ({"a.bin": pickle.dumps((ENCODED[1:], SAME))}, "39 images for 20 flags"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_fault_is_named(files, message, tmp_path):
    with pytest.raises(NoseError, match=message):
        open_pairs(write_files(tmp_path, files))


@given(text=st.text('a/1.png 01,;"\t\n\r\\²', max_size=40), header=st.sampled_from(["", "1\n"]))
def test_any_list_gives_only_a_clean_error(tmp_path_factory, text, header):
    with pytest.raises(NoseError):
        open_pairs(write_files(tmp_path_factory.mktemp("list"), {"pairs.txt": header + text}))


def people(count, each=3, first=0, under=""):
    return {
        f"{under}p{person}/{n}.png": face_bytes((person, n, 0))
        for person in range(first, first + count)
        for n in range(each)
    }


def test_without_val_whole_people_are_held_out_and_paired(tmp_path):
    splits = open_splits(DataSettings(), write_files(tmp_path, people(30)), [])
    train = splits.train
    pairs = splits.tests["held_out"]
    colours = flat_colours(pairs)[pairs.rows]
    assert ((colours[:, 0, 0] == colours[:, 1, 0]) == pairs.same).all() and pairs.same.mean() == 0.5
    assert (colours[:, 0] != colours[:, 1]).any(axis=1).all()
    names_by_colour = [f"p{train.image(index)[0, 0, 0]}" for index in range(81)]
    assert [train.classes[label] for label in train.labels] == names_by_colour
    assert len(train.classes) == 27 and not {f"p{red}" for red in colours[:, 0, 0]} & {*train.classes}


def test_each_val_gets_a_name_and_nobody_in_lfw_is_trained_on(tmp_path, capsys):
    data = write_files(tmp_path / "data", people(2) | {"BO/1.png": face_bytes()})
    lfw = write_files(tmp_path / "lfw", LFW)
    cfp = write_files(tmp_path / "cfp", CFP)
    splits = open_splits(DataSettings(), data, [lfw, cfp, lfw])
    assert [*splits.tests] == ["lfw", "cfp", "lfw_3"]
    assert splits.train.classes == ("p0", "p1")
    assert "1 people from training who are also in LFW: BO" in capsys.readouterr().err


@pytest.mark.parametrize("list_name", ["lfw.csv", "mine.csv"])
def test_a_name_is_the_same_with_spaces_or_underscores(list_name, tmp_path):
    data = write_files(tmp_path / "data", people(2) | {"Ann Lee/1.png": face_bytes()})
    names = ("ann_lee", "b", "c")
    files = {f"{name}/{n}.png": face_bytes((row, n, 9)) for row, name in enumerate(names) for n in range(2)}
    lines = "".join(f"{a}/0.png,{b}/1.png,{int(a == b)}\n" for a in names for b in names) * 3
    val = write_files(tmp_path / "val", files | {list_name: lines}) / list_name
    splits = open_splits(DataSettings(), data, [val])
    tested = {image.full_path.parent.name for pairs in splits.tests.values() for image in pairs.images}
    assert ("Ann Lee" in splits.train.classes) != ("ann_lee" in tested)


def test_people_in_a_test_folder_are_paired_less_anyone_with_a_face_in_training(tmp_path, capsys):
    files = people(3, under="Training/") | people(4, first=5, under="val/")
    files["Training/p0/copy.png"] = files["val/p6/1.png"]
    splits = open_splits(DataSettings(), write_files(tmp_path, files), [])
    pairs = splits.tests["test"]
    colours = {tuple(read_aligned(image)[0, 0, :2]) for image in pairs.images}
    assert colours == {(person, n) for person in (5, 7, 8) for n in range(3)}
    assert len(splits.train) == 10 and "Left out 2 test image(s) of a person" in capsys.readouterr().err


@pytest.mark.parametrize("as_records", [False, True])
def test_a_pair_that_holds_a_training_image_is_left_out(as_records, tmp_path, capsys):
    trained = [face_bytes((n, 9, 9)) for n in range(4)]
    if as_records:
        data = write_records(tmp_path / "data", {n: (n % 2, face) for n, face in enumerate(trained)})
    else:
        data = write_files(tmp_path / "data", {f"{n % 2}/{n}.png": face for n, face in enumerate(trained)})
    copy = image_bytes(np.full((112, 112, 3), (2, 9, 9), np.uint8), "BMP")
    content = pickle.dumps(([copy, FACES[10], *ENCODED, FACES[20], copy], [False, *SAME, False]))
    splits = open_splits(DataSettings(), data, [write_files(tmp_path / "val", {"a.bin": content})])
    assert_reads_right(splits.tests["a"])
    assert "leaves 20 of a's 22 pairs" in capsys.readouterr().err


def test_other_photographs_of_people_who_are_trained_on_are_not_scored(tmp_path):
    data = write_files(tmp_path / "data", people(3))
    others = {f"P{person}/day/{n}.png": face_bytes((person, n, 9)) for person in (2, 3, 4) for n in range(2)}
    lines = [f"P{a}/day/0.png P{b}/day/1.png {int(a == b)}\n" for a in (2, 3, 4) for b in (2, 3, 4)]
    val = write_files(tmp_path / "val", others | {"mine.txt": "".join(lines * 3)}) / "mine.txt"
    pairs = open_splits(DataSettings(), data, [val]).tests["mine"]
    assert {image.full_path.parts[-3] for image in pairs.images} == {"P3", "P4"} and len(pairs.same) == 12
    assert len(open_splits(DataSettings(keep_copies=True), data, [val]).tests["mine"].same) == 27


def test_after_from_nobody_that_the_earlier_run_knew_is_held_out(tmp_path):
    earlier = open_splits(DataSettings(), write_files(tmp_path / "old", people(30)), []).train
    again = {f"p{person}/{n}.png": face_bytes((person, n, 9)) for person in range(30) for n in range(3)}
    splits = open_splits(DataSettings(), write_files(tmp_path / "new", again), [], earlier.samples().record())
    assert splits.train.classes == earlier.classes
    with pytest.raises(NoseError, match="trained on too much of it"):
        open_splits(DataSettings(hold_out=0.5), tmp_path / "new", [], earlier.samples().record())


def test_pairs_that_are_sorted_by_kind_are_spread_over_the_folds(tmp_path):
    lines = "a/1.png\ta/é 2.png\t1\n" * 40 + "a/1.png b/1.png 0\n" * 80
    pairs = open_pairs(write_files(tmp_path, IMAGES | {"mine.txt": lines}) / "mine.txt").balance_folds()
    assert pairs.same.reshape(10, 12).sum(axis=1).tolist() == [4] * 10
    assert np.array_equal(pairs.rows[:, 1] == 1, pairs.same)


@pytest.mark.parametrize(
    ("data", "val", "message"),
    [
        (people(5) | {"p3/big.png": face_bytes(side=250)}, None, r"big\.png: is 250×250.*nose face align"),
        (people(5), LFW | {"images/Bo/Bo_0001.jpg": face_bytes(side=250)}, "Bo_0001.jpg: is 250×250"),
        (people(3), None, "too few people"),
        (people(1), None, "only one person"),
        (
            {f"{split}/{name}": face for split in ("train", "test") for name, face in people(5).items()},
            None,
            "15 of the 15 test images leak from training",
        ),
        ({"train.rec": ""}, None, "needs its index"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_fault_is_named_before_training(data, val, message, tmp_path):
    with pytest.raises(NoseError, match=message):
        open_splits(
            DataSettings(),
            write_files(tmp_path / "data", data),
            [write_files(tmp_path / "val", val)] if val else [],
        )
