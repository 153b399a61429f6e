"""The formats that other tools write, each held against the same boxes worked out by hand."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from nose_core import NoseError
from nose_core.recipe import load_recipe
from nose_tasks.textdet.data.splits import open_splits
from nose_tasks.textdet.icdar import read_labels, read_results, score_icdar

from helpers import box, image_bytes, noise, write_files

# In an image of 200×100: 80×20 about (60, 40), level or turned 30° clockwise.
LEVEL, TURNED = box(60, 40, 80, 20), box(60, 40, 80, 20, -30)
PICTURES = {
    f"images/{name}.png": image_bytes(noise(100, 200, n), "PNG") for n, name in enumerate(("a", "é b"))
}
ARCH = [20, 80, 70, 68, 120, 64, 170, 68, 220, 80, 220, 110, 170, 98, 120, 94, 70, 98, 20, 110]


def numbers(values, separator=","):
    return separator.join(f"{value:g}" for value in np.ravel(values))


def each(name, text):
    return {name.format(stem): text for stem in ("a", "é b")}


def voc(*objects):
    items = "".join(f"<object><name>{name}</name>{shape}</object>" for name, shape in objects)
    return f'<?xml version="1.0" encoding="GBK"?>\n<annotation verified="yes">{items}</annotation>'


def tags(outer, **values):
    return f"<{outer}>{''.join(f'<{tag}> {value} </{tag}>' for tag, value in values.items())}</{outer}>"


def labelme(*shapes):
    return json.dumps({"shapes": shapes, "imageWidth": 200, "imageHeight": 100, "imageData": None}, indent=1)


def coco(*boxes, categories=("text",)):
    images = [{"id": n, "file_name": f"{stem}.png"} for n, stem in enumerate(("a", "é b"))]
    annotations = [{"image_id": n, "category_id": 0} | each for n in range(2) for each in boxes]
    names = [{"id": n, "name": name} for n, name in enumerate(categories)]
    return {
        "labels/all.json": json.dumps({"images": images, "annotations": annotations, "categories": names})
    }


def coco_text(*boxes, sets=("train", "train")):
    images = {
        n: {"id": n, "file_name": f"train/{stem}.png", "set": sets[n]} for n, stem in enumerate(("a", "é b"))
    }
    annotations = {f"{n}_{k}": {"image_id": n} | each for n in range(2) for k, each in enumerate(boxes)}
    return {"labels/all.json": json.dumps({"imgs": images, "anns": annotations})}


BNDBOX = tags("bndbox", xmin=20, ymin=30, xmax=100, ymax=50.0)
CAR = tags("bndbox", xmin=0, ymin=0, xmax=190, ymax=90)
CURVES = np.concatenate([np.linspace(*TURNED[:2], 4), np.linspace(*TURNED[2:], 4)])
FORMATS = {
    "YOLO": (each("labels/{}.txt", "0 0.3 0.4 0.4 0.2\n") | {"labels/classes.txt": "plate"}, LEVEL),
    "YOLO, oriented": (each("labels/{}.txt", f"3 {numbers(TURNED / (200, 100), ' ')}"), TURNED),
    "YOLO, outlined": (each("labels/{}.txt", "0 0.1 0.3 0.3 0.3 0.5 0.3 0.5 0.5 0.1 0.5"), LEVEL),
    "VOC": (each("labels/{}.xml", voc(("plate", BNDBOX))), LEVEL),
    "roLabelImg": (
        each("labels/{}.XML", voc(("a", tags("robndbox", cx=60, cy=40, w=80, h=20, angle=math.pi / 6)))),
        TURNED,
    ),
    "LabelMe": (each("labels/{}.json", labelme({"label": "a", "points": TURNED.tolist()})), TURNED),
    "LabelMe, dragged up": (
        each("labels/{}.json", labelme({"points": [[100, 50], [20, 30]], "shape_type": "rectangle"})),
        LEVEL,
    ),
    "MSRA-TD500": (each("labels/{}.gt", f"0 0 20 30 80 20 {math.pi / 6}"), TURNED),
    "SROIE": (
        each("labels/box/{}.txt", f"{numbers(LEVEL)},1,234.00")
        | each("labels/entities/{}.txt", '{\n"total": "9"}'),
        LEVEL,
    ),
    "SROIE, as CSV": (
        each("labels/{}.csv", f"{numbers(LEVEL)},NO 2,4,JALAN") | each("labels/key/{}.json", "{}"),
        LEVEL,
    ),
    "SROIE, from a spreadsheet": (
        each("labels/{}.csv", f'"20";{numbers(LEVEL, ";")[3:]};"10,45";;\n;;;;;;;;;;'),
        LEVEL,
    ),
    "ABCNet": (coco({"bbox": [0, 0, 9, 9], "bezier_pts": CURVES.ravel().tolist()}), TURNED),
    "COCO-Text": (
        coco_text({"bbox": [0, 0, 9, 9], "mask": TURNED.ravel().tolist(), "legibility": "legible"}),
        TURNED,
    ),
    "TextOCR": (
        coco_text({"bbox": [0, 0, 9, 9], "points": TURNED.ravel().tolist(), "utf8_string": "a"}),
        TURNED,
    ),
}


def splits(data, **overrides):
    return open_splits(load_recipe("textdet", overrides), data, None)


def f1(nose, *options):
    outcome = nose("eval", "icdar", "--json", *options)
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)["f1"]


def as_windows_saves_it(files):
    return {name: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n" for name, text in files.items()}


@pytest.mark.parametrize("saved", [dict, as_windows_saves_it])
@pytest.mark.parametrize("name", FORMATS)
def test_it_is_read_for_training_and_for_scoring(name, saved, nose, tmp_path):
    files, quad = FORMATS[name]
    for container in ("data", "data.zip"):
        found = splits(write_files(tmp_path / container, PICTURES | saved(files)))
        for scenes in (found.train, found.test):
            np.testing.assert_allclose(scenes[0].labels.quads, [quad], atol=0.01)
    write_files(tmp_path / "pred", each("res_{}.txt", numbers(quad)))
    assert f1(nose, "--gt", "data/labels", "--pred", "pred") == 1
    if "SROIE" not in name:  # whose lines end in text, as no result does
        write_files(tmp_path / "gt", each("gt_{}.txt", f"{numbers(quad)},a"))
        assert f1(nose, "--gt", "gt", "--pred", "data/labels", "--images", "data/images") == 1


@pytest.mark.parametrize(
    "files",
    [
        each("labels/{}.xml", voc(("a", BNDBOX), ("a", f"{CAR}<difficult>1</difficult>"))),
        each(
            "labels/{}.json", labelme(*({"label": label, "points": LEVEL.tolist()} for label in ("a", "###")))
        ),
        each("labels/{}.gt", "0 0 20 30 80 20 0\n1 1 20 30 80 20 0"),
        coco_text(*({"bbox": [0, 0, 9, 9], "legibility": word} for word in ("legible", "illegible"))),
        coco_text(*({"bbox": [0, 0, 9, 9], "utf8_string": text} for text in "a.")),
        each("labels/{}.txt", f"{numbers(ARCH)},a\n{numbers(ARCH)},#"),
    ],
)
def test_each_formats_mark_for_dont_care(files, tmp_path):
    assert read_labels(write_files(tmp_path, files)).images["a"].ignore.tolist() == [False, True]


@pytest.mark.parametrize(
    "files",
    [
        each("labels/{}.txt", "1 0.5 0.5 0.9 0.9\n0 0.3 0.4 0.4 0.2")
        | {"data.yaml": "nc: 2\nnames: [plate, car]"},
        each("labels/{}.xml", voc(("car", CAR), ("Plate", BNDBOX))),
        coco(
            {"bbox": [20, 30, 80, 20]},
            {"bbox": [0, 0, 190, 90], "category_id": 1},
            categories=("plate", "car", "unused"),
        ),
    ],
    ids=["YOLO", "VOC", "COCO"],
)
def test_of_several_categories_the_user_chooses(files, nose, tmp_path):
    data = write_files(tmp_path / "data", PICTURES | files)
    for command in (
        ("run", "--task", "textdet", "--data", data),
        ("eval", "icdar", "--gt", "data/labels", "--pred", "."),
    ):
        errors = nose(*command).err.lower()
        assert all(part in errors for part in ("2 categories", "'car'", "'plate'", "--category"))
    np.testing.assert_allclose(splits(data, **{"data.categories": ["PLATE"]}).train[0].labels.quads, [LEVEL])
    assert len(splits(data, **{"data.categories": ["all"]}).train[0].labels.quads) == 2
    with pytest.raises(NoseError, match="did you mean 'plate'"):
        splits(data, **{"data.categories": ["plates"]})
    assert f1(nose, "--gt", "data/labels", "--pred", "data/labels", "--category", "plate") == 1


def test_yolo_is_scored_without_its_images_unless_the_other_side_is_in_pixels(nose, tmp_path):
    write_files(tmp_path / "gt", each("{}.txt", "0 0.3 0.4 0.4 0.2"))
    write_files(
        tmp_path / "pred",
        {"a.txt": "0 0.5 0.5 0.1 0.5 0.1 0.3 0.5 0.3 0.9", "é b.txt": "0 0.8 0.4 0.4 0.2 0.5"},
    )
    write_files(tmp_path / "pixels", each("res_{}.txt", numbers(LEVEL)))
    assert f1(nose, "--gt", "gt", "--pred", "pred") == 0.5
    assert "pass --images" in nose("eval", "icdar", "--gt", "gt", "--pred", "pixels").err


def test_to_yolo_an_image_without_a_label_file_shows_no_text(nose, tmp_path):
    files = PICTURES | each("labels/{}.txt", "0 0.3 0.4 0.4 0.2") | {"images/wall.jpg": image_bytes()}
    found = splits(write_files(tmp_path / "data", files))
    assert sorted(
        len(scenes[n].labels.quads) for scenes in (found.train, found.test) for n in range(len(scenes))
    ) == [0, 1, 1]
    write_files(tmp_path / "pred", each("{}.txt", "0 0.3 0.4 0.4 0.2") | {"wall.txt": "0 0.3 0.4 0.4 0.2"})
    assert f1(nose, "--gt", "data/labels", "--pred", "pred") == pytest.approx(0.8)


def test_a_misnamed_label_file_or_an_unlabelled_folder_makes_no_background(tmp_path):
    files = PICTURES | each("labels/{}.txt", "0 0.3 0.4 0.4 0.2") | {"later/c.jpg": image_bytes()}
    found = splits(write_files(tmp_path, files))
    assert len(found.train) + len(found.test) == 2
    write_files(tmp_path, {"images/d 1.jpg": image_bytes(), "labels/d_1.txt": "0 0.3 0.4 0.4 0.2"})
    with pytest.raises(NoseError, match=r"Are they in .*d_1\.txt"):
        splits(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"train/labels/a.txt": "0 0.3 0.4 0.4 0.2", "test/labels/b.txt": "0 0.3 0.4 0.4 0.2"},
        {"a.txt": "0 0.3 0.4 0.4 0.2", "b.txt": "0 0.3 0.4 0.4 0.2", "train.txt": "a", "val.txt": "x/b.jpg"},
    ],
)
def test_results_for_one_split_are_not_scored_against_all(files, nose, tmp_path):
    write_files(tmp_path / "gt", files)
    write_files(tmp_path / "pred", {"b.txt": "0 0.3 0.4 0.4 0.2"})
    assert f1(nose, "--gt", "gt", "--pred", "pred") == 1


def test_results_of_a_category_that_was_left_out_do_not_count_as_text(nose, tmp_path):
    write_files(
        tmp_path / "gt", {"a.txt": "0 0.5 0.5 0.9 0.9\n1 0.3 0.4 0.4 0.2", "x/classes.txt": "car\nplate"}
    )
    write_files(tmp_path / "pred", {"a.txt": "0 0.3 0.4 0.4 0.2"})
    assert (
        "of the category 'car'"
        in nose("eval", "icdar", "--gt", "gt", "--pred", "pred", "--category", "plate").err
    )


def test_coco_text_gives_each_image_its_split(tmp_path):
    data = write_files(tmp_path, PICTURES | coco_text({"bbox": [0, 0, 9, 9]}, sets=("val", "train")))
    for place in (data, data / "labels" / "all.json"):
        found = splits(place)
        assert (Path(found.train[0].name).name, Path(found.test[0].name).name) == (
            "é b.png",
            "a.png",
        ) and "1 test images" in found.description
    assert list(read_labels(data / "labels").images) == ["a"]


def test_paddleocrs_own_results(nose, tmp_path):
    write_files(
        tmp_path, {"gt/gt_a.txt": f"{numbers(LEVEL)},a", "det_results.txt": f"a.jpg\t{[LEVEL.tolist()]}"}
    )
    assert f1(nose, "--gt", "gt", "--pred", "det_results.txt") == 1


@pytest.mark.parametrize(
    "line",
    [
        f"{numbers(ARCH)},BENT",
        f"{numbers(ARCH)},2024",
        f"{numbers(ARCH, ' ')} 12 Main St",
        f"{numbers(ARCH)},####BENT",
        numbers(ARCH),
    ],
)
def test_a_polygon_line_is_read_whole(line, tmp_path):
    truth = read_labels(write_files(tmp_path / "gt", {"gt_a.txt": line}))
    assert truth.images["a"].polygons().ravel().tolist() == ARCH and not truth.images["a"].ignore.any()
    found = read_results(write_files(tmp_path / "res", {"res_a.txt": f"{numbers(ARCH)},0.9"}), truth)
    assert score_icdar([truth.images["a"]], found)["ap"] == 1


def test_ctw1500s_points_are_measured_from_its_box(tmp_path):
    xs = np.arange(0, 140, 20)
    offsets = np.vstack([np.column_stack([xs, xs // 10]), np.column_stack([xs, 30 + xs // 10])[::-1]])
    truth = read_labels(write_files(tmp_path, {"a.txt": f"300,200,420,242,{numbers(offsets)}"}))
    assert shapely.Polygon(truth.images["a"].polygons()[0]).equals(
        shapely.Polygon(np.add(offsets, (300, 200)))
    )


@pytest.mark.parametrize(
    "text", ["1,000,000", "12,50", "12, 14, 16 JALAN", "555 12 12", "1,2,3,4,5,6,7,8", '"530,330"']
)
def test_numbers_in_a_text_are_no_points(text, tmp_path):
    quad = box(500, 300, 80, 20)
    truth = read_labels(write_files(tmp_path, {"gt_a.txt": f"{numbers(quad)},{text}"}))
    assert np.array_equal(truth.images["a"].polygons(), [quad])


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (each("gt/poly_gt_{}.mat", ""), "poly_gt_a.mat"),
        (each("{}.xml", "<Annotations><image/></Annotations>"), "a.xml"),
        ({"annotations.xml": "<annotations/>"}, "annotations.xml"),
        ({"boxes.csv": "file,x,y", "gt_a.txt": f"{numbers(LEVEL)},a"}, "boxes.csv"),
    ],
)
@pytest.mark.parametrize("split", ["", "test/"])
def test_labels_that_cannot_be_read_are_named_and_never_taken_for_none(files, named, split, tmp_path):
    train = {"train/c.jpg": image_bytes(), "train/c.txt": "1,1,50,1,50,30,1,30,a"} if split else {}
    with pytest.raises(NoseError, match=f"Are they in .*{named}") as refusal:
        splits(
            write_files(
                tmp_path, train | {split + name: content for name, content in (PICTURES | files).items()}
            )
        )
    assert "empty" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0 0.3 0.4 0.4 0.2\n0 60 40 80 20", "line 2: expected a class and coordinates from 0 to 1"),
        ("a.txt", "0 0.3 0.4 0.4 0.2 0.9", "line 1: .*is the last one a confidence"),
        ("a.gt", "0 0 20 30 80 20 30", "line 1: the angle must be in radians"),
        ("a.gt", "0 20 30 80 20 0.1", "line 1: expected MSRA-TD500's"),
        ("a.xml", voc(("a", BNDBOX))[:-3], "not valid XML.* line 2"),
        ("a.xml", voc(("a", BNDBOX.replace("50.0", "50,0"))), "object 1: <ymax> must be a number"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY a "b">]><annotation>&a;</annotation>', "declares entities"),
        ("a.json", labelme({"points": [[1, 2, 3]]}), r"shapes\[0\].points\[0\]"),
        (
            "a.json",
            labelme({"label": "nose", "points": [[1, 2]], "shape_type": "point"}),
            "'nose' is a point or a line",
        ),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_is_named_with_its_place(name, text, message, tmp_path):
    with pytest.raises(NoseError, match=f"{name}.*{message}"):
        assert read_labels(write_files(tmp_path, {name: text})).images


@pytest.mark.parametrize("name", ["VOC", "LabelMe", "SROIE, as CSV"])
def test_a_damaged_file_among_sound_ones_is_never_passed_over(name, tmp_path):
    files = FORMATS[name][0]
    with pytest.raises(NoseError, match=r"labels/a\."):
        read_labels(write_files(tmp_path, files | {next(iter(files)): "failed"}))


PIECES = ["", " ", "\n", ",", "-", "1e999", "nan", "<", "[]", "null", '"', "9" * 5000, "²"]


@given(
    st.sampled_from(list(FORMATS)),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(PIECES)), max_size=3),
)
def test_any_damage_gives_boxes_or_a_clean_error(tmp_path_factory, format, edits):
    name, text = next(iter(FORMATS[format][0].items()))
    for share, length, piece in edits:
        start = int(share * len(text))
        text = text[:start] + piece + text[start + length :]
    folder = write_files(tmp_path_factory.mktemp("fuzz"), {name: text})
    try:
        truth = read_labels(folder)
        assert 0 <= score_icdar(list(truth.images.values()), read_results(folder, truth))["f1"] <= 1
    except NoseError as error:
        assert str(folder) in str(error)
