"""Writing a network as an ONNX file, once ONNX Runtime has shown that it gives PyTorch's answers."""

import io
import logging
import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from .base.errors import NoseError, needing

TOLERANCE = 1e-3  # of the largest output


@dataclass(frozen=True)
class Exportable:
    """A network whose one input is N×3×H×W RGB, as floats."""

    network: nn.Module
    outputs: tuple[str, ...]
    size: tuple[int, int] | None  # height and width; None if it takes any
    metadata: dict[str, str]
    black_and_white: tuple[float, float] = (0, 255)


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, on import
    with needing("onnx"):
        import onnxruntime
    return onnxruntime


def to_onnx(exportable: Exportable) -> tuple[bytes, float]:
    """The file's content, and how far it strays from PyTorch on a batch unlike the one that was traced."""
    onnxruntime = import_onnxruntime()
    with needing("onnx"):
        import onnx
        import onnxscript  # noqa: F401

    network, generator = exportable.network.eval(), torch.Generator().manual_seed(0)
    traced, unseen = (
        torch.empty(count, 3, *(exportable.size or size)).uniform_(
            *exportable.black_and_white, generator=generator
        )
        for count, size in ((2, (200, 300)), (3, (150, 97)))
    )
    free = {0: "batch"} | ({} if exportable.size else {2: "height", 3: "width"})
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = _traced(network, traced, exportable.outputs, free)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().split("\n")[0]
        raise NoseError(f"PyTorch cannot export this model to ONNX: {cause}") from error
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, which hold this machine's paths
    onnx.helper.set_model_props(model, exportable.metadata)
    content = model.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = network(unseen)
    results = session.run(None, {"images": unseen.numpy()})
    pairs = zip(results, expected if isinstance(expected, tuple) else [expected], strict=True)
    gap = max(_gap(got, want.numpy()) for got, want in pairs)
    if not gap <= TOLERANCE:
        raise NoseError(f"ONNX Runtime differs from PyTorch by {gap:.2g}, so nothing was written")
    return content, gap


def _traced(network: nn.Module, images: torch.Tensor, outputs: tuple[str, ...], free: dict[int, str]) -> Any:
    """By whichever exporter is PyTorch's default, which changed in 2.9."""
    import onnx

    names: dict[str, Any] = {"input_names": ["images"], "output_names": list(outputs)}
    if torch.__version__ >= "2.9":
        program = torch.onnx.export(network, (images,), dynamic_shapes=(free,), verbose=False, **names)
        assert program is not None
        return program.model_proto
    axes = {"images": free} | {name: {0: "batch"} for name in outputs}
    content: Any = io.BytesIO()
    torch.onnx.export(network, (images,), content, dynamic_axes=axes, **names)
    return onnx.load_from_string(content.getvalue())


def _gap(got: np.ndarray, want: np.ndarray) -> float:
    if got.shape != want.shape:
        raise NoseError(
            f"ONNX Runtime gives the shape {got.shape} and PyTorch {want.shape}, so nothing was written"
        )
    return float(np.abs(got - want).max() / max(1, np.abs(want).max()))
