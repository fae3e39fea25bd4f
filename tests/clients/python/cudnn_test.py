"""What JAX lowers to calls of cuDNN, against the same in plain operations."""

import functools
import subprocess
import sys

import hlod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import random_array, values_of
from conftest import ROOT
from jax._src.cudnn import cudnn_fusion
from jax._src.cudnn import fused_attention_stablehlo as cudnn

BATCH, HEADS, FEATURES = 2, 4, 16


@pytest.fixture(autouse=True)
def with_cudnn(monkeypatch):
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91100)


def matrices(queries=40, keys=40, key_heads=HEADS, dtype=jnp.bfloat16):
    sizes = [(queries, HEADS), (keys, key_heads), (keys, key_heads), (queries, HEADS)]
    return [
        random_array(BATCH, *size, FEATURES, dtype=dtype, seed=i) for i, size in enumerate(sizes)
    ]


def with_gradients(attend):
    def f(*operands):
        out, back = jax.vjp(attend, *operands[:-1])
        return out, *back(operands[-1])

    return f


def assert_close(got, wanted):
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        ours, theirs = values_of(ours), values_of(theirs)
        # Three of bf16's roundings: the weights', the output's and the result's.
        assert np.linalg.norm(ours - theirs) <= 3 * 2.0**-9 * np.linalg.norm(theirs)


def check(ours, plain, operands):
    wanted = jax.jit(plain)(*(x.astype(np.float32) for x in operands))
    assert_close(hlod.jit(ours, strict=True, target="sm_90")(*operands), wanted)


def steps_of(f, operands, tmp_path):
    hlod.precompile(f, *operands, target="sm_90").save(tmp_path / "f.hlox")
    command = [sys.executable, "-m", "hlod", "inspect", tmp_path / "f.hlox"]
    shown = subprocess.check_output(command, text=True, cwd=ROOT / "clients" / "python")
    return shown[shown.index("\nsteps") : shown.index("\nkernels")]


LENGTHS = {"query_seq_lengths": np.int32([40, 17]), "key_value_seq_lengths": np.int32([9, 33])}
CASES = {
    "plain": ({"queries": 24, "keys": 56, "dtype": np.float16}, {"scale": 0.4}),
    "causal": ({"queries": 24}, {"is_causal": True}),
    "grouped": ({"key_heads": 2}, {"is_causal": True}),
    "one key head": ({"key_heads": 1}, {}),
    "window": ({}, {"local_window_size": (5, 0)}),
    "lengths": ({}, LENGTHS),
    "causal lengths": ({"key_heads": 2}, {"is_causal": True, **LENGTHS}),
    "mask": ({}, {"mask": random_array(BATCH, 1, 40, 40) < 0.5}),
    "bias": ({"key_heads": 2}, {"bias": random_array(1, HEADS, 40, 40, dtype=jnp.bfloat16)}),
}


@pytest.mark.parametrize("name", CASES)
def test_attention_and_its_gradient_are_fused_and_right(name, tmp_path):
    sizes, options = CASES[name]
    operands = matrices(**sizes)
    plain = functools.partial(jax.nn.dot_product_attention, **options)
    ours = functools.partial(plain, implementation="cudnn")
    check(ours, plain, operands[:3])
    check(with_gradients(ours), with_gradients(plain), operands)
    steps = steps_of(with_gradients(ours), operands, tmp_path)
    assert steps.count("kernel attention") == 3
    assert "cuBLAS" not in steps
    assert "kernel product" not in steps


def test_the_gradient_of_a_bias():
    def attend(q, k, v, bias, **options):
        return jax.nn.dot_product_attention(q, k, v, bias, is_causal=True, **options)

    *inputs, cotangent = matrices()
    operands = [*inputs, random_array(1, HEADS, 40, 40, dtype=jnp.bfloat16), cotangent]
    ours = functools.partial(attend, implementation="cudnn")
    check(with_gradients(ours), with_gradients(attend), operands)


def test_the_residual_is_the_logarithm_of_the_total():
    plain = functools.partial(jax.nn.dot_product_attention, is_causal=True, return_residual=True)
    check(functools.partial(plain, implementation="cudnn"), plain, matrices()[:3])


@pytest.mark.parametrize(("queries", "keys"), [(80, 200), (6, 3000)])
@pytest.mark.parametrize("fill", [-np.inf, -3e38])
def test_the_maxima_behind_a_residual_are_exact_for_any_scores(queries, keys, fill, tmp_path):
    def attend(q, k, v, bias):
        scores = jnp.matmul(q, k.T, preferred_element_type=np.float32) / 4 + bias
        # The first row has no key.
        keep = jnp.arange(keys) < jnp.arange(queries)[:, None] * (keys // queries)
        scores = jnp.where(keep, scores, fill)
        maxima = scores.max(1, keepdims=True)
        weights = jnp.exp(scores - maxima)
        return (weights / weights.sum(1, keepdims=True)).astype(v.dtype) @ v, maxima

    sizes = (queries, keys, keys)
    operands = [random_array(size, 16).round().astype(jnp.bfloat16) for size in sizes]
    bias = np.zeros((queries, keys), np.float32)
    bias[1, 1], bias[2, 1], bias[3], bias[4, -1] = np.nan, np.inf, -np.inf, np.nan
    assert "kernel attention" in steps_of(attend, [*operands, bias], tmp_path)
    got = hlod.jit(attend, strict=True, target="sm_90")(*operands, bias)[1]
    scores = operands[0].astype(np.float32) @ operands[1].astype(np.float32).T / 4 + bias
    keep = np.arange(keys) < np.arange(queries)[:, None] * (keys // queries)
    np.testing.assert_array_equal(got[:, 0], np.where(keep, scores, np.float32(fill)).max(1))


def test_heads_may_come_first():
    def turned(x):
        return x.transpose(0, 2, 1, 3)

    def ours(*operands):
        return turned(
            cudnn.dot_product_attention(*map(turned, operands), qkv_layout="BNTH", scale=0.25)
        )

    check(with_gradients(ours), with_gradients(jax.nn.dot_product_attention), matrices(24, 56))


def test_a_gradient_that_is_apart_from_its_forward_pass_is_fused_too(tmp_path):
    def layers(q, k, v, **options):
        def layer(x, _):
            return jax.nn.dot_product_attention(x, k, v, is_causal=True, **options), None

        return jax.lax.scan(layer, q, length=2)[0]

    ours = with_gradients(functools.partial(layers, implementation="cudnn"))
    operands = matrices(dtype=np.float16)
    check(ours, with_gradients(layers), operands)
    assert steps_of(ours, operands, tmp_path).count("kernel attention") == 4


def test_a_query_without_keys_gives_zeros():
    def attend(q, k, v):
        lengths = np.int32([0, 10])
        return jax.nn.dot_product_attention(
            q, k, v, key_value_seq_lengths=lengths, local_window_size=(2, 0), implementation="cudnn"
        )

    out, of_q, of_k, of_v = map(
        values_of, hlod.jit(with_gradients(attend), strict=True)(*matrices())
    )
    assert out[1, :12].any(axis=-1).all()
    assert not any(x[0].any() or x[1, 12:].any() for x in (out, of_q, of_k, of_v))


def test_a_fusion_is_its_function():
    def plain(x, y):
        return x @ y + 1

    operands = [random_array(16, 16, dtype=np.float16, seed=i) for i in range(2)]
    check(cudnn_fusion(plain), plain, operands)


def test_dropout_is_refused_by_name():
    attend = functools.partial(cudnn.dot_product_attention, dropout_rate=0.1)
    with pytest.raises(hlod.UnimplementedError, match="attention is not supported with dropout"):
        hlod.precompile(attend, *matrices()[:3])


@pytest.mark.parametrize(
    ("element", "scale", "block"),
    [(jnp.float8_e4m3fn, jnp.float8_e8m0fnu, 32), (jnp.float4_e2m1fn, jnp.float8_e4m3fn, 16)],
)
def test_a_scaled_product(element, scale, block):
    a, b = (random_array(2, rows, 64, dtype=element) for rows in (5, 7))
    scales = [np.exp(random_array(2, rows, 64 // block)).astype(scale) for rows in (5, 7)]
    got = hlod.jit(jax.nn.scaled_matmul, strict=True)(a, b, *scales)
    left, right = (
        x.astype(np.float64) * s.astype(np.float64).repeat(block, -1)
        for x, s in zip((a, b), scales, strict=True)
    )
    np.testing.assert_allclose(got, left @ right.transpose(0, 2, 1), rtol=1e-5, atol=1e-4)
