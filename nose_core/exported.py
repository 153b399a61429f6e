"""Opening ONNX files, and running one that `nose export` wrote in the place of its PyTorch network."""

import json
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from .base.device_choice import pick_device
from .base.errors import NoseError, require_extra
from .recipe import Recipe
from .recipe.loading import recipe_from

if TYPE_CHECKING:
    from onnx import ModelProto
    from onnxruntime import InferenceSession

INPUT_NAME = "images"

_RECIPE_KEY = "nose_recipe"  # in the file's metadata
_TRAINING_TABLES = ("seed", "train", "library")
_INPUT_KEYS = ("size", "fit", "test_crop", "mean", "std", "num_classes")  # of the table [augment]
_LOG_ERRORS_ONLY = 3


def is_onnx(path: Path) -> bool:
    """Return whether the path names an ONNX file, by its suffix."""
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off, or raise a `NoseError` that says how to install it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # which is read once, on import
    with require_extra("onnx"):
        import onnxruntime
    return onnxruntime


def read_model(path: Path) -> "ModelProto":
    """Parse an ONNX file, without any weights that it keeps in other files."""
    with require_extra("onnx"):
        import onnx
    if not path.is_file():
        raise NoseError(f"{path}: no such file")
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # The library's errors share no base class.
        raise NoseError(f"{path}: not an ONNX model that can be loaded: {error}") from None


def open_session(path: Path, device: str) -> "InferenceSession":
    """Return a session that runs an ONNX file, on a GPU if the device and the runtime allow."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Many files declare a batch size of one, and every batch of another size would log a warning.
    options.log_severity_level = _LOG_ERRORS_ONLY
    providers: list[str | tuple[str, dict[str, int]]] = ["CPUExecutionProvider"]
    torch_device = pick_device(device)
    if torch_device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": torch_device.index}))
    try:
        return runtime.InferenceSession(path, options, providers)
    except Exception as error:  # The library's errors share no base class.
        raise NoseError(f"{path}: not an ONNX model that can be loaded: {error}") from None


def recipe_metadata(recipe: Recipe) -> dict[str, str]:
    """Return the metadata that stores the settings which using a network needs, and none of its training."""
    table = {key: value for key, value in recipe.table().items() if key not in _TRAINING_TABLES}
    table["augment"] = {key: value for key, value in table["augment"].items() if key in _INPUT_KEYS}
    table["inferred"] = [key for key in table["inferred"] if key.startswith("data.")]
    return {_RECIPE_KEY: json.dumps(table)}


def stored_recipe(model: "ModelProto", path: Path) -> Recipe | None:
    """Return the settings that `nose export` stored in the model from this path, or None if it has none."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if _RECIPE_KEY not in metadata:
        return None
    try:
        table = dict(json.loads(metadata[_RECIPE_KEY]))
    except (ValueError, TypeError, RecursionError):
        raise NoseError(f"{path}: its metadata {_RECIPE_KEY!r} is damaged") from None
    return recipe_from(table, str(path))


class ExportedNetwork(nn.Module):
    """An ONNX file that `nose export` wrote, to call as the network that it was made from."""

    def __init__(self, path: Path, device: str) -> None:
        super().__init__()
        self.path = path
        self.session = open_session(path, device)
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Run the file on N×3×H×W images, and return its output, or a tuple if it has several."""
        inputs = images.float().contiguous().numpy(force=True)
        try:
            arrays = self.session.run(None, {INPUT_NAME: inputs})
        except Exception as error:  # The library's errors share no base class.
            raise NoseError(f"{self.path}: fails on images of the shape {inputs.shape}: {error}") from None
        outputs = tuple(torch.from_numpy(array) for array in arrays)
        return outputs[0] if len(outputs) == 1 else outputs
