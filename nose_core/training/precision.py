"""The floating-point type that a network trains in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..base.devices import autocast

_GROUPS_POSITION = 6  # Among the arguments of `torch.conv2d`.


def training_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the type that a recipe's `train.precision` means on this device.

    On CUDA, "auto" and "mixed" both use 16 bits. On a CPU only "mixed" does, and only if that is faster.
    """
    if precision not in ("auto", "mixed"):
        return getattr(torch, precision)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if precision == "mixed" and device.type == "cpu" and _cpu_has_bfloat16():
        return torch.bfloat16
    return torch.float32


def _cpu_has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 in hardware. Others emulate it, which is slower than float32."""
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # PyTorch has no public way to ask.
    return is_supported is not None and is_supported()


@contextmanager
def mixed_precision(dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    """Autocast to this type inside the block, except for grouped convolutions on a CPU."""
    with ExitStack() as stack:
        stack.enter_context(autocast(device, dtype))
        if device.type == "cpu" and dtype != torch.float32:
            stack.enter_context(_GroupedConvolutionsInFloat32())
        yield


class _GroupedConvolutionsInFloat32(TorchFunctionMode):
    """A mode that runs grouped convolutions, such as depthwise ones, in float32.

    On a CPU, their backward pass is several times slower in 16 bits.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        """Run a grouped `torch.conv2d` in float32 and cast its result back. Run any other call as it is."""
        has_groups = function is torch.conv2d and len(args) > _GROUPS_POSITION
        if not has_groups or args[_GROUPS_POSITION] == 1:
            return function(*args, **(kwargs or {}))
        features, *other_args = args
        with autocast(features.device, torch.float32):
            return function(features.float(), *other_args).to(features.dtype)
