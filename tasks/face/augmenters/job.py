"""Training a generator, as the training loop sees it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from nose_core import Augment, Sample
from nose_core.base.files import write_atomically
from nose_core.data.images import encode_image
from nose_core.data.labelled import Labelled, fingerprint
from nose_core.data.planner import SplitPlanner
from nose_core.data.record import NO_RECORD
from nose_core.drawing import Tile, sheet
from nose_core.plan import Plans
from nose_core.task import Job
from nose_core.task.labelled_job import augmented

from .conditions import CONDITIONS
from .gan import Gan
from .generator import Generator
from .narrow import Narrow
from .published import GANimation, StarGAN
from .recipe import AugmenterRecipe
from .stored import GENERATOR_FILE
from .warping import Warping

_MOST_HELD_OUT = 32  # of each class


class AugmenterJob(Job):
    """An epoch takes equally many faces from each class, or else rare ones would hardly be learnt."""

    recipe: AugmenterRecipe
    test_batch_size = 32

    def __init__(self, recipe: AugmenterRecipe, faces: Labelled) -> None:
        self.recipe = recipe
        self.faces = faces
        self.fingerprint = fingerprint(faces.digest, faces)
        planner = SplitPlanner.for_run(recipe.data, NO_RECORD)
        trained, held = planner.hold_out_evenly(faces.samples(), faces.labels, _MOST_HELD_OUT)
        self.held_out = np.stack(held, 1).ravel()
        each = max(map(len, trained))
        self.rows = np.concatenate([np.resize(rows, each) for rows in trained])
        self.train_size = len(self.rows)
        self.test_size = len(self.held_out)
        counts = ", ".join(f"{len(rows):,} {name}" for name, rows in zip(faces.classes, trained, strict=True))
        self.description = f"Faces from {faces.place} ({counts}); {self.test_size} others are held out."

    def sample(self, index: int) -> Sample:
        return Sample.of(self.faces.image(self.rows[index]))

    def caption(self, index: int) -> str:
        return self.faces.classes[self.faces.labels[self.rows[index]]]

    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        rows = self.rows[list(indices)].tolist()
        faces = augmented(self.faces.load(rows), plans, augment, self.faces, rows)
        return {"faces": faces, "labels": torch.from_numpy(self.faces.labels[rows])}

    def build_model(self, fresh: bool) -> nn.Module:
        model = self.recipe.model
        conditions = torch.from_numpy(np.stack([CONDITIONS[model.edits][c] for c in self.faces.classes]))
        width = model.width or (64 if model.name == "published" else 32)
        if model.name == "published":
            generator: Generator = (StarGAN if model.edits == "age" else GANimation)(len(conditions.T), width)
        else:
            generator = (Narrow if model.name == "narrow" else Warping)(len(conditions.T), model.side, width)
        return Gan(generator, conditions, width, self.recipe.loss)

    def parameter_count(self, model: Any) -> int:
        return super().parameter_count(model.generator)

    def losses(self, model: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return model(batch["faces"], batch["labels"])

    def test(self, model: Any, indices: Sequence[int]) -> list[tuple[float, ...]]:
        rows = self.held_out[list(indices)]
        views = model.generator.view(self._faces(rows, model))
        labels = torch.from_numpy(self.faces.labels[rows]).to(views.device)
        classes = len(self.faces.classes)
        targets = (labels + 1 + labels.new_tensor(indices) // classes % (classes - 1)) % classes
        edited = model.generator(views, model.conditions[targets]).apply(views)
        figures = (
            model.classify(views).argmax(1) == labels,
            model.classify(edited).argmax(1) == targets,
            (edited - views).abs().mean((1, 2, 3)) / 2,
        )
        return list(zip(*(figure.tolist() for figure in figures), strict=True))

    def score(self, results: Sequence[tuple[float, ...]]) -> dict[str, float]:
        names = ("real_recognised", "edits_recognised", "mean_change")
        return dict(zip(names, np.mean(results, axis=0).tolist(), strict=True))

    def illustrate(self, model: Any) -> tuple[str, np.ndarray]:
        rows = self.held_out[: len(self.faces.classes)]
        faces = self._faces(rows, model)
        strength = torch.ones(len(rows), 1, 1, 1, device=faces.device)
        edits = [model.generator.edited(faces, to.expand(len(rows), -1), strength) for to in model.conditions]
        grid = torch.stack([faces, *edits], 1).permute(0, 1, 3, 4, 2).cpu().numpy()
        names = ("real", *self.faces.classes)
        tiles = [
            [Tile(Sample.of(face), [name]) for face, name in zip(row, names, strict=True)] for row in grid
        ]
        return "Held-out faces, edited to each class.", sheet([("", row) for row in tiles], 168)

    def after_epoch(self, model: Any, epoch: int, folder: Path) -> None:
        picture = encode_image(self.illustrate(model)[1], ".jpg")
        write_atomically(folder / "samples" / f"epoch-{epoch + 1:03}.jpg", picture)
        weights = {
            key: value.half().cpu().contiguous() for key, value in model.generator.state_dict().items()
        }
        write_atomically(folder / GENERATOR_FILE, save(weights))

    def _faces(self, rows: np.ndarray, model: Gan) -> Tensor:
        faces = torch.from_numpy(np.stack([self.faces.image(row) for row in rows]))
        return faces.permute(0, 3, 1, 2).to(model.conditions.device)
