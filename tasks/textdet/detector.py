"""A trained network as a function from images to boxes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypedDict, Unpack, overload

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from nose_core.base.errors import NoseError
from nose_core.base.files import File
from nose_core.base.sample import Sample, Size, describe
from nose_core.data.decoding import exif_orientation
from nose_core.data.images import points_as_stored, read_stored
from nose_core.data.in_memory import ImageLike, as_rgb
from nose_core.data.pixels import turn_upright
from nose_core.export import Exportable
from nose_core.exported import ExportedNetwork
from nose_core.run_folder.trained import input_device, open_trained

from .boxes import Detections
from .east.backbones import build_backbone
from .east.decode import decode
from .east.folding import fold_batch_norms
from .east.join import join_pieces
from .east.merge import ScaleBoxes, merge_scales
from .east.model import East
from .handover import FoundText
from .icdar.results import as_submitted
from .recipe import TextRecipe
from .scales import pyramid_sides, resize_longest_side, word_heights

ImageOrPath = ImageLike | str | Path

_NO_ROTATION = 1  # as an EXIF orientation
_MIN_RELIABLE_HEIGHT = 12  # pixels; a lower box is left to a larger scale, if there is one


def build_network(recipe: TextRecipe, *, pretrained: bool | None = False) -> nn.Module:
    """Build EAST on the recipe's backbone. With `pretrained` None, use published weights if there are any."""
    return East(build_backbone(recipe.model.name, pretrained=pretrained))


def sides_to_detect_at(size: Size, recipe: TextRecipe) -> list[int]:
    """Return the longest side that an image of this size has at each of the recipe's scales, rising."""
    settings = recipe.detect
    base_side = settings.test_size or min(max(size), recipe.data.longest_side)
    return pyramid_sides(base_side, settings.scales or [1])


class DetectOverrides(TypedDict, total=False):
    """Changes to a recipe's `detect` settings. None keeps the recipe's value."""

    score_threshold: float | None
    nms_threshold: float | None
    min_confidence: float | None
    test_size: int | None
    scales: Sequence[float] | None
    upright: bool | None


class Level(NamedTuple):
    """One level of an image pyramid: the sample at one scale, and the network's output for it."""

    sample: Sample
    logits: Tensor
    geometry: Tensor


class FileDetections(NamedTuple):
    """The detections in an image file, in two frames that its EXIF rotation may set apart."""

    image: np.ndarray  # as the network saw it
    in_image: Detections  # in the pixels of that image, in falling confidence
    results: Detections  # the same, in the frame that the run's labels refer to

    def in_reading_order(self) -> FoundText:
        """Return the results as a recogniser wants them."""
        return FoundText(self.results, self.image, self.in_image.quads)


class Detector:
    """A trained text detector, which is called on an image to find its words.

    Use `Detector.open` to load one.

    Args:
        model: An EAST network, in evaluation mode and on the device to detect on.
        recipe: Its recipe, whose `detect` and `data` settings apply.

    Examples:
        >>> found = Detector.open("scene-text")("shop.jpg")
        >>> quads = found.quads  # N×4×2
        >>> crops = found.crops()  # to give to a recogniser
    """

    def __init__(self, model: nn.Module, recipe: TextRecipe) -> None:
        self.model = model
        self.recipe = recipe

    @classmethod
    def open(cls, run: str | Path, device: str = "auto", **detect: Unpack[DetectOverrides]) -> Self:
        """Load a detector that comes with the package, or one that a finished run trained.

        Args:
            run: "scene-text" for words in photographs, "document-text" for lines on pages, a run's folder,
                or the ONNX file that `nose export` wrote of any of these.
            device: The device to detect on, such as "cpu" or "cuda". "auto" picks one.
            **detect: Changes to the run's `detect` settings. `score_threshold` is the score at which a cell
                proposes a box, `nms_threshold` the IoU at which boxes merge, and `min_confidence` the
                confidence at which a merged box is kept. `test_size` resizes each image's longest side, and
                `scales` are the multiples of that size to detect at. `upright` applies EXIF rotation
                before detecting, even if the results are in the stored pixels.

        Returns:
            The detector, ready to call.

        Raises:
            NoseError: If the folder holds no finished text detection run, or a setting is unknown or invalid.
        """
        model, recipe = open_trained(run, device, TextRecipe, build_network, "a text detector")
        if not isinstance(model, ExportedNetwork):
            model = fold_batch_norms(model)
        changes = {f"detect.{key}": value for key, value in detect.items()}
        return cls(model, recipe.changed(changes))

    @overload
    def __call__(self, image: ImageOrPath) -> FoundText: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, image: Sequence[ImageOrPath]) -> list[FoundText]: ...

    def __call__(self, image: ImageOrPath | Sequence[ImageOrPath]) -> FoundText | list[FoundText]:
        """Find the text in an image, or in each of a list.

        Args:
            image: A file's path, a PIL image, an H×W×3 RGB or H×W grey array, or a C×H×W tensor. A PIL image
                is treated as `nose predict` treats its file, EXIF rotation included.

        Returns:
            The words or lines in reading order, or a list with those of each image.

        Raises:
            NoseError: If a file cannot be read, or an image has a shape or values that cannot be used.
        """
        if not isinstance(image, ImageOrPath):
            return [self._find(each) for each in _require_list(image)]
        return self._find(image)

    def _find(self, image: ImageOrPath) -> FoundText:
        """Read or convert one image, and find its text."""
        settings = self.recipe.data
        if isinstance(image, str | Path):
            stored, orientation = read_stored(File(Path(image)), settings)
        elif isinstance(image, Image.Image):
            stored = as_rgb(image, settings, upright=False)
            orientation = exif_orientation(image)
        else:
            # The crops are cut later, by when the caller may have put another frame into its array.
            stored = as_rgb(image, settings, upright=False).copy()
            orientation = _NO_ROTATION
        return self.detect_stored(stored, orientation).in_reading_order()

    def detect(self, image: np.ndarray) -> Detections:
        """Find the words in an H×W×3 uint8 RGB array, and return them in falling confidence."""
        return self.decode_pyramid(self.predict_pyramid(Sample.of(image)), Size.of(image))

    def detect_stored(
        self, stored: np.ndarray, orientation: int, *, upright: bool | None = None
    ) -> FileDetections:
        """Find the words in a file's stored pixels, allowing for its EXIF rotation.

        Args:
            stored: The H×W×3 uint8 RGB pixels, before any rotation.
            orientation: The file's EXIF orientation.
            upright: Whether to detect in the rotated image, and give the results in it. By default, the
                run's settings decide each of the two.

        Returns:
            The image that the network saw, the words in it, and the same words as results.
        """
        if upright is None:
            report_upright = bool(self.recipe.data.upright)
            detect_upright = report_upright or bool(self.recipe.detect.upright)
        else:
            report_upright = upright
            detect_upright = upright

        image = turn_upright(stored, orientation) if detect_upright else stored
        detections = self.detect(image)
        if detect_upright == report_upright:
            return FileDetections(image, in_image=detections, results=detections)

        assert detections.confidences is not None
        stored_quads = points_as_stored(detections.quads, Size.of(image), orientation)
        results = as_submitted(stored_quads, detections.confidences)
        return FileDetections(image, in_image=detections, results=results)

    def exportable(self) -> Exportable:
        """Return the network for `nose export`, with metadata: the settings that decode its output."""
        recipe = self.recipe
        settings = {
            "longest_side": recipe.data.longest_side,
            "reach": recipe.model.reach,
            **dict(recipe.detect),
        }
        settings["scales"] = json.dumps(self.recipe.detect.scales or [1])
        del settings["upright"]
        metadata = {key: str(value) for key, value in settings.items() if value is not None}
        metadata.update(self.recipe.data.metadata())
        outputs = ("score_logits", "geometry")
        return Exportable(self.model, outputs, size=None, metadata=metadata, recipe=recipe)

    def predict_maps(self, image: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the score logits and geometry of one H×W×3 image as it is, as a batch of one on the CPU."""
        device = input_device(self.model)
        batch = torch.tensor(image, device=device).permute(2, 0, 1)[None]
        with torch.no_grad():
            logits, geometry = self.model(batch)
        return logits.cpu(), geometry.cpu()

    def predict_pyramid(self, sample: Sample) -> list[Level]:
        """Run the network on an image at each of the recipe's scales, from the smallest to the largest.

        Each `Level` holds the resized sample, and the score logits and box geometry predicted for it.
        """
        levels = []
        for side in sides_to_detect_at(sample.size, self.recipe):
            scaled = resize_longest_side(sample, side)
            logits, geometry = self.predict_maps(scaled.image)
            levels.append(Level(scaled, logits, geometry))
        return levels

    def decode_pyramid(self, pyramid: Sequence[Level], size: Size) -> Detections:
        """Decode the network's output at each scale into boxes, and merge those into one for each word.

        Args:
            pyramid: The result of `predict_pyramid`, with the largest scale last.
            size: The size of the original image, in whose pixels the boxes are returned.
        """
        settings = self.recipe.detect
        scales = []
        for level in pyramid:
            score = level.logits[0].sigmoid().numpy()
            geometry = level.geometry[0].numpy()
            if self.recipe.model.reach:
                quads, confidences = join_pieces(score, geometry, settings, self.recipe.model.reach)
            else:
                quads, confidences = decode(score, geometry, settings)
            if level is pyramid[-1]:
                reliable = np.ones(len(quads), bool)
            else:
                reliable = word_heights(quads) >= _MIN_RELIABLE_HEIGHT
            to_image = np.divide(size, level.sample.size)
            scales.append(ScaleBoxes(quads * to_image, confidences, reliable))

        quads, confidences = merge_scales(scales)
        # Filter only after merging, since a doubtful box may raise the confidence of one at another scale.
        confident = confidences > settings.min_confidence
        return as_submitted(quads[confident], confidences[confident])


def _require_list(images: object) -> Sequence[ImageOrPath]:
    """Return a list or tuple of images as it is, and refuse anything else."""
    if isinstance(images, list | tuple) and all(isinstance(image, ImageOrPath) for image in images):
        return images
    raise NoseError(f"pass a path, a PIL image, an array or a list of those, not {describe(images)}")
