"""Tries what only a GPU can show of the plug-in, and prints a row for each trial.

plugin_trials.py small|full SECONDS [NAME...]    without names, it lists them

Most trials queue their work behind a slow program, so that the host is far ahead of the GPU.
"""

import importlib
import signal
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gpu_check.common import Row, failed, skipped, tell

IS_FULL = sys.argv[1:2] == ["full"]
COUNT = 1 << 22 if IS_FULL else 1 << 10
RAMP = np.arange(COUNT, dtype=np.int32)

add = jax.jit(lambda x, y: x + y)
add_in_place = jax.jit(lambda x, y: x + y, donate_argnums=0)


def copy_slowly(x: Any) -> Any:
    def there_and_back(_: Any, y: Any) -> Any:
        return jnp.diff(jnp.cumsum(y), prepend=0)

    return jax.lax.fori_loop(0, 2000 if IS_FULL else 2, there_and_back, x)


slow_copy = jax.jit(copy_slowly)


def expect(got: Any, wanted: Any) -> None:
    np.testing.assert_array_equal(np.asarray(got), wanted)


def pinned() -> Any:
    return jax.sharding.make_single_device_sharding(jax.devices()[0], memory_kind="pinned_host")


def training() -> Row:
    def loss(weights: Any, x: Any) -> Any:
        hidden = jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weights)[0]
        return jnp.mean((hidden - x) ** 2)

    def train() -> Any:
        step = jax.jit(lambda w, x: w - 0.1 * jax.grad(loss)(w, x), donate_argnums=0)
        weights = jax.random.normal(jax.random.key(0), (3, 32, 32)) / 6
        for seed in range(12):
            weights = step(weights, np.random.default_rng(seed).normal(size=(8, 32)))
        return weights

    with jax.default_matmul_precision("highest"):
        got = train()
        with jax.default_device(jax.devices("cpu")[0]):
            wanted = train()
    np.testing.assert_allclose(got, wanted, atol=1e-4)
    return {}


def running_ahead() -> Row:
    source = RAMP.copy()
    for _ in range(3):  # The first rounds load programs and record graphs, which waits.
        start = time.perf_counter()
        total = slow_copy(RAMP)
        for n in range(4):
            source[:] = n
            total = add_in_place(total, source)
        queued = time.perf_counter() - start
        expect(total, RAMP + 6)
    return {"share_of_time_queueing": queued / (time.perf_counter() - start)}


def memory_freed_in_flight() -> Row:
    for size in (16, COUNT):
        add(RAMP[:size], RAMP[:size])
        slow_copy(RAMP)
        sums = [add(jax.device_put(RAMP[:size] + n), RAMP[:size]) for n in range(20)]
        for n, total in enumerate(sums):
            expect(total, 2 * RAMP[:size] + n)
    return {}


def reading_beside_work() -> Row:
    earlier = add(RAMP, RAMP)
    later = slow_copy(earlier)
    later.copy_to_host_async()
    last = add_in_place(later, earlier)
    expect(earlier, 2 * RAMP)
    expect(last, 4 * RAMP)
    return {}


def pinned_memory() -> Row:
    step = jax.jit(lambda x: jax.device_put(x, jax.memory.Space.Device) + 1, out_shardings=pinned())
    x = jax.device_put(slow_copy(RAMP), pinned())
    for _ in range(3):
        x = step(x)
    expect(x, RAMP + 3)
    return {}


def threads() -> Row:
    def work(n: int) -> None:
        total = slow_copy(RAMP)
        for _ in range(10):
            total = add_in_place(total, RAMP * n)
        expect(total, RAMP * (1 + 10 * n))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    return {}


def callbacks() -> Row:
    def negated(_: Any, x: Any) -> Any:
        return jax.pure_callback(np.negative, jax.typeof(x), x) + 1

    expect(jax.jit(lambda x: jax.lax.fori_loop(0, 3, negated, slow_copy(x)))(RAMP), 1 - RAMP)
    return {}


def out_of_memory() -> Row:
    """Two arrays of three fifths of the memory fit only one after the other."""
    limit = jax.devices()[0].memory_stats()["bytes_limit"] if IS_FULL else 0
    rows = limit * 3 // 5 // RAMP.nbytes
    repeated = jax.jit(lambda x, n: jnp.broadcast_to(x, (n, COUNT)), static_argnums=1)
    held = repeated(RAMP, rows or 1)
    try:
        repeated(RAMP, rows + 1 if rows else 1 << 36)
    except jax.errors.JaxRuntimeError as error:
        assert "RESOURCE_EXHAUSTED" in str(error), error
    else:
        raise AssertionError("it found room for more than the device has")
    del held
    expect(repeated(RAMP, rows + 1)[-1], RAMP)
    return {}


def dlpack_with_torch() -> Row:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return skipped("PyTorch is not installed")
    if not IS_FULL or not torch.cuda.is_available():
        return skipped("PyTorch has no GPU")
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.from_dlpack(slow_copy(RAMP))
        for _ in range(500):
            theirs = theirs + 1
        ours = jnp.from_dlpack(theirs)
    del theirs
    expect(add(ours, RAMP), 2 * RAMP + 500)
    return {}


TRIALS: dict[str, Callable[[], Row]] = {
    trial.__name__: trial
    for trial in (
        training,
        running_ahead,
        memory_freed_in_flight,
        reading_beside_work,
        pinned_memory,
        threads,
        callbacks,
        out_of_memory,
        dlpack_with_torch,
    )
}


def main() -> None:
    _, patience, *names = sys.argv[1:]
    if not names:
        tell({"version": jax.devices()[0].client.platform_version, "names": [*TRIALS]})
    for name in names:
        signal.alarm(2 * int(patience))
        try:
            tell({"status": "passed", **TRIALS[name]()})
        except Exception as error:
            traceback.print_exc()
            tell(failed(f"{type(error).__name__}: {error}"))
            return  # After a fault on the GPU, only a new process can go on.


if __name__ == "__main__":
    main()
