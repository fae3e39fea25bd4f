"""The programs that stage 3 runs, as functions of arrays."""

import contextlib
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import kernels
import models
import numpy as np
import ordinary_learning  # noqa: F401  (registers programs)
import ordinary_science  # noqa: F401
from harness import ORDINARY, PROGRAMS, Program, Tree
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

from gpu_check.common import SHARED

# Random values repeat after this many, a prime, so that gigabytes are quick to fill.
PERIOD = 1_048_583
# An integer argument is taken to index the first result, except in these.
INTEGER_BOUNDS = {"ragged_dot_64": 900}
MLIR_TYPES = {
    "f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2", "bf16": "bfloat16", "f16": "float16",
    "f32": "float32", "f64": "float64", "complex<f32>": "complex64", "complex<f64>": "complex128",
    "i1": "bool", "i4": "int4", "i8": "int8", "ui8": "uint8", "i32": "int32",
    "ui32": "uint32", "i64": "int64",
}  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Contest:
    function: Callable[..., Tree]
    shapes: Tree  # Of its arguments.
    draw_arguments: Callable[[], Tree]  # On the host.
    donate: Sequence[int] = ()
    x64: bool = False
    # Lowers the same in double precision, if that can be done.
    lower_exact: Callable[[], Any] | None = None
    summarize: Callable[[Tree], Tree] = lambda result: result


@contextlib.contextmanager
def in_double_precision() -> Iterator[None]:
    """The workloads name every floating-point type that they convert to as BF16 or F32."""
    types = {"BF16": jnp.float64, "F32": jnp.float64}
    with (
        jax.enable_x64(),
        mock.patch.multiple(kernels, **types),
        mock.patch.multiple(models, **types),
    ):
        yield


def widened(array: Any) -> Any:
    return array.astype(jnp.float64) if jnp.issubdtype(array.dtype, jnp.floating) else array


def workload(name: str, full: bool) -> Contest:
    program = PROGRAMS[name](full)

    def lower_exact() -> Any:
        with in_double_precision():
            function = PROGRAMS[name](full).function
            wide = jax.jit(lambda *inputs: function(*jax.tree.map(widened, inputs)))
            return wide.lower(*program.shapes())

    return Contest(
        program.function,
        program.shapes(),
        program.arguments,
        program.donate,
        lower_exact=lower_exact,
        summarize=program.summarize,
    )


def ordinary(program: Program) -> Contest:
    return Contest(program.function, program.shapes(), program.arguments, program.donate)


def shape_of(tensor: str) -> Any:
    dims, element = re.findall(r"^tensor<((?:\d+x)*)(.*)>$", tensor)[0]
    shape = tuple(int(size) for size in dims.split("x")[:-1])
    return jax.ShapeDtypeStruct(shape, jnp.dtype(MLIR_TYPES[element]))


def random_array(like: Any, bound: int, rng: np.random.Generator) -> np.ndarray:
    """Matrices are scaled as weights are, and vectors are positive, as gains and variances are."""
    count = min(PERIOD, math.prod(like.shape))
    if jnp.issubdtype(like.dtype, jnp.integer):
        values = rng.integers(0, min(bound, jnp.iinfo(like.dtype).max), count).astype(like.dtype)
    else:
        high = like.shape[-2] ** -0.5 if len(like.shape) > 1 else 1
        values = rng.uniform(-high if len(like.shape) > 1 else 0.5, high, count).astype(like.dtype)
    return np.resize(values, like.shape)


def module(path: Path, name: str) -> Contest:
    """A file of StableHLO, as an operation that lowers to a call of its `main`."""
    text = path.read_text()
    signature = re.findall(r"func\.func public @main\((.*)\) -> (.*) {$", text, re.MULTILINE)[0]
    shapes, results = (
        [shape_of(tensor) for tensor in re.findall(r"tensor<(?:[^<>]|<\w+>)*>", side)]
        for side in signature
    )
    donations = [bool(re.search("aliasing|donor", each)) for each in signature[0].split("%arg")[1:]]

    def lower(context: Any, *operands: Any) -> Any:
        callee = ir.Module.parse(text)
        types = ir.SymbolTable(callee.operation)["main"].type.results
        symbol = mlir.merge_mlir_modules(context.module_context.module, name, callee)
        return func.CallOp(types, ir.FlatSymbolRefAttr.get(symbol), list(operands)).results

    operation = Primitive(name)
    operation.multiple_results = True
    operation.def_abstract_eval(
        lambda *_: [jax.core.ShapedArray(r.shape, r.dtype) for r in results]
    )
    mlir.register_lowering(operation, lower)

    def draw() -> Tree:
        rng = np.random.default_rng(0)
        bound = INTEGER_BOUNDS.get(name, (*results[0].shape, 2)[0])
        return tuple(random_array(shape, bound, rng) for shape in shapes)

    donate = [index for index, is_donated in enumerate(donations) if is_donated]
    is_wide = any(shape.dtype.itemsize >= 8 for shape in shapes + results)
    return Contest(operation.bind, tuple(shapes), draw, donate, is_wide)


def all_contests(full: bool) -> dict[str, Callable[[], Contest]]:
    """In the order of their importance. The files have no small size, so others stand in."""
    contests: dict[str, Callable[[], Contest]] = {
        f"workloads/{name}": functools.partial(workload, name, full)
        for name in PROGRAMS
        if not name.endswith(("_edited", "_deep"))  # Those are for compile times.
    }
    for pattern in ("applications/*.mlir", "cliffs/*.mlir") if full else ("workloads/*/*/*.mlir",):
        for path in sorted(SHARED.glob(pattern)):
            name = f"{path.parent.name}/{path.stem}" if full else f"modules/{path.parent.name}"
            contests[name] = functools.partial(module, path, name.partition("/")[2])
    for name, program in ORDINARY.items() if full else ():
        contests[f"ordinary/{name}"] = functools.partial(ordinary, program)
    return contests
