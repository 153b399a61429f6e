"""NOSE in a plain PyTorch loop. The marked lines are all that is new."""

import torch
import torch.nn.functional as F

from nose_core import Augment, Loader

from shapes import Shapes, tiny_model

EPOCHS = 10

if __name__ == "__main__":
    augment = Augment("classification", epochs=EPOCHS, num_classes=2)  # new
    loader = Loader(Shapes(256), augment, batch_size=32)  # new, in place of a DataLoader
    torch.manual_seed(0)
    model = tiny_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    for epoch in range(EPOCHS):
        loader.set_epoch(epoch)  # new
        for inputs, targets in loader:
            loss = F.cross_entropy(model(inputs), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch} ({loader.augment.stage(epoch).name}): loss {loss:.3f}")

    model.eval()
    test = Loader(Shapes(200, seed=1), augment, train=False)
    right = torch.cat([model(inputs).argmax(dim=1) == labels for inputs, labels in test])
    print(f"accuracy on generated shapes: {right.float().mean():.2f}")
