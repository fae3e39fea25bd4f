"""Gives the PJRT plug-in the code behind custom calls: Python callbacks and jax.ffi handlers."""

import ctypes
import functools
import math
import re
import traceback
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_void_p, py_object
from pathlib import Path
from typing import Any

from hlod import _callbacks, _jax_private
from hlod._runtime import Array, Call

_STAGES = ("instantiate", "prepare", "initialize", "execute")
# These come with XLA's plug-in. Without their handlers, the compiler says what to do.
_PARTS_OF_XLA = ("mosaic_gpu", "xla_buffer_python")

# Prototypes of our own, since the attributes of `ctypes.pythonapi` are shared by the process.
_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

_Done = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
_Caller = ctypes.CFUNCTYPE(None, py_object, c_char_p, POINTER(c_void_p), _Done, c_void_p)


def _pointer(capsule: object) -> c_void_p:
    return c_void_p(None if capsule is None else _capsule_pointer(capsule, _capsule_name(capsule)))


def _arrays(shapes: str) -> list[Array]:
    arrays = []
    for name, sizes in re.findall(r"(\w+)\[(.*?)\]", shapes):
        dims = tuple(map(int, re.findall(r"\d+", sizes)))
        width = 0 if name == "token" else _callbacks.element_type(name)[0].itemsize
        arrays.append(Array(name, dims, math.prod(dims) * width, donor=None))
    return arrays


@functools.lru_cache(maxsize=1024)
def _parse_signature(signature: bytes) -> Call:
    operands, results = map(_arrays, signature.decode().split("->"))
    return Call(b"", operands, results)


def _call(
    function: Callable[..., Any], signature: bytes, addresses: Any, done: Any, context: int
) -> None:
    try:
        call = _parse_signature(signature)
        count = len(call.operands) + len(call.results)
        _callbacks.invoke(function, call, addresses[:count], ctypes.memmove, ctypes.memmove)
    except BaseException:  # ctypes would only print it.
        done(context, traceback.format_exc().encode(errors="replace"))
    else:
        done(context, None)


_caller = _Caller(_call)


def connect(plugin: Path) -> None:
    library = ctypes.CDLL(str(plugin))
    library.hlod_pjrt_set_python_caller(_caller)

    def add_handler(name: str, handler: Any, _platform: str, api_version: int = 0, *_: Any) -> None:
        if name.startswith(_PARTS_OF_XLA):
            return
        stages = handler if isinstance(handler, dict) else {"execute": handler}
        pointers = (_pointer(stages.get(stage) if api_version == 1 else None) for stage in _STAGES)
        library.hlod_pjrt_register_handler(name.encode(), *pointers)

    def add_type(name: str, registration: Any) -> None:
        parts = registration if isinstance(registration, dict) else {"type_id": registration}
        pointers = (_pointer(parts.get(part)) for part in ("type_id", "type_info"))
        library.hlod_pjrt_register_type(name.encode(), *pointers)

    _jax_private.receive_ffi_registrations(add_handler, add_type)
