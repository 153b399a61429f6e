"""A user's `collate_fn` gets finished items, in the structure that their dataset gave them."""

from typing import NamedTuple

import lightning as L
import numpy as np
import pytest
import torch
from accelerate import Accelerator
from PIL import Image
from torch.utils.data import IterableDataset, default_collate, get_worker_info
from torch.utils.data._utils.pin_memory import pin_memory
from transformers import ResNetConfig, ResNetForImageClassification, TrainingArguments

from nose_core import Augment, AugmentedTrainer, Loader, NoseError, Sample, Stage
from nose_core.loading.batcher import finish

from helpers import box, noise

pytestmark = pytest.mark.filterwarnings("ignore")

MIXING = [Stage(name="a", categories=("baseline", "transform", "mix"), mix_probability=1)]
ITEMS = [(noise(16, 16, seed), seed) for seed in range(12)]


class Named(NamedTuple):
    picture: object
    digit: object


class Stream(IterableDataset):
    def __iter__(self):
        return iter(ITEMS)


def mixing(recipe="cifar10", **options):
    if recipe == "cifar10":
        options["num_classes"] = 12
    return Augment(recipe, epochs=2, schedule=MIXING, **options)


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def structure(value):
    if isinstance(value, dict):
        return [(key, structure(inner)) for key, inner in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [structure(inner) for inner in value]
    return value if isinstance(value, str | None) else "numbers"


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize(
    "make",
    [
        lambda image, n: image,
        lambda image, n: (image,),
        lambda image, n: (image, n),
        lambda image, n: [image, n, f"{n}.png"],
        lambda image, n: (image, None, f"{n}.png"),
        lambda image, n: (image, {}),
        lambda image, n: (image, {"label": n}),
        lambda image, n: Named(image, n),
        lambda image, n: {"img": image},
        lambda image, n: {"label": n, "image": image},
        lambda image, n: {"cls": n, "jpg": image},
        lambda image, n: {"__key__": str(n), "cls": n, "png": image},
        lambda image, n: {"pixel_values": image, "label": n},
        lambda image, n: {"about": {"file": str(n)}, "image": image, "mask": image[..., 0]},
    ],
)
def test_items_keep_their_structure(make, train):
    dataset = [make(image, n) for image, n in ITEMS[:3]]
    [items] = Loader(dataset, mixing(), train=train, shuffle=False, collate_fn=lambda items: items)
    assert structure(items) == structure(dataset)


@pytest.mark.parametrize("options", [{}, {"views": 2}, {"soft_labels": False}, {"train": False}])
def test_pytorchs_own_collating_gives_the_usual_batches(options):
    usual = list(Loader(ITEMS, mixing(), 4, **options))
    assert_same(list(Loader(ITEMS, mixing(), 4, collate_fn=default_collate, **options)), usual)


def test_labels_are_mixed_as_their_images_are():
    dataset = [{"img": np.full((8, 8, 3), 255 * (n % 2), np.uint8), "cls": n % 2} for n in range(8)]
    only_mixing = [Stage(name="a", categories=("mix",), ops_per_image=0, mix_probability=1)]
    augment = Augment("cifar10", schedule=only_mixing, num_classes=2, mean=0, std=1)
    [items] = Loader(dataset, augment, collate_fn=list)
    whites = [item["img"].mean().item() for item in items]
    assert whites == pytest.approx([item["cls"][1].item() for item in items], abs=1e-5)
    assert any(0.01 < white < 0.99 for white in whites)


def test_objects_and_aligned_images_are_those_of_the_usual_batch():
    dataset = [
        {"image": image, "after": 255 - image, "boxes": [(2, 2, 14, 12)], "labels": [n]} for image, n in ITEMS
    ]
    del dataset[1]["boxes"], dataset[1]["labels"]
    augment = mixing("detection", size=24, targets={"after": "image"})
    [(inputs, targets)] = Loader(dataset, augment)
    [items] = Loader(dataset, augment, collate_fn=list)
    assert_same(items, [{"image": image, **own} for image, own in zip(inputs, targets, strict=True)])


def test_a_sample_becomes_an_image_with_a_dict():
    dataset = [Sample.of(noise(20, 30 + n), [box(10, 10, 8, 4)]) for n in range(2)]
    [[_, (image, targets)]] = Loader(dataset, Augment("textdet"), train=False, collate_fn=list)
    assert image.shape == (3, 20, 31) and list(targets) == ["polygons", "ignore"]
    assert np.allclose(targets["polygons"], dataset[1].polygons)


def test_validation_images_keep_their_mixed_sizes():
    pictures = [noise(20 + n, 30 - n, n) for n in range(3)]
    dataset = [(Image.fromarray(each), {"mask": each[..., 0], "boxes": [(2, 3, 9, 8)]}) for each in pictures]
    del dataset[1][1]["boxes"]
    augment = Augment("detection", mean=0.5, std=0.25)
    [items] = Loader(dataset, augment, train=False, collate_fn=list)
    for picture, (image, targets) in zip(pictures, items, strict=True):
        assert np.allclose(image.permute(1, 2, 0), (picture / 255 - 0.5) / 0.25, atol=1e-5)
        assert np.array_equal(targets["mask"], picture[..., 0])
    assert [targets["boxes"].tolist() for _, targets in items] == [[[2, 3, 9, 8]], [], [[2, 3, 9, 8]]]

    dataset[2][1]["mask"] = pictures[0][..., 0]
    with pytest.raises(NoseError, match="item 2 of the data set"):
        list(Loader(dataset, augment, train=False, collate_fn=list))
    with pytest.raises(NoseError, match="pass size=N"):
        list(Loader(pictures, augment, collate_fn=list))


def test_an_image_of_its_own_size_with_no_objects_has_empty_ones_like_the_others():
    objects = {
        "boxes": [(1, 1, 9, 9)],
        "masks": np.ones((1, 24, 24), np.uint8),
        "keypoints": [[(3, 3, 1)] * 2],
    }
    dataset = [(noise(24, 24), objects), (noise(20, 24), {})]
    [[_, (_, empty)]] = Loader(dataset, Augment("detection"), train=False, collate_fn=list)
    assert empty["masks"].shape == (0, 20, 24) and empty["masks"].dtype == torch.uint8
    assert empty["keypoints"].shape == (0, 2, 3)


@pytest.mark.parametrize("batch", [None, [], [1, 2], (1, 2), NoseError("only a value")])
def test_whatever_it_returns_is_the_batch(batch):
    batches = list(Loader(ITEMS, mixing(), 6, collate_fn=lambda items: batch))
    assert [each is batch for each in batches] == [True, True]


def in_a_worker(items):
    assert get_worker_info()
    return default_collate(items)


@pytest.mark.parametrize("dataset", [ITEMS, Stream()], ids=["list", "stream"])
def test_it_runs_in_the_workers_and_resumes(dataset):
    def second_epoch(loader):
        loader.set_epoch(1)
        return list(loader)

    usual = second_epoch(Loader(dataset, mixing(), 4))
    loader = Loader(dataset, mixing(), 4, collate_fn=in_a_worker, num_workers=2, persistent_workers=True)
    assert_same(second_epoch(loader), usual)
    loader.load_state_dict(loader.state_dict() | {"epoch": 1, "step": 2})
    assert_same(list(loader), usual[2:])


def test_a_batch_that_can_pin_itself_is_asked_to():
    class Pinnable:
        def pin_memory(self):
            return "pinned"

    loader = Loader(ITEMS, mixing(), 4, collate_fn=lambda items: [Pinnable()])
    entries = loader.dataset.__getitems__(list(loader.sampler)[:4])
    assert finish(pin_memory(loader.collate_fn.begin(entries))) == ["pinned"]


def as_keywords(items):
    inputs, labels = default_collate(items)
    return {"pixel_values": inputs, "labels": labels}


@pytest.mark.parametrize("dataset", [ITEMS, Stream()], ids=["list", "stream"])
def test_accelerate_keeps_it(dataset):
    prepared = Accelerator(cpu=True).prepare(Loader(dataset, mixing(), 4, collate_fn=as_keywords))
    batches = [(batch["pixel_values"], batch["labels"]) for batch in prepared]
    assert_same(batches, list(Loader(dataset, mixing(), 4)))


def test_lightning_keeps_it_in_the_loader_that_it_rebuilds():
    class Echo(L.LightningModule):
        def predict_step(self, batch):
            return batch["labels"]

    trainer = L.Trainer(logger=False, enable_progress_bar=False, accelerator="cpu")
    predicted = trainer.predict(Echo(), Loader(ITEMS, mixing(), 5, train=False, collate_fn=as_keywords))
    assert torch.cat(predicted).tolist() == [*range(12)]


def test_the_trainer_uses_a_data_collator(tmp_path):
    seen = []

    def collator(items):
        seen.extend(items)
        return as_keywords([(item["image"], item["label"]) for item in items])

    config = ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic", num_labels=12)
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "save_strategy": "no"}
    arguments = TrainingArguments(tmp_path, num_train_epochs=1, **quiet)
    dataset = [{"image": image, "label": n, "unused": [1, 2]} for image, n in ITEMS]
    model = ResNetForImageClassification(config)
    AugmentedTrainer(model, arguments, collator, dataset, augment=mixing()).train()
    assert sorted(item["label"] for item in seen) == [*range(12)]
    assert list(seen[0]) == ["image", "label"]


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (ITEMS, {"collate_fn": "pad"}, "must be a function"),
        (ITEMS, {"collate_fn": list, "as_dict": True}, "leave out as_dict"),
        (ITEMS, {"collate_fn": list, "return_mix": True}, "leave out return_mix"),
        ([{"jpg": noise(), "cls": 0, "label": 1}], {"collate_fn": list}, "rename one"),
    ],
)
def test_what_has_no_meaning_is_refused(dataset, options, message):
    with pytest.raises(NoseError, match=message):
        list(Loader(dataset, mixing(), **options))


def test_one_that_is_assigned_later_is_refused_and_not_ignored():
    loader = Loader(ITEMS, mixing())
    loader.collate_fn = list
    with pytest.raises(NoseError, match="pass yours as"):
        list(loader)
