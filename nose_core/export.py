"""Exporting a network to ONNX, and checking that ONNX Runtime gives the same outputs as PyTorch."""

import io
import logging
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from .base.errors import NoseError, require_extra
from .exported import INPUT_NAME, import_onnxruntime, recipe_metadata
from .recipe import Recipe

if TYPE_CHECKING:
    from onnx import ModelProto

_TOLERANCE = 1e-3  # relative to the largest output


@dataclass(frozen=True)
class Exportable:
    """A network whose one input is a batch of N×3×H×W RGB images, as floats.

    Attributes:
        network: The network to export.
        outputs: The names of its outputs, in order.
        size: The height and width of its input, or None if it takes any size.
        metadata: What to store in the ONNX file's metadata.
        black_and_white: The input values of a black and of a white pixel.
        recipe: The run's settings, if the task can open the file again with `open_trained`.
    """

    network: nn.Module
    outputs: tuple[str, ...]
    size: tuple[int, int] | None
    metadata: dict[str, str]
    black_and_white: tuple[float, float] = (0, 255)
    recipe: Recipe | None = None


def to_onnx(exportable: Exportable) -> tuple[bytes, float]:
    """Return the ONNX file's content, and the largest relative difference of its outputs from PyTorch's.

    The outputs are compared on a batch whose shape differs from the traced one. If they disagree, or the
    network cannot be exported, this raises a `NoseError`.
    """
    import_onnxruntime()  # to fail before the slow export if it is missing
    with require_extra("onnx"):
        import onnx
        import onnxscript  # noqa: F401

    exportable.network.eval()
    generator = torch.Generator().manual_seed(0)
    traced_images = _random_images(exportable, generator, count=2, default_size=(200, 300))
    test_images = _random_images(exportable, generator, count=3, default_size=(150, 97))

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = _trace(exportable, traced_images)
    except torch.onnx.OnnxExporterError as error:
        message = str(error.__cause__ or error)
        first_line = message.strip().split("\n")[0]
        raise NoseError(f"PyTorch cannot export this model to ONNX: {first_line}") from error
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, which hold this machine's paths
    settings = recipe_metadata(exportable.recipe) if exportable.recipe else {}
    onnx.helper.set_model_props(model, exportable.metadata | settings)
    content = model.SerializeToString()

    difference = _compare_with_pytorch(content, exportable.network, test_images)
    if np.isnan(difference) or difference > _TOLERANCE:
        raise NoseError(f"ONNX Runtime differs from PyTorch by {difference:.2g}, so nothing was written")
    return content, difference


def _random_images(
    exportable: Exportable, generator: torch.Generator, *, count: int, default_size: tuple[int, int]
) -> Tensor:
    """Return `count` RGB images of uniform noise, in the value range and at the size that the network takes.

    If it takes any size, they have the (height, width) `default_size`.
    """
    height, width = exportable.size or default_size
    black, white = exportable.black_and_white
    return torch.empty(count, 3, height, width).uniform_(black, white, generator=generator)


def _trace(exportable: Exportable, images: Tensor) -> "ModelProto":
    """Convert the network to an ONNX model by running it on these N×3×H×W sample images.

    The batch size stays dynamic, as do the height and width if the network takes any size. This uses
    whichever exporter is PyTorch's default, which changed in 2.9.
    """
    import onnx

    output_names = list(exportable.outputs)
    input_axes = {0: "batch"}
    if exportable.size is None:
        input_axes |= {2: "height", 3: "width"}

    if torch.__version__ >= "2.9":
        program = torch.onnx.export(
            exportable.network,
            (images,),
            input_names=[INPUT_NAME],
            output_names=output_names,
            dynamic_shapes=(input_axes,),
            verbose=False,
        )
        assert program is not None
        return program.model_proto

    output_axes = {name: {0: "batch"} for name in output_names}
    buffer: Any = io.BytesIO()  # which only the older exporter's signature allows
    torch.onnx.export(
        exportable.network,
        (images,),
        buffer,
        input_names=[INPUT_NAME],
        output_names=output_names,
        dynamic_axes={INPUT_NAME: input_axes} | output_axes,
    )
    return onnx.load_from_string(buffer.getvalue())


def _compare_with_pytorch(content: bytes, network: nn.Module, images: Tensor) -> float:
    """Run the ONNX model and the network on the images, and return their largest relative difference."""
    session = import_onnxruntime().InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        torch_outputs = network(images)
    if not isinstance(torch_outputs, tuple):
        torch_outputs = (torch_outputs,)
    onnx_outputs = session.run(None, {INPUT_NAME: images.numpy()})
    differences = [
        _relative_difference(actual, expected.numpy())
        for actual, expected in zip(onnx_outputs, torch_outputs, strict=True)
    ]
    # Python's own `max` would skip a NaN that does not come first.
    return float(np.max(differences))


def _relative_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest difference, divided by the largest expected value if that is above 1."""
    if actual.shape != expected.shape:
        raise NoseError(
            f"ONNX Runtime gives the shape {actual.shape} and PyTorch {expected.shape}, "
            "so nothing was written"
        )
    scale = max(1, np.abs(expected).max())
    return float(np.abs(actual - expected).max() / scale)
