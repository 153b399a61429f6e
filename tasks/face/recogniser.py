"""Networks as functions from aligned faces to embeddings: a run's, or anyone's ONNX file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from nose_core.base.devices import laid_out, pick_device
from nose_core.base.errors import NoseError, needing
from nose_core.base.sample import describe
from nose_core.data.in_memory import as_rgb
from nose_core.data.settings import DEFAULTS, ImageSettings
from nose_core.export import Exportable, import_onnxruntime
from nose_core.run_folder.trained import open_trained

from .arcface import ArcFace
from .backbones import BACKBONES
from .recipe import SIDE, FaceRecipe, usual_embedding


class FaceNetwork(nn.Module):
    """What is trained. Only the embedder is used afterwards."""

    def __init__(self, recipe: FaceRecipe) -> None:
        super().__init__()
        settings = recipe.model
        length = settings.embedding or usual_embedding(settings.name)
        self.embedder = BACKBONES[settings.name](length)
        self.arcface = ArcFace(length, recipe.augment.num_classes or 0, settings.scale, settings.margin)

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return self.arcface(self.embedder(inputs), labels)


class Embedder(ABC):
    settings: ImageSettings = DEFAULTS  # how its images are to be read

    def __call__(self, faces: Sequence[np.ndarray | Image.Image] | np.ndarray) -> np.ndarray:
        """Return N×D embeddings, not normalised, of aligned 112×112 faces: PIL images or uint8 RGB arrays."""
        faces = [self._as_array(face) for face in faces]
        for face in faces:
            if (face.shape, face.dtype) != ((SIDE, SIDE, 3), np.uint8):
                raise NoseError(
                    f"pass a list of aligned {SIDE}×{SIDE}×3 uint8 faces, but one is a {describe(face)}"
                )
        return self._embed(np.stack(faces))

    def with_mirror(self, faces: Sequence[np.ndarray]) -> np.ndarray:
        """Each face's embedding plus its mirror image's, as the protocol asks."""
        return self(faces) + self([face[:, ::-1] for face in faces])

    def _as_array(self, face: np.ndarray | Image.Image) -> np.ndarray:
        return as_rgb(face, self.settings) if isinstance(face, Image.Image) else np.asarray(face)

    @abstractmethod
    def _embed(self, faces: np.ndarray) -> np.ndarray: ...


class Recogniser(Embedder):
    def __init__(self, network: nn.Module, settings: ImageSettings = DEFAULTS) -> None:
        self.network, self.settings = network, settings

    @classmethod
    def open(cls, run: str | Path, device: str = "auto") -> Self:
        """The network that a finished run trained."""
        network, recipe = open_trained(run, device, FaceRecipe, FaceNetwork, "a face recogniser")
        return cls(network.embedder, recipe.data)

    def exportable(self) -> Exportable:
        return Exportable(
            self.network, ("embedding",), (SIDE, SIDE), self.settings.metadata(), black_and_white=(-1, 1)
        )

    def _embed(self, faces: np.ndarray) -> np.ndarray:
        images = torch.from_numpy(faces).to(next(self.network.parameters()).device).permute(0, 3, 1, 2)
        with torch.no_grad():
            return self.network(laid_out((images - 127.5) / 127.5)).cpu().numpy()


class OnnxRecogniser(Embedder):
    """Fed as InsightFace's own loader would feed it."""

    def __init__(self, path: str | Path, device: str = "auto") -> None:
        runtime = import_onnxruntime()
        with needing("onnx"):
            import onnx
        if not Path(path).is_file():
            raise NoseError(f"{path}: no such file")
        self.path, options = path, runtime.SessionOptions()
        options.log_severity_level = 3  # many files declare a batch of one, and are warned of on every other
        place, providers = pick_device(device), list[Any](["CPUExecutionProvider"])
        if place.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": place.index}))
        try:
            first_nodes = onnx.load(path, format="protobuf", load_external_data=False).graph.node[:8]
            self.session = runtime.InferenceSession(path, options, providers)
        except Exception as error:  # neither library's errors share a base
            raise NoseError(f"{path}: not an ONNX model that can be loaded: {error}") from None

        self.input, outputs = self.session.get_inputs()[0], self.session.get_outputs()
        shape = [side if isinstance(side, int) and side > 0 else None for side in self.input.shape]
        if len(shape) != 4 or shape[1] != 3 or shape[2] != shape[3]:
            raise NoseError(
                f"{path}: a recogniser takes square N×3×H×W faces, but this takes {self.input.shape}"
            )
        # AdaFace and its like also return each embedding's norm.
        vectors = [
            output for output in outputs if len(outputs) == 1 or any(side != 1 for side in output.shape[1:])
        ]
        if len(vectors) != 1:
            shapes = ", ".join(f"{output.name} {output.shape}" for output in outputs)
            raise NoseError(
                f"{path}: cannot tell which of its outputs is the embedding: {shapes}; export only that"
            )
        self.output = vectors[0].name
        if stored := self.session.get_modelmeta().custom_metadata_map.get("range"):
            with suppress(ValueError):  # another tool's key of the same name
                self.settings = ImageSettings(range=json.loads(stored))
        self.batch_size, self.side = shape[0], shape[2] or SIDE
        # MXNet's exports subtract and multiply for themselves.
        self.takes_raw_pixels = all(
            any(node.name.startswith(starts) for node in first_nodes)
            for starts in (("Sub", "_minus"), ("Mul", "_mul"))
        )

    def _embed(self, faces: np.ndarray) -> np.ndarray:
        pixels = np.stack([cv2.resize(face, (self.side, self.side)) for face in faces]).transpose(0, 3, 1, 2)
        inputs = pixels if self.takes_raw_pixels else (pixels - np.float32(127.5)) / 127.5
        inputs = inputs.astype(np.float16 if "float16" in self.input.type else np.float32)
        size, results = self.batch_size or len(faces), []
        for start in range(0, len(faces), size):
            batch = np.resize(inputs[start : start + size], (size, *inputs.shape[1:]))  # fills a fixed one
            try:
                results.append(self.session.run([self.output], {self.input.name: batch})[0].reshape(size, -1))
            except Exception as error:
                raise NoseError(f"{self.path}: fails on a batch of {size} faces: {error}") from None
        embeddings = np.concatenate(results)[: len(faces)].astype(np.float32)
        if not np.isfinite(embeddings).all():
            raise NoseError(f"{self.path}: gives embeddings that are not finite")
        return embeddings


def open_embedder(model: Path, device: str) -> Embedder:
    if model.suffix == ".safetensors":
        raise NoseError(f"{model}: name the run's folder, {model.parent}, and not a file in it")
    is_onnx = model.suffix.lower() == ".onnx" or model.is_file()
    return OnnxRecogniser(model, device) if is_onnx else Recogniser.open(model, device)
