"""Single operators, bound by memory traffic: the compiler's own kernels do all the work."""

import jax
import jax.numpy as jnp
import numpy as np
from harness import RANDOM_KEY, Input, Program, Tree, batch_of, bias, gain, length_of, workload
from jax import Array, lax

BF16, F32 = jnp.bfloat16, jnp.float32


def layer_norm(x: Array, scale: Array, shift: Array) -> Array:
    h = x.astype(F32)
    h = (h - h.mean(-1, keepdims=True)) * lax.rsqrt(h.var(-1, keepdims=True) + 1e-5)
    return (h * scale + shift).astype(x.dtype)


def rms_norm(x: Array, scale: Array) -> Array:
    h = x.astype(F32)
    return (h * lax.rsqrt((h * h).mean(-1, keepdims=True) + 1e-6) * scale).astype(x.dtype)


def rotate(x: Array, positions: Array) -> Array:
    """Rotary embedding of x[..., time, heads, width]."""
    half = x.shape[-1] // 2
    angle = positions[..., None, None] * 10000.0 ** (-jnp.arange(half, dtype=F32) / half)
    a, b = x[..., :half].astype(F32), x[..., half:].astype(F32)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)


def cross_entropy(logits: Array, labels: Array) -> Array:
    log_p = jax.nn.log_softmax(logits.astype(F32))
    return -jnp.take_along_axis(log_p, labels[..., None], -1).mean()


def adam(params: Tree, first: Tree, second: Tree, grads: Tree) -> tuple[Tree, Tree, Tree]:
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, grads)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, grads)
    params = jax.tree.map(
        lambda p, m, v: p - 1e-2 * m / (jnp.sqrt(v) + 1e-8), params, first, second
    )
    return params, first, second


def adam_state(params: Tree) -> tuple[Tree, Tree]:
    first = jax.tree.map(lambda p: Input(p.shape, scale=0.01), params)
    second = jax.tree.map(lambda p: Input(p.shape, scale=1e-4, mean=1e-3, positive=True), params)
    return first, second


@workload
def bias_gelu(full: bool) -> Program:
    rows, cols = (batch_of(16384), 8192) if full else (37, 200)
    return Program(lambda x, b: jax.nn.gelu(x + b), (Input((rows, cols), BF16), bias(cols, BF16)))


@workload
def softmax(full: bool) -> Program:
    return Program(
        jax.nn.softmax, (Input((batch_of(16384), 4096) if full else (19, 1100), scale=3),)
    )


@workload
def residual_rms_norm(full: bool) -> Program:
    rows, cols = (batch_of(16384), 4096) if full else (21, 384)
    x = Input((rows, cols), BF16)
    return Program(lambda x, r, g: (x + r, rms_norm(x + r, g)), (x, x, gain(cols)))


@workload
def layer_norm_grad(full: bool) -> Program:
    rows, cols = (batch_of(32768), 2048) if full else (70, 264)
    x = Input((rows, cols))
    return Program(
        lambda x, g, b, dy: jax.vjp(layer_norm, x, g, b)[1](dy), (x, gain(cols), bias(cols), x)
    )


@workload
def column_sum(full: bool) -> Program:
    return Program(lambda x: x.sum(0), (Input((batch_of(65536), 2048) if full else (700, 45)),))


@workload
def global_norm(full: bool) -> Program:
    return Program(
        lambda x: jnp.sqrt((x * x).sum()), (Input((batch_of(1 << 27),) if full else (50021,)),)
    )


@workload
def transpose(full: bool) -> Program:
    shape = (batch_of(64), 1024, 2048) if full else (3, 70, 45)
    return Program(lambda x: 2 * x.transpose(0, 2, 1), (Input(shape, BF16),))


@workload
def rope(full: bool) -> Program:
    shape = (batch_of(8), length_of(4096), 32, 128) if full else (2, 17, 3, 32)
    return Program(lambda x: rotate(x, jnp.arange(shape[1], dtype=F32)), (Input(shape, BF16),))


@workload
def cross_entropy_grad(full: bool) -> Program:
    rows, classes = (batch_of(4096), 50257) if full else (13, 1531)
    labels = Input((rows,), jnp.int32, high=classes)
    return Program(
        jax.value_and_grad(cross_entropy), (Input((rows, classes), BF16, scale=2), labels)
    )


@workload
def adam_update(full: bool) -> Program:
    width, layers = (batch_of(1024), 24) if full else (24, 3)
    params = [
        (Input((width, 2 * width)), Input((2 * width,)), Input((width,))) for _ in range(layers)
    ]
    return Program(adam, (params, *adam_state(params), params), donate=(0, 1, 2))


@workload
def embedding_grad(full: bool) -> Program:
    tokens, vocab, width = (batch_of(65536), 50257, 768) if full else (300, 97, 40)
    return Program(
        lambda ids, dy: jnp.zeros((vocab, width)).at[ids].add(dy),
        (Input((tokens,), jnp.int32, high=vocab), Input((tokens, width))),
    )


@workload
def dropout(full: bool) -> Program:
    def apply(key: Array, x: Array) -> Array:
        kept = jax.random.bernoulli(jax.random.wrap_key_data(key), np.float32(0.9), x.shape)
        return jnp.where(kept, x / 0.9, 0)

    return Program(apply, (RANDOM_KEY, Input((batch_of(16384), 4096) if full else (33, 130))))


@workload
def prefix_sum(full: bool) -> Program:
    return Program(
        lambda x: jnp.cumsum(x, -1), (Input((batch_of(1024), 65536) if full else (5, 3000)),)
    )


@workload
def argsort(full: bool) -> Program:
    return Program(
        lambda x: jnp.argsort(x, -1), (Input((batch_of(256), 32768) if full else (3, 2500)),)
    )


@workload
def top_k(full: bool) -> Program:
    return Program(
        lambda x: lax.top_k(x, 50), (Input((batch_of(256), 128256) if full else (3, 2100)),)
    )


@workload
def max_pool_grad(full: bool) -> Program:
    def pool(x: Array) -> Array:
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    n, side, channels = (batch_of(64), 112, 64) if full else (2, 14, 5)
    return Program(
        lambda x, dy: jax.vjp(pool, x)[1](dy),
        (Input((n, side, side, channels)), Input((n, side // 2, side // 2, channels))),
    )
