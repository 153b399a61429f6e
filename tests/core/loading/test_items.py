"""Items of every form, and streams of them."""

import json
import random
import subprocess
from itertools import chain

import datasets
import numpy as np
import pytest
import torch
import webdataset
from PIL import Image
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, get_worker_info

from nose_core import Augment, Loader, NoseError

from helpers import image_bytes, noise, torchrun
from paint import colours, painting

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
IMAGE, MASK = noise(20, 30), np.ones((20, 30), np.uint8)


def first(items, recipe="classification", **options):
    return next(iter(Loader(items, Augment(recipe, epochs=9, num_classes=3, size=8), **options)))


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("workers", [0, 1])
def test_other_keys_are_kept_and_masks_are_resized(train, workers):
    items = [
        {"image": IMAGE, "mask": Image.fromarray(MASK), "label": 2, "id": n, "file": f"{n}.png"}
        for n in range(3)
    ]
    inputs, targets = first(items, "segmentation", train=train, shuffle=False, num_workers=workers)
    assert (inputs.shape, targets["mask"].shape, targets["mask"].dtype) == (
        (3, 3, 8, 8),
        (3, 8, 8),
        torch.int64,
    )
    assert (targets["id"].tolist(), targets["file"]) == ([0, 1, 2], ["0.png", "1.png", "2.png"])
    assert targets["label"].tolist() == [[0, 0, 1] if train else 2] * 3


@pytest.mark.parametrize("train", [True, False])
def test_a_batch_has_the_form_of_its_items(train):
    boxes = {"boxes": [(2, 2, 28, 18)], "labels": [1]}
    assert first([(IMAGE, MASK)] * 2, train=train)[1].shape == (2, 8, 8)
    assert first([(IMAGE, 1, "a")] * 2, train=train)[2] == ["a", "a"]
    assert first([IMAGE] * 2, train=train)[1] is None
    assert first([(IMAGE, np.full((5, 2), 9))] * 2, "keypoints", train=train)[1].shape == (2, 5, 2)
    for item in ((IMAGE, boxes), {"image": IMAGE, **boxes}):
        assert [each["boxes"].shape[1:] for each in first([item] * 2, "detection", train=train)[1]] == [
            (4,)
        ] * 2
    [(_, values)] = Loader([(IMAGE, [1.5, -2.0])] * 2, Augment("classification", epochs=9), train=train)
    assert values.tolist() == [[1.5, -2]] * 2 and values.dtype == torch.float32


def test_images_with_no_objects_may_lack_their_keys():
    items = [(IMAGE, {"image_id": 1}), (IMAGE, {"image_id": 2, "boxes": [(2, 2, 28, 18)], "track": [7]})]
    for batch_size in (1, 2):
        batches = Loader(
            items, Augment("detection", targets={"track": "per_object"}), batch_size, train=False
        )
        assert [len(each["boxes"]) for _, targets in batches for each in targets] == [0, 1]


def test_a_single_number_is_a_label_under_any_recipe():
    assert first([(IMAGE, 1)] * 2, "segmentation")[1].tolist() == [[0, 1, 0]] * 2


def test_items_for_a_hugging_face_model_keep_their_class_numbers_and_are_not_mixed():
    items = [{"pixel_values": np.full((8, 8, 3), 255 * n, np.uint8), "labels": n} for n in range(2)]
    mixing = [{"name": "a", "categories": ["mix"], "ops_per_image": 0, "mix_probability": 1}]
    [batch] = Loader(items, Augment("cifar10", schedule=mixing, mean=0, std=1))
    assert batch.keys() == {"pixel_values", "labels"} and batch["labels"].dtype == torch.int64
    assert torch.allclose(batch["pixel_values"].mean(dim=(1, 2, 3)), batch["labels"].float())


def test_it_is_a_data_loader_that_shows_its_data_set_and_takes_a_batch_sampler():
    items = datasets.Dataset.from_dict({"image": [Image.fromarray(IMAGE)] * 5, "label": range(5)})
    loader = Loader(items, painting(epochs=6), batch_sampler=BatchSampler([4, 0, 2], 2, False))
    assert isinstance(loader, DataLoader) and len(loader) == 2
    assert (len(loader.dataset), loader.dataset[1]["label"], loader.dataset.column_names) == (
        5,
        1,
        ["image", "label"],
    )
    loader.set_epoch(5)
    assert [(colours(inputs), each.argmax(dim=1).tolist()) for inputs, each in loader] == [
        (["blue"], [4, 0]),
        (["blue"], [2]),
    ]


class Whole(IterableDataset):
    """Every worker would read all of it."""

    def numbers(self):
        return range(13)

    def __iter__(self):
        return ((torch.zeros(3, 8, 8).byte(), number) for number in self.numbers())


class Shuffled(Whole):
    def numbers(self):
        return random.sample(range(13), 13)


class Unrepeatable(Whole):
    def numbers(self):
        return np.random.default_rng().permutation(13)


class Splits(Whole):
    def numbers(self):
        return range(get_worker_info().id, 13, get_worker_info().num_workers)


class Ranged(Whole):
    """Its workers are told their parts as they start, as in PyTorch's manual."""

    part = range(13)

    def numbers(self):
        return self.part


def tell_part(worker):
    get_worker_info().dataset.part = range(13)[worker::2]


def hugging_face(folder):
    items = datasets.Dataset.from_dict({"image": [Image.new("RGB", (8, 8))] * 13, "label": range(13)})
    return items.to_iterable_dataset(num_shards=4).shuffle(seed=0)


def shards(folder):
    for shard in range(2):
        with webdataset.TarWriter(str(folder / f"{shard}.tar")) as writer:
            for number in range(shard, 13, 2):
                writer.write({"__key__": str(number), "png": image_bytes(noise(8, 8), "PNG"), "cls": number})
    return webdataset.WebDataset(
        [str(folder / f"{shard}.tar") for shard in range(2)], shardshuffle=False
    ).decode("pil")


def labels_of(targets):
    return (targets["label"] if isinstance(targets, dict) else targets).argmax(dim=1).tolist()


@pytest.mark.parametrize("make", [Whole, Shuffled, Splits, Ranged, hugging_face, shards])
def test_persistent_workers_read_each_item_of_a_stream_once_in_its_stage(make, tmp_path):
    stream = make() if isinstance(make, type) else make(tmp_path)
    augment = painting(epochs=6, num_classes=13)
    start = tell_part if make is Ranged else None
    loader = Loader(stream, augment, 3, num_workers=2, persistent_workers=True, worker_init_fn=start)
    for epoch, stage in ((0, "red"), (3, "green"), (5, "blue")):
        loader.set_epoch(epoch)
        inputs, targets = zip(*loader, strict=True)
        assert sorted(label for each in targets for label in labels_of(each)) == [*range(13)]
        assert colours(torch.cat(inputs)) == [stage] and len(torch.cat(inputs).unique(dim=0)) == 13


class SplitsAndShuffles(Splits):
    def numbers(self):
        return np.random.default_rng().permutation(super().numbers())


class UnrepeatableImages(IterableDataset):
    """Its pixels differ in every reading, so that no two beginnings match by chance."""

    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        return ((np.random.default_rng().integers(0, 256, (8, 8, 3), np.uint8), n) for _, n in self.stream)


@pytest.mark.parametrize(("stream", "sharded"), [(Unrepeatable(), False), (SplitsAndShuffles(), True)])
def test_a_stream_that_cannot_be_told_gets_one_worker_until_the_user_says(stream, sharded, recwarn):
    def read(**options):
        loader = Loader(
            UnrepeatableImages(stream), painting(epochs=6, num_classes=13), 3, num_workers=2, **options
        )
        return loader.num_workers, sorted(label for _, targets in loader for label in labels_of(targets))

    assert read(sharded=sharded) == (2 if sharded else 1, [*range(13)])
    assert not any("sharded=True" in str(warning.message) for warning in recwarn)
    with pytest.warns(UserWarning, match="sharded=True"):
        assert read() == (1, [*range(13)])


def test_a_shuffled_webdataset_keeps_its_workers(tmp_path):
    loader = Loader(shards(tmp_path).shuffle(20), painting(epochs=6, num_classes=13), 3, num_workers=2)
    assert loader.num_workers == 2
    assert sorted(label for _, targets in loader for label in labels_of(targets)) == [*range(13)]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream_counted_in_steps_goes_on_over_its_passes_and_resumes(workers):
    def passes(loader, epochs):
        for epoch in epochs:
            loader.set_epoch(epoch)
            yield from loader

    whole, stopped, resumed = (
        Loader(Whole(), painting(steps=12, num_classes=13), 3, num_workers=n) for n in (0, workers, workers)
    )
    expected = list(passes(whole, range(3)))
    assert [colours(inputs)[0] for inputs, _ in expected] == ["red"] * 6 + ["green"] * 4 + ["blue"] * 2
    before = [batch for _, batch in zip(range(7), passes(stopped, range(3)), strict=False)]
    resumed.load_state_dict(stopped.state_dict())
    torch.testing.assert_close(before + list(passes(resumed, [1, 2])), expected)
    with pytest.raises(NoseError, match="steps_per_epoch"):
        list(passes(Loader(Whole(), painting(steps=12, num_classes=13)), [1]))


@pytest.mark.slow
def test_two_processes_with_two_workers_read_each_item_once(tmp_path):
    (tmp_path / "read.py").write_text("""
import json, torch, torch.distributed as dist
from accelerate import Accelerator, skip_first_batches
from nose_core import Loader
from paint import colours, painting

class Stream(torch.utils.data.IterableDataset):
    def __init__(self, by_rank, by_worker):
        self.by_rank, self.by_worker = by_rank, by_worker

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        numbers = range(24)[dist.get_rank() :: 2] if self.by_rank else range(24)
        return (ITEMS[n] for n in (numbers[worker.id :: 2] if self.by_worker else numbers))

ITEMS = [(torch.zeros(3, 8, 8).byte(), n) for n in range(24)]
accelerator = Accelerator(cpu=True)
torch.manual_seed(dist.get_rank())
options = {"augment": painting(epochs=6, num_classes=24), "batch_size": 3, "num_workers": 2}
loaders = [Loader(Stream(by_rank, by_worker), **options) for by_rank in (0, 1) for by_worker in (0, 1)]
loaders += [Loader(ITEMS, **options)]
loaders += accelerator.prepare(Loader(ITEMS, **options), Loader(Stream(0, 0), **options))
loaders += [skip_first_batches(accelerator.prepare(Loader(ITEMS, **options)), 0)]
seen = []
for loader in loaders:
    loader.set_epoch(4)
    seen.append([(colours(x), y.argmax(1).tolist(), x.flatten(1).tolist()) for x, y in loader])
json.dump(seen, open(f"{dist.get_rank()}.json", "w"))
dist.destroy_process_group()
""")
    subprocess.run([*torchrun(2), "read.py"], cwd=tmp_path, check=True, timeout=240)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for one, other in zip(*ranks, strict=True):
        stages, labels, images = ([*chain(*parts)] for parts in zip(*one, *other, strict=True))
        assert len(one) == len(other) == 4 and sorted(labels) == [*range(24)]
        assert set(stages) == {"green"} and len(set(map(tuple, images))) == 24


def test_a_stream_that_cannot_be_told_is_refused_with_a_worker_init_fn():
    with pytest.raises(NoseError, match="sharded=True"):
        Loader(UnrepeatableImages(Whole()), painting(epochs=6), num_workers=2, worker_init_fn=np.random.seed)


def test_values_to_regress_are_no_classes_though_the_dataset_lists_whole_numbers():
    class Ages(list):
        targets = list(range(20, 32))  # noqa: RUF012

    ages = Ages((IMAGE, float(age)) for age in Ages.targets)
    augment = Augment("classification", epochs=30, size=8, exclude_ops=["mixup", "cutmix"])
    [(_, targets)] = Loader(ages, augment, 12, shuffle=False)
    assert targets.tolist() == Ages.targets
