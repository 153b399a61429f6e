"""Networks as functions from aligned faces to embeddings: a run's, or anyone's ONNX file."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from nose_core.base.devices import to_memory_format
from nose_core.base.errors import NoseError
from nose_core.base.sample import describe
from nose_core.data.in_memory import as_rgb
from nose_core.data.settings import DEFAULTS, ImageSettings
from nose_core.export import Exportable
from nose_core.exported import ExportedNetwork, open_session, read_model, stored_recipe
from nose_core.run_folder.trained import input_device, open_trained

from .arcface import ArcFace
from .backbones import BACKBONES
from .recipe import FACE_SIZE, FaceRecipe, default_embedding_size

if TYPE_CHECKING:
    from onnx import GraphProto


class FaceNetwork(nn.Module):
    """A backbone with the ArcFace head that trains it. Only the backbone, `embedder`, is used afterwards."""

    def __init__(self, recipe: FaceRecipe) -> None:
        """Build the backbone that the run's settings name, and an ArcFace head with a row for each person."""
        super().__init__()
        settings = recipe.model
        embedding_size = settings.embedding or default_embedding_size(settings.name)
        num_identities = recipe.augment.num_classes or 0
        self.embedder = BACKBONES[settings.name](embedding_size)
        self.arcface = ArcFace(embedding_size, num_identities, settings.scale, settings.margin)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Return the N×people ArcFace logits of normalised faces, with a margin on each true label."""
        return self.arcface(self.embedder(inputs), labels)


class Embedder(ABC):
    """A function from aligned faces to their embeddings.

    Attributes:
        settings: How the network's images are to be read, such as the range of high-bit-depth ones.
    """

    settings: ImageSettings = DEFAULTS

    def __call__(self, faces: Sequence[np.ndarray | Image.Image] | np.ndarray) -> np.ndarray:
        """Embed a batch of aligned faces.

        Args:
            faces: N faces of 112×112 pixels, as PIL images or H×W×3 uint8 RGB arrays.

        Returns:
            An N×D array of embeddings, which are not normalised.

        Raises:
            NoseError: If a face has another size or type.
        """
        arrays = [self._as_array(face) for face in faces]
        if not arrays:
            raise NoseError("pass a list of at least one face")
        for face in arrays:
            if face.shape != (FACE_SIZE, FACE_SIZE, 3) or face.dtype != np.uint8:
                raise NoseError(
                    f"pass a list of aligned {FACE_SIZE}×{FACE_SIZE}×3 uint8 faces, "
                    f"but one is a {describe(face)}"
                )
        return self._embed(np.stack(arrays))

    def embed_with_mirror(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        """Embed each face together with its mirror image, as InsightFace's verification protocol does.

        Args:
            faces: N aligned faces, as 112×112×3 uint8 RGB arrays.

        Returns:
            An N×D array with the sum of each face's two embeddings, which is not normalised.

        Raises:
            NoseError: If a face has another size or type.
        """
        embeddings = self(faces)
        mirrored = [face[:, ::-1] for face in faces]
        return embeddings + self(mirrored)

    def _as_array(self, face: np.ndarray | Image.Image) -> np.ndarray:
        """Return a face as an array, converting a PIL image to H×W×3 uint8 RGB."""
        if isinstance(face, Image.Image):
            return as_rgb(face, self.settings)
        return np.asarray(face)

    @abstractmethod
    def _embed(self, faces: np.ndarray) -> np.ndarray:
        """Return the N×D embeddings of N×112×112×3 uint8 RGB faces."""


class Recogniser(Embedder):
    """A trained PyTorch face recogniser. Call it on aligned faces to get their embeddings.

    Args:
        network: A network in evaluation mode, from N×3×112×112 RGB faces in −1..1 to N×D embeddings.
        settings: How the network's images are to be read.

    Examples:
        >>> recogniser = Recogniser.open("runs/faces")
        >>> recogniser([np.zeros((112, 112, 3), np.uint8)]).shape
        (1, 128)
    """

    def __init__(self, network: nn.Module, settings: ImageSettings = DEFAULTS) -> None:
        self.network = network
        self.settings = settings
        self.recipe: FaceRecipe | None = None  # of the run that it was opened from

    @classmethod
    def open(cls, run: str | Path, device: str = "auto") -> Self:
        """Load the network that a finished run trained.

        Args:
            run: The folder of a face run, or the ONNX file that `nose export` wrote of it.
            device: Where to run the network, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

        Returns:
            The recogniser, ready to call.

        Raises:
            NoseError: If the folder holds no finished face run, or the device is not available.
        """
        network, recipe = open_trained(run, device, FaceRecipe, FaceNetwork, "a face recogniser")
        embedder = network if isinstance(network, ExportedNetwork) else network.embedder
        recogniser = cls(embedder, recipe.data)
        recogniser.recipe = recipe
        return recogniser

    def exportable(self) -> Exportable:
        """Return the network with the description of its input and output that `nose export` needs."""
        return Exportable(
            self.network,
            outputs=("embedding",),
            size=(FACE_SIZE, FACE_SIZE),
            metadata=self.settings.metadata(),
            black_and_white=(-1, 1),
            recipe=self.recipe,
        )

    def _embed(self, faces: np.ndarray) -> np.ndarray:
        """Return the N×D embeddings of N×112×112×3 uint8 RGB faces, which the network takes in −1..1."""
        device = input_device(self.network)
        pixels = torch.from_numpy(faces).to(device).permute(0, 3, 1, 2)
        inputs = to_memory_format((pixels - 127.5) / 127.5)
        with torch.no_grad():
            return self.network(inputs).float().cpu().numpy()


class OnnxRecogniser(Embedder):
    """Anyone's recogniser in an ONNX file, fed as InsightFace's own loader would feed it."""

    def __init__(self, path: str | Path, device: str = "auto") -> None:
        """Load an ONNX face recogniser, and find what input it takes and which output is the embedding."""
        self.path = path
        graph = read_model(Path(path)).graph
        self.session = open_session(Path(path), device)
        self.takes_raw_pixels = _normalises_its_own_input(graph)
        self.input = self.session.get_inputs()[0]
        self.fixed_batch_size, fixed_side = self._fixed_input_sizes()
        self.side = fixed_side or FACE_SIZE
        self.output_name = self._find_embedding_output()

        # `nose export` stores the range of pixel values with which high-bit-depth images are to be read.
        stored_range = self.session.get_modelmeta().custom_metadata_map.get("range")
        if stored_range:
            with suppress(ValueError):  # Another tool may use the same key for something else.
                self.settings = ImageSettings(range=json.loads(stored_range))

    def _fixed_input_sizes(self) -> tuple[int | None, int | None]:
        """Return the batch size and the image side that the file fixes, with None for a dynamic one."""
        shape = [size if isinstance(size, int) and size > 0 else None for size in self.input.shape]
        if len(shape) != 4 or shape[1] != 3 or shape[2] != shape[3]:
            raise NoseError(
                f"{self.path}: a recogniser takes square N×3×H×W faces, but this takes {self.input.shape}"
            )
        batch_size, _, side, _ = shape
        return batch_size, side

    def _find_embedding_output(self) -> str:
        """Return the name of the output that holds the embeddings."""
        outputs = self.session.get_outputs()
        if len(outputs) == 1:
            return outputs[0].name
        # AdaFace and its like also return each embedding's norm, which is one number for each face.
        vectors = [output for output in outputs if any(size != 1 for size in output.shape[1:])]
        if len(vectors) != 1:
            shapes = ", ".join(f"{output.name} {output.shape}" for output in outputs)
            raise NoseError(
                f"{self.path}: cannot tell which of its outputs is the embedding: {shapes}; export only that"
            )
        return vectors[0].name

    def _embed(self, faces: np.ndarray) -> np.ndarray:
        """Return the N×D embeddings of N×112×112×3 uint8 RGB faces, in batches that suit the model."""
        inputs = self._preprocess(faces)
        batch_size = self.fixed_batch_size or len(faces)
        batch_shape = (batch_size, *inputs.shape[1:])
        outputs = []
        for start in range(0, len(faces), batch_size):
            # `np.resize` repeats the faces of a short last batch, to fill a fixed batch size.
            batch = np.resize(inputs[start : start + batch_size], batch_shape)
            outputs.append(self._run(batch))
        embeddings = np.concatenate(outputs)[: len(faces)].astype(np.float32)
        if not np.isfinite(embeddings).all():
            raise NoseError(f"{self.path}: gives embeddings that are not finite")
        return embeddings

    def _preprocess(self, faces: np.ndarray) -> np.ndarray:
        """Return the faces as N×3×H×W floats, in the size, scale and precision that the file takes."""
        resized = [cv2.resize(face, (self.side, self.side)) for face in faces]
        inputs = np.stack(resized).transpose(0, 3, 1, 2)
        if not self.takes_raw_pixels:
            inputs = (inputs - np.float32(127.5)) / 127.5
        dtype = np.float16 if "float16" in self.input.type else np.float32
        return inputs.astype(dtype)

    def _run(self, batch: np.ndarray) -> np.ndarray:
        """Run the ONNX model on one preprocessed N×3×H×W batch, and return its N×D embeddings."""
        try:
            [embeddings] = self.session.run([self.output_name], {self.input.name: batch})
            return embeddings.reshape(len(batch), -1)
        except Exception as error:
            raise NoseError(f"{self.path}: fails on a batch of {len(batch)} faces: {error}") from None


def _normalises_its_own_input(graph: GraphProto) -> bool:
    """Return whether the graph starts by subtracting and multiplying, as MXNet's exports do."""
    first_names = [node.name for node in graph.node[:8]]
    subtracts = any(name.startswith(("Sub", "_minus")) for name in first_names)
    multiplies = any(name.startswith(("Mul", "_mul")) for name in first_names)
    return subtracts and multiplies


def open_embedder(model: Path, device: str) -> Embedder:
    """Load a face recogniser from a training run's folder, or from an ONNX file."""
    if model.suffix == ".safetensors":
        raise NoseError(f"{model}: name the run's folder, {model.parent}, and not a file in it")
    is_file = model.suffix.lower() == ".onnx" or model.is_file()
    if is_file and not stored_recipe(read_model(model), model):
        return OnnxRecogniser(model, device)
    return Recogniser.open(model, device)
