"""Real training under Accelerate, Hugging Face's Trainer and Lightning, with stages read off the pixels."""

import lightning as L
import pytest
import torch
import torch.nn.functional as F
from accelerate import Accelerator, skip_first_batches
from torch.utils.data import IterableDataset
from transformers import ResNetConfig, ResNetForImageClassification, Trainer, TrainingArguments

from nose_core import Augment, AugmentedTrainer, Loader

from paint import colours, painting

pytestmark = pytest.mark.filterwarnings("ignore")
ITEMS = [(torch.zeros(3, 8, 8).byte(), n) for n in range(12)]
STAGES = [stage for stage in ["red"] * 3 + ["green"] * 2 + ["blue"] for _ in range(3)]
WORKERS = {"num_workers": 2, "persistent_workers": True}
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


class Stream(IterableDataset):
    def __iter__(self):
        return iter(ITEMS)


def summary(inputs):
    [stage] = colours(inputs)
    return stage, inputs.sum().item()


@pytest.mark.parametrize("data", [ITEMS, Stream()], ids=["list", "stream"])
def test_accelerate_resumes_within_an_epoch(data, tmp_path):
    def train(first_epoch=0, first_step=0):
        accelerator, model, seen = Accelerator(cpu=True), torch.nn.Linear(192, 12), []
        loader = Loader(data, painting(epochs=6, num_classes=12), 4, **WORKERS)
        model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters()), loader)
        if first_epoch:
            accelerator.load_state(tmp_path)
            loader.set_epoch(first_epoch)  # from then on, it counts the epochs itself
        for epoch in range(first_epoch, 6):
            for inputs, targets in (
                skip_first_batches(loader, first_step) if epoch == first_epoch > 0 else loader
            ):
                optimizer.zero_grad()
                accelerator.backward(F.cross_entropy(model(inputs.flatten(1)), targets))
                optimizer.step()
                seen.append(summary(inputs))
                if len(seen) == 13 and not first_epoch:
                    accelerator.save_state(tmp_path)
            if epoch == first_epoch > 0:
                loader.set_epoch(epoch + 1)
        return seen, model.weight

    (whole, weights), (resumed, same) = train(), train(4, 1)
    assert [stage for stage, _ in whole] == STAGES and resumed == whole[13:] and torch.equal(weights, same)


def classifier(seen, classes=12):
    torch.manual_seed(0)
    config = ResNetConfig(
        embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic", num_labels=classes
    )
    model = ResNetForImageClassification(config)
    model.register_forward_hook(
        lambda _, __, given, outputs: seen.append((given["pixel_values"], outputs.logits)), with_kwargs=True
    )
    return model


def arguments(folder, **more):
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "dataloader_pin_memory": False}
    return TrainingArguments(folder, per_device_train_batch_size=4, **quiet, **more)


@pytest.mark.parametrize("length", [{"num_train_epochs": 6}, {"max_steps": 18}], ids=["epochs", "steps"])
def test_the_trainer_resumes_within_an_epoch_and_evaluates(length, tmp_path):
    def train(checkpoint=None):
        items = [{"image": image, "label": label, "file": "a.png"} for image, label in ITEMS]
        given = arguments(
            tmp_path, save_steps=13, dataloader_num_workers=2, dataloader_persistent_workers=True, **length
        )
        trainer = AugmentedTrainer(
            classifier(seen := []), given, train_dataset=items, augment=painting(epochs=50)
        )
        trainer.train(checkpoint)
        return [summary(inputs) for inputs, _ in seen], trainer.predict(items)

    (whole, predicted), (resumed, same) = train(), train(str(tmp_path / "checkpoint-13"))
    assert [stage for stage, _ in whole] == STAGES and resumed == whole[13:]
    assert predicted.label_ids.tolist() == [*range(12)] and (predicted.predictions == same.predictions).all()


@pytest.mark.parametrize("kind", ["classes", "flags", "plain Trainer"])
def test_the_trainer_takes_the_right_loss_when_images_are_mixed(kind, tmp_path):
    mixing = [{"name": "a", "categories": ["mix"], "ops_per_image": 0, "mix_probability": 1}]
    augment, model = Augment("cifar10", schedule=mixing, mean=0, std=1), classifier(seen := [], classes=2)
    labels = [[1 - n, n] if kind == "flags" else n for n in (0, 1, 1, 0)]
    items = [
        {"pixel_values": torch.full((3, 8, 8), 255 * n).byte(), "labels": label}
        for n, label in zip((0, 1, 1, 0), labels, strict=True)
    ]
    augment, given = (
        Augment(augment.recipe, num_classes=2),
        arguments(tmp_path, max_steps=1, save_strategy="no"),
    )
    if kind == "plain Trainer":
        trainer = Trainer(model, given, train_dataset=items)
        trainer.get_train_dataloader = lambda: Loader(items, augment, 4)
    else:
        trainer = AugmentedTrainer(model, given, train_dataset=items, augment=augment)
    loss, [(inputs, logits)] = trainer.train().training_loss, seen
    white = inputs.mean(dim=(1, 2, 3))
    expected = F.binary_cross_entropy_with_logits if kind == "flags" else F.cross_entropy
    assert loss == pytest.approx(expected(logits, torch.stack([1 - white, white], dim=1)).item(), rel=1e-5)
    assert ((white > 0.01) & (white < 0.99)).any() == (kind != "plain Trainer")
    assert kind == "plain Trainer" or trainer.evaluate(items)["eval_loss"] > 0


class Recorder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def training_step(self, batch):
        self.seen.append(batch)
        return self.layer.weight.sum()

    def predict_step(self, batch):
        return batch[1]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def fit(loaders, folder, checkpoint=None, **options):
    saving = L.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1)
    L.Trainer(max_epochs=6, callbacks=[saving], **QUIET, **options).fit(
        model := Recorder(), loaders, ckpt_path=checkpoint
    )
    return model.seen


def test_lightning_cycles_the_shorter_of_several_loaders_and_resumes(tmp_path):
    def train(checkpoint=None):
        loaders = {
            "long": Loader(ITEMS, painting(epochs=6), 4, **WORKERS),
            "short": Loader(ITEMS[:4], painting(epochs=6), 4),
        }
        return [
            [summary(inputs) for inputs, _ in each.values()] for each in fit(loaders, tmp_path, checkpoint)
        ]

    whole = train()
    assert [(long[0], short[0]) for long, short in whole] == list(zip(STAGES, STAGES, strict=True))
    assert len({short for _, short in whole}) == 18 and train(tmp_path / "step=12.ckpt") == whole[12:]


@pytest.mark.parametrize("steps_per_epoch", [3, None])
def test_lightning_resumes_a_stream(steps_per_epoch, tmp_path):
    def train(checkpoint=None):
        loader = Loader(Stream(), painting(epochs=6, steps_per_epoch=steps_per_epoch), 4, **WORKERS)
        return [summary(inputs) for inputs, _ in fit(loader, tmp_path, checkpoint)]

    whole, stale = train(), steps_per_epoch is None  # it reads one batch before it says which epoch it is
    assert [stage for stage, _ in whole] == STAGES
    assert train(tmp_path / "step=12.ckpt")[stale:] == whole[12 + stale :]


def test_lightning_overfits_on_the_same_items_and_predicts_in_order(tmp_path):
    seen = fit(Loader(ITEMS, painting(epochs=6), 4, **WORKERS), tmp_path, overfit_batches=1)
    assert [(summary(inputs)[0], targets.argmax(dim=1).tolist()) for inputs, targets in seen] == [
        (stage, [0, 1, 2, 3]) for stage in STAGES[::3]
    ]
    predicted = L.Trainer(**QUIET).predict(Recorder(), Loader(ITEMS, painting(epochs=6), 5, train=False))
    assert torch.cat(predicted).tolist() == [*range(12)]
