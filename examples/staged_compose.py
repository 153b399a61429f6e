"""Follow the stages inside a plain torchvision `Compose`. The lines marked "NOSE" are all that is new."""

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from nose_core import Augment

from shapes import Shapes, tiny_model

EPOCHS = 10


class Transformed(Dataset):
    """A dataset with a transform, as torchvision's own have."""

    def __init__(self, dataset: Shapes, transform: transforms.Compose) -> None:
        self.dataset = dataset
        self.transform = transform

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image, label = self.dataset[index]
        return self.transform(image), label


def main() -> None:
    torch.manual_seed(0)
    staged = Augment("classification", epochs=EPOCHS, schedule="nose").as_transform()  # NOSE
    to_input = [transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
    train_set = Transformed(Shapes(256), transforms.Compose([staged, *to_input]))  # NOSE
    test_set = Transformed(Shapes(200, seed=1), transforms.Compose(to_input))
    loader = DataLoader(train_set, batch_size=32, shuffle=True, num_workers=2, persistent_workers=True)

    model = tiny_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for epoch in range(EPOCHS):
        staged.set_epoch(epoch)  # NOSE: the workers see this, though they were started long ago
        for inputs, labels in loader:
            loss = F.cross_entropy(model(inputs), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch} ({staged.stage.name}): loss {loss.item():.3f}")

    inputs, labels = next(iter(DataLoader(test_set, batch_size=len(test_set))))
    predictions = model.eval()(inputs).argmax(dim=1)
    print(f"accuracy on generated shapes: {(predictions == labels).float().mean():.2f}")


if __name__ == "__main__":
    main()
