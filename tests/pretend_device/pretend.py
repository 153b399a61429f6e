"""A pretend accelerator, which computes on the CPU but keeps CUDA's rules.

It refuses to mix its tensors with the host's, and notes each place where the host would have to wait for it.
Importing this changes PyTorch for the whole process, through an experimental interface.
"""

import sys
from collections import Counter
from contextlib import contextmanager

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def synchronize(self, *arguments):
        pass


backend_registration._setup_privateuseone_for_python_backend("pretend", _Backend())
torch.__future__.set_overwrite_module_params_on_conversion(True)

DEVICE = torch.device("pretend", 0)

_COPIES = {"copy_", "_to_copy"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READS = {"_local_scalar_dense", "equal", "masked_select", "nonzero"}
# CUDA has few kernels for these types: it can make, view, copy and convert them.
_BARE_TYPES = {torch.uint16, torch.uint32, torch.uint64}
_OPS_FOR_BARE_TYPES = _COPIES | {"cat", "clone", "empty", "empty_strided", "new_empty", "new_zeros", "stack"}
_ASYNCHRONOUS_ON_CUDA = {"nose_core.base.devices.upload", "nose_core.base.devices.move"}

_waits = Counter()


class OnDevice(torch.Tensor):
    """A tensor on the pretend device, whose values are those of the CPU tensor `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def as_subclass(self, cls):
        return self

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a tensor on the device to NumPy; use Tensor.cpu() first")
        return self.detach().cpu().numpy()

    def __array__(self, *arguments, **options):
        return self.numpy()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


@contextmanager
def counting_waits():
    """Yield a counter, which ends up with how often each function of ours made the host wait."""
    _waits.clear()
    counted = Counter()
    yield counted
    counted.update(_waits)


def _caller():
    """Return the full name of the innermost function of ours that is running."""
    frame = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("nose_"):
            return f"{module}.{frame.f_code.co_qualname}"
        frame = frame.f_back
    return "elsewhere"


def _is_on_host(value):
    """Return whether this is a tensor in the host's memory. CUDA takes one of no dimensions as a number."""
    return torch.is_tensor(value) and not isinstance(value, OnDevice) and value.ndim > 0


def _check_devices(name, args, tensors):
    """Raise where CUDA would, for tensors on different devices."""
    if name in _COPIES or name == "_has_compatible_shallow_copy_type":
        return
    if name in _INDEXING:  # Indices alone may be on the host.
        tensors = [args[0], *args[2:3]]
    if any(map(_is_on_host, tensors)):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")


def _makes_host_wait(name, args, *, ends_on_device):
    if name in _COPIES:
        source = args[1] if name == "copy_" else args[0]
        if ends_on_device:
            return _is_on_host(source) and _caller() not in _ASYNCHRONOUS_ON_CUDA
        return isinstance(source, OnDevice)
    if name in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        return any(_is_on_host(index) or index.dtype == torch.bool for index in indices)
    return name in _READS


def _run(op, args, kwargs):
    """Check an op by CUDA's rules, and run it on the CPU."""
    name = op._schema.name.removeprefix("aten::")
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
    _check_devices(name, args, tensors)
    has_bare_type = any(tensor.dtype in _BARE_TYPES for tensor in tensors)
    if has_bare_type and not op.is_view and name not in _OPS_FOR_BARE_TYPES:
        raise RuntimeError(f"{name} is not implemented for unsigned types of more than 8 bits")

    ends_on_device = isinstance(args[0], OnDevice) if name == "copy_" else True
    if kwargs.get("device") is not None:
        ends_on_device = kwargs["device"].type == DEVICE.type
        kwargs = kwargs | {"device": torch.device("cpu")}
    if _makes_host_wait(name, args, ends_on_device=ends_on_device):
        _waits[_caller()] += 1

    held_args, held_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
    result = op(*held_args, **held_kwargs)
    is_in_place = op._schema.is_mutable and name.endswith("_") and torch.Tag.inplace_view not in op.tags
    if is_in_place and torch.is_tensor(args[0]):
        return args[0]
    if not ends_on_device:
        return result
    result = tree_map_only(torch.Tensor, OnDevice, result)
    if op.is_view or op._schema.is_mutable:
        return return_and_correct_aliasing(op, args, kwargs, result)
    return result


def _copy_from(source, target, non_blocking=False):
    """Fill a new tensor, as `torch.tensor(values, device=...)` does."""
    _waits[_caller()] += 1
    target.held.copy_(getattr(source, "held", source))
    return target


def _as_kernel(op):
    return lambda *args, **kwargs: _run(op, args, kwargs)


# An op that makes a tensor has none among its arguments to dispatch by, so it needs a kernel of its own.
_library = torch.library.Library("aten", "IMPL")
_library.impl("_copy_from", _copy_from, "PrivateUse1")
for _op in (
    torch.ops.aten.arange.default,
    torch.ops.aten.arange.start,
    torch.ops.aten.arange.start_step,
    torch.ops.aten.empty.memory_format,
    torch.ops.aten.empty_strided.default,
    torch.ops.aten.eye.default,
    torch.ops.aten.linspace.default,
):
    _library.impl(_op, _as_kernel(_op), "PrivateUse1")
