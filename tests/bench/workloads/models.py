"""Whole programs as people write them: networks, training steps and simulations."""

from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
from harness import (
    RANDOM_KEY,
    Input,
    Program,
    Tree,
    batch_of,
    bias,
    gain,
    length_of,
    weight,
    workload,
)
from jax import Array, lax
from kernels import BF16, F32, adam, adam_state, cross_entropy, layer_norm, rms_norm, rotate

Pair = tuple[Array, Array]
Forward = Callable[[Tree, Array], Array]


def attention(q: Array, k: Array, v: Array, mask: Array) -> Array:
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype(F32) * q.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(mask, scores, -1e30)).astype(v.dtype)
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


@workload
def causal_attention(full: bool) -> Program:
    shape, dtype = ((batch_of(4), length_of(2048), 16, 64), BF16) if full else ((2, 24, 2, 16), F32)
    return Program(
        lambda q, k, v: attention(q, k, v, jnp.tri(shape[1], dtype=bool)),
        (Input(shape, dtype),) * 3,
    )


@workload
def mlp_train(full: bool) -> Program:
    batch, sizes = (batch_of(8192), (784, 2048, 2048, 10)) if full else (20, (30, 48, 40, 10))
    params = [(weight(a, b), bias(b)) for a, b in pairwise(sizes)]

    def loss(params: Tree, x: Array, y: Array) -> Array:
        for w, b in params[:-1]:
            x = jax.nn.relu(x @ w + b)
        return cross_entropy(x @ params[-1][0] + params[-1][1], y)

    def step(params: Tree, x: Array, y: Array) -> tuple[Tree, Array]:
        value, grads = jax.value_and_grad(loss)(params, x, y)
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), value

    return Program(
        step, (params, Input((batch, sizes[0])), Input((batch,), jnp.int32, high=10)), donate=(0,)
    )


def gpt(
    full: bool, last_activation: Callable[[Array], Array] = jax.nn.gelu, full_layers: int = 12
) -> tuple[Forward, Tree, Input]:
    """GPT-2 (124M) with its layers unrolled; returns (forward, parameters, tokens)."""
    batch, time, vocab, width, heads, layers = (
        (batch_of(8), length_of(1024), 50304, 768, 12, full_layers)
        if full
        else (2, 12, 61, 32, 2, 2)
    )
    dtype = BF16 if full else F32
    block = {
        "norm1": (gain(width), bias(width)),
        "qkv": (weight(width, 3 * width), bias(3 * width)),
        "out": (weight(width, width), bias(width)),
        "norm2": (gain(width), bias(width)),
        "up": (weight(width, 4 * width), bias(4 * width)),
        "down": (weight(4 * width, width), bias(width)),
    }
    params = {
        "tokens": Input((vocab, width), scale=0.05),
        "positions": Input((time, width), scale=0.05),
        "blocks": [block] * layers,
        "norm": (gain(width), bias(width)),
    }

    def dense(x: Array, layer: Tree) -> Array:
        return x @ layer[0].astype(dtype) + layer[1].astype(dtype)

    def forward(params: Tree, ids: Array) -> Array:
        x = (params["tokens"][ids] + params["positions"]).astype(dtype)
        for i, p in enumerate(params["blocks"]):
            qkv = dense(layer_norm(x, *p["norm1"]), p["qkv"]).reshape(batch, time, 3, heads, -1)
            mixed = attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], jnp.tri(time, dtype=bool))
            x = x + dense(mixed.reshape(x.shape), p["out"])
            activation = last_activation if i == layers - 1 else jax.nn.gelu
            x = x + dense(activation(dense(layer_norm(x, *p["norm2"]), p["up"])), p["down"])
        return layer_norm(x, *params["norm"]) @ params["tokens"].astype(dtype).T

    return forward, params, Input((batch, time), jnp.int32, high=vocab)


def gpt_step(forward: Forward, params: Tree, ids: Input) -> Program:
    def step(params: Tree, first: Tree, second: Tree, ids: Array, labels: Array) -> Tree:
        value, grads = jax.value_and_grad(lambda p: cross_entropy(forward(p, ids), labels))(params)
        return *adam(params, first, second, grads), value

    return Program(step, (params, *adam_state(params), ids, ids), donate=(0, 1, 2))


@workload
def gpt2_forward(full: bool) -> Program:
    forward, params, ids = gpt(full)
    return Program(forward, (params, ids))


@workload
def gpt2_train(full: bool) -> Program:
    return gpt_step(*gpt(full))


@workload
def gpt2_train_edited(full: bool) -> Program:
    """gpt2_train with one layer's activation changed: what a recompile after an edit sees."""
    return gpt_step(*gpt(full, last_activation=jax.nn.silu))


@workload
def gpt2_train_deep(full: bool) -> Program:
    """gpt2_train with ten times the layers, to show how compile time grows."""
    return gpt_step(*gpt(full, full_layers=120))


@workload
def llama_decode(full: bool) -> Program:
    """One token for a batch of 4 against an in-place key/value cache."""
    context, vocab, width, heads, kv_heads, hidden, layers = (
        (length_of(2048), 32000, 2048, 32, 8, 8192, 16) if full else (20, 53, 32, 4, 2, 48, 2)
    )
    batch, head, dtype = batch_of(4), width // heads, BF16 if full else F32
    shapes = {
        "q": (width, width),
        "k": (width, kv_heads * head),
        "v": (width, kv_heads * head),
        "o": (width, width),
        "gate": (width, hidden),
        "up": (width, hidden),
        "down": (hidden, width),
    }
    block = {n: weight(*s, dtype=dtype) for n, s in shapes.items()} | {
        "n1": gain(width),
        "n2": gain(width),
    }
    params = {
        "embed": Input((vocab, width), dtype, scale=0.05),
        "blocks": [block] * layers,
        "n": gain(width),
    }
    cache = [(Input((batch, context, kv_heads, head), dtype),) * 2] * layers

    def step(params: Tree, cache: Tree, ids: Array, position: Array) -> tuple[Tree, Array]:
        x, updated = params["embed"][ids], []
        for p, (keys, values) in zip(params["blocks"], cache, strict=True):
            h, at = rms_norm(x, p["n1"]), position[None].astype(F32)
            q = rotate((h @ p["q"]).reshape(batch, 1, heads, head), at).reshape(
                batch, kv_heads, -1, head
            )
            k = rotate((h @ p["k"]).reshape(batch, 1, kv_heads, head), at)
            keys = lax.dynamic_update_slice_in_dim(keys, k, position, 1)
            values = lax.dynamic_update_slice_in_dim(
                values, (h @ p["v"]).reshape(k.shape), position, 1
            )
            scores = jnp.einsum("bhgd,bthd->bhgt", q, keys).astype(F32) * head**-0.5
            weights = jax.nn.softmax(
                jnp.where(jnp.arange(context) <= position, scores, -1e30)
            ).astype(dtype)
            x = x + jnp.einsum("bhgt,bthd->bhgd", weights, values).reshape(x.shape) @ p["o"]
            h = rms_norm(x, p["n2"])
            x = x + (jax.nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"]
            updated.append((keys, values))
        return updated, rms_norm(x, params["n"]) @ params["embed"].T

    ids, position = Input((batch,), jnp.int32, high=vocab), Input((), jnp.int32, high=context)
    return Program(step, (params, cache, ids, position), donate=(1,))


@workload
def resnet18_train(full: bool) -> Program:
    batch, side, widths, classes = (
        (batch_of(64), 224, (64, 128, 256, 512), 1000) if full else (4, 24, (4, 8), 7)
    )
    dtype = BF16 if full else F32

    def unit(size: int, inputs: int, outputs: int) -> tuple[Input, Input, Input]:
        return weight(size, size, inputs, outputs), gain(outputs), bias(outputs)

    blocks, previous = [], widths[0]
    for width in (w for w in widths for _ in range(2)):
        shortcut = [unit(1, previous, width)] if width != previous else []
        blocks.append([unit(3, previous, width), unit(3, width, width), *shortcut])
        previous = width
    params = {"stem": unit(7, 3, widths[0]), "blocks": blocks, "head": weight(previous, classes)}

    def conv_norm(x: Array, p: Tree, stride: int) -> Array:
        layout = ("NHWC", "HWIO", "NHWC")
        h = lax.conv_general_dilated(
            x, p[0].astype(dtype), (stride, stride), "SAME", dimension_numbers=layout
        )
        h = h.astype(F32)
        return ((h - h.mean((0, 1, 2))) * lax.rsqrt(h.var((0, 1, 2)) + 1e-5) * p[1] + p[2]).astype(
            dtype
        )

    def loss(params: Tree, x: Array, y: Array) -> Array:
        x = jax.nn.relu(conv_norm(x, params["stem"], 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for first, second, *shortcut in params["blocks"]:
            h = conv_norm(jax.nn.relu(conv_norm(x, first, 2 if shortcut else 1)), second, 1)
            x = jax.nn.relu(h + (conv_norm(x, shortcut[0], 2) if shortcut else x))
        return cross_entropy(x.mean((1, 2)) @ params["head"].astype(dtype), y)

    def step(params: Tree, x: Array, y: Array) -> tuple[Tree, Array]:
        value, grads = jax.value_and_grad(loss)(params, x, y)
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), value

    images, labels = Input((batch, side, side, 3), dtype), Input((batch,), jnp.int32, high=classes)
    return Program(step, (params, images, labels), donate=(0,))


@workload
def lstm_grad(full: bool) -> Program:
    time, batch, width = (length_of(256), batch_of(64), 512) if full else (7, 3, 12)

    def loss(params: Tree, xs: Array) -> Array:
        def cell(state: Pair, x: Array) -> tuple[Pair, Array]:
            i, f, g, o = jnp.split(
                jnp.concatenate([x, state[0]], -1) @ params[0] + params[1], 4, -1
            )
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return (lax.scan(cell, (jnp.zeros((batch, width)),) * 2, xs)[1] ** 2).sum()

    params = (weight(2 * width, 4 * width), bias(4 * width))
    return Program(jax.value_and_grad(loss), (params, Input((time, batch, width))))


@workload
def heat_stencil(full: bool) -> Program:
    side, steps = (batch_of(4096), 50) if full else (35, 6)

    def step(_: Array, u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))

    return Program(lambda u: lax.fori_loop(0, steps, step, u), (Input((side, side)),))


@workload
def nbody(full: bool) -> Program:
    bodies, steps = (batch_of(8192), 10) if full else (50, 3)

    def simulate(x: Array, v: Array, mass: Array) -> Tree:
        def step(state: Pair, _: None) -> tuple[Pair, None]:
            offset = state[0][None] - state[0][:, None]
            pull = mass[None, :] * lax.rsqrt((offset**2).sum(-1) + 0.1) ** 3
            v = state[1] + 0.01 * (offset * pull[..., None]).sum(1)
            return (state[0] + 0.01 * v, v), None

        return lax.scan(step, (x, v), length=steps)[0]

    mass = Input((bodies,), scale=10 / bodies, positive=True)
    return Program(simulate, (Input((bodies, 3)), Input((bodies, 3)), mass))


@workload
def conjugate_gradient(full: bool) -> Program:
    """A loop whose trip count depends on the data."""

    def operator(u: Array) -> Array:
        return 4.05 * u - sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))

    side = batch_of(1024) if full else 18
    return Program(
        lambda b: jax.scipy.sparse.linalg.cg(operator, b, tol=1e-6)[0], (Input((side, side)),)
    )


@workload
def hmc_chains(full: bool) -> Program:
    """Hamiltonian Monte Carlo: nested loops, random numbers and many tiny operations."""
    chains, dims, draws = (batch_of(1024), 64, 50) if full else (4, 6, 3)

    def energy(q: Array) -> Array:
        return 0.5 * (q**2).sum() + jax.nn.softplus(q[1:] - q[:-1]).sum()

    def transition(q: Array, key: Array) -> Pair:
        def leapfrog(_: Array, state: Pair) -> Pair:
            p = state[1] - 0.05 * jax.grad(energy)(state[0])
            moved = state[0] + 0.1 * p
            return moved, p - 0.05 * jax.grad(energy)(moved)

        kick, accept = jax.random.split(key)
        p = jax.random.normal(kick, q.shape)
        proposal, p_end = lax.fori_loop(0, 8, leapfrog, (q, p))
        change = energy(q) + 0.5 * (p**2).sum() - energy(proposal) - 0.5 * (p_end**2).sum()
        q = jnp.where(jnp.log(jax.random.uniform(accept)) < change, proposal, q)
        return q, q

    def sample(key: Array, start: Array) -> Array:
        keys = jax.random.split(jax.random.wrap_key_data(key), (chains, draws))
        return jax.vmap(lambda q, k: lax.scan(transition, q, k)[1])(start, keys)

    def moments(samples: Array) -> Pair:
        return samples.mean((0, 1)), (samples**2).mean((0, 1))

    return Program(sample, (RANDOM_KEY, Input((chains, dims))), summarize=moments)
