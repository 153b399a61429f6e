"""Text detection in a user's own loop: the batch call and `Loader`."""

import numpy as np
import pytest
import shapely
import torch

from nose_core import Augment, Loader, NoseError, Sample
from nose_core.base.polygons import rectangle

from helpers import box

WORDS = np.array([box(50, 40, 50, 18, 10), box(120, 110, 60, 20, -15)])


def page(number):
    """Return a dark image of its own size, whose words have a brightness that tells which they are."""
    image = np.zeros((150 + number, 180, 3), np.uint8)
    y, x = np.mgrid[: len(image), :180] + 0.5
    levels = [100 + 20 * number, 110 + 20 * number]
    for word, level in zip(WORDS, levels, strict=True):
        image[shapely.intersects_xy(shapely.Polygon(word), x, y)] = level
    return image, [str(level) for level in levels]


def dataset():
    return [(image, {"polygons": WORDS, "texts": texts}) for image, texts in map(page, range(6))]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_gives_crops_whose_words_keep_their_texts_through_mosaics(workers):
    stage = {
        "name": "mix",
        "categories": ["baseline", "mix"],
        "mix_probability": 1,
        "extra_ops": ["word_mosaic"],
    }
    augment = Augment("textdet", schedule=[stage], epochs=3, size=96, mean=0, std=1)
    loader = Loader(dataset(), augment, 3, num_workers=workers)
    checked = from_two_pages = 0
    for epoch in range(3):
        loader.set_epoch(epoch)
        for inputs, targets in loader:
            assert inputs.shape == (3, 3, 96, 96)
            for image, target in zip(inputs, targets, strict=True):
                from_two_pages += len({(int(text) - 100) // 20 for text in target["texts"]}) == 2
                for word, text, ignored in zip(
                    target["polygons"], target["texts"], target["ignore"], strict=True
                ):
                    x, y = word.mean(dim=0).int()
                    if not ignored:
                        assert round(255 * image[0, y, x].item()) == int(text)
                        checked += 1
    assert checked > 10 and from_two_pages > 5


def test_the_batch_call_gives_what_a_run_trains_on():
    augment = Augment("textdet", epochs=10, size=96, mean=0, std=1)
    images, targets = zip(*dataset(), strict=True)
    mixed = 0
    for step in range(12):
        plans = augment.draw(range(6 * step, 6 * step + 6), epoch=0)
        mixed += plans.mix is not None
        samples = augment.each([Sample.of(image, WORDS) for image in images], plans)
        inputs, moved = augment(images, targets, plans=plans)
        for sample, image, target in zip(samples, inputs, moved, strict=True):
            assert np.array_equal((255 * image).round().byte().permute(1, 2, 0), sample.image)
            assert target["polygons"].numpy() == pytest.approx(sample.polygons, abs=1e-3)
            assert target["ignore"].tolist() == sample.ignore.tolist()
    assert 0 < mixed < 12


@pytest.mark.parametrize(
    "item", [Sample.of, lambda *pair: pair, lambda image, words: {"image": image, "polygons": words}]
)
def test_every_form_of_item_comes_back_with_its_flags(item):
    items = [item(page(0)[0], WORDS), item(page(1)[0], []), item(page(2)[0], WORDS[:1])]
    [(_, targets)] = Loader(items, Augment("textdet", schedule="baseline", size=64), shuffle=False)
    assert [target["polygons"].shape for target in targets] == [(2, 4, 2), (0, 4, 2), (1, 4, 2)]
    assert [(len(target["ignore"]), target["ignore"].dtype) for target in targets] == [
        (n, torch.bool) for n in (2, 0, 1)
    ]


def test_validation_images_keep_their_own_size():
    augment = Augment("textdet", size=64)
    inputs, [target] = next(iter(Loader(dataset(), augment, 1, train=False)))
    assert inputs.shape == (1, 3, 150, 180)
    assert target["polygons"].numpy() == pytest.approx(WORDS)
    with pytest.raises(NoseError, match="one at a time"):
        list(Loader(dataset(), augment, 2, train=False))


def test_a_mask_follows_the_crop():
    image = np.zeros((200, 300, 3), np.uint8)
    image[80:120, 100:200] = 255
    target = {"polygons": [rectangle(100, 80, 200, 120)], "mask": image[..., 0] > 0}
    augment = Augment("textdet", schedule="baseline", size=64, mean=0, std=1)
    inputs, targets = augment([image] * 8, [target] * 8, epoch=0, step=0)
    masks = torch.stack([target["mask"] for target in targets])
    assert masks.any() and ((inputs[:, 0] > 0.5) == masks).float().mean() > 0.98


def test_a_run_refuses_a_mean_that_it_would_not_use(nose):
    outcome = nose("run", "--task", "textdet", "--set", "augment.mean=0.5")
    assert outcome.code == 1 and "EAST normalises" in outcome.err


@pytest.mark.parametrize("nested", [True, False])
def test_polygons_under_any_key_get_flags(nested):
    image = page(0)[0]
    plain = Augment("textdet", epochs=10, size=64)
    declared = Augment("textdet", epochs=10, size=64, targets={"quads": "polygons"})
    target = {"words": {"polygons": WORDS}} if nested else {"quads": WORDS}
    for step in range(6):
        _, expected = plain([image] * 4, [{"polygons": WORDS}] * 4, epoch=0, step=step)
        _, moved = declared([image] * 4, [target] * 4, epoch=0, step=step)
        flags = [(each["words"] if nested else each)["ignore"].tolist() for each in moved]
        assert flags == [each["ignore"].tolist() for each in expected]


def test_a_batch_with_no_words_has_the_form_of_any_other():
    image = page(0)[0]
    items = [
        (image, {"id": 0}),
        (image, {"id": 1, "polygons": [], "texts": []}),
        (image, {"id": 2, "polygons": WORDS}),
    ]
    batches = [targets for _, targets in Loader(items, Augment("textdet"), 1, train=False)]
    assert [(len(target["polygons"]), len(target["ignore"])) for [target] in batches] == [
        (0, 0),
        (0, 0),
        (2, 2),
    ]
    assert batches[1][0]["texts"] == []


def test_polygons_of_mixed_lengths_keep_their_corners_through_mixing():
    target = {"polygons": [WORDS[0], WORDS[1, :3]], "texts": ["4", "3"]}
    augment = Augment("textdet", epochs=10, size=96)
    for step in range(8):
        for moved in augment([page(0)[0]] * 4, [target] * 4, epoch=0, step=step)[1]:
            for polygon, text, ignored in zip(
                moved["polygons"], moved["texts"], moved["ignore"], strict=True
            ):
                assert len(polygon) == int(text) or ignored  # a word that a mosaic cuts becomes a box


def test_a_preview_refuses_an_op_that_words_cannot_follow(nose):
    outcome = nose("preview", "--task", "textdet", "--op", "mixup", "--out", "a.png")
    assert outcome.code == 1 and "cannot follow" in outcome.err
