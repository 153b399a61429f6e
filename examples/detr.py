"""Train Hugging Face's DETR, whose boxes are a centre and a size, as shares of the image's sides."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from transformers import ConvNextConfig, DetrConfig, DetrForObjectDetection

from nose_core import Augment, Loader

EPOCHS = 15
IMAGE_SIDE = 32


class Scenes:
    """One or two discs (class 0) or squares (class 1), as `(PIL image, targets)` with DETR's keys."""

    def __init__(self, count: int, seed: int = 0) -> None:
        self.count = count
        self.seed = seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Image.Image, dict[str, list]]:
        rng = np.random.default_rng([self.seed, index])  # An index always gives the same image.
        dark_noise = rng.integers(0, 80, size=(IMAGE_SIDE, IMAGE_SIDE, 3), dtype=np.uint8)
        image = Image.fromarray(dark_noise)
        draw = ImageDraw.Draw(image)

        boxes = []
        labels = rng.integers(2, size=rng.integers(1, 3)).tolist()
        for label in labels:
            radius = rng.integers(4, 8)
            x, y = rng.integers(radius, IMAGE_SIDE - radius, size=2)
            draw_shape = draw.ellipse if label == 0 else draw.rectangle
            bright_colour = tuple(rng.integers(150, 256, size=3))
            # Pillow includes the last column and row.
            draw_shape([x - radius, y - radius, x + radius - 1, y + radius - 1], fill=bright_colour)
            boxes.append(np.array([x, y, 2 * radius, 2 * radius]) / IMAGE_SIDE)
        return image, {"boxes": boxes, "class_labels": labels}


def collate(items: list[tuple[torch.Tensor, dict]]) -> dict:
    """Turn items, which are already augmented and normalised, into the model's arguments."""
    images = [image for image, _ in items]
    labels = [targets for _, targets in items]
    return {"pixel_values": torch.stack(images), "labels": labels}


def tiny_detr() -> DetrForObjectDetection:
    """Return a very small DETR with random weights. For a real one, use `from_pretrained`."""
    backbone = ConvNextConfig(num_stages=1, hidden_sizes=[32], depths=[1])
    config = DetrConfig(
        backbone_config=backbone,
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        backbone=None,
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        dropout=0.0,
        init_std=0.2,  # With the usual 0.02, so narrow a model is slow to start learning.
        num_queries=8,
        num_labels=2,
    )
    return DetrForObjectDetection(config)


def main() -> None:
    augment = Augment(
        "detection",
        epochs=EPOCHS,
        box_format="cxcywh",  # Boxes go in, and come back, in DETR's format.
        normalized_boxes=True,
        mean=(0.485, 0.456, 0.406),  # This recipe normalises only if it is told how.
        std=(0.229, 0.224, 0.225),
    )
    train_loader = Loader(Scenes(128), augment, batch_size=16, collate_fn=collate)
    test_loader = Loader(Scenes(64, seed=1), augment, train=False, collate_fn=collate)

    torch.manual_seed(0)
    model = tiny_detr()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.004)
    print(f"test loss before training: {mean_loss(model, test_loader):.2f}")

    for epoch in range(EPOCHS):
        train_loader.set_epoch(epoch)
        model.train()
        for batch in train_loader:
            loss = model(**batch).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        stage = train_loader.augment.stage(epoch)
        print(f"epoch {epoch} ({stage.name}): loss {loss.item():.3f}")

    print(f"test loss after training: {mean_loss(model, test_loader):.2f}")


@torch.no_grad()
def mean_loss(model: torch.nn.Module, loader: Loader) -> float:
    model.eval()
    losses = [model(**batch).loss.item() for batch in loader]
    return sum(losses) / len(losses)


if __name__ == "__main__":
    main()
