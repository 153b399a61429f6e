"""PaddleOCR's label files and COCO JSON, held against the same boxes in ICDAR's format."""

import csv
import io
import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nose_core import NoseError
from nose_core.recipe import load_recipe
from nose_tasks.textdet.data.splits import open_splits
from nose_tasks.textdet.icdar import Detections, Labels, read_labels, read_results, score_icdar

from helpers import box, image_bytes, noise, write_files

WORDS = [([[10, 10], [60, 12], [58, 30], [11, 33]], "店, a"), ([[5, 40], [30, 40], [30, 50], [5, 50]], "###")]


def with_midpoints(points):
    ring = np.array(points, float)
    return np.stack([ring, (ring + np.roll(ring, -1, axis=0)) / 2], axis=1).reshape(-1, 2).tolist()


def paddle(images):
    def boxes(words):
        return [{"transcription": text, "points": with_midpoints(points)} for points, text in words]

    return "".join(
        f"{name}\t{json.dumps(boxes(words), ensure_ascii=False)}\n" for name, words in images.items()
    )


def coco(images, **more):
    boxes = [
        {"image_id": 7 + n, "iscrowd": int(text == "###"), "segmentation": [sum(with_midpoints(points), [])]}  # noqa: RUF017
        for n, words in enumerate(images.values())
        for points, text in words
    ]
    listed = [{"id": 7 + n, "file_name": name} | more for n, name in enumerate(images)]
    return json.dumps({"images": listed, "annotations": boxes}, indent=1, ensure_ascii=False)


def icdar(words):
    return "".join(f"{','.join(map(str, np.ravel(points)))},{text}\n" for points, text in words)


def named(split, prefix=""):
    """Both splits use the same names, and one image has no text."""
    return {f"{prefix}é {n}.png": WORDS[: n + (split == "test")] for n in (2, 0, 1)}


def pictures(train="train/", test="test/"):
    return {
        name: image_bytes(noise(64, 96, seed=len(words) + 9 * (split == "test")), "PNG")
        for split, prefix in (("train", train), ("test", test))
        for name, words in named(split, prefix).items()
    }


def both(write, file, prefix):
    return {file.format(split): write(named(split, prefix.format(split))) for split in ("train", "test")}


def from_windows(images):
    return "\ufeff" + paddle(images).replace("\t", "  ").replace("\n", " \r\n\r\n").replace(".png", ".PNG")


def from_a_spreadsheet(images):
    csv.writer(text := io.StringIO(), delimiter="\t").writerows(
        row.split("\t") for row in paddle(images).splitlines()
    )
    return text.getvalue()


AS_ICDAR = {
    f"{split}/gt_{name[:-4]}.txt": icdar(words)
    for split in ("train", "test")
    for name, words in named(split).items()
}
LAYOUTS = {
    "PaddleOCR": both(paddle, "{}_icdar2015_label.txt", "{}/"),
    "PPOCRLabel, renamed since": both(paddle, "{}/Label.txt", "old/") | {"train/fileState.txt": "a.png\t1"},
    "from Windows": both(from_windows, "{}.TXT", "D:\\data\\{}\\"),
    "with the whole set left beside": both(paddle, "{}.txt", "{}/")
    | {"all.txt": paddle(named("train", "train/"))},
    "from a spreadsheet": both(from_a_spreadsheet, "{}.txt", "{}/"),
    "COCO": both(coco, "annotations/instances_{}2017.json", ""),
    "Roboflow": both(
        lambda images: "\ufeff" + coco(images, width=96, height=64), "{}/_annotations.coco.json", ""
    ),
    "one of each": {"train.json": coco(named("train"))} | {k: v for k, v in AS_ICDAR.items() if "test" in k},
    "beside its source": both(coco, "{}.json", "") | AS_ICDAR,
}


def splits(data, val=None):
    return open_splits(load_recipe("textdet"), data, val)


@pytest.mark.parametrize("container", ["data", "data.zip"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_set_opens_as_the_same_one_in_icdars_format_does(layout, container, tmp_path):
    expected = splits(write_files(tmp_path / "icdar", pictures() | AS_ICDAR))
    found = splits(write_files(tmp_path / container, pictures() | LAYOUTS[layout]))
    assert (len(found.train), len(found.test), found.fingerprint) == (3, 3, expected.fingerprint)


@pytest.mark.parametrize(
    ("layout", "file"),
    [("PaddleOCR", "{}_icdar2015_label.txt"), ("COCO", "annotations/instances_{}2017.json")],
)
def test_the_files_themselves_train_the_same_weights_and_score_the_same(layout, file, nose, tmp_path):
    write_files(tmp_path / "icdar", pictures() | AS_ICDAR)
    write_files(tmp_path / "other", pictures() | LAYOUTS[layout])
    train, test = (f"other/{file.format(split)}" for split in ("train", "test"))
    run = ("run", "--task", "textdet", "--recipe", "textdet-demo", "--epochs", 2, "--device", "cpu", "--out")
    assert (
        nose(*run, "a", "--data", "icdar").code == nose(*run, "b", "--data", train, "--val", test).code == 0
    )
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in "ab"}) == 1
    evaluate = ("eval", "icdar", "--json", "--model", "b", "--gt")
    figures = nose(*evaluate, test, "--images", "other").out
    assert (
        figures == nose(*evaluate, "icdar/test", "--images", "icdar/test").out and '"gt_care": 3' in figures
    )


@pytest.mark.parametrize(("write", "name"), [(paddle, "all.txt"), (coco, "all.json")])
def test_the_official_figures_for_a_real_submission(write, name, real_data, tmp_path):
    folder = real_data("icdar-scoring")
    truth = read_labels(folder / "ic15-test-gt.zip")
    found = read_results(folder / "submissions" / "east-a.zip", truth)
    labelled, detected = {}, {}
    for (image, labels), boxes in zip(truth.images.items(), found, strict=True):
        labelled[f"test/{image}.jpg"] = list(
            zip(labels.quads, np.where(labels.ignore, "###", "a"), strict=True)
        )
        detected[f"/elsewhere/{image}.jpg"] = [(quad, "") for quad in boxes.quads]
    converted = read_labels(write_files(tmp_path / "gt", {name: write(labelled)}))
    for results in (
        folder / "submissions" / "east-a.zip",
        write_files(tmp_path / "res", {name: write(detected)}),
    ):
        figures = score_icdar(list(converted.images.values()), read_results(results, converted))
        assert figures == score_icdar(list(truth.images.values()), found) and figures["f1"] > 0.7


def test_cocos_results_and_boxes_without_polygons(tmp_path):
    mask = {"counts": [200, 100], "size": [10, 30]}
    boxes = [
        {"image_id": 1, "bbox": [0, 0, 10, 10], "segmentation": []},
        {"image_id": 1, "bbox": [20, 0, 10, 10], "segmentation": mask, "attributes": {"text": "###"}},
        {"image_id": 1, "segmentation": [[40, 0, 42, 0, 40, 10], [50, 0, 50, 10, 48, 10]]},
    ]
    results = [{"image_id": 1, "bbox": [x, 0, 10, 10], "score": x / 99} for x in (20, 40, 60)]
    files = {
        "gt.json": {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": boxes},
        "res.json": results,
    }
    write_files(tmp_path, {name: json.dumps(content) for name, content in files.items()})
    truth = read_labels(tmp_path / "gt.json")
    figures = score_icdar([truth.images["a"]], read_results(tmp_path / "res.json", truth))
    assert [figures[key] for key in ("matched", "gt_care", "det_care", "ap")] == [1, 2, 2, 0.25]


def test_a_curved_word_is_scored_by_its_outline_and_trained_on_as_a_rectangle():
    arch = [(0, 50), (0, 0), (100, 0), (100, 50), (90, 50), (90, 10), (10, 10), (10, 50)]
    labels = Labels([arch])
    assert shapely.Polygon(labels.quads[0]).equals(shapely.box(0, 0, 100, 50))
    # The arch covers 1,800 of the rectangle's 5,000 pixels, and its top bar is 1,000 of those.
    candidates = (labels.quads[0], [0, 0, 100, 0, 100, 10, 0, 10], arch)
    assert [score_icdar([labels], [Detections([each])])["matched"] for each in candidates] == [0, 1, 1]


@given(st.floats(8, 300), st.floats(8, 60), st.floats(-180, 180), st.integers(0, 7), st.floats(0, 0.3))
def test_points_along_a_quads_sides_change_nothing(width, height, degrees, start, taper):
    quad = box(200, 200, width, height, degrees)
    quad[:2] += taper * (quad[1::-1] - quad[:2])
    labels = Labels([np.roll(with_midpoints(quad), -start, axis=0)])
    assert not labels.outlines and np.array_equal(labels.quads[0], np.roll(quad, -((start + 1) // 2), axis=0))


def test_these_labels_refer_to_the_upright_picture(tmp_path):
    exif, stored = Image.Exif(), np.zeros((64, 96, 3), np.uint8)
    exif[0x0112], stored[:32] = 3, 255  # upside down, so that the labels fit either way
    files = {f"{n}.jpg": image_bytes(stored | 32 * n, exif=exif) for n in range(2)}
    found = splits(write_files(tmp_path, files | {"Label.txt": paddle(dict.fromkeys(files, WORDS))}))
    assert found.inferred_settings["data.upright"] and found.train[0].image[0].max() < 40


def in_folders(*folders, listed_as=""):
    """A different picture of one name in each, with a label file beside it."""
    files = {f"{folder}/a.png": image_bytes(noise(64, 96, n), "PNG") for n, folder in enumerate(folders)}
    return files | {f"{folder}/Label.txt": paddle({f"{listed_as}a.png": WORDS}) for folder in folders}


def test_the_outermost_folder_names_the_split_and_the_nearest_image_is_meant(tmp_path):
    files = in_folders("train/images", "train/b/images", "test/train_station/images", listed_as="images/")
    found = splits(write_files(tmp_path, files | {"images/a.png": "", "train/images/label.png": ""}))
    assert len(found.train) == 2 and np.array_equal(found.test[0].image, noise(64, 96, 2))


@pytest.mark.parametrize("data", [".", "labels/train.json"])
def test_a_missing_image_is_not_taken_from_another_split(data, tmp_path):
    write_files(tmp_path, pictures() | {"labels/train.json": coco(named("train"))})
    (tmp_path / "train" / "é 1.png").unlink()
    with pytest.raises(NoseError, match=r"images\[2\]: the file 'é 1.png' is not in"):
        splits(tmp_path / data)


@pytest.mark.parametrize(("layout", "name"), [("COCO", "extra.json"), (None, "test.json")])
def test_a_damaged_file_is_never_passed_over(layout, name, tmp_path):
    others = LAYOUTS[layout] if layout else {key: text for key, text in AS_ICDAR.items() if "train" in key}
    with pytest.raises(NoseError, match=f"{name}: Invalid JSON"):
        splits(write_files(tmp_path, pictures() | others | {name: coco(named("test"))[:-9]}))


def test_a_box_that_cvat_turned(tmp_path):
    turned = {"image_id": 1, "bbox": [10, 20, 40, 10], "segmentation": [], "attributes": {"rotation": 30.0}}
    content = json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [turned]})
    quads = read_labels(write_files(tmp_path, {"a.json": content})).images["a"].quads
    np.testing.assert_allclose(quads[0], box(30, 25, 40, 10, -30))


GOOD = named("train", "train/")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", paddle(GOOD) + "x.png\n", "a.txt, line 4: expected an image, a tab"),
        ("a.txt", paddle(GOOD).replace('"', "'"), "a.txt, line 1, in the boxes: Invalid JSON"),
        (
            "a.txt",
            paddle(GOOD).replace("60.0", "NaN"),
            r"line 1, in the boxes: \[0\].points\[2\]\[0\]: .*finite",
        ),
        ("a.txt", paddle(GOOD).replace("é 0", "lost"), "a.txt, line 2: the file 'train/lost.png' is not in"),
        ("a.txt", paddle(GOOD).replace("train/", ""), "a.txt, line 1: the file 'é 2.png' could be"),
        ("a.txt", paddle(GOOD).replace("é 0", "é 2"), "a.txt, line 2: .* has other boxes at .*line 1"),
        ("a.txt", paddle(GOOD).encode("utf-16"), "a.txt: not UTF-8"),
        ("a.txt", "a.png\t[{" + '"a":[{' * 100_000, "line 1, in the boxes: .*recursion limit"),
        ("a.txt", paddle({"train/é 1.png": WORDS[:1] * 20_001}), "over the limit of 20,000 boxes"),
        ("a.txt", paddle({"a.png": [([[1, 1]] * 5001, "")]}), "points: .*at most 10000"),
        ("a.json", coco(GOOD)[:-9], r"a.json: Invalid JSON: .* at line \d+"),
        (
            "a.json",
            coco(GOOD).replace('"id": 9', '"id": 1'),
            r"a.json: annotations\[2\]: no image has the id 9",
        ),
        ("a.json", coco(GOOD).replace('"id": 9', '"id": 8'), "a.json: two images have the same id"),
        ("a.json", coco(GOOD).replace("60.0", '"x"'), r"a.json: annotations\[0\].segmentation\[0\]\[4\]: "),
        ("a.json", coco(GOOD).replace("60.0,", ""), r"annotations\[0\]: a polygon needs"),
        ("a.json", coco(GOOD, width=192, height=128), "é 2.png: is 96×64, but its labels are for 192×128"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_is_named_with_its_place(name, text, message, tmp_path):
    with pytest.raises(NoseError, match=message):
        splits(write_files(tmp_path, pictures() | {name: text}))


PIECES = [
    "",
    "null",
    "[]",
    "{}",
    "[[1]]",
    '"a"',
    "-1",
    "1e999",
    "true",
    "\n",
    "\t",
    "[0,0,0,0,0,0]",
    ",",
    "]",
]


@given(
    st.booleans(),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(PIECES)), max_size=3),
)
def test_any_damage_gives_boxes_or_a_clean_error(tmp_path_factory, is_coco, edits):
    name, text = ("a.json", " ".join(coco(GOOD).split())) if is_coco else ("a.txt", paddle(GOOD))
    for share, length, piece in edits:
        start = int(share * len(text))
        text = text[:start] + piece + text[start + length :]
    file = write_files(tmp_path_factory.mktemp("fuzz"), {name: text}) / name
    try:
        truth = read_labels(file)
        assert 0 <= score_icdar(list(truth.images.values()), read_results(file, truth))["f1"] <= 1
    except NoseError as error:
        assert name in str(error)
