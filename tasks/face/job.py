"""Face recognition as the training loop sees it."""

import hashlib
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.console import track
from nose_core.base.errors import NoseError
from nose_core.base.files import File
from nose_core.data.labelled import fingerprint
from nose_core.ops.op import Transform
from nose_core.pipeline.samples import apply_transform
from nose_core.recipe.pool import build_pool, required_ops
from nose_core.task.labelled_job import LabelledJob
from nose_core.task.review import Review

from .augmenters.stored import generator_file
from .data.aligned import read_aligned
from .data.splits import Splits
from .recipe import FACE_CATEGORY, FaceRecipe, custom_generator_paths
from .recogniser import FaceNetwork, Recogniser
from .review import PairResults, build_review
from .verification import has_enough_impostors, l2_normalise, score_verification

_FACES_PER_CENTROID = 4  # how many of a new person's faces initialise their ArcFace weight


class FaceJob(LabelledJob):
    """The training of a face recogniser.

    Its test samples are the distinct images of all its verification datasets, one dataset after another.
    """

    recipe: FaceRecipe
    test_batch_size = 16
    test_passes = 2  # each face and its mirror image
    tests_concurrently = True
    tests_in_mixed_precision = True
    soft_targets = False

    def __init__(self, recipe: FaceRecipe, splits: Splits) -> None:
        """Set up training on the splits' faces, and testing on their datasets of face pairs.

        The fingerprint is a hash of the data and of any face-editing generators that the user supplied, by
        which a resumed run notices a change.
        """
        super().__init__(splits.train)
        self.recipe = recipe.changed(
            {"augment.num_classes": len(splits.train.classes), "data.range": splits.settings.range}
        )
        self.classes = [self._qualify_class_name(name) for name in self.classes]

        self.tests = splits.tests
        image_counts = [len(pairs.images) for pairs in self.tests.values()]
        self._test_starts = np.cumsum([0, *image_counts])  # the index of each dataset's first test sample
        self.test_size = sum(image_counts)

        self.description = splits.description
        far = recipe.data.far
        if any(has_enough_impostors(pairs.same, far) for pairs in self.tests.values()):
            self.description += f" tar_at_far is at a false accept rate of {far:g}."

        self._try_face_ops()
        digest = splits.digest
        for path in custom_generator_paths(recipe.augment.options).values():
            weights = File(generator_file(path)).read()
            digest += hashlib.sha256(weights).hexdigest()
        self.fingerprint = fingerprint(digest, splits.train)

    def _qualify_class_name(self, name: str) -> str:
        """Return a person's name, with this dataset's hash added if the name is only a number.

        Fine-tuning matches people by name, and the same number means someone else in another dataset.
        """
        if name.isdecimal():
            return f"{name} of {self.train.digest[:12]}"
        return name

    def _try_face_ops(self) -> None:
        """Apply each face edit (age, expression or pose) that the run will use, once, to one training face.

        Their networks then load, so that bad weights and licence terms show before training starts.
        """
        settings = self.recipe.augment
        pool = build_pool(settings)
        face_ops = {
            op.name: op for op in (*pool, *required_ops(pool, settings)) if op.category == FACE_CATEGORY
        }
        for op in face_ops.values():
            if any(stage.draws(op.name, FACE_CATEGORY) for stage in self.recipe.stages):
                transform = Transform(op, magnitude=1, sign=1, seed=0)
                apply_transform(self.sample(0), transform, settings.resample)

    def build_model(self, *, fresh: bool) -> nn.Module:
        """Build the backbone with its ArcFace head. `fresh` means that no stored weights will be loaded."""
        if fresh and self.recipe.model.pretrained:
            raise NoseError(f"{self.recipe.model.name} has no weights to download; pass a file as --from")
        return FaceNetwork(self.recipe)

    def head(self, model: nn.Module) -> list[str]:
        """Name the tensors that have a row for each person, so that fine-tuning can match rows by name."""
        return ["arcface.weight"]

    def introduce(self, model: nn.Module, classes: Sequence[int]) -> None:
        """Point each new person's ArcFace weight at the centroid of their embeddings, before fine-tuning.

        `classes` are the labels of the people whom the starting weights do not know. A random weight for them
        would pull the trained network apart.
        """
        assert isinstance(model, FaceNetwork)
        recogniser = Recogniser(model.embedder)
        weight = model.arcface.weight
        typical_norm = weight.norm(dim=1).median()

        sorted_by_person = np.argsort(self.train.labels, kind="stable")
        person_ends = np.cumsum(np.bincount(self.train.labels))
        indices_by_person = np.split(sorted_by_person, person_ends)
        for person in track(classes, "placing new people"):
            indices = indices_by_person[person][:_FACES_PER_CENTROID]
            faces = [self.train.image(index) for index in indices]
            total = l2_normalise(recogniser(faces)).sum(axis=0, keepdims=True)
            direction = l2_normalise(total)[0]
            weight[person] = typical_norm * weight.new_tensor(direction)

    def parameter_count(self, model: nn.Module) -> int:
        """Count the parameters of the backbone alone, as the ArcFace head is not used after training."""
        assert isinstance(model, FaceNetwork)
        return super().parameter_count(model.embedder)

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the ArcFace loss, by name, for a batch of faces ("inputs") and their people ("targets")."""
        logits = model(batch["inputs"], batch["targets"])
        return {"arcface": F.cross_entropy(logits, batch["targets"])}

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[np.ndarray]:
        """Return the embedding of each of these test images."""
        assert isinstance(model, FaceNetwork)
        faces = [self._read_test_image(index) for index in indices]
        return list(Recogniser(model.embedder).embed_with_mirror(faces))

    def _read_test_image(self, index: int) -> np.ndarray:
        """Read a test face, by its index among the images of all the test datasets, one after another.

        `_test_starts` holds the index of each dataset's first image.
        """
        dataset_index = np.searchsorted(self._test_starts, index, side="right") - 1
        pairs = list(self.tests.values())[dataset_index]
        file = pairs.images[index - self._test_starts[dataset_index]]
        return read_aligned(file, self.recipe.data)

    def score(self, results: Sequence[np.ndarray]) -> dict[str, float]:
        """Return the verification metrics, given the embedding of every test image in order.

        Returns:
            Each dataset's accuracy under its name and, if it has enough pairs, its true accept rate at the
            set false accept rate under `NAME_tar_at_far`.
        """
        metrics: dict[str, float] = {}
        for name, pairs, distances in self._compare_pairs(results):
            scores = score_verification(distances, pairs.same, self.recipe.data.far)
            metrics[name] = scores["accuracy"]
            if scores["tar_at_far"] is not None:
                metrics[f"{name}_tar_at_far"] = scores["tar_at_far"]
        return metrics

    def illustrate(self, model: nn.Module) -> Review:
        """Return the report's ROC curves and worst pairs, from the embeddings of the last test."""
        results = self._compare_pairs(self.test_results)
        return build_review(results, self.recipe.data, self.recipe.data.far)

    def _compare_pairs(self, embeddings: Sequence[np.ndarray]) -> list[PairResults]:
        """Return each dataset's pair distances, given the embeddings of all the test images."""
        embeddings_by_dataset = np.split(np.stack(embeddings), self._test_starts[1:-1])
        results = []
        for name, own_embeddings in zip(self.tests, embeddings_by_dataset, strict=True):
            pairs = self.tests[name]
            results.append(PairResults(name, pairs, pairs.distances(own_embeddings)))
        return results
