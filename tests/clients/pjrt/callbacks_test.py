"""Python callbacks under the plug-in."""

import threading
from concurrent.futures import ThreadPoolExecutor

import hlod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from callback_cases import *  # noqa: F403
from callback_cases import X, like


@pytest.fixture
def jit():
    return jax.jit


def test_a_callback_may_run_its_own_program_on_the_device():
    device = jax.devices()[0]

    def rest(n):
        return np.int32(1) if n == 1 else factorial(jax.device_put(n - 1, device))

    factorial = (
        jax.jit(lambda n: n * jax.pure_callback(rest, like(n), n)).lower(np.int32(0)).compile()
    )
    assert factorial(np.int32(11)) == 39916800


def test_the_callbacks_of_two_threads_may_wait_for_each_other():
    both = threading.Barrier(2, timeout=20)

    def meet(x):
        both.wait()
        return x

    f = jax.jit(lambda x: jax.pure_callback(meet, like(x), x + 1) * 2).lower(np.int32(0)).compile()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda n: int(f(np.int32(n))), range(4))) == [2, 4, 6, 8]


def test_hlod_jit_leaves_the_compiling_to_the_plugin():
    def f(x):
        return jax.pure_callback(np.negative, like(x), x) + 1

    assert hlod.jit(f, strict=True)(X).tolist() == (1 - X).tolist()
    with pytest.warns(UserWarning, match="instead of hlod.jit's options"):
        hlod.jit(f, precision="highest")(X)


def test_cudnns_attention_needs_no_cudnn():
    x = jnp.sin(jnp.arange(512.0)).reshape(1, 16, 2, 16).astype(jnp.float16)
    ours, plain = (
        jax.nn.dot_product_attention(x, x, x, implementation=i) for i in ("cudnn", "xla")
    )
    np.testing.assert_allclose(ours, plain, atol=2**-9)
