"""Training a generator, as the training loop sees it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from nose_core import Augment, Sample
from nose_core.base.files import write_atomically
from nose_core.data.images import encode_image
from nose_core.data.labelled import LabelledImages, fingerprint
from nose_core.data.planner import SplitPlanner
from nose_core.data.record import NO_RECORD
from nose_core.drawing import Tile, sheet
from nose_core.plan import Plans
from nose_core.task import Job
from nose_core.task.labelled_job import augment_images

from .conditions import CONDITION_SIZES, CONDITIONS
from .gan import Gan
from .generator import Generator
from .narrow import Narrow
from .published import GANimation, StarGAN
from .recipe import AugmenterModel, AugmenterRecipe
from .stored import GENERATOR_FILE
from .warping import Warping

_MAX_HELD_OUT_PER_CLASS = 32
_METRIC_NAMES = ("real_recognised", "edits_recognised", "mean_change")
_TILE_SIZE = 168


class AugmenterJob(Job):
    """The training of an age or expression generator.

    An epoch takes equally many faces from each class, or else rare ones would hardly be learnt.
    """

    recipe: AugmenterRecipe
    test_batch_size = 32

    def __init__(self, recipe: AugmenterRecipe, faces: LabelledImages) -> None:
        """Hold out equally many faces of each class (age group or expression), and balance the rest.

        `train_rows` and `test_rows` are indices into `faces`. The fingerprint is a hash of the data, by which
        a resumed run notices a change.
        """
        self.recipe = recipe
        self.faces = faces
        self.fingerprint = fingerprint(faces.digest, faces)

        planner = SplitPlanner.for_run(recipe.data, NO_RECORD)
        train_by_class, test_by_class = planner.hold_out_evenly(
            faces.samples(), faces.labels, _MAX_HELD_OUT_PER_CLASS
        )
        # The test rows take the classes in turn, so that the first few hold one face of each.
        self.test_rows = np.stack(test_by_class, axis=1).ravel()
        self.test_size = len(self.test_rows)
        # `np.resize` repeats each class's rows up to the size of the largest.
        largest_class = max(len(rows) for rows in train_by_class)
        self.train_rows = np.concatenate([np.resize(rows, largest_class) for rows in train_by_class])
        self.train_size = len(self.train_rows)

        counts = [f"{len(rows):,} {name}" for name, rows in zip(faces.classes, train_by_class, strict=True)]
        self.description = (
            f"Faces from {faces.place} ({', '.join(counts)}); {self.test_size} others are held out."
        )

    def sample(self, index: int) -> Sample:
        """Return the training face with this index, before augmentation."""
        return Sample.of(self.faces.image(self.train_rows[index]))

    def caption(self, index: int) -> str:
        """Return a training face's class, such as its age group, for a preview to write under it."""
        label = self.faces.labels[self.train_rows[index]]
        return self.faces.classes[label]

    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        """Load and augment a batch of training faces.

        Args:
            indices: The faces' indices in the training set.
            plans: The random transforms that were drawn for each face.
            augment: The augmenter that applies them.

        Returns:
            The N×3×112×112 uint8 "faces", and their class numbers as "labels".
        """
        rows = self.train_rows[list(indices)].tolist()
        faces = augment_images(self.faces.load(rows), plans, augment, self.faces, rows)
        return {"faces": faces, "labels": torch.from_numpy(self.faces.labels[rows])}

    def build_model(self, *, fresh: bool) -> nn.Module:
        """Build the generator, in a GAN with the networks that train it. `fresh` makes no difference."""
        settings = self.recipe.model
        # For each class, such as an age group, the vector that asks the generator for it.
        vectors = [CONDITIONS[settings.edits][name] for name in self.faces.classes]
        conditions = torch.from_numpy(np.stack(vectors))
        default_width = 64 if settings.name == "published" else 32
        width = settings.width or default_width
        return Gan(_build_generator(settings, width), conditions, width, self.recipe.loss)

    def parameter_count(self, model: nn.Module) -> int:
        """Count the parameters of the generator alone, as only it is used after training."""
        assert isinstance(model, Gan)
        return super().parameter_count(model.generator)

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the GAN's weighted loss terms for a batch, by name. Their sum is minimised."""
        return model(batch["faces"], batch["labels"])

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[tuple[float, ...]]:
        """Edit each of these held-out faces to another class (age group or expression), and judge the edit.

        Returns:
            For each face: whether the GAN's classifier gets the real face right, whether it takes the edited
            face for the target class, and the mean change of a pixel, from 0 to 1.
        """
        assert isinstance(model, Gan)
        device = model.conditions.device
        rows = self.test_rows[list(indices)]
        views = model.generator.make_views(self._load_faces(rows, device))
        labels = torch.from_numpy(self.faces.labels[rows]).to(device)

        # Successive faces of a class are edited to each of the other classes in turn.
        num_classes = len(self.faces.classes)
        position_in_class = labels.new_tensor(indices) // num_classes
        offsets = 1 + position_in_class % (num_classes - 1)
        targets = (labels + offsets) % num_classes
        edit = model.generator(views, model.conditions[targets])
        edited = edit.apply(views)

        real_recognised = model.classify(views).argmax(1) == labels
        edit_recognised = model.classify(edited).argmax(1) == targets
        mean_change = (edited - views).abs().mean((1, 2, 3)) / 2  # views span 2, from −1 to 1
        return list(
            zip(real_recognised.tolist(), edit_recognised.tolist(), mean_change.tolist(), strict=True)
        )

    def score(self, results: Sequence[tuple[float, ...]]) -> dict[str, float]:
        """Return each metric's mean by name, given a tuple of the metrics' values for each held-out face."""
        means = np.mean(results, axis=0).tolist()
        return dict(zip(_METRIC_NAMES, means, strict=True))

    def illustrate(self, model: nn.Module) -> tuple[str, np.ndarray]:
        """Return a caption and an RGB picture of sample edits, for the run's report."""
        assert isinstance(model, Gan)
        return "Held-out faces, edited to each class.", self._draw_edits(model)

    def after_epoch(self, model: nn.Module, epoch: int, folder: Path) -> None:
        """Save a picture of sample edits, and the generator's float16 weights, in the run's folder."""
        assert isinstance(model, Gan)
        picture = encode_image(self._draw_edits(model), ".jpg")
        write_atomically(folder / "samples" / f"epoch-{epoch + 1:03}.jpg", picture)

        state = model.generator.state_dict()
        weights = {key: value.half().cpu().contiguous() for key, value in state.items()}
        write_atomically(folder / GENERATOR_FILE, safetensors.torch.save(weights))

    def _draw_edits(self, model: Gan) -> np.ndarray:
        """Return an RGB grid of sample edits. A row is a held-out face, then its edit to every class."""
        num_classes = len(self.faces.classes)
        faces = self._load_faces(self.test_rows[:num_classes], model.conditions.device)
        full_strength = torch.ones(len(faces), 1, 1, 1, device=faces.device)
        columns = [faces]
        for condition in model.conditions:
            conditions = condition.expand(len(faces), -1)
            columns.append(model.generator.edit_faces(faces, conditions, full_strength))
        grid = torch.stack(columns, dim=1).permute(0, 1, 3, 4, 2).cpu().numpy()  # rows × columns × H×W×3

        captions = ("real", *self.faces.classes)
        untitled_rows = []
        for row in grid:
            tiles = [Tile(Sample.of(face), [caption]) for face, caption in zip(row, captions, strict=True)]
            untitled_rows.append(("", tiles))
        return sheet(untitled_rows, _TILE_SIZE)

    def _load_faces(self, rows: np.ndarray, device: torch.device) -> Tensor:
        """Return the faces at these indices of the dataset, as an N×3×112×112 uint8 tensor."""
        faces = np.stack([self.faces.image(row) for row in rows])
        return torch.from_numpy(faces).permute(0, 3, 1, 2).to(device)


def _build_generator(settings: AugmenterModel, width: int) -> Generator:
    """Build the face-editing generator that the settings name, with `width` channels in its first layer.

    The name "published" means StarGAN for editing age, and GANimation for expression.
    """
    condition_size = CONDITION_SIZES[settings.edits]
    if settings.name == "narrow":
        return Narrow(condition_size, settings.side, width)
    if settings.name == "warping":
        return Warping(condition_size, settings.side, width)
    if settings.edits == "age":
        return StarGAN(condition_size, width)
    return GANimation(condition_size, width)
