"""Find what changed between two aligned images. Both get the same ops, and the mask follows them."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from nose_core import Augment, Loader

EPOCHS = 15
IMAGE_SIDE = 32
BUILDING_SIDE = 8


class Surveys:
    """Two views of one place, of which the later has one more building, with a mask of that building."""

    def __init__(self, count: int, seed: int = 0) -> None:
        self.count = count
        self.seed = seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self.seed, index])  # An index always gives the same pair.
        before, after = rng.integers(0, 80, size=(2, IMAGE_SIDE, IMAGE_SIDE, 3), dtype=np.uint8)

        # Old buildings look just like the new one, so neither image alone shows what changed.
        for _ in range(3):
            place, colour = random_building(rng)
            before[place] = colour
            after[place] = colour
        was_empty = before.max(axis=2) < 80
        place, colour = random_building(rng)
        is_new = place & was_empty
        after[is_new] = colour
        return {"image": before, "after": after, "mask": is_new.astype(np.uint8)}


def random_building(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of a square at a random place, and a bright colour for it."""
    left, top = rng.integers(0, IMAGE_SIDE - BUILDING_SIDE, size=2)
    place = np.zeros((IMAGE_SIDE, IMAGE_SIDE), bool)
    place[top : top + BUILDING_SIDE, left : left + BUILDING_SIDE] = True
    return place, rng.integers(150, 256, size=3)


class ChangeDetector(nn.Module):
    """A small network that classes each pixel of a pair as unchanged (0) or changed (1)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(6, 16, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 2, kernel_size=1),
        )

    def forward(self, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.cat([before, after], dim=1))


def main() -> None:
    # The role "image" gives "after" the same ops as the first image, and normalises it alike.
    augment = Augment("segmentation", epochs=EPOCHS, targets={"after": "image"})
    train_loader = Loader(Surveys(128), augment, batch_size=16)
    test_loader = Loader(Surveys(100, seed=1), augment, train=False)

    torch.manual_seed(0)
    model = ChangeDetector()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    for epoch in range(EPOCHS):
        train_loader.set_epoch(epoch)
        for before, targets in train_loader:
            loss = F.cross_entropy(model(before, targets["after"]), targets["mask"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        stage = train_loader.augment.stage(epoch)
        print(f"epoch {epoch} ({stage.name}): loss {loss.item():.3f}")

    print(f"IoU of the changes in generated pairs: {change_iou(model, test_loader):.2f}")


@torch.no_grad()
def change_iou(model: nn.Module, loader: Loader) -> float:
    model.eval()
    intersection = 0
    union = 0
    for before, targets in loader:
        predicted = model(before, targets["after"]).argmax(dim=1) == 1
        changed = targets["mask"] == 1
        intersection += (predicted & changed).sum().item()
        union += (predicted | changed).sum().item()
    return intersection / union


if __name__ == "__main__":
    main()
