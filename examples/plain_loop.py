"""Use NOSE in a plain PyTorch loop. The lines marked "NOSE" are all that is new."""

import torch
import torch.nn.functional as F

from nose_core import Augment, Loader

from shapes import Shapes, tiny_model

EPOCHS = 10


def main() -> None:
    augment = Augment("classification", epochs=EPOCHS, num_classes=2)  # NOSE
    train_loader = Loader(Shapes(256), augment, batch_size=32)  # NOSE, in place of a DataLoader
    test_loader = Loader(Shapes(200, seed=1), augment, train=False)  # NOSE, with no augmentation

    torch.manual_seed(0)
    model = tiny_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    for epoch in range(EPOCHS):
        train_loader.set_epoch(epoch)  # NOSE: the epoch decides the stage
        for inputs, targets in train_loader:
            # The targets are class probabilities, since an image may be a mix of two.
            loss = F.cross_entropy(model(inputs), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        # The loader's copy of `augment` has the schedule that was fitted to this dataset.
        stage = train_loader.augment.stage(epoch)
        print(f"epoch {epoch} ({stage.name}): loss {loss.item():.3f}")

    print(f"accuracy on generated shapes: {accuracy(model, test_loader):.2f}")


@torch.no_grad()
def accuracy(model: torch.nn.Module, loader: Loader) -> float:
    model.eval()
    correct = 0
    total = 0
    for inputs, labels in loader:
        predictions = model(inputs).argmax(dim=1)
        correct += (predictions == labels).sum().item()
        total += len(labels)
    return correct / total


if __name__ == "__main__":
    main()
