import pytest
import torch

from nose_core import NoseError
from nose_core.export import Exportable, to_onnx


class Unfaithful(torch.nn.Module):
    def __init__(self, when_exported):
        super().__init__()
        self.when_exported = when_exported

    def forward(self, images):
        return self.when_exported(images) if torch.onnx.is_in_onnx_export() else images + 1


@pytest.mark.parametrize(
    ("when_exported", "message"),
    [
        (lambda images: images + 2, "differs from PyTorch"),
        (lambda images: images[..., :1], "gives the shape"),
    ],
)
def test_a_file_that_disagrees_with_pytorch_is_refused(when_exported, message):
    with pytest.raises(NoseError, match=message):
        to_onnx(Exportable(Unfaithful(when_exported), ("maps",), (8, 8), {}))


class NanInSecondOutput(torch.nn.Module):
    def forward(self, images):
        offset = torch.nan if torch.onnx.is_in_onnx_export() else 2
        return images + 1, images + offset


def test_nan_in_a_later_output_is_refused():
    with pytest.raises(NoseError, match="differs from PyTorch by nan"):
        to_onnx(Exportable(NanInSecondOutput(), ("scores", "geometry"), (8, 8), {}))
