"""`Classifier`: a trained network together with its preprocessing and class names."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from nose_core.base.console import logger, track
from nose_core.base.devices import to_memory_format, upload
from nose_core.base.errors import NoseError
from nose_core.base.files import read_ahead
from nose_core.data.in_memory import Images, is_one_image, shrink
from nose_core.data.labelled import LabelledImages
from nose_core.export import Exportable
from nose_core.exported import ExportedNetwork
from nose_core.pipeline.finish import NetworkInput
from nose_core.pipeline.tta import average_over_views
from nose_core.plan.findings import SYMMETRIES
from nose_core.run_folder.trained import input_device, open_trained

from .frequencies import is_unbalanced, log_prior
from .models import build_model
from .recipe import ClassificationRecipe
from .scoring import Prediction, predictions_from

ImageLike = Image.Image | np.ndarray | Tensor

_PIXELS_PER_TEST_BATCH = 32 * 224 * 224
_MAX_TEST_BATCH_SIZE = 128
_SYMMETRIES_KEY = "symmetries"  # in the metadata of an ONNX file


def build_network(recipe: ClassificationRecipe, *, pretrained: bool = False) -> nn.Module:
    """Build the recipe's network, for its classes and image size."""
    classes = recipe.data.classes
    size = recipe.augment.size
    assert classes and size, "the data has filled these in"
    return build_model(recipe.model.name, len(classes), size, pretrained=pretrained)


def test_batch_size(recipe: ClassificationRecipe) -> int:
    """Return how many test images to classify at once, which is fewer for larger images."""
    pixels_per_image = math.prod(recipe.augment.size or (1, 1))
    images = _PIXELS_PER_TEST_BATCH // pixels_per_image
    return max(1, min(images, _MAX_TEST_BATCH_SIZE))


class Classifier(nn.Module):
    """A trained image classifier, which prepares images as its run prepared the test images.

    Use `Classifier.open` to load one from a run folder.

    Args:
        network: A network from normalised N×3×H×W images to logits.
        recipe: The settings that it was trained with.
        tta: Whether to average the logits over the flips and turns that training ended with.
        balanced: Whether to predict as if all classes were equally common. By default, predictions follow
            the frequencies of the training set.

    Attributes:
        classes: The class names, in the order of the logits and probabilities.
        network: The bare network, which does not normalise its input.
        recipe: The settings that it was trained with.
        symmetries: The names of the flips and turns that training ended with.

    Examples:
        >>> classifier = Classifier.open("runs/pets")
        >>> [probabilities] = classifier.probabilities([Image.open("rex.jpg")])
        >>> classifier.classes[probabilities.argmax()]
        'dog'
    """

    def __init__(
        self, network: nn.Module, recipe: ClassificationRecipe, *, tta: bool = False, balanced: bool = False
    ) -> None:
        super().__init__()
        _check_class_counts(recipe)
        self.network = network
        self.recipe = recipe
        self.classes: tuple[str, ...] = recipe.data.classes or ()
        self.symmetries = _trained_symmetries(network, recipe)
        self._input = NetworkInput(recipe.augment)
        self._tta = tta
        self._balanced = balanced
        self._logit_offsets = _logit_offsets(network, recipe, balanced=balanced)

    @classmethod
    def open(
        cls, run: str | Path, device: str = "auto", *, tta: bool = False, balanced: bool = False
    ) -> Self:
        """Load the classifier that a finished run trained.

        Args:
            run: The run's folder, or the ONNX file that `nose export` wrote of it.
            device: A PyTorch device such as "cpu" or "cuda", or "auto" to use a GPU if there is one.
            tta: Whether to average the logits over the flips and turns that training ended with.
            balanced: Whether to predict as if all classes were equally common.

        Returns:
            The classifier, on that device and in evaluation mode.

        Raises:
            NoseError: If the folder holds no finished classification run, or the device is not available.
        """
        network, recipe = open_trained(run, device, ClassificationRecipe, build_network, "a classifier")
        classifier = cls(network, recipe, tta=tta, balanced=balanced)
        if tta and not classifier.symmetries:
            logger.info(f"warning: {run} was trained with no flip or turn, so TTA changes nothing")
        return classifier.eval()

    def forward(self, images: Tensor) -> Tensor:
        """Normalise a batch and run the network on it.

        Args:
            images: N×3×H×W RGB values from 0 to 255, at the run's image size and on the network's device.

        Returns:
            N×classes logits.
        """
        if self._tta:
            logits = average_over_views(self._run_network, images, self.symmetries)
        else:
            logits = self._run_network(images)
        if self._logit_offsets is None:
            return logits
        return logits + upload(self._logit_offsets, logits.device)

    def _run_network(self, images: Tensor) -> Tensor:
        """Return the network's own logits for a batch that is not yet normalised."""
        if isinstance(self.network, ExportedNetwork):  # It is this whole module, and so normalises too.
            return self.network(images)
        return self.network(self._input.normalise(images))

    def probabilities(self, images: Sequence[ImageLike]) -> np.ndarray:
        """Return each image's probability of each class.

        Args:
            images: A list of PIL images, H×W×C arrays or C×H×W tensors, grey or RGB, of any sizes.

        Returns:
            An N×classes array, with its columns in the order of `classes`.

        Raises:
            NoseError: If given one image in place of a list, or an image whose shape or values are unusable.
        """
        if is_one_image(images):
            raise NoseError("pass a list of images, such as [image]")
        return self.batch_probabilities(self.preprocess(images))

    def preprocess(self, images: Sequence[ImageLike]) -> Tensor:
        """Convert images to 8-bit RGB, and bring them to the run's size as its test images were.

        Args:
            images: A list of images, as for `probabilities`.

        Returns:
            An N×3×H×W uint8 batch, which is not yet normalised.
        """
        settings = self.recipe.data
        tensors = []
        for image in images:
            [tensor] = Images.in_8_bits([image], settings, upright=settings.upright).batch
            # The run shrank large photographs as it read them, so the same is done here.
            tensors.append(shrink(tensor, settings.shorter_side or 0))
        return self._input.central(Images.of(tensors).batch)

    def batch_probabilities(self, batch: Tensor) -> np.ndarray:
        """Return the class probabilities of a preprocessed batch.

        Args:
            batch: A result of `preprocess`, on any device.

        Returns:
            An N×classes array.
        """
        device = input_device(self.network)
        with torch.no_grad():
            logits = self(to_memory_format(batch.to(device)))
        return logits.float().softmax(dim=1).cpu().numpy()

    def evaluate_batch(self, dataset: LabelledImages, indices: Sequence[int]) -> list[Prediction]:
        """Classify some of a dataset's images in one batch.

        Args:
            dataset: Labelled images, whose classes are numbered as in `classes`.
            indices: The images to classify.

        Returns:
            A prediction for each index.
        """

        def load(index: int) -> Tensor:
            """Read one of the dataset's images as a 1×3×H×W uint8 batch, at the network's input size."""
            return self.preprocess([dataset.image(index)])

        if isinstance(dataset.images, np.ndarray):  # They are in memory, and all of one size.
            batch = self._input.central(dataset.load(indices))
        else:
            batch = torch.cat(list(read_ahead(load, indices)))
        labels = dataset.labels[list(indices)]
        probabilities = self.batch_probabilities(batch)
        class_counts = self.recipe.data.class_counts
        if self._balanced or not class_counts or not is_unbalanced(class_counts):
            return predictions_from(probabilities, labels)
        return predictions_from(probabilities, labels, prior=np.exp(log_prior(class_counts)))

    def evaluate(self, dataset: LabelledImages) -> list[Prediction]:
        """Classify a whole dataset, showing a progress bar.

        Args:
            dataset: Labelled images, whose classes are numbered as in `classes`.

        Returns:
            A prediction for each image, in order.
        """
        batch_size = test_batch_size(self.recipe)
        predictions = []
        for start in track(range(0, len(dataset), batch_size), "scoring"):
            stop = min(start + batch_size, len(dataset))
            predictions += self.evaluate_batch(dataset, range(start, stop))
        return predictions

    def exportable(self) -> Exportable:
        """Describe the classifier for `nose export`.

        Returns:
            This module, with the class names and preprocessing settings as metadata for the ONNX file.
        """
        settings = self.recipe.augment
        metadata = {
            "classes": json.dumps(self.classes),
            "fit": settings.effective_fit,
            "test_crop": str(settings.effective_test_crop),
            _SYMMETRIES_KEY: ",".join(self.symmetries),
            **self.recipe.data.metadata(),
        }
        return Exportable(self, ("logits",), settings.size, metadata, recipe=self.recipe)


def _check_class_counts(recipe: ClassificationRecipe) -> None:
    """Refuse stored class counts that are all zero, or that are not one for each class."""
    class_counts = recipe.data.class_counts
    if not class_counts:
        return
    has_one_for_each = len(class_counts) == len(recipe.data.classes or ())
    if not has_one_for_each or not any(class_counts):
        raise NoseError("data.class_counts must give the number of training images of each class")


def _trained_symmetries(network: nn.Module, recipe: ClassificationRecipe) -> tuple[str, ...]:
    """Return the names of the flips and turns that the network's last stage of training drew."""
    if isinstance(network, ExportedNetwork):  # Its recipe has no stages.
        names = network.metadata.get(_SYMMETRIES_KEY, "").split(",")
        return tuple(name for name in SYMMETRIES if name in names)
    return recipe.augment.symmetries_drawn(recipe.stages[-1])


def _logit_offsets(network: nn.Module, recipe: ClassificationRecipe, *, balanced: bool) -> np.ndarray | None:
    """Return what to add to the network's logits, or None if they are already as asked.

    The result follows the training frequencies or, if `balanced`, treats all classes as equally common.
    """
    # Logit adjustment keeps the frequencies out of a network. An export adds back any that are known.
    network_is_balanced = bool(recipe.train.balance) and not isinstance(network, ExportedNetwork)
    if network_is_balanced == balanced:
        return None
    class_counts = recipe.data.class_counts
    if class_counts:
        return -log_prior(class_counts) if balanced else log_prior(class_counts)
    if balanced:
        raise NoseError(
            "--balanced needs the size of each class, which runs of earlier releases do not record"
        )
    return None  # A run of an earlier release predicts as it did.
