"""What `hloc warm` makes is what JAX's own functions need."""

import functools

import hlod
import jax
import pytest


def with_gradient(attend, q, k, v, cotangent):
    out, back = jax.vjp(attend, q, k, v)
    return out, back(cotangent)


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="the gradient is spelt another way")
@pytest.mark.usefixtures("site")
def test_attention_of_any_size_finds_its_kernels_made():
    client = hlod.Client()
    client.call("warm", target="sm_80", family="attention")
    for shape, dtype, is_causal in (
        ((8, 1024, 12, 64), "bfloat16", True),
        ((2, 4096, 32, 128), "bfloat16", False),
        ((4, 2048, 8, 64), "float32", True),
    ):
        attend = functools.partial(jax.nn.dot_product_attention, is_causal=is_causal)
        arrays = [jax.ShapeDtypeStruct(shape, dtype)] * 4
        for function, count in ((attend, 3), (functools.partial(with_gradient, attend), 4)):
            lowered = jax.jit(function).trace(*arrays[:count]).lower(lowering_platforms=("cuda",))
            compiled = client.compile(lowered.as_text(), target="sm_80")
            assert (compiled.cache, compiled.kernels_compiled) == ("miss", 0), (shape, count)
