import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nose_core import NoseError
from nose_core.base.files import File
from nose_tasks.textdet.formats.reader import ReadOptions
from nose_tasks.textdet.formats.recognise import read_files
from nose_tasks.textdet.icdar import read_labels, read_results
from nose_tasks.textdet.icdar.results import as_submitted, format_results

from helpers import write_files

CORNERS = "1,2,30,2,30,14,1,14"
CLEAN = f"{CORNERS},one, two\n{CORNERS},###\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n \n\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("30", " 30.0 "),
        CLEAN.replace("###", '"###"'),
        CLEAN.replace("one", "café").encode("latin-1"),
        f"{CORNERS},Latin,a,\n{CORNERS},none,###",
        f"{CORNERS},Latin,a\n{CORNERS},Latin,###".replace(",", "\t"),
        '1 2 30 14 "one two"\n1 2 30 14 "###"',
        '1, 2, 30, 14, "1,2,3,4"\r\n1, 2, 30, 14, "###"\r\n',
    ],
)
@pytest.mark.parametrize("name", ["gt_Café 1.txt", "labels/GT_CAFE\u0301 1.TXT"])
def test_labels_as_people_save_them(text, name, tmp_path):
    for container in ("folder", "archive.zip"):
        labels = read_labels(write_files(tmp_path / container, {name: text, "readme.txt": "Hello"})).images
        assert list(labels) == ["café 1"]
        assert labels["café 1"].quads.reshape(2, 8).tolist() == [[1, 2, 30, 2, 30, 14, 1, 14]] * 2
        assert labels["café 1"].ignore.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{CLEAN}1,2,30,2,30,14,word", ", line 3: expected x1,y1"),
        (f"{CLEAN}1,2,30,2,30,14,1,2024", ", line 3: a coordinate or the text is missing"),
        (f"{CLEAN}1,2,30,2,30,14,1,1e999,a", ", line 3: a coordinate is beyond"),
        (f"{CLEAN}{CORNERS},Latin,###", ", line 3: an MLT line among ICDAR 2015"),
        (f"{CORNERS},Latin,a\n{CORNERS},Latin,b\n{CORNERS},Latn,c", ", line 3: .*did you mean 'Latin'"),
        (f"{CORNERS},0,8,bent", ", line 1: is this a polygon, or four corners and a text"),
        ("0.1,0.2,0.6,0.2,0.6,0.4,0.1,0.4,a", ", line 1: the coordinates run from 0 to 1"),
        ("0 20 20 140 20 140 55 20 55", ", line 1: the first number seems to be a class"),
        ('30 2 1 14 "a"', ", line 1: two corners"),
        (CLEAN.encode("utf-16"), ": not UTF-8"),
        (CLEAN * 10_001, ": over the limit of 20,000 boxes"),
        (" " * (17 << 20), ": .* over the limit of 16 MiB"),
        ("1" * 1_000_000 + "x", ", line 1: expected"),
        (" " * 1_000_000 + "x", ", line 1: expected"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_label_file_is_named_with_its_line_and_cause(text, message, tmp_path):
    with pytest.raises(NoseError, match=f"gt_a.txt{message}"):
        read_labels(write_files(tmp_path / "gt.zip", {"gt_a.txt": text}))


def test_a_word_that_looks_like_a_script_does_not_change_the_protocol(tmp_path):
    assert read_labels(write_files(tmp_path, {"gt_a.txt": f"{CLEAN}{CORNERS},Latin,"})).protocol == "ic15"


def test_two_corner_results_go_only_with_two_corner_labels(tmp_path):
    results = write_files(tmp_path / "res", {"res_a.txt": "1,2,30,14"})
    [found] = read_results(results, read_labels(write_files(tmp_path / "13", {"gt_a.txt": '1 2 30 14 "a"'})))
    assert found.quads.ravel().tolist() == [1, 2, 30, 2, 30, 14, 1, 14]
    with pytest.raises(NoseError, match="found 4 columns"):
        read_results(results, read_labels(write_files(tmp_path / "15", {"gt_a.txt": CLEAN})))


pieces = st.sampled_from([*'1,,,,.- \t\n\r"e#\ufeff٣', "12", "nan", "Latin", CORNERS, "1 2 3 4"])


@given(st.one_of(st.lists(pieces, max_size=30).map("".join), st.binary()))
def test_any_content_gives_boxes_or_a_clean_error(tmp_path_factory, content):
    folder = write_files(tmp_path_factory.mktemp("fuzz"), {"gt_a.txt": content, "res_a.txt": content})
    clean = read_labels(write_files(tmp_path_factory.mktemp("clean"), {"gt_a.txt": CLEAN}))
    for read in (lambda: read_labels(folder).images["a"], lambda: read_results(folder, clean)[0]):
        try:
            assert np.isfinite(read().quads).all()
        except NoseError as error:
            assert "_a.txt" in str(error)


@given(st.lists(st.tuples(st.lists(st.floats(-3, 3), min_size=8, max_size=8), st.floats(0, 1)), max_size=5))
@example([([0, 0, 0, 9, 9, 9, 9, 0], 1e-5)])
def test_written_results_keep_the_official_rules(boxes):
    found = as_submitted(
        np.array([quad for quad, _ in boxes]).reshape(-1, 4, 2), np.array([c for _, c in boxes])
    )
    plain, scored = (format_results(found, protocol).splitlines() for protocol in ("ic15", "mlt"))
    assert len(plain) == len(boxes)
    for line, with_confidence in zip(plain, scored, strict=True):
        assert re.fullmatch(r"(-?\d+,){7}-?\d+", line) and re.fullmatch(line + r",[01]\.\d+", with_confidence)
        x, y = np.array(line.split(","), int).reshape(4, 2).T
        assert sum((x[i] - x[i - 1]) * (y[i] + y[i - 1]) for i in range(4)) <= 0
    confidences = [float(line.split(",")[8]) for line in scored]
    assert confidences == sorted(confidences, reverse=True)


@pytest.mark.parametrize("text", [" ###", "###,", "Thai,###", '1,"###"', "Latin ###", "5,6,7,8,###"])
def test_nearly_dont_care_is_reported_and_scored_but_not_trained_on(text, tmp_path):
    write_files(tmp_path, {"gt_a.txt": f"{CLEAN}{CORNERS},{text}"})
    for for_training in (False, True):
        truth = read_files([File(tmp_path / "gt_a.txt")], ReadOptions(for_training=for_training), [])
        assert truth.images[0].to_labels().ignore.tolist() == [False, True, for_training]
        assert "gt_a.txt, line 3" in truth.warnings[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("b.txt", "name it res_b.txt"),
        ("res_b.csv", "name it res_b.txt"),
        ("old/res_a.txt", "both for the image a"),
    ],
)
def test_no_result_file_is_quietly_skipped(name, message, tmp_path):
    truth = read_labels(write_files(tmp_path / "gt", {"gt_a.txt": CLEAN, "gt_b.txt": CLEAN}))
    with pytest.raises(NoseError, match=message):
        read_results(write_files(tmp_path / "res", {"res_a.txt": CORNERS, name: ""}), truth)


def test_labels_and_results_that_are_swapped_are_recognised(tmp_path):
    truth = read_labels(write_files(tmp_path / "res", {"res_a.txt": f"{CORNERS},0.9"}))
    with pytest.raises(NoseError, match="are the labels and the results swapped"):
        read_results(write_files(tmp_path / "gt", {"gt_a.txt": CLEAN}), truth)
