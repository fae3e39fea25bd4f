"""Turns the MLIR bytecode that JAX gives the plug-in into text, with jaxlib's own reader."""

import ctypes
import json
import threading
from typing import Any

from hlod import _jax_private

# As clients/pjrt/compiler.h declares them.
_Reply = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p)
_Converter = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, _Reply, ctypes.c_void_p
)

# A new context costs as much as twenty small modules, and an old one keeps every constant.
_BYTES_PER_CONTEXT = 16 << 20


class _Reader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._context: Any = None
        self._bytes_read = 0

    def read(self, bytecode: bytes, with_locations: bool) -> tuple[bytes, dict[str, Any]]:
        """The module's text and its outline."""
        with self._lock:
            context = self._context or _jax_private.new_mlir_context()
            self._bytes_read += len(bytecode)
            if self._bytes_read < _BYTES_PER_CONTEXT:
                self._context = context
            else:
                self._context, self._bytes_read = None, 0
            with context:
                module = _jax_private.read_bytecode(context, bytecode).operation
                text = module.get_asm(binary=True, enable_debug_info=with_locations)
                return text, _outline(module)


def _outline(module: Any) -> dict[str, Any]:
    """What an artifact does not say: the name, the devices, and which arrays are on the host."""
    functions = (operation.attributes for operation in module.regions[0].blocks[0].operations)
    main = next(each for each in functions if _text(each, "sym_name") == "main")
    return {
        "name": _text(module.attributes, "sym_name"),
        "partitions": int(_text(module.attributes, "mhlo.num_partitions") or 1),
        "host_parameters": _on_host(main, "arg_attrs"),
        "host_results": _on_host(main, "res_attrs"),
    }


def _on_host(function: Any, name: str) -> list[int]:
    arrays = enumerate(function[name] if name in function else ())  # noqa: SIM401
    return [index for index, each in arrays if _text(each, "mhlo.memory_kind").endswith("host")]


def _text(attributes: Any, name: str) -> str:
    return str(attributes[name].value) if name in attributes else ""


_reader = _Reader()


def _convert(bytecode: int, size: int, with_locations: int, reply: Any, context: int) -> None:
    try:
        text, outline = _reader.read(ctypes.string_at(bytecode, size), bool(with_locations))
    except Exception as error:
        message = str(error).encode()
        reply(context, message, len(message), None)
    else:
        reply(context, text, len(text), json.dumps(outline, separators=(",", ":")).encode())


_converter = _Converter(_convert)


def converter_address() -> int:
    return ctypes.cast(_converter, ctypes.c_void_p).value or 0
