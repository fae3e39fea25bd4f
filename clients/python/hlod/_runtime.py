"""The runtime library's C interface (hlod.h), as far as this package needs it."""

import ctypes
import dataclasses
import functools
import traceback
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
import numpy.typing as npt

from hlod import _installation, _mechanisms
from hlod._errors import UnavailableError, make_error

SCRATCH_ALIGNMENT = 256

# hlod_code, by the protocol's names.
_CODES = {
    3: "invalid_argument",
    5: "not_found",
    7: "permission_denied",
    8: "limit_exceeded",
    9: "failed_precondition",
    12: "unimplemented",
    14: "unavailable",
    15: "data_loss",
}

_INTERNAL = 13

# hlod_buffer. As a NumPy type, hundreds of addresses are filled in by one assignment.
_BUFFER = np.dtype([("data", np.uintp), ("bytes", np.uintp), ("sizes", np.uintp)])


class _Array(ctypes.Structure):
    _fields_ = (
        ("type", c_char_p),
        ("shape", c_char_p),
        ("rank", c_size_t),
        ("dims", POINTER(c_int64)),
        ("minor_to_major", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("element_bits", c_int32),
        ("is_dynamic", c_int32),
        ("donor", c_int64),
    )


class _Call(ctypes.Structure):
    _fields_ = (
        ("target", c_char_p),
        ("config", c_void_p),
        ("config_bytes", c_size_t),
        ("operand_count", c_size_t),
        ("operands", POINTER(POINTER(_Array))),
        ("result_count", c_size_t),
        ("results", POINTER(POINTER(_Array))),
    )


_Buffers = POINTER(c_size_t * 3)
_Handler = ctypes.CFUNCTYPE(c_void_p, c_void_p, POINTER(_Call), _Buffers, _Buffers, c_void_p)


class Path(ctypes.Structure):
    """How a program's kernels were loaded, and how its latest run reached the device."""

    _fields_ = (
        ("from_cubins", c_int32),
        ("kernels_reason", c_char_p),
        ("as_graph", c_int32),
        ("launch_reason", c_char_p),
        ("early_launches", c_int64),
        ("conditional_nodes", c_int64),
        ("parallel_branches", c_int64),
    )

    def __str__(self) -> str:
        kernels = "cubins" if self.from_cubins else f"PTX ({self.kernels_reason.decode()})"
        launch = "a graph" if self.as_graph else f"steps ({self.launch_reason.decode()})"
        return (
            f"kernels from {kernels}, launched as {launch}, with {self.early_launches} early "
            f"launches, {self.conditional_nodes} conditional nodes and {self.parallel_branches} "
            "parallel branches"
        )


# Stands for hlod_error* among the result types. Such a function raises its error.
_ERROR = object()
_OUT = POINTER(c_void_p)
_COPY = (_ERROR, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)

# Each function's result type, and then those of its parameters.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "hlod_error_code": (c_int, c_void_p),
    "hlod_error_message": (c_char_p, c_void_p),
    "hlod_error_hint": (c_char_p, c_void_p),
    "hlod_error_destroy": (None, c_void_p),
    "hlod_error_create": (c_void_p, c_int, c_char_p),
    "hlod_device_open_gpu": (_ERROR, c_int, _OUT),
    "hlod_device_open_emulator": (_ERROR, _OUT),
    "hlod_device_set_mechanism": (_ERROR, c_void_p, c_int, c_int),
    "hlod_allocate": (_ERROR, c_void_p, c_size_t, _OUT),
    "hlod_free": (_ERROR, c_void_p, c_void_p),
    "hlod_copy_to_device": _COPY,
    "hlod_copy_to_host": _COPY,
    "hlod_program_load": (_ERROR, c_void_p, c_char_p, c_size_t, _OUT),
    "hlod_program_destroy": (None, c_void_p),
    "hlod_program_parameter_count": (c_size_t, c_void_p),
    "hlod_program_parameter": (POINTER(_Array), c_void_p, c_size_t),
    "hlod_program_result_count": (c_size_t, c_void_p),
    "hlod_program_result": (POINTER(_Array), c_void_p, c_size_t),
    "hlod_program_scratch_bytes": (c_size_t, c_void_p),
    "hlod_program_path": (_ERROR, c_void_p, POINTER(Path)),
    "hlod_program_set_handler": (_ERROR, c_void_p, c_char_p, _Handler, c_void_p),
    "hlod_program_run": (_ERROR, c_void_p, *(c_void_p, c_size_t) * 3, c_void_p),
}


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(_installation.runtime_library()))
    except OSError as error:
        raise UnavailableError(f"cannot load the runtime library: {error}") from error
    for name, (result, *parameters) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.argtypes = parameters
        function.restype = c_void_p if result is _ERROR else result
        if result is _ERROR:
            function.errcheck = _raise_error
    return library


def _raise_error(error: int | None, *_: object) -> None:
    if error is None:
        return
    library = _library()
    exception = make_error(
        _CODES.get(library.hlod_error_code(error), "internal"),
        library.hlod_error_message(error).decode(errors="replace"),
        library.hlod_error_hint(error).decode(errors="replace"),
    )
    library.hlod_error_destroy(error)
    raise exception


def _created_by(function: Callable[..., None], *arguments: object) -> int:
    """The handle or address that a function gives through its last parameter."""
    created = c_void_p()
    function(*arguments, byref(created))
    return created.value or 0


class Device:
    """A GPU, or for None the emulator. `open_device` gives the one that the process shares."""

    def __init__(self, gpu: int | None) -> None:
        if gpu is None:
            self.handle = _created_by(_library().hlod_device_open_emulator)
        else:
            self.handle = _created_by(_library().hlod_device_open_gpu, gpu)

    def allocate(self, size: int) -> int:
        return _created_by(_library().hlod_allocate, self.handle, size)

    def free(self, address: int) -> None:
        _library().hlod_free(self.handle, address)

    def copy_to_device(self, to: int, source: int, size: int, stream: int | None = None) -> None:
        _library().hlod_copy_to_device(self.handle, to, source, size, stream)

    def copy_to_host(self, to: int, source: int, size: int, stream: int | None = None) -> None:
        _library().hlod_copy_to_host(self.handle, to, source, size, stream)


open_device = functools.cache(Device)


@dataclasses.dataclass(frozen=True)
class Array:
    """An array that a program or one of its calls takes or gives."""

    type: str
    dims: tuple[int, ...]
    bytes: int
    donor: int | None  # For a result, the parameter whose memory it can take over.

    @staticmethod
    def of(array: _Array) -> "Array":
        dims = tuple(array.dims[: array.rank])
        return Array(
            array.type.decode(), dims, array.bytes, array.donor if array.donor >= 0 else None
        )


@dataclasses.dataclass(frozen=True)
class Call:
    """A custom call that a handler serves."""

    config: bytes
    operands: list[Array]
    results: list[Array]

    @staticmethod
    def of(call: _Call) -> "Call":
        return Call(
            ctypes.string_at(call.config, call.config_bytes),
            [Array.of(array.contents) for array in call.operands[: call.operand_count]],
            [Array.of(array.contents) for array in call.results[: call.result_count]],
        )


class Program:
    """An artifact that is loaded on a device."""

    def __init__(self, device: Device, artifact: bytes) -> None:
        library = _library()
        self.device = device
        self._handlers: list[Any] = []
        for mechanism, on in list(_mechanisms.chosen.items()):
            library.hlod_device_set_mechanism(device.handle, mechanism, on)
        self._handle = _created_by(
            library.hlod_program_load, device.handle, artifact, len(artifact)
        )
        # At exit, runs may still be queued in JAX, and the driver frees everything anyway.
        weakref.finalize(self, library.hlod_program_destroy, self._handle).atexit = False
        self.parameters = self._arrays(
            library.hlod_program_parameter_count, library.hlod_program_parameter
        )
        self.results = self._arrays(library.hlod_program_result_count, library.hlod_program_result)
        self.scratch_bytes: int = library.hlod_program_scratch_bytes(self._handle)
        self._buffers: npt.NDArray[np.void] = np.array(
            [(0, array.bytes, 0) for array in self.parameters + self.results], _BUFFER
        )

    def _arrays(self, count: Callable[..., int], get: Callable[..., Any]) -> list[Array]:
        return [Array.of(get(self._handle, i).contents) for i in range(count(self._handle))]

    def set_handler(
        self, target: str, handler: Callable[[Call, list[int], int | None], None]
    ) -> None:
        """`handler` gets the addresses of the operands and then of the results, and the stream."""

        def serve(_: int, described: Any, operands: Any, results: Any, stream: int | None) -> Any:
            try:
                call = Call.of(described.contents)
                buffers = operands[: len(call.operands)] + results[: len(call.results)]
                handler(call, [buffer[0] for buffer in buffers], stream)
            except BaseException:  # ctypes would print it, and report success.
                message = traceback.format_exc().encode(errors="replace")
                return _library().hlod_error_create(_INTERNAL, message)
            return None

        self._handlers.append(function := _Handler(serve))
        _library().hlod_program_set_handler(self._handle, target.encode(), function, None)

    def path(self) -> Path:
        path = Path()
        _library().hlod_program_path(self._handle, byref(path))
        return path

    def run(self, addresses: Sequence[int], scratch: int, stream: int | None) -> None:
        """Queues a run. The addresses are those of the arguments, and then of the results."""
        buffers = self._buffers.copy()
        buffers["data"] = addresses
        arguments = buffers.ctypes.data
        results = arguments + len(self.parameters) * _BUFFER.itemsize
        _library().hlod_program_run(
            self._handle,
            arguments,
            len(self.parameters),
            results,
            len(self.results),
            scratch,
            self.scratch_bytes,
            stream,
        )
