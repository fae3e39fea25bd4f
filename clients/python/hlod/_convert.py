"""Has JAX turn MLIR bytecode and serialised exports into the text that the daemon reads."""

import dataclasses
import mmap
from pathlib import Path

from hlod._errors import InvalidArgumentError, UnavailableError, UnimplementedError

_BYTECODE_MAGIC = b"ML\xefR"


def needs_converting(path: Path) -> bool:
    """An export is a FlatBuffer around bytecode, and starts with the small offset of its root."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data[:4] == _BYTECODE_MAGIC or (
                data[2:4] == b"\0\0" and data[0] % 4 == 0 and data.find(_BYTECODE_MAGIC) > 0
            )
    except (OSError, ValueError):  # hloc says what is wrong with it.
        return False


def to_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return _from_bytecode(data) if data.startswith(_BYTECODE_MAGIC) else _from_export(data)
    except ImportError as error:
        raise UnavailableError(
            f"{path} cannot be converted: {error}", "pip install jax flatbuffers"
        ) from error
    except UnimplementedError as error:
        error.file = str(path)
        raise
    except Exception as error:
        raise InvalidArgumentError(
            f"JAX cannot read {path}: {error}", "if a newer JAX wrote it, install that one"
        ) from error


def _from_bytecode(data: bytes) -> str:
    from jax.extend.mlir import ir
    from jax.extend.mlir.dialects import stablehlo
    from jax.interpreters import mlir

    with mlir.make_ir_context() as context:
        is_portable = b"StableHLO_v" in data[:32]
        module = (
            stablehlo.deserialize_portable_artifact(context, data)
            if is_portable
            else ir.Module.parse(data)
        )
        return str(module.operation.get_asm(enable_debug_info=True))


def _from_export(data: bytes) -> str:
    """The module inside lacks unused arguments and may have others, so this lowers a call of it."""
    import jax

    exported = jax.export.deserialize(bytearray(data))
    for aval in exported.in_avals:
        if any(map(jax.export.is_symbolic_dim, aval.shape)):
            raise UnimplementedError(
                f"the export takes {aval.str_short()}, whose size is symbolic",
                "give the sizes in Python: hlod.precompile(exported.call, *arguments).save(PATH)",
            )
    any_platform = (*exported.disabled_safety_checks, jax.export.DisabledSafetyCheck.platform())
    exported = dataclasses.replace(exported, disabled_safety_checks=any_platform)
    with jax.enable_x64(True):
        leaves = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in exported.in_avals]
        args, kwargs = jax.tree.unflatten(exported.in_tree, leaves)
        traced = jax.jit(exported.call, keep_unused=True).trace(*args, **kwargs)
        return str(traced.lower(lowering_platforms=("cuda",)).as_text(debug_info=True))
