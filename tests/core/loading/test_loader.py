"""The loader, with ops that paint each stage its own colour."""

import json
import os
import subprocess

import lightning as L
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, WeightedRandomSampler

from nose_core import Augment, Loader, NoseError
from nose_core.loading.batcher import finish

from helpers import noise, torchrun
from paint import colours, painting

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

STAGES = ["red"] * 3 + ["green"] * 2 + ["blue"]


def copies(count=12):
    """Of one image, each labelled with its index."""
    return TensorDataset(torch.zeros(count, 3, 8, 8, dtype=torch.uint8), torch.arange(count))


def epochs_of(loader, epochs):
    passes = []
    for epoch in epochs:
        loader.set_epoch(epoch)
        passes.append(list(loader))
    return passes


@pytest.mark.parametrize(("workers", "start"), [(1, "fork"), (4, "fork"), (2, "spawn")])
def test_persistent_workers_paint_each_stage_just_as_the_main_process_does(workers, start):
    options = {"num_workers": workers, "persistent_workers": True, "multiprocessing_context": start}
    passes = epochs_of(Loader(copies(), painting(epochs=6), 4, **options), range(6))
    assert [[colours(inputs) for inputs, _ in each] for each in passes] == [[[stage]] * 3 for stage in STAGES]
    torch.testing.assert_close(
        passes, epochs_of(Loader(copies(), painting(epochs=6), 4), range(6)), rtol=0, atol=0
    )
    assert len(torch.cat([inputs for each in passes for inputs, _ in each]).unique(dim=0)) == 6 * 12


def test_a_loader_may_itself_be_used_inside_a_worker():
    class Wrapped(IterableDataset):
        def __iter__(self):
            return iter(Loader(copies(), painting(epochs=6), 4))

    batches = DataLoader(Wrapped(), batch_size=None, num_workers=1, multiprocessing_context="fork")
    assert [colours(inputs) for inputs, _ in batches] == [["red"]] * 3


def test_one_epoch_and_a_run_counted_in_steps_pass_through_every_stage():
    [once] = epochs_of(loader := Loader(copies(), painting(epochs=1), 2), [0])
    assert [loader.augment.stage(0).name, loader.augment.stage(0, 5).name] == ["red", "blue"]
    in_steps = epochs_of(Loader(copies(), painting(steps=6), 4), [0, 1])
    for batches in (once, in_steps[0] + in_steps[1]):
        assert [colours(inputs)[0] for inputs, _ in batches] == STAGES


@given(st.integers(1, 40), st.integers(1, 12), st.booleans())
def test_each_sample_comes_once_and_no_last_batch_is_a_lone_image(count, batch_size, drop_last):
    loader = Loader(copies(count), painting(epochs=6, num_classes=40), batch_size, drop_last=drop_last)
    batches = [targets.argmax(dim=1).tolist() for _, targets in loader]
    seen = [index for each in batches for index in each]
    assert len(batches) == len(loader) and len(seen) == len(set(seen)) == count - drop_last * (
        count % batch_size
    )
    assert all(len(each) == batch_size for each in (batches if drop_last else batches[:-1]))
    assert all(len(each) >= min(2, batch_size, count) for each in batches)


def test_forgetting_the_epoch_is_an_error_but_a_first_look_is_not():
    loader = Loader(copies(), painting(epochs=6), 4)
    next(iter(loader))
    assert len(list(loader)) == 3
    with pytest.raises(NoseError, match="set_epoch"):
        list(loader)


def test_every_kind_of_image_at_mixed_sizes_comes_out_alike():
    red = np.zeros((30, 50, 3), np.uint8) + np.uint8([255, 0, 0])
    tensor = torch.from_numpy(red).permute(2, 0, 1)
    images = [
        red,
        red / 255,
        tensor,
        tensor / 255,
        *(Image.fromarray(red[:9]).convert(m) for m in ("P", "RGBA", "CMYK")),
    ]
    dataset = [(image, 1) for image in images] + [
        {"image": Image.fromarray(np.full((5, 5), 0x8080, np.uint16)), "label": 0}
    ]
    augment = Augment("classification", epochs=9, num_classes=2, mean=0, std=1, size=224)
    [(inputs, labels)] = Loader(dataset, augment, train=False)
    assert inputs.shape == next(iter(Loader(dataset, augment)))[0].shape == (8, 3, 224, 224)
    assert (255 * inputs.mean(dim=(2, 3))).round().tolist() == [[255, 0, 0]] * 7 + [[128] * 3]
    assert labels.tolist() == [1] * 7 + [0]


def test_grey_data_stays_grey_at_its_own_size_unless_asked():
    digits, augment = [(Image.new("L", (28, 20)), 0)] * 4, Augment("cifar10")
    assert next(iter(Loader(digits, augment)))[0].shape == (4, 1, 20, 28)
    assert next(iter(Loader(digits, augment, channels=3)))[0].shape == (4, 3, 20, 28)


class OpensItsFileOnFirstUse:
    opened_by = None

    def __len__(self):
        return 8

    def __getitem__(self, index):
        self.opened_by = self.opened_by or os.getpid()
        return torch.full((3, 4, 4), 1.001), np.array([self.opened_by == os.getpid()], np.uint8)


def test_workers_inherit_no_open_file_and_odd_floats_and_labels_are_taken():
    batches = Loader(OpensItsFileOnFirstUse(), Augment("cifar10"), 4, train=False, num_workers=2)
    assert [labels.tolist() for _, labels in batches] == [[1] * 4] * 2


def test_a_users_sampler_is_followed_and_its_repeats_are_augmented_apart():
    sampler = WeightedRandomSampler([0] * 11 + [1], num_samples=8)
    [(inputs, targets)] = Loader(copies(), painting(epochs=6), 8, sampler=sampler)
    assert targets.argmax(dim=1).tolist() == [11] * 8 and len(inputs.unique(dim=0)) == 8


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (["a.jpg"], r"item 0 .* must be \(image, label\)"),
        ([(noise(), 0), (torch.randn(3, 48, 80), 0)], "item 1 .*Normalize"),
        ([(noise(), 99)], "num_classes=10"),
        ([(noise(), 0), (noise(9, 9), 0)], "pass size="),
        ([(noise(), 0, noise())], "position 2.* would not follow"),
        ([], "empty"),
        (iter([]), "has a length"),
    ],
)
def test_a_wrong_data_set_is_explained_without_a_workers_traceback(dataset, message):
    with pytest.raises(NoseError, match=message) as caught:
        list(Loader(dataset, Augment("cifar10"), num_workers=1))
    assert "Traceback" not in str(caught.value)


def test_a_batch_is_finished_as_it_is_pinned_and_an_error_still_arrives(monkeypatch):
    pinned = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(tensor) or tensor)

    def through_the_pinning_thread(augment):
        loader = Loader(copies(), augment, 4, return_mix=True)
        entries = loader.dataset.__getitems__(list(loader.sampler)[:4])
        return finish(loader.collate_fn.begin(entries).pin_memory()), loader

    batch, loader = through_the_pinning_thread(painting(epochs=6))
    torch.testing.assert_close(batch, next(iter(loader)))
    assert len(pinned) == 4 and batch[2].partner.shape == (4,)
    with pytest.raises(NoseError, match="mean has 2 values"):
        through_the_pinning_thread(Augment("cifar100", mean=(0.1, 0.2)))


def test_two_processes_share_out_the_samples_and_draw_apart_with_a_scripts_op_under_spawn(tmp_path):
    (tmp_path / "train.py").write_text("""
import json, torch, torch.distributed as dist
from nose_core import Augment, Loader, Stage, register_op

@register_op("static", category="mine", limit=None)
def static(image, magnitude, rng):
    return rng.integers(0, 256, image.shape, "uint8")

if __name__ == "__main__":
    data = torch.utils.data.TensorDataset(torch.zeros(13, 3, 2, 2).byte(), torch.arange(13))
    augment = Augment("cifar100", extra_ops=["static"], schedule=[Stage(name="s", categories=["mine"])])
    loader = Loader(data, augment, 3, num_workers=1, persistent_workers=True, multiprocessing_context="spawn")
    dist.init_process_group("gloo")
    seen = []
    for epoch in range(2):
        loader.set_epoch(epoch)
        seen.append([(inputs.flatten(1).tolist(), targets.argmax(1).tolist()) for inputs, targets in loader])
    json.dump(seen, open(f"{dist.get_rank()}.json", "w"))
    dist.destroy_process_group()
""")
    subprocess.run([*torchrun(2), "train.py"], cwd=tmp_path, check=True, timeout=240)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for first, second in zip(*ranks, strict=True):
        assert len(first) == len(second) == 2
        assert sorted(index for _, indices in first + second for index in indices) == [*range(13)]
    assert (
        len({tuple(image) for rank in ranks for each in rank for images, _ in each for image in images}) == 26
    )


class Recorder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def training_step(self, batch):
        self.seen.append((colours(batch[0]), batch[0].sum().item(), batch[1].argmax(dim=1).tolist()))
        return self.layer.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "every", [{"every_n_epochs": 1}, {"every_n_train_steps": 1}], ids=["epochs", "steps"]
)
def test_lightning_resumes_from_any_checkpoint_with_the_batches_of_the_unbroken_run(every, tmp_path):
    def fit(checkpoint=None, callbacks=()):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = L.Trainer(
            max_epochs=6,
            accelerator="cpu",
            callbacks=[*callbacks],
            enable_checkpointing=bool(callbacks),
            **quiet,
        )
        loader = Loader(copies(), painting(epochs=6), 4, num_workers=2, persistent_workers=True)
        trainer.fit(model := Recorder(), loader, ckpt_path=checkpoint)
        return model.seen

    whole = fit(callbacks=[L.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **every)])
    assert [seen for seen, *_ in whole] == [[stage] for stage in STAGES for _ in range(3)]
    for step in (3, 9, 15) if "every_n_epochs" in every else (1, 8, 9, 15, 16):
        assert fit(tmp_path / f"step={step}.ckpt") == whole[step:]
