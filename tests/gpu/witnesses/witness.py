"""Another compiler's kernel with its arguments, and how to run it on the emulator."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class TensorMap:
    """What the host would ask of the driver for one of the arrays, innermost dimension first."""

    array: int
    box: Sequence[int]
    swizzle_bytes: int


@dataclass
class Launch:
    ptx: str
    threads: int
    arrays: list[Array]
    # What some of the arrays must hold afterwards, by their position.
    expected: dict[int, Array]
    # For each of the kernel's parameters that it uses: an array's position, or a map of one.
    arguments: dict[int, int | TensorMap] = field(default_factory=dict)
    blocks: int = 1
    shared_bytes: int = 0
    tolerance: float = 0


# By name. A witness is only compiled when it is called.
Witnesses = dict[str, Callable[[], Launch]]


def small_numbers(shape: Sequence[int], seed: int, limit: int = 3) -> Array:
    """Whole numbers, whose products and sums are exact in any type and order."""
    return np.random.default_rng(seed).integers(-limit, limit + 1, shape).astype(np.float32)


def stored_as(type_name: str, x: Array) -> Array:
    """NumPy has no bf16, so that is the upper half of an f32, which must hold the whole number."""
    x = np.ascontiguousarray(x, np.float32)
    if type_name == "bf16":
        return (x.view(np.uint32) >> 16).astype(np.uint16)
    types = {"fp16": np.float16, "fp32": np.float32, "i8": np.int8, "i32": np.int32}
    return x.astype(types[type_name])


def _with_our_parameters(launch: Launch, name: str) -> str:
    """The emulator passes a pointer for each array and then the maps. The body stays as it is."""
    pointers = [f"unused_{i}" for i in range(len(launch.arrays))]
    maps = []
    for position, argument in launch.arguments.items():
        if isinstance(argument, TensorMap):
            maps.append(f".param .align 64 .b8 {name}_param_{position}[128]")
        else:
            pointers[argument] = f"{name}_param_{position}"
    parameters = ", ".join([f".param .u64 {pointer}" for pointer in pointers] + maps)
    ptx = re.sub(r"(\.entry \w+)\([^)]*\)", rf"\1({parameters})", launch.ptx)
    # Triton counts on where a GPU puts dynamic shared memory, and declares less.
    return ptx.replace(".extern .shared .align 16 ", ".extern .shared .align 1024 ")


def _describe(tensor_map: TensorMap, array: Array) -> dict[str, Any]:
    return {
        "buffer": tensor_map.array,
        "element_bytes": array.itemsize,
        "extents": array.shape[::-1],
        "strides": array.strides[::-1][1:],
        "box": tensor_map.box,
        "swizzle_bytes": tensor_map.swizzle_bytes,
    }


def run(launch: Launch, runner: Path, seed: int) -> set[str]:
    """Checks the results, and gives the forms of instruction that were executed."""
    [name] = re.findall(r"\.entry (\w+)", launch.ptx)
    maps = [x for x in launch.arguments.values() if isinstance(x, TensorMap)]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(i)) for i in range(len(launch.arrays))]
        for file, array in zip(files, launch.arrays, strict=True):
            array.tofile(file)
        request = {
            "ptx": _with_our_parameters(launch, name),
            "seed": seed,
            "blocks": launch.blocks,
            "threads": launch.threads,
            "shared_bytes": launch.shared_bytes,
            "buffers": [str(file) for file in files],
            "tensor_maps": [_describe(x, launch.arrays[x.array]) for x in maps],
        }
        done = subprocess.run([runner], input=json.dumps(request), capture_output=True, text=True)
        if done.returncode != 0:
            raise AssertionError(done.stderr)
        for position, want in launch.expected.items():
            got = np.fromfile(files[position], launch.arrays[position].dtype).reshape(want.shape)
            if launch.tolerance:
                np.testing.assert_allclose(got, want, launch.tolerance, launch.tolerance)
            else:
                np.testing.assert_array_equal(got, want)
    return set(done.stdout.splitlines())
