"""Eager operations and small calls, on whichever back end JAX has. Prints one line of JSON.

eager.py compile    times the compiling of 200 operations
eager.py absent     the same by XLA:GPU for an H100, which needs no GPU
eager.py calls      times the host's part in a call with 1 and with 600 arrays
eager.py wait NAME [absent]    times all that a program's first call waits for
"""

import functools
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Figures = dict[str, float]

OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda x: x + x,
    "scale": lambda x: x * 3,
    "divide": lambda x: x / 7,
    "square": lambda x: x**2,
    "negate": jnp.negative,
    "abs": jnp.abs,
    "exp": jnp.exp,
    "log": jnp.log,
    "tanh": jnp.tanh,
    "sqrt": jnp.sqrt,
    "sigmoid": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "compare": lambda x: x > 0,
    "where": lambda x: jnp.where(x > 1, x, 0),
    "clip": lambda x: jnp.clip(x, 0, 1),
    "convert": lambda x: x.astype(np.int8),
    "zeros": lambda x: jnp.zeros_like(x),
    "arange": lambda x: jnp.arange(x.size),
    "broadcast": lambda x: jnp.broadcast_to(x, (4, *x.shape)),
    "reshape": jnp.ravel,
    "transpose": jnp.transpose,
    "flip": jnp.flip,
    "slice": lambda x: x[1:, ::2],
    "gather": lambda x: x[x[:, 0].astype(int)],
    "update": lambda x: x.at[1].set(0),
    "concatenate": lambda x: jnp.concatenate([x, x]),
    "pad": lambda x: jnp.pad(x, 1),
    "tril": jnp.tril,
    "sum": jnp.sum,
    "column_sum": lambda x: x.sum(axis=0),
    "mean": lambda x: x.mean(axis=1),
    "variance": jnp.var,
    "max": jnp.max,
    "argmax": lambda x: x.argmax(axis=1),
    "any": lambda x: jnp.isnan(x).any(),
    "cumsum": lambda x: x.cumsum(axis=1),
    "softmax": jax.nn.softmax,
    "sort": jnp.sort,
    "matmul": lambda x: x @ x.T,
    "uniform": lambda x: jax.random.uniform(jax.random.key(x[0, 0].astype(int)), x.shape),
}
ARGUMENTS = (
    ((8, 8), "float32"),
    ((32, 100), "float32"),
    ((256, 768), "float32"),
    ((64, 1024), "bfloat16"),
    ((1000, 10), "float16"),
)


def lowered_operations(device: Any) -> Iterator[Any]:
    """Each as the one module that JAX would compile on meeting it."""
    place = jax.sharding.SingleDeviceSharding(device)
    for (shape, dtype), operation in itertools.product(ARGUMENTS, OPERATIONS.values()):
        argument = jax.ShapeDtypeStruct(shape, dtype, sharding=place)
        yield jax.jit(operation, out_shardings=place).lower(argument)


def time_compiling(device: Any, **options: object) -> Figures:
    """Leaves out tracing, and the start of the compiler."""
    place = jax.sharding.SingleDeviceSharding(device)
    warm_up = jax.jit(lambda x: jnp.exp(x @ x).sum())
    warm_up.lower(jax.ShapeDtypeStruct((7, 7), np.float32, sharding=place)).compile(options)
    modules = list(lowered_operations(device))
    start = time.perf_counter()
    for module in modules:
        module.compile(options)
    return {"operations": len(modules), "ms": (time.perf_counter() - start) * 1e3}


def time_waiting(name: str, device: Any, **options: object) -> Figures:
    from xla import full

    program = full(name)
    start = time.perf_counter()
    lowered = program.trace(jax.sharding.SingleDeviceSharding(device)).lower()
    middle = time.perf_counter()
    lowered.compile(options)
    return {"ms": (time.perf_counter() - start) * 1e3, "jax_ms": (middle - start) * 1e3}


def microseconds_a_call(count: int, function: Callable[[Any], Any]) -> float:
    """The quickest of many short batches. The arrays are donated, as a training step's are."""
    step = jax.jit(functools.partial(jax.tree.map, function), donate_argnums=0)
    arrays = step([jax.device_put(np.full(16, index, np.float32)) for index in range(count)])
    calls = max(1, 100 // count)
    batches = []
    for _ in range(300):
        jax.block_until_ready(arrays)
        start = time.perf_counter()
        for _ in range(calls):
            arrays = step(arrays)
        batches.append((time.perf_counter() - start) / calls * 1e6)
    return min(batches)


def time_calls(function: Callable[[Any], Any] = lambda x: x) -> Figures:
    """By default the program returns its arguments, so nothing is executed."""
    return {str(count): microseconds_a_call(count, function) for count in (1, 600)}


def main() -> None:
    match sys.argv[1:]:
        case ["compile"]:
            figures = time_compiling(jax.devices()[0])
        case ["absent"]:
            from xla import absent_h100

            figures = time_compiling(absent_h100(), xla_gpu_autotune_level=0)
        case ["wait", name]:
            figures = time_waiting(name, jax.devices()[0])
        case ["wait", name, "absent"]:
            from xla import absent_h100

            figures = time_waiting(name, absent_h100(), xla_gpu_autotune_level=0)
        case ["calls"]:
            figures = time_calls()
        case _:
            sys.exit(__doc__)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
