"""Choosing a reader: each format is known by what it alone has, and where two fit, the user says which."""

import json
import sys
import types

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from nose_core import NoseError
from nose_core.base.files import File
from nose_core.recipe import load_recipe
from nose_tasks.textdet.data import declared
from nose_tasks.textdet.data.splits import open_splits
from nose_tasks.textdet.formats import recognise, table
from nose_tasks.textdet.formats.reader import Parsed, ReadOptions
from nose_tasks.textdet.formats.run_lengths import rle_to_outline
from nose_tasks.textdet.formats.words import ImageLabels, Word
from nose_tasks.textdet.icdar import read_labels, read_results, score_icdar

from helpers import box, image_bytes, scenery, write_files

QUAD = [20, 30, 100, 30, 100, 50, 20, 50]
SPACED, COMMAS = (separator.join(map(str, QUAD)) for separator in " ,")
YOLO_BOX = "0 0.3 0.4 0.4 0.2"  # the same, in an image of 200×100


def pictures(*names):
    return {name: image_bytes(scenery(100, 200, seed)) for seed, name in enumerate(names)}


def splits(data, **overrides):
    return open_splits(load_recipe("textdet", overrides), data, None)


def quads(truth):
    return truth.images["a"].quads.reshape(-1, 8).round(3).tolist()


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("header", ["", "imagesource:GoogleEarth\ngsd:0.146\n"])
def test_dota_has_categories_and_difficulties(header, gap, tmp_path):
    rows = [[*map(str, QUAD), *tail] for tail in (("plate", "0"), ("plate", "1"), ("small vehicle", "0"))]
    write_files(tmp_path, {"a.txt": header + "\n".join(map(gap.join, rows))})
    with pytest.raises(NoseError, match="2 categories"):
        read_labels(tmp_path)
    assert read_labels(tmp_path, ["plate"]).images["a"].ignore.tolist() == [False, True]


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        (f"{SPACED} plate", {"dota": QUAD, "icdar": QUAD}),
        (f"{COMMAS},plate,0", {"dota": QUAD, "icdar": QUAD}),
        (
            f"{YOLO_BOX} 0.25 0.38 0.35 0.38 0.3 0.42",
            {"yolo-pose": QUAD, "yolo": [60, 40, 80, 20, 50, 38, 70, 38, 60, 42]},
        ),
        (f"{COMMAS},18,40,bent", {"icdar": QUAD, "polygons": [*QUAD, 18, 40]}),
        (
            "0 0.3 0.4 0.4 0.2 0.1 0.3 0.5 0.3 0.5 0.5 0.1 0.5",
            {"yolo-pose": QUAD, "yolo": [60, 40, 80, 20, *QUAD]},
        ),
    ],
)
def test_where_two_readers_accept_the_files_the_user_names_one(line, choices, nose, tmp_path):
    write_files(tmp_path, pictures("images/a.jpg") | {"labels/a.txt": line, "pred/res_a.txt": COMMAS})
    errors = nose("eval", "icdar", "--gt", "labels", "--pred", "pred").err
    for name, points in choices.items():
        assert "a.txt" in errors and f"--format {name} " in errors
        found = read_labels(tmp_path / "labels", format=name).images["a"].polygons()
        assert found.ravel().round(3).tolist() == points
        assert nose("eval", "icdar", "--gt", "labels", "--pred", "pred", "--format", name).code == 0
    assert (
        "did you mean 'dota'"
        in nose("eval", "icdar", "--gt", "labels", "--pred", "pred", "--format", "dotta").err
    )


def test_a_format_chooses_among_an_images_label_files(tmp_path):
    sides = "<xmin>1</xmin><ymin>1</ymin><xmax>40</xmax><ymax>20</ymax>"
    voc = f"<annotation><object><bndbox>{sides}</bndbox></object></annotation>"
    labels = {
        f"{name}.{suffix}": text for name in "ab" for suffix, text in (("txt", f"{COMMAS},a"), ("xml", voc))
    }
    write_files(tmp_path, pictures("a.jpg", "b.jpg") | labels)
    assert splits(tmp_path).train[0].labels.quads.max() == 100
    assert splits(tmp_path, **{"data.format": "voc"}).train[0].labels.quads.max() == 40


def test_a_category_that_would_choose_nothing_is_refused(tmp_path):
    with pytest.raises(NoseError, match="no categories, so plate cannot be chosen"):
        read_labels(write_files(tmp_path, {"a.txt": f"{COMMAS},plate"}), ["plate"])


@pytest.mark.parametrize(
    ("keypoints", "yaml"),
    [
        ("0.1 0.3 2 0.5 0.3 2 0.5 0.5 1 0 0 0", ""),
        ("0.1 0.3 2 0.5 0.3 2 0.5 0.5 2", ""),
        ("0.2 0.4 0.3 0.45", "kpt_shape: [2, 2]"),
    ],
)
def test_yolos_pose_labels_give_their_boxes(keypoints, yaml, tmp_path):
    write_files(
        tmp_path, pictures("images/a.jpg") | {"labels/a.txt": f"{YOLO_BOX} {keypoints}", "data.yaml": yaml}
    )
    assert quads(read_labels(tmp_path / "labels")) == [QUAD]


@pytest.mark.parametrize(
    ("sides", "expected"),
    [
        ((21, 31, 100, 50), QUAD),
        (("20.0", "30.0", "100.0", "50.0"), QUAD),
        ((0, 30, 100, 50), [0, 30, 100, 30, 100, 50, 0, 50]),
    ],
)
def test_voc_counts_pixels_from_1_unless_its_numbers_cannot_be_such(sides, expected, tmp_path):
    tags = "".join(
        f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), sides, strict=True)
    )
    write_files(tmp_path, {"a.xml": f"<annotation><object><bndbox>{tags}</bndbox></object></annotation>"})
    assert quads(read_labels(tmp_path)) == [expected]


@given(st.floats(30, 90), st.floats(12, 30), st.floats(-90, 90))
def test_a_coco_mask_gives_the_outline_that_pillow_filled(width, height, degrees):
    corners = box(80, 60, width, height, degrees)
    canvas = Image.new("L", (160, 120))
    ImageDraw.Draw(canvas).polygon([tuple(corner) for corner in corners], fill=1)
    flat = np.array(canvas).ravel(order="F")
    counts = np.diff([0, *(np.flatnonzero(np.diff(flat)) + 1), len(flat)]).tolist()
    found, drawn = shapely.Polygon(rle_to_outline(counts, 120, 160)), shapely.Polygon(corners)
    assert found.intersection(drawn).area / found.union(drawn).area > 0.8
    assert abs(found.area / flat.sum() - 1) < 0.15


def test_a_compressed_mask_is_read_as_pycocotools_wrote_it():
    outline = shapely.Polygon(
        rle_to_outline(
            "^o1l1X1000000000000000000000000000000000000000000000000000000000000000000000000000000hNX100000000000000000000000000000000000000000000000000000000000000000000000000000bg9",
            100,
            200,
        )
    )
    drawn = shapely.Polygon([(20, 30), (100, 30), (100, 50), (60, 50), (60, 90), (20, 90)])
    assert outline.hausdorff_distance(drawn) < 1


@pytest.mark.parametrize("others", [f"{COMMAS},word", "0,0,50,0,100,0,100,40,50,40,0,40,WORD"])
def test_a_region_of_three_points_is_read(others, tmp_path):
    truth = read_labels(write_files(tmp_path, {"a.txt": f"{others}\n300,330,310,300,200,250,###"}))
    assert truth.images["a"].ignore.tolist() == [False, True]


def test_among_polygons_one_that_crosses_itself_is_no_quad_with_numbers_for_text(tmp_path):
    crossed = "610,377,597,384,600,404,612,401,622,418,628,396,###"
    labels = read_labels(
        write_files(tmp_path, {"a.txt": f"0,0,50,0,100,0,100,40,50,40,0,40,WORD\n{crossed}"})
    )
    assert labels.images["a"].ignore.tolist() == [False, True] and not labels.warnings


def test_total_texts_other_short_lines_are_read_only_among_polygons(tmp_path):
    lines = "\n221,208,###\n370,213,389,210,390,219,30"
    truth = read_labels(write_files(tmp_path, {"a.txt": f"0,0,50,0,100,0,100,40,50,40,0,40,WORD{lines}"}))
    assert truth.images["a"].ignore.tolist() == [False, False]
    with pytest.raises(NoseError, match="line 2: expected x1,y1"):
        read_labels(write_files(tmp_path, {"a.txt": f"{COMMAS},18,40,bent{lines}"}))


def test_a_dont_care_point_may_be_the_first_line(tmp_path):
    lines = "221,208,###\n0,0,50,0,100,0,100,40,50,40,0,40,WORD"
    truth = read_labels(write_files(tmp_path, {"a.txt": lines}))
    assert truth.images["a"].ignore.tolist() == [False]


ART = json.dumps(
    {f"gt_{n}": [{"points": np.reshape(QUAD, (4, 2)).tolist(), "illegibility": False}] for n in (1, 2)}
)


@pytest.mark.parametrize("labels", [{f"gt_{n}.txt": f"{COMMAS},a" for n in (1, 2)}, {"labels.json": ART}])
@pytest.mark.parametrize("result", ["res_1.txt", "res_gt_1.txt"])
def test_arts_images_are_named_as_icdars_label_files_are(labels, result, tmp_path):
    data = write_files(tmp_path / "data", pictures("gt_1.jpg", "gt_2.jpg") | labels)
    assert splits(data).train[0].labels.quads.ravel().tolist() == QUAD
    truth = read_labels(data)
    found = read_results(write_files(tmp_path / "pred", {result: COMMAS}), truth)
    assert score_icdar(list(truth.images.values()), found)["recall"] == 0.5


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("annotations.xml", "<annotations>\n <version>1.1</version></annotations>", "CVAT.*COCO"),
        ("project-1.json", '[{"annotations": [{"result": [{"from_name": "a"}]}]}]', "Label Studio.*COCO"),
        ("project-1.json", '[{"ocr": "a.jpg", "bbox": [{"original_width": 9}]}]', "Label Studio.*COCO"),
    ],
)
def test_a_tools_own_export_is_named_with_those_that_are_read(name, text, message, tmp_path):
    train = pictures("train/a.jpg", "train/b.jpg", "test/c.jpg") | {
        f"train/{n}.txt": f"{COMMAS},a" for n in "ab"
    }
    write_files(tmp_path, train | {f"test/{name}": text})
    for place in (tmp_path, tmp_path / "test" / name):
        with pytest.raises(NoseError, match=f"{name}: is {message}"):
            splits(place)
    for place in (tmp_path / "test", tmp_path / "test" / name):
        with pytest.raises(NoseError, match=f"{name}: is {message}"):
            read_labels(place)


def yolo_dataset(root):
    names = ["north/a", "north/b", "north/c", "south/d", "south/e"]
    labels = {f"labels/{name}.txt": YOLO_BOX for name in names}
    return write_files(root, pictures(*(f"images/{name}.jpg" for name in names)) | labels)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('path: "C:\\Users\\me"\ntrain: images/north\nval: images/south', "line 1: not valid YAML.*Windows"),
        ("train: images/north\n\tval: images/south", "line 2: not valid YAML"),
        ("train: images/north\nval: images/west", "val is 'images/west', but .* has no such folder"),
        ("train: train/images\nval: valid/images", "train is 'train/images', but"),
        ("train: images\nval: ../other/images", "val is '../other/images', but"),
        ("train: images/north".encode("utf-16"), "not UTF-8"),
    ],
)
@pytest.mark.parametrize("named", ["", "data.yaml"])
def test_a_faulty_data_yaml_is_never_passed_over(named, text, message, tmp_path):
    write_files(yolo_dataset(tmp_path), {"data.yaml": text})
    with pytest.raises(NoseError, match=f"data.yaml.*{message}"):
        splits(tmp_path / named)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("configs/plates.yaml", "path: ../plates\ntrain: images/north\nval: images/south"),
        ("configs/plates.yaml", "path: {root}\ntrain: [images/north]\nval: images/south\ntest: images/none"),
        ("plates/data.yaml", "path: /elsewhere/plates/images\ntrain: north\nval: south"),
        ("plates/data.yaml", "path: images\ntrain: north\nval: south"),
        ("plates/data.yaml", "train: images\nval: images/south"),
    ],
)
def test_data_yamls_path_is_followed(file, text, tmp_path):
    root = yolo_dataset(tmp_path / "plates")
    found = splits(write_files(tmp_path, {file: text.format(root=root)}) / file)
    assert (len(found.train), len(found.test)) == (3, 2)


@pytest.mark.parametrize("indent", ["", " "])
def test_a_network_path_in_data_yaml_is_never_looked_for(indent, monkeypatch, tmp_path):
    write_files(tmp_path, {"data.yaml": f"path: '{indent}//server/plates'"})
    monkeypatch.setattr(declared, "_find_folder", lambda path, _: pytest.fail(f"looked for {path}"))
    assert declared.find_yaml_root(File(tmp_path / "data.yaml"), ReadOptions()) == tmp_path


def test_a_named_data_yaml_decides_whatever_else_is_there(tmp_path):
    files = {"annotations.json": json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": []})}
    for fold, (train, val) in enumerate([("abc", "de"), ("cde", "ab")]):
        for name, images in (("train", train), ("val", val)):
            files[f"fold{fold}/{name}.txt"] = "".join(f"{image}.jpg\n" for image in images)
    write_files(yolo_dataset(tmp_path), files | {"data.yaml": "train: fold1/train.txt\nval: fold1/val.txt"})
    test = splits(tmp_path / "data.yaml").test
    assert [test[row].name[-5] for row in range(len(test))] == ["a", "b"]
    with pytest.raises(NoseError, match="has no key `train`"):
        splits(write_files(tmp_path, {"data.yaml": "names: [a]"}) / "data.yaml")


def test_a_format_is_one_reader_and_one_row(monkeypatch, tmp_path):
    def read(files, options, problems):
        words = [Word(list(map(float, line.text.split("|")))) for line in files[0].lines]
        return Parsed([ImageLabels("a", None, words)])

    monkeypatch.setitem(sys.modules, "nose_tasks.textdet.formats.bars", types.SimpleNamespace(read=read))
    row = table.Format("bars", "Bars", ("txt",), r"^\d+\|", "bars.read")
    monkeypatch.setattr(recognise, "FORMATS", (*table.FORMATS, row))
    assert quads(read_labels(write_files(tmp_path, {"a.txt": COMMAS.replace(",", "|")}))) == [QUAD]
