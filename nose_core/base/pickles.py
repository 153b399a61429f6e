"""Reading pickles safely. Published datasets come as pickles, which can run code; only data is accepted."""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np

# What `load_plain_pickle` may raise for a damaged or hostile file.
PICKLE_ERRORS: tuple[type[Exception], ...] = (
    pickle.UnpicklingError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    EOFError,
    OverflowError,
)

_MAX_INSTRUCTIONS = 2_000_000
_MAX_NESTING = 8
_MAX_HASHED_ITEMS = 1000  # keys that collide take quadratic time
# Strings from the file are cut to these lengths, since they may be copied or quoted many times.
_MAX_CODE_LENGTH = 8
_MAX_NAME_LENGTH = 99

_HASHED_CONTAINERS = (pickletools.pydict, pickletools.pyset, pickletools.pyfrozenset)
_CONTAINERS = (pickletools.pytuple, pickletools.pylist, *_HASHED_CONTAINERS)
_NUMERIC_DTYPE = re.compile(r"[<>=|][biuf][1248]")

_Shape = tuple[int, ...]
_Order = Literal["C", "F"]


def load_plain_pickle(content: bytes) -> Any:
    """Unpickle numbers, text, bytes and containers of them, with NumPy arrays in the top two levels.

    Anything else raises one of `PICKLE_ERRORS`.
    """
    _StructureChecker().check(content)
    loaded = _RestrictedUnpickler(content).load()
    return _unwrap_arrays(loaded, levels=2)


def as_text(value: str | bytes) -> str:
    """Decode a string that may have come from Python 2, whose strings are unpickled as bytes."""
    return value.decode() if isinstance(value, bytes) else value


class _StructureChecker:
    """A dry run of a pickle's instructions, which refuses anything but a small tree of values.

    A few bytes can name one container many times over, or ask for any amount of memory. So the instructions
    are first followed on a stack that holds only how deeply each value nests: 0 if it is no container.
    """

    def __init__(self) -> None:
        self._stack: list[int] = []
        self._marks: list[int] = []  # positions in the stack
        self._memo: dict[int, int] = {}
        self._hashed_items = 0

    def check(self, content: bytes) -> None:
        """Raise an `UnpicklingError` if the pickle is too long, too deep, or uses a container twice."""
        for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
            if count > _MAX_INSTRUCTIONS:
                raise pickle.UnpicklingError(f"it is over the limit of {_MAX_INSTRUCTIONS:,} instructions")
            name = opcode.name
            memo_index = len(self._memo) if name == "MEMOIZE" else argument
            if name == "MARK":
                self._marks.append(len(self._stack))
            elif name.endswith(("PUT", "MEMOIZE")) and isinstance(memo_index, int) and memo_index <= count:
                # The index is bounded, because the unpickler allocates a memo of that size.
                self._memo[memo_index] = self._stack[-1]
            elif name.endswith("GET") and isinstance(memo_index, int) and self._memo.get(memo_index) == 0:
                # Only a value that is no container may be used again.
                self._stack.append(0)
            elif name.endswith(("PUT", "GET", "DUP", "POP")):
                raise pickle.UnpicklingError("it uses a value twice or not at all, as no data set does")
            else:
                self._execute(opcode)

    def _execute(self, opcode: pickletools.OpcodeInfo) -> None:
        """Simulate one pickle opcode, on a stack that holds each value's nesting depth in place of the value.

        The opcode's operands are popped, and the depths of its results are pushed.
        """
        operands = self._pop_operands(opcode)
        for result in opcode.stack_after:
            if result in _CONTAINERS:
                self._push_container(opcode, result, operands)
            elif opcode.name == "BUILD":  # sets its first operand's state, and leaves it on the stack
                self._stack.append(operands[0])
            else:
                self._stack.append(0)

    def _pop_operands(self, opcode: pickletools.OpcodeInfo) -> list[int]:
        """Pop and return the operands of a pickle opcode from the simulated stack, as their nesting depths.

        An opcode such as APPENDS takes everything above the last MARK, and a fixed number of values below it.
        """
        expected = opcode.stack_before
        if pickletools.markobject in expected:
            operands_below_mark = expected.index(pickletools.markobject)
            start = self._marks.pop() - operands_below_mark
        else:
            start = len(self._stack) - len(expected)
        operands = self._stack[start:]
        del self._stack[start:]
        return operands

    def _push_container(
        self, opcode: pickletools.OpcodeInfo, container: pickletools.StackObject, operands: list[int]
    ) -> None:
        """Push the nesting depth of the container that a pickle opcode builds or extends, if within limits.

        Args:
            opcode: The opcode being simulated, such as TUPLE or APPEND.
            container: The type of its result, such as a list or a dict.
            operands: The nesting depth of each value that it took from the stack; 0 for a non-container.

        Raises:
            UnpicklingError: If the pickle nests too deeply, or puts too many items in dicts and sets.
        """
        if container in _HASHED_CONTAINERS:
            self._hashed_items += len(operands)
        if self._hashed_items > _MAX_HASHED_ITEMS:
            raise pickle.UnpicklingError(
                f"it is over the limit of {_MAX_HASHED_ITEMS:,} keys and their values"
            )

        # An instruction such as APPEND takes the container itself as its first operand.
        adds_to_existing = opcode.stack_before[:1] == [container]
        first_item = 1 if adds_to_existing else 0
        old_depth = max(operands[:first_item], default=0)
        deepest_item = max(operands[first_item:], default=0)
        depth = max(old_depth, deepest_item + 1)
        if depth > _MAX_NESTING:
            raise pickle.UnpicklingError(f"it nests over the limit of {_MAX_NESTING} levels")
        self._stack.append(depth)


class _DtypeStandIn:
    """A stand-in for `np.dtype` while unpickling, so that NumPy is never handed a forged state."""

    def __init__(self, code: str | bytes, *flags: object) -> None:
        """Take the arguments of a pickled `np.dtype`, keeping only its type code, such as "f4"."""
        self._code = as_text(code[:_MAX_CODE_LENGTH])
        self._byte_order = "="

    def __setstate__(self, state: tuple[int, str | bytes, *tuple[object, ...]]) -> None:
        """Keep only the byte order from a pickled dtype's state, which is (version, byte order, ...)."""
        byte_order = state[1]
        self._byte_order = as_text(byte_order[:_MAX_CODE_LENGTH])

    def read(self, content: bytes, shape: _Shape = (), order: _Order = "C") -> np.ndarray:
        """Return the bytes as an array of this type, which must be numeric."""
        code = self._byte_order + self._code
        if not _NUMERIC_DTYPE.fullmatch(code):
            raise pickle.UnpicklingError(f"it holds an array of the type {code!r}, and not of numbers")
        return np.frombuffer(content, np.dtype(code)).reshape(shape, order=order)


class _ArrayStandIn:
    """A stand-in for `np.ndarray` while unpickling, which holds the real array as `value`."""

    def __init__(self, *arguments: object) -> None:
        """Start as an empty array, ignoring NumPy's arguments. `__setstate__` then brings the real data."""
        self.value = np.zeros(0)

    def __setstate__(self, state: tuple[int, _Shape, _DtypeStandIn, bool, bytes]) -> None:
        """Build the real array from the state that NumPy pickled, and keep it as `value`."""
        _version, shape, dtype, is_fortran, content = state
        self.value = dtype.read(content, shape, "F" if is_fortran else "C")


def _read_scalar(dtype: _DtypeStandIn, content: bytes) -> float:
    """Return a pickled NumPy scalar as a Python number. This is a safe stand-in for NumPy's `scalar`."""
    return dtype.read(content).item()


def _read_buffer(content: bytes, dtype: _DtypeStandIn, shape: _Shape, order: _Order) -> np.ndarray:
    """Return the array that pickled bytes hold. This is a safe stand-in for NumPy's `_frombuffer`."""
    return dtype.read(content, shape, order)


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that can call only our stand-ins for NumPy's constructors."""

    def __init__(self, content: bytes) -> None:
        """Prepare to unpickle `content`, with a safe stand-in for each function that it may call."""
        super().__init__(io.BytesIO(content), encoding="bytes")

        # This is how Python 3 writes bytes for Python 2. Without the cache, one long text could be copied
        # again and again.
        @cache
        def encode(text: str, encoding: str) -> bytes:
            """Stand in for `_codecs.encode`, which turns pickled Latin-1 text back into bytes."""
            return text.encode("latin1")

        self._allowed: dict[str, Callable[..., object]] = {
            "numpy.ndarray": _ArrayStandIn,
            "numpy.dtype": _DtypeStandIn,
            "numpy.core.multiarray._reconstruct": _ArrayStandIn,
            "numpy.core.multiarray.scalar": _read_scalar,
            "numpy.core.numeric._frombuffer": _read_buffer,
            "_codecs.encode": encode,
        }

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        """Return the safe stand-in for a class or function that the pickle names. Refuse any other name."""
        full_name = f"{module[:_MAX_NAME_LENGTH]}.{name[:_MAX_NAME_LENGTH]}"
        full_name = full_name.replace("numpy._core", "numpy.core")  # which NumPy 2 renamed
        if full_name not in self._allowed:
            raise pickle.UnpicklingError(f"it asks to run {full_name}, which is refused")
        return self._allowed[full_name]


def _unwrap_arrays(value: object, levels: int) -> object:
    """Replace each `_ArrayStandIn` in an unpickled value with the NumPy array that it holds.

    Dicts, lists and tuples are searched `levels` deep, and the tuples among them become lists.
    """
    if isinstance(value, _ArrayStandIn):
        return value.value
    if levels > 0 and isinstance(value, dict):
        return {key: _unwrap_arrays(item, levels - 1) for key, item in value.items()}
    if levels > 0 and isinstance(value, list | tuple):
        return [_unwrap_arrays(item, levels - 1) for item in value]
    return value
