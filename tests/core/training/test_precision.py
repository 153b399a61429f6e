import pytest
import torch
from torch import nn

from nose_core.training import precision

CPU = torch.device("cpu")


@pytest.mark.parametrize("in_hardware", [False, True])
def test_a_cpu_halves_its_precision_only_if_asked_and_able(in_hardware, monkeypatch):
    monkeypatch.setattr(precision, "_cpu_has_bfloat16", lambda: in_hardware)
    assert precision.training_dtype("auto", CPU) == torch.float32
    assert precision.training_dtype("mixed", CPU) == (torch.bfloat16 if in_hardware else torch.float32)
    assert precision.training_dtype("mixed", torch.device("mps")) == torch.float32


def test_depthwise_convolutions_keep_their_weights_precision_and_the_others_do_not():
    features = torch.ones(1, 2, 1, 1, dtype=torch.bfloat16)
    results = []
    for groups in (1, 2):
        layer = nn.Conv2d(2, 2, 1, groups=groups)
        nn.init.constant_(layer.weight, 1 + 2**-10)  # which bfloat16 rounds to 1
        nn.init.constant_(layer.bias, -2 // groups)
        with precision.mixed_precision(torch.bfloat16, CPU):
            results.append(layer(features))
    assert [(result.dtype, result.max().item()) for result in results] == [
        (torch.bfloat16, 0),
        (torch.bfloat16, 2**-10),
    ]
