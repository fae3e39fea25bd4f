"""Arrays under the plug-in: transfers, layouts, memories, donation and DLPack."""

import gc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import random_array
from jax.experimental.layout import Format, Layout

X = random_array(3, 4, 5)
NARROW_TYPES = ["bool", "int2", "uint4", "int4", "int8", "float4_e2m1fn", "float8_e4m3fn"]
doubled_in_place = jax.jit(lambda x: x * 2, donate_argnums=0)


def placed(kind):
    return jax.sharding.make_single_device_sharding(jax.devices()[0], memory_kind=kind)


def in_order(*major_to_minor):
    return Format(Layout(major_to_minor), placed("device"))


def bytes_in_use():
    gc.collect()
    return jax.devices()[0].memory_stats()["bytes_in_use"]


@pytest.mark.parametrize("dtype", [*NARROW_TYPES, "uint16", "bfloat16", "int64", "complex128"])
def test_each_type_goes_there_and_back(dtype):
    array = (np.arange(12).reshape(3, 4) % 2).astype(jnp.dtype(dtype)).T
    with jax.enable_x64():
        got = np.asarray(jax.jit(lambda x: x[::-1])(array))
    assert (got.dtype, got.tobytes()) == (array.dtype, array[::-1].tobytes())


def test_the_unused_bits_of_an_element_count_for_nothing():
    nibbles = np.array([0xF1, 0x7F], np.uint8).view(jnp.int4)
    assert jnp.asarray(nibbles).astype(np.int32).tolist() == [1, -1]
    flags = np.array([0, 1, 2, 255], np.uint8).view(np.bool_)
    assert jax.jit(lambda x: x.astype(np.int32))(flags).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    "view",
    [
        X.transpose(2, 0, 1),
        X[::-1, 1:, ::2],
        X[1, 2, 3, ...],
        X[:, :0],
        np.broadcast_to(X[0, 0], X.shape),
    ],
    ids=["transposed", "backwards", "scalar", "empty", "broadcast"],
)
@pytest.mark.parametrize("kind", ["device", "pinned_host"])
def test_an_array_may_have_any_strides(view, kind):
    np.testing.assert_array_equal(jax.device_put(view, placed(kind)), view, strict=True)


def test_more_goes_through_the_staging_ring_than_it_holds():
    source = np.arange(9_000_001, dtype=np.int32)
    arrays = [jax.device_put(source + offset) for offset in range(5)]
    for offset, array in enumerate(arrays):
        array.copy_to_host_async()
        assert np.array_equal(array, source + offset)


def test_layouts_are_kept_and_reported():
    x = jax.device_put(X, in_order(2, 0, 1))
    y = jax.jit(lambda x: x + 1, out_shardings=in_order(1, 2, 0))(x)
    assert (x.format.layout.major_to_minor, y.format.layout.major_to_minor) == (
        (2, 0, 1),
        (1, 2, 0),
    )
    np.testing.assert_array_equal(x, X)
    np.testing.assert_array_equal(y, X + 1)
    np.testing.assert_array_equal(jnp.from_dlpack(y) - 1, X + 1 - 1)


def test_an_argument_in_another_layout_is_rearranged():
    executable = jax.jit(lambda x: x + 1).lower(X).compile().runtime_executable()
    (result,) = executable.execute([jax.device_put(X, in_order(2, 0, 1))])
    np.testing.assert_array_equal(result, X + 1)


def test_pinned_memory_is_read_written_and_donated():
    before = bytes_in_use()
    step = jax.jit(
        lambda x: jax.device_put(x, jax.memory.Space.Device) * 2,
        out_shardings=placed("pinned_host"),
        donate_argnums=0,
    )
    first = jax.device_put(jax.device_put(X), placed("pinned_host"))
    last = step(step(first))
    assert (last.sharding.memory_kind, first.is_deleted()) == ("pinned_host", True)
    assert bytes_in_use() == before
    np.testing.assert_array_equal(
        jax.device_put(last, placed("pinned_host"), may_alias=False), X * 4
    )
    np.testing.assert_array_equal(jax.device_put(last, placed("device")), X * 4)


def test_a_donated_argument_is_updated_in_place():
    x = jax.device_put(X)
    address = x.unsafe_buffer_pointer()
    y = doubled_in_place(x)
    assert (x.is_deleted(), y.unsafe_buffer_pointer()) == (True, address)
    np.testing.assert_array_equal(y, X * 2)


@pytest.mark.parametrize("donated", [0, 1, (0, 1)])
def test_an_array_that_is_donated_may_not_be_passed_twice(donated):
    x = jax.device_put(X)
    with pytest.raises(RuntimeError, match="is donated, and the same array is another argument"):
        jax.jit(lambda a, b: (a + b, a - b), donate_argnums=donated)(x, x)
    np.testing.assert_array_equal(x, X)


def test_dlpack_shares_memory_and_keeps_it():
    before = bytes_in_use()
    x = jax.device_put(X)
    view = jnp.from_dlpack(x)
    assert view.unsafe_buffer_pointer() == x.unsafe_buffer_pointer()
    x.delete()
    other = jax.device_put(-X)
    np.testing.assert_array_equal(view + other, 0 * X)
    del x, view, other
    jnp.zeros(()).block_until_ready()  # JAX drops what DLPack held at its next call.
    assert bytes_in_use() == before


@pytest.mark.parametrize("donated", ["owner", "view"])
def test_a_donation_spares_memory_that_is_shared(donated):
    arrays = {"owner": jax.device_put(X)}
    arrays["view"] = jnp.from_dlpack(arrays["owner"])
    np.testing.assert_array_equal(doubled_in_place(arrays.pop(donated)), X * 2)
    np.testing.assert_array_equal(*arrays.values(), X)


def test_the_statistics_count_arrays():
    before = bytes_in_use()
    x = jax.device_put(np.zeros(1 << 20, np.uint8))
    assert bytes_in_use() == before + x.nbytes
    del x
    assert bytes_in_use() == before
    assert jax.devices()[0].memory_stats()["peak_bytes_in_use"] >= before + (1 << 20)


def test_running_out_of_memory_is_an_error_that_spares_the_arguments():
    x = jax.device_put(X)
    grow = jax.jit(lambda x: (x + 1, jnp.broadcast_to(x, (1 << 36, *x.shape))), donate_argnums=0)
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        grow(x)
    np.testing.assert_array_equal(doubled_in_place(x), X * 2)


def test_threads_share_arrays_and_executables():
    shared = jax.device_put(np.arange(64, dtype=np.int32))
    step = jax.jit(lambda total, x, n: total + jnp.cumsum(x * n)[::-1], donate_argnums=0)

    def work(n):
        total = jnp.zeros(64, np.int32)
        for _ in range(30):
            total = step(total, shared, n)
            assert int((shared + n)[0]) == n
        return np.asarray(total)

    with ThreadPoolExecutor(4) as pool:
        for n, total in enumerate(pool.map(work, range(8))):
            np.testing.assert_array_equal(total, 30 * n * np.cumsum(np.arange(64))[::-1])
