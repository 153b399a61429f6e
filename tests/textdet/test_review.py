import numpy as np

from nose_tasks.textdet.boxes import Outcome
from nose_tasks.textdet.icdar import Detections, Labels
from nose_tasks.textdet.review import review

from helpers import box, image_bytes, write_files


def test_missed_words_and_false_boxes_are_counted_drawn_and_told_by_height():
    words = [box(60, 30, 80, 24), box(60, 80, 80, 26), box(60, 130, 80, 8, 10), box(200, 30, 80, 24)]
    labels = Labels(words, ignore=[False, False, False, True])
    found = Detections([box(200, 130, 40, 20), words[3], words[1]], [0.5, 0.7, 0.9])
    result = review([Outcome("a.jpg", labels, found, lambda: np.zeros((200, 300, 3), np.uint8))], "ic15")
    assert result.results.rows == [("a.jpg", 3, 1, 2, 1)]
    assert result.sections[1].content.rows == [("0 to 10", 1, 0), ("20 to 30", 2, 0.5)]
    [(picture, _)] = result.sections[0].content.pictures
    top_edges = [picture[y - 2 : y + 2, x].max(axis=0) > 80 for x, y in ((60, 18), (60, 67), (200, 120))]
    assert np.array_equal(top_edges, [[1, 1, 0], [0, 1, 0], [1, 0, 1]])  # yellow, green and magenta


def test_anyones_results_are_drawn_on_their_images(nose, tmp_path):
    labels = {"gt_Shop.txt": "0,0,9,0,9,9,0,9,a", "gt_empty.txt": ""}
    write_files(tmp_path / "gt", labels | {"Shop.jpg": image_bytes()})
    write_files(tmp_path / "res", {"res_Shop.txt": "20,0,29,0,29,9,20,9"})
    scoring = ("eval", "icdar", "--gt", "gt", "--pred", "res")
    assert nose(*scoring).code == 0 and not (tmp_path / "runs").exists()
    assert nose(*scoring, "--images", "gt", "--out", "scores").code == 0
    assert (tmp_path / "scores" / "report.html").read_text().count("<figure") == 1
    assert "are for --model" in nose(*scoring, "--test-size", 640).err
