"""Serves the custom calls into which JAX lowers Python callbacks.

Each names its function by an index into a list that JAX keeps beside the module. So an artifact
holds no address, and programs that differ only in their callbacks share one.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from hlod._runtime import Array, Call

TARGETS = ("xla_ffi_python_gpu_callback", "xla_ffi_partitioned_python_gpu_callback")

_KINDS = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}


@functools.cache
def element_type(name: str) -> tuple[np.dtype[Any], int]:
    """NumPy's type for one of HLO's, such as f8e4m3fn, and its bits."""
    if name in ("pred", "token"):
        return np.dtype(np.bool_), 8
    kind, bits, variant = re.split(r"(\d+)", name, maxsplit=1)
    numpy_name = _KINDS[kind] + bits + (f"_{variant}" if variant else "")
    return np.dtype(getattr(ml_dtypes, numpy_name, numpy_name)), int(bits)


def _read(array: Array, address: int, fetch: Callable[[int, int, int], Any]) -> Any:
    if array.type == "token":
        return None
    dtype, bits = element_type(array.type)
    data: npt.NDArray[np.uint8] = np.empty(array.bytes, np.uint8)
    fetch(data.ctypes.data, address, array.bytes)
    if bits < 8:
        data &= (1 << bits) - 1
    value = data.view(dtype).reshape(array.dims)
    value.flags.writeable = False
    return value


def index_of(call: Call) -> int:
    return int(re.findall(rb"\bindex = (\d+)", call.config)[0])


def invoke(
    callback: Callable[..., Any],
    call: Call,
    addresses: Sequence[int],
    fetch: Callable[[int, int, int], Any],
    store: Callable[[int, int, int], Any],
) -> None:
    """The addresses are the operands' and then the results'. The copies are like memcpy."""
    count = len(call.operands)
    operands = zip(call.operands, addresses[:count], strict=True)
    values = callback(*(_read(array, address, fetch) for array, address in operands))
    for array, address, value in zip(call.results, addresses[count:], values, strict=True):
        if array.bytes == 0:
            continue
        data = np.asarray(value, order="C")
        if (data.shape, data.dtype) != (array.dims, element_type(array.type)[0]):
            raise TypeError(
                f"a callback gave {data.dtype}{list(data.shape)} for {array.type}{list(array.dims)}"
            )
        store(address, data.ctypes.data, array.bytes)
