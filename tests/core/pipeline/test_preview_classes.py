"""The names and colours of classes in previews."""

from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import ImageDraw

from nose_core import Augment, Loader, NoseError
from nose_core.drawing.classes import class_colour

BLACK = np.zeros((64, 64, 3), np.uint8)
NAMES = ["cat", "dog", "owl"]
STAGES = [{"name": "a", "ops": {"flip": 1}}, {"name": "b", "ops": {}}]


@pytest.fixture
def texts(monkeypatch):
    """Each text that is drawn, with the colour of the picture just to its left."""
    drawn = []
    draw_text = ImageDraw.ImageDraw.text

    def record(self, place, text, **options):
        left, top = map(int, place)
        # A legend's swatch lies further left than a name tag's edge does.
        behind = self.im.getpixel((max(left - (12 if options["font"].size == 13 else 1), 0), top + 5))
        drawn.append((text, behind))
        draw_text(self, place, text, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    return drawn


def colours_of(name, texts):
    return [colour for text, colour in texts if text == name]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([torch.tensor([2, 1]), torch.tensor([1])], NAMES),
        ([[17.0, 3.0], [3.0]], {3: "dog", 17: "owl"}),
        ([["owl", "dog"], ["dog"]], None),
    ],
)
def test_a_box_has_its_classes_name_and_one_colour_in_every_row(labels, classes, texts):
    boxes = [(5, 10, 25, 30), (35, 40, 60, 60)]
    targets = [{"boxes": boxes[: len(own)], "labels": own} for own in labels]
    Augment("detection", schedule=STAGES).preview([BLACK] * 2, targets, classes=classes)
    dogs, owls = colours_of("dog", texts), colours_of("owl", texts)
    assert (len(dogs), len(owls)) == (6, 3) and not colours_of("cat", texts)
    assert len(set(dogs)) == len(set(owls)) == 1 and dogs[0] != owls[0]


@pytest.mark.parametrize("key", ["mask", "masks"])
def test_a_legend_lists_the_classes_that_show_in_the_colours_of_their_tints(key, texts):
    mask = np.full((64, 64), 255)
    mask[:16], mask[16:48] = 2, 7
    objects = {"masks": np.stack([mask == 7, mask == 2]), "labels": [7, 2]}
    targets = {"mask": mask} if key == "mask" else objects
    augment = Augment("segmentation", schedule=STAGES, ignore_index=255)
    picture = np.array(augment.preview(BLACK, targets, classes=NAMES))
    assert [text for text, _ in texts if len(text) < 4] == ["owl", "7"]
    for name, share in (("owl", 0.25), ("7", 0.5)):
        [swatch] = colours_of(name, texts)
        is_tinted = (np.abs(picture - 0.4 * np.array(swatch)) <= 1).all(axis=-1)
        assert is_tinted.sum() == pytest.approx(3 * share * 256**2, rel=0.01)


def test_images_are_captioned_with_the_names_that_the_dataset_lists(texts):
    class Pets(list):
        classes = NAMES

    data = Pets([(BLACK, 0), (BLACK + 255, 2)])
    schedule = [{"name": "a", "ops": {"mixup": 1}}, {"name": "b", "ops": {}}]
    given = Augment("classification", schedule=schedule, epochs=2, num_classes=3)
    for augment in (Loader(data, given).augment, Augment("classification", schedule=schedule, data=data)):
        texts.clear()
        picture = np.array(augment.preview([BLACK, BLACK + 255], torch.tensor([0, 2])))
        lines = [text for text, _ in texts if text.endswith(("cat", "owl"))]
        assert lines[:2] == lines[-2:] == ["cat", "owl"]
        share_of_white = int(lines[3].removesuffix("% owl")) / 100
        assert picture[450, 100, 0] / 255 == pytest.approx(share_of_white, abs=0.01)


def test_several_labels_are_all_named_and_values_are_not(texts):
    augment = Augment("classification", schedule="none")
    augment.preview([BLACK], torch.tensor([[1.0, 0, 1]]), classes=NAMES)
    augment.preview([BLACK], torch.tensor([1.0]), classes=NAMES)
    assert {"cat, owl", "label 1.0"} <= {text for text, _ in texts}
    with pytest.raises(NoseError, match="classes must be a list of names"):
        augment.preview([BLACK], [0], classes={"cat": 0})


def test_the_colours_of_twenty_classes_are_far_apart():
    colours = np.array([class_colour(number) for number in range(21)])
    assert min(np.linalg.norm(first - second) for first, second in combinations(colours, 2)) > 40
