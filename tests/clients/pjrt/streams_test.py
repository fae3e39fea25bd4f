"""What returns before the GPU has done its work, and what that work then sees."""

import contextlib
import ctypes
import faulthandler
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

if os.environ.get("HLOD_MOCK_LAGS") != "1":
    pytest.skip("it takes a driver that can be paused", allow_module_level=True)

DRIVER = ctypes.CDLL("libcuda.so.1")
ONES = np.ones(100_000, np.int32)  # Too large to be kept as a spare.
add = jax.jit(lambda x, y: x + y)
add_in_place = jax.jit(lambda x, y: x + y, donate_argnums=0)


@contextlib.contextmanager
def paused_gpu():
    """A call that waits for the GPU meanwhile never returns, and that ends the tests."""
    faulthandler.dump_traceback_later(120, exit=True)
    DRIVER.cuMockPause(ctypes.c_void_p(jax.devices()[0].get_stream_for_external_ready_events()))
    try:
        yield
    finally:
        DRIVER.cuMockPause(None)
        faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("size", [16, ONES.size])
def test_calls_uploads_and_deletions_run_ahead(size):
    step = jax.jit(lambda total, x: jnp.cumsum(total[::-1] + x), donate_argnums=0)
    source, wanted = ONES[:size].copy(), ONES[:size]
    total = step(jax.device_put(wanted), source).block_until_ready()
    wanted = np.cumsum(wanted + 1, dtype=np.int32)
    with paused_gpu():
        for n in range(5):
            source[:] = n
            total = step(total, jax.device_put(source))
            wanted = np.cumsum(wanted[::-1] + n, dtype=np.int32)
        total.copy_to_host_async()
        assert not total.is_ready()
    np.testing.assert_array_equal(total, wanted)


def test_a_result_is_read_while_later_work_waits():
    earlier = add(ONES, ONES).block_until_ready()
    with paused_gpu():
        later = add(earlier, ONES)
        assert (earlier.is_ready(), later.is_ready()) == (True, False)
        np.testing.assert_array_equal(earlier, 2 * ONES)
    np.testing.assert_array_equal(later, 3 * ONES)


def test_a_read_that_is_under_way_is_safe_from_a_donation():
    x = add_in_place(add(ONES, ONES), ONES).block_until_ready()
    with paused_gpu():
        y = add(x, ONES)
        y.copy_to_host_async()
        address = y.unsafe_buffer_pointer()
        z = add_in_place(y, ONES)
    np.testing.assert_array_equal(z, 5 * ONES)
    assert z.unsafe_buffer_pointer() != address


def test_pinned_memory_outlives_its_copies():
    on_device = add(ONES, ONES).block_until_ready().sharding
    with paused_gpu():
        pinned = jax.device_put(add(ONES, ONES), on_device.with_memory_kind("pinned_host"))
        back = jax.device_put(pinned, on_device)
        del pinned
    np.testing.assert_array_equal(back, 2 * ONES)


def test_numpy_views_pinned_memory_once_it_is_written():
    on_host = add(ONES, ONES).sharding.with_memory_kind("pinned_host")
    pinned = jax.device_put(add(ONES, ONES), on_host)
    view = np.asarray(pinned)
    assert view.ctypes.data == pinned.unsafe_buffer_pointer()
    del pinned
    np.testing.assert_array_equal(view, 2 * ONES)


class Neighbour:
    """Another library in the process, with a stream of its own."""

    def __init__(self):
        self.context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 0)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 1)

    def call(self, function, *arguments):
        DRIVER.cuCtxPushCurrent_v2(self.context)
        status = getattr(DRIVER, function)(*arguments)
        DRIVER.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
        assert status == 0


def test_a_consumers_stream_waits_for_an_exported_array():
    neighbour, seen = Neighbour(), np.zeros_like(ONES)
    copy = add(ONES, ONES).block_until_ready()
    with paused_gpu():
        x = add(copy, ONES)
        capsule = x.__dlpack__(stream=neighbour.stream.value)
        to, source = (ctypes.c_uint64(each.unsafe_buffer_pointer()) for each in (copy, x))
        neighbour.call(
            "cuMemcpyDtoDAsync_v2", to, source, ctypes.c_size_t(x.nbytes), neighbour.stream
        )
    host = ctypes.c_void_p(seen.ctypes.data)
    neighbour.call("cuMemcpyDtoHAsync_v2", host, to, ctypes.c_size_t(x.nbytes), neighbour.stream)
    np.testing.assert_array_equal(seen, 3 * ONES)
    del capsule


def test_work_waits_for_the_producer_of_an_array_that_is_not_aligned():
    neighbour, memory = Neighbour(), ctypes.c_uint64()
    neighbour.call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(68))
    neighbour.call("cuMemsetD8Async", memory, 1, ctypes.c_size_t(68), neighbour.stream)
    interface = {"shape": (16,), "typestr": "<i4", "data": (memory.value + 4, False), "version": 3}
    interface |= {"strides": None, "stream": neighbour.stream.value}
    x = jax._src.lib._jax.cuda_array_interface_to_buffer(interface, jax.devices()[0].client, 0)
    assert add(x, ONES[:16]).tolist() == [0x01010102] * 16
