"""Compiling under the plug-in: whole programs, analysis, serialisation and errors."""

import os
import signal

import hlod
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import random_array
from jax.experimental import serialize_executable

X = random_array(8, 8)


def train():
    """With random keys, eager operations, loops, libraries and donation."""

    def loss(weights, x):
        hidden, _ = jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weights)
        return jnp.mean(hidden**2) + jnp.linalg.slogdet(weights[0] + 4 * jnp.eye(8))[1]

    step = jax.jit(lambda w, x: w - 0.1 * jax.grad(loss)(w, x), donate_argnums=0)
    weights = jax.random.normal(jax.random.key(0), (3, 8, 8)) / 3
    for _ in range(4):
        weights = step(weights, X)
    return weights


def test_a_training_loop_gives_the_cpus_weights():
    with jax.default_matmul_precision("highest"):
        got = train()
        with jax.default_device(jax.devices("cpu")[0]):
            wanted = train()
    assert (got.devices(), wanted.device.platform) == ({*jax.devices("hlod")}, "cpu")
    assert "hlod" in got.device.client.platform_version
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_program_is_analysed_though_it_would_not_fit():
    huge = jax.ShapeDtypeStruct((1 << 20, 1 << 20), np.float32)
    compiled = jax.jit(lambda a, b: a + b, donate_argnums=0).lower(huge, huge).compile()
    memory, size = compiled.memory_analysis(), 4 << 40
    assert (memory.argument_size_in_bytes, memory.temp_size_in_bytes) == (2 * size, 0)
    assert memory.output_size_in_bytes == memory.alias_size_in_bytes == size
    assert compiled.cost_analysis()["bytes accessed"] == 3 * size
    assert "add(" in compiled.as_text()


def test_a_prefix_sum_that_serialising_wraps_is_still_one_kernel():
    x = np.arange(100_000, dtype=np.int32)
    compiled = jax.jit(jnp.cumsum).lower(x).compile()
    assert compiled.cost_analysis()["bytes accessed"] < 2.1 * x.nbytes
    np.testing.assert_array_equal(compiled(x), np.cumsum(x, dtype=np.int32))


@pytest.mark.parametrize("kind", ["COO", "CSR"])
def test_sparse_matrices_need_no_library(kind):
    from jax.experimental import sparse

    dense = np.triu(np.arange(16, dtype=np.float32).reshape(4, 4))
    matrix = getattr(sparse, kind).fromdense(dense)
    np.testing.assert_array_equal(matrix.todense(), dense)
    np.testing.assert_array_equal(matrix @ dense, dense @ dense)


def test_a_serialised_executable_runs_without_the_daemon():
    host = jax.sharding.make_single_device_sharding(jax.devices()[0], memory_kind="pinned_host")
    compiled = jax.jit(lambda x: x * 3, out_shardings=host).lower(X).compile()
    saved = serialize_executable.serialize(compiled)
    hlod.Client().stop()
    result = serialize_executable.deserialize_and_load(*saved)(X)
    assert result.sharding == host
    np.testing.assert_array_equal(result, X * 3)
    assert not os.path.exists(os.environ["HLOD_SOCKET"])


def test_a_damaged_executable_is_an_error():
    device = jax.devices()[0]
    executable = jax.jit(lambda x: x * 3).lower(X).compile().runtime_executable()
    whole = device.client.serialize_executable(executable)
    start, artifact = whole.index(b"hlod executable"), whole.index(b"HLOX")
    for place, message in ((start, "not an executable of hlod's"), (artifact + 200, "DATA_LOSS")):
        damaged = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        with pytest.raises(jax.errors.JaxRuntimeError, match=message):
            device.client.deserialize_executable(damaged, [device], None)


def test_a_lost_daemon_is_started_again():
    assert int(jax.jit(lambda: jnp.int32(11))()) == 11
    os.kill(hlod.Client(start=False).call("ping")["pid"], signal.SIGKILL)
    assert int(jax.jit(lambda: jnp.int32(12))()) == 12


def test_an_error_names_the_operation_and_the_line():
    def f(x):
        return jax.ffi.ffi_call("nobody_has_this", x)(x)

    line = f.__code__.co_firstlineno + 1
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"jit_f.*test.py:{line}.*nobody_has_this"):
        jax.jit(f)(X)


@pytest.mark.parametrize("shards", [True, False], ids=["shard_map", "automatic"])
def test_a_program_for_several_devices_is_an_error(shards):
    mesh, rows = jax.sharding.AbstractMesh((2,), ("x",)), jax.P("x")
    argument = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=jax.NamedSharding(mesh, rows))
    summed = jax.shard_map(
        lambda x: jax.lax.psum(x, "x"), mesh=mesh, in_specs=rows, out_specs=jax.P()
    )
    lowered = (
        jax.jit(summed if shards else jnp.sin).trace(argument).lower(lowering_platforms=("cuda",))
    )
    device = jax.devices()[0]
    options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=2)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)UNIMPLEMENTED.*2 devices.*hint"):
        device.client.compile_and_load(lowered.as_text(), [device], options)
