"""The part of the benchmark that needs JAX. Prints one JSON line for each name.

xla.py write FOLDER NAME...    writes NAME.hlo, at full size
xla.py parse FOLDER NAME...    times XLA's parser on NAME.hlo
xla.py compile NAME...         times XLA:GPU compiling for an H100, which needs no GPU
xla.py modules FILE...         the same for files of StableHLO, also in processor time
xla.py ordinary                lists the ordinary programs
"""

import functools
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import kernels  # noqa: F401  (registers programs)
import models  # noqa: F401
import ordinary_learning  # noqa: F401
import ordinary_science  # noqa: F401
from harness import GROWN, ORDINARY, PROGRAMS, Input, Program
from jax.experimental import topologies
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context
from jaxlib import _hlo
from jaxlib.xla_client import DeviceList

Figures = dict[str, float]


def full(name: str) -> Program:
    """The name may end in `@batch` or `@length`, for more of that."""
    name, _, grown = name.partition("@")
    GROWN.set(grown)
    return ORDINARY[name] if name in ORDINARY else PROGRAMS[name](True)


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def io_bytes(traced: Any) -> int:
    arrays = [*traced.jaxpr.in_avals, *traced.jaxpr.out_avals]
    return sum(array.size * array.dtype.itemsize for array in arrays)


def with_row_major_results(hlo: str) -> str:
    """JAX prints the layout that a final transpose suggests, but compiles for row-major."""

    def row_major(layout: re.Match[str]) -> str:
        return "]{" + ",".join(sorted(layout[1].split(","), key=int, reverse=True)) + "}"

    header, rest = hlo.split("\n", 1)
    return re.sub(r"]\{([\d,]+)}", row_major, header) + "\n" + rest


def write_hlo(folder: Path, name: str) -> Figures:
    traced = full(name).trace()
    lowered = traced.lower(lowering_platforms=("cuda",))
    (folder / f"{name}.hlo").write_text(with_row_major_results(lowered.as_text("hlo")))
    return {"io_bytes": io_bytes(traced)}


def time_parser(folder: Path, name: str) -> Figures:
    parse = functools.partial(_hlo.hlo_module_from_text, (folder / f"{name}.hlo").read_text())
    return {"parse_ms": statistics.median(milliseconds(parse) for _ in range(5))}


def compile_milliseconds(program: Program, device: Any) -> float:
    """Leaves out tracing, and autotuning, which needs a device. Both omissions flatter XLA."""
    lowered = program.trace(jax.sharding.SingleDeviceSharding(device)).lower()
    return milliseconds(lambda: lowered.compile(compiler_options={"xla_gpu_autotune_level": 0}))


@functools.cache
def absent_h100() -> Any:
    """A device to compile for, with the compiler warmed up."""
    target = Path(__file__).with_name("h100.txtpb").read_text()
    topology = topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1")
    device = topology.devices[0]
    compile_milliseconds(Program(lambda x: jnp.exp(x @ x).sum(), (Input((8, 8)),)), device)
    return device


def time_compiler(name: str) -> Figures:
    return {"compile_ms": compile_milliseconds(full(name), absent_h100())}


def processor_ms() -> float:
    """With that of the assemblers which XLA has started."""
    return sum(os.times()[:4]) * 1e3


def time_module(file: str) -> Figures:
    device = absent_h100()
    overrides = {"xla_gpu_autotune_level": 0}
    options = get_compile_options(1, 1, env_options_overrides=overrides)
    with make_ir_context():
        module = ir.Module.parse(Path(file).read_text())
    before = processor_ms()
    ms = milliseconds(lambda: device.client.compile(module, DeviceList((device,)), options))
    return {"compile_ms": ms, "processor_ms": processor_ms() - before}


def main() -> None:
    with_folder = {"write": write_hlo, "parse": time_parser}
    measure: Callable[[str], Figures]
    match sys.argv[1:]:
        case [command, folder, *names] if command in with_folder:
            measure = functools.partial(with_folder[command], Path(folder))
        case ["compile", *names]:
            measure = time_compiler
        case ["modules", *names]:
            measure = time_module
        case ["ordinary"]:
            names, measure = list(ORDINARY), lambda _: {}
        case _:
            sys.exit(__doc__)
    for name in names:
        print(json.dumps({"name": name, **measure(name)}), flush=True)


if __name__ == "__main__":
    main()
