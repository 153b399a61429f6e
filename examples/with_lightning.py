"""Use NOSE under Lightning, which sets the loader's epoch itself, after a resume too."""

import tempfile

import lightning as L
import torch
import torch.nn.functional as F

from nose_core import Augment, Loader

from shapes import Shapes, tiny_model

EPOCHS = 10
EPOCHS_BEFORE_RESUMING = 6


class Classifier(L.LightningModule):
    """An ordinary Lightning module, which needs to know nothing about NOSE."""

    def __init__(self) -> None:
        super().__init__()
        self.model = tiny_model()

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        # The targets are class probabilities, since an image may be a mix of two.
        inputs, targets = batch
        return F.cross_entropy(self.model(inputs), targets)

    def validation_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> None:
        inputs, labels = batch
        predictions = self.model(inputs).argmax(dim=1)
        accuracy = (predictions == labels).float().mean()
        self.log("accuracy", accuracy, sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.01)


def main() -> None:
    L.seed_everything(0)
    augment = Augment("classification", epochs=EPOCHS, num_classes=2)
    train_loader = Loader(Shapes(256), augment, batch_size=32)
    val_loader = Loader(Shapes(200, seed=1), augment, train=False)

    with tempfile.TemporaryDirectory() as folder:
        # Stop part of the way through, and then resume. The schedule goes on from where it was.
        trainer = L.Trainer(max_epochs=EPOCHS_BEFORE_RESUMING, default_root_dir=folder, logger=False)
        trainer.fit(Classifier(), train_loader, val_loader)
        checkpoint = trainer.checkpoint_callback.best_model_path

        trainer = L.Trainer(max_epochs=EPOCHS, default_root_dir=folder, logger=False)
        trainer.fit(Classifier(), train_loader, val_loader, ckpt_path=checkpoint)
    print(f"accuracy on generated shapes: {trainer.callback_metrics['accuracy']:.2f}")


if __name__ == "__main__":
    main()
