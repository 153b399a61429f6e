"""Published data sets come as pickles, which can run code. This reads the data and refuses the rest."""

import io
import pickle
import pickletools
import re
from functools import cache
from typing import Any

import numpy as np

MAX_INSTRUCTIONS, MAX_NESTING, MAX_KEYS = 2_000_000, 8, 1000
PICKLE_FAULTS: tuple[type[Exception], ...] = (
    *(pickle.UnpicklingError, ValueError, TypeError, LookupError),
    *(AttributeError, EOFError, OverflowError),
)
_HASHED = (pickletools.pydict, pickletools.pyset, pickletools.pyfrozenset)
_CONTAINERS = (pickletools.pytuple, pickletools.pylist, *_HASHED)


class _Dtype:
    """Stands in for a type while unpickling, so that NumPy is never handed a forged state."""

    def __init__(self, code: str | bytes, *flags: Any) -> None:
        self.code, self.byte_order = as_text(code[:8]), "="

    def __setstate__(self, state: Any) -> None:
        self.byte_order = as_text(state[1][:8])

    def read(self, content: bytes, shape: Any = (), order: Any = "C") -> np.ndarray:
        if not re.fullmatch(r"[<>=|][biuf][1248]", code := self.byte_order + self.code):
            raise pickle.UnpicklingError(f"it holds an array of the type {code!r}, and not of numbers")
        return np.frombuffer(content, np.dtype(code)).reshape(shape, order=order)


class _Array:
    def __init__(self, *arguments: Any) -> None:
        self.value = np.zeros(0)

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, fortran, content = state
        self.value = dtype.read(content, shape, "F" if fortran else "C")


_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, content: dtype.read(content).item(),
    "numpy.core.numeric._frombuffer": lambda content, dtype, shape, order: dtype.read(content, shape, order),
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content), encoding="bytes")
        # How Python 3 writes bytes for Python 2. Cached, or one long text could be copied again and again.
        self.allowed = _ALLOWED | {"_codecs.encode": cache(lambda text, encoding: text.encode("latin1"))}

    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module[:99]}.{name[:99]}".replace("numpy._core", "numpy.core")
        if wanted not in self.allowed:
            raise pickle.UnpicklingError(f"it asks to run {wanted}, which is refused")
        return self.allowed[wanted]


def load_plain_pickle(content: bytes) -> Any:
    """Numbers, text, bytes, and containers of them, with arrays in the top two levels."""
    _require_a_small_tree(content)
    return _with_arrays(_Unpickler(content).load(), levels=2)


def _require_a_small_tree(content: bytes) -> None:
    """A few bytes can name one container many times over, or ask for any amount of memory. So the
    instructions are first followed on a stack that holds only how deeply each value nests."""
    stack, marks, memo = list[int](), list[int](), dict[int, int]()
    keys = 0
    for count, (op, argument, _) in enumerate(pickletools.genops(content)):
        index = len(memo) if op.name == "MEMOIZE" else argument
        if count > MAX_INSTRUCTIONS:
            raise pickle.UnpicklingError(f"it is over the limit of {MAX_INSTRUCTIONS:,} instructions")
        if op.name == "MARK":
            marks.append(len(stack))
        elif op.name.endswith(("PUT", "MEMOIZE")) and isinstance(index, int) and index <= count:
            memo[index] = stack[-1]
        elif op.name.endswith("GET") and isinstance(index, int) and memo.get(index) == 0:
            stack.append(0)
        elif op.name.endswith(("PUT", "GET", "DUP", "POP")):
            raise pickle.UnpicklingError("it uses a value twice or not at all, as no data set does")
        else:
            before, mark = op.stack_before, pickletools.markobject
            start = marks.pop() - before.index(mark) if mark in before else len(stack) - len(before)
            taken, stack[start:] = stack[start:], []
            for kind in op.stack_after:
                if kind not in _CONTAINERS:
                    stack.append(0 if op.name != "BUILD" else taken[0])
                    continue
                keys += len(taken) if kind in _HASHED else 0
                if keys > MAX_KEYS:  # ones that collide take quadratic time
                    raise pickle.UnpicklingError(
                        f"it is over the limit of {MAX_KEYS:,} keys and their values"
                    )
                grown = before[:1] == [kind]  # as a list is by appending
                stack.append(max([1, *taken[:grown], *(depth + 1 for depth in taken[grown:])]))
                if stack[-1] > MAX_NESTING:
                    raise pickle.UnpicklingError(f"it nests over the limit of {MAX_NESTING} levels")


def as_text(value: str | bytes) -> str:
    """Python 2's strings arrive as bytes."""
    return value.decode() if isinstance(value, bytes) else value


def _with_arrays(value: Any, levels: int) -> Any:
    if levels and isinstance(value, dict):
        return {key: _with_arrays(item, levels - 1) for key, item in value.items()}
    if levels and isinstance(value, list | tuple):
        return [_with_arrays(item, levels - 1) for item in value]
    return value.value if isinstance(value, _Array) else value
