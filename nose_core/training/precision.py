"""The floating-point type that a network trains in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..base.devices import autocast


def working_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision not in ("auto", "mixed"):
        return getattr(torch, precision)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    wanted = precision == "mixed" and device.type == "cpu"
    return torch.bfloat16 if wanted and _cpu_has_bfloat16() else torch.float32


def _cpu_has_bfloat16() -> bool:
    """In hardware. Others emulate it, which is slower than float32. PyTorch has no public way to ask."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


@contextmanager
def working_in(dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    halved_on_cpu = device.type == "cpu" and dtype != torch.float32
    with autocast(device, dtype), _DepthwiseInFloat32() if halved_on_cpu else nullcontext():
        yield


class _DepthwiseInFloat32(TorchFunctionMode):
    """On a CPU their backward pass is several times slower in 16 bits."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not torch.conv2d or len(args) < 7 or args[6] == 1:  # the seventh is `groups`
            return function(*args, **kwargs or {})
        features, *others = args
        with autocast(features.device, torch.float32):
            return function(features.float(), *others).to(features.dtype)
