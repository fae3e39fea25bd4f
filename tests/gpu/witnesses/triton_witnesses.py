"""Products of our own, for which Triton chooses the instructions, layouts and descriptors."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from witness import Array, Launch, TensorMap, Witnesses, small_numbers, stored_as

os.environ["TRITON_DISABLE_LINE_INFO"] = "1"


def compile_launch(
    kernel: Any,
    sm: int,
    types: Sequence[str],
    arrays: list[Array],
    want: Array,
    warps: int = 4,
    **constants: Any,
) -> Launch:
    """The kernel takes the arrays, each as a pointer or a descriptor, and writes the last."""
    signature = dict(zip(kernel.arg_names, types, strict=False))
    aligned = {(i,): [["tt.divisibility", 16]] for i, t in enumerate(types) if t.startswith("*")}
    source = (GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource)(
        kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    compiled = triton.compile(source, GPUTarget("cuda", sm, 32), {"num_warps": warps})
    maps = iter(compiled.metadata.tensordesc_meta or ())
    arguments: dict[int, int | TensorMap] = {}
    position = 0
    for i, type_name in enumerate(types):
        if type_name.startswith("*"):
            arguments[position] = i
            position += 1
            continue
        asked = next(maps)
        swizzle_bytes = (0, 32, 64, 128)[asked["swizzle"]]
        arguments[position] = TensorMap(i, asked["block_size"][::-1], swizzle_bytes)
        position += 1 + 2 * arrays[i].ndim  # Its extents and strides follow it.
    return Launch(
        compiled.asm["ptx"],
        32 * compiled.metadata.num_warps,
        arrays,
        {len(arrays) - 1: want},
        arguments,
        shared_bytes=compiled.metadata.shared,
    )


@triton.jit
def tile(start, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr, FLIP: tl.constexpr):
    """Addresses in a matrix that is stored by rows, or with FLIP by columns."""
    if FLIP:
        return start + rows[:, None] + columns[None, :] * ROWS
    return start + rows[:, None] * COLUMNS + columns[None, :]


@triton.jit
def product(
    a,
    b,
    out,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    DEPTH: tl.constexpr,
    FLIP_A: tl.constexpr,
    FLIP_B: tl.constexpr,
):
    m, n = tl.arange(0, M), tl.arange(0, N)
    sums = tl.zeros((M, N), out.dtype.element_ty)
    for first in range(0, K, DEPTH):
        k = first + tl.arange(0, DEPTH)
        left = tl.load(tile(a, m, k, M, K, FLIP_A), k[None, :] < K, 0)
        right = tl.load(tile(b, k, n, K, N, FLIP_B), k[:, None] < K, 0)
        sums = tl.dot(left, right, sums, out_dtype=sums.dtype)
    tl.store(tile(out, m, n, M, N, False), sums)


def pipelined_product(
    sm: int, type_name: str, m: int, n: int, depth: int, flip_a: bool, flip_b: bool
) -> Launch:
    """Five turns of which the last is half full, so stages are used again and filled with zeros."""
    k = 4 * depth + max(depth // 2, 16)
    a, b = small_numbers((m, k), 1), small_numbers((k, n), 2)
    arrays = [stored_as(type_name, x.T if flip else x) for x, flip in ((a, flip_a), (b, flip_b))]
    sum_name = "i32" if type_name == "i8" else "fp32"
    want = stored_as(sum_name, a @ b)
    return compile_launch(
        product,
        sm,
        [f"*{type_name}", f"*{type_name}", f"*{sum_name}"],
        [*arrays, np.zeros_like(want)],
        want,
        warps=m // 16,
        M=m,
        N=n,
        K=k,
        DEPTH=depth,
        FLIP_A=flip_a,
        FLIP_B=flip_b,
    )


@triton.jit
def chain(q, k, v, out, KEYS: tl.constexpr, WIDTH: tl.constexpr, FLIP_V: tl.constexpr):
    rows, keys, features = tl.arange(0, 64), tl.arange(0, KEYS), tl.arange(0, WIDTH)
    queries = tl.load(tile(q, rows, features, 64, WIDTH, False))
    scores = tl.dot(queries, tl.load(tile(k, features, keys, WIDTH, KEYS, True)))
    values = tl.load(tile(v, keys, features, KEYS, WIDTH, FLIP_V))
    weights = (scores - tl.max(scores, 1)[:, None]).to(values.dtype)
    tl.store(tile(out, rows, features, 64, WIDTH, False), tl.dot(weights, values))


def chained_products(sm: int, type_name: str, keys: int, width: int, flip_v: bool) -> Launch:
    """As in attention, the second product takes its left operand from the first's registers."""
    q, k = small_numbers((64, width), 1, limit=1), small_numbers((keys, width), 2, limit=1)
    v = small_numbers((keys, width), 3)
    scores = q @ k.T
    return compile_launch(
        chain,
        sm,
        [f"*{type_name}"] * 3 + ["*fp32"],
        [stored_as(type_name, x) for x in (q, k, v.T if flip_v else v)] + [np.zeros_like(q)],
        (scores - scores.max(1, keepdims=True)) @ v,
        KEYS=keys,
        WIDTH=width,
        FLIP_V=flip_v,
    )


@gluon.jit
def staged(
    start, ROWS: gl.constexpr, COLUMNS: gl.constexpr, SWIZZLE: gl.constexpr, FLIP: gl.constexpr
):
    spread: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0])
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, spread))
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, spread))
    values = gl.load(start + rows[:, None] * COLUMNS + columns[None, :])
    layout: gl.constexpr = gl.NVMMASharedLayout(SWIZZLE, values.dtype.primitive_bitwidth, 2, FLIP)
    return gl.allocate_shared_memory(values.dtype, [ROWS, COLUMNS], layout, values)


@gluon.jit
def swizzled(a, b, out, N: gl.constexpr, SWIZZLE: gl.constexpr, FLIP: gl.constexpr):
    depth: gl.constexpr = 256 // a.dtype.element_ty.primitive_bitwidth
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, N, depth])
    left, right = staged(a, 64, 64, SWIZZLE, FLIP), staged(b, 64, N, SWIZZLE, not FLIP)
    hopper.fence_async_shared()
    sums = hopper.warpgroup_mma(left, right, gl.zeros((64, N), gl.float32, layout))
    rows = gl.arange(0, 64, gl.SliceLayout(1, layout))
    columns = gl.arange(0, N, gl.SliceLayout(0, layout))
    gl.store(out + rows[:, None] * N + columns[None, :], sums)


def swizzled_product(type_name: str, n: int, swizzle_bytes: int, across_k: bool) -> Launch:
    """Threads store both operands at addresses of Triton's own, in the layout that is asked for."""
    a, b = small_numbers((64, 64), 1), small_numbers((64, n), 2)
    return compile_launch(
        swizzled,
        90,
        [f"*{type_name}", f"*{type_name}", "*fp32"],
        [stored_as(type_name, a), stored_as(type_name, b), np.zeros((64, n), np.float32)],
        a @ b,
        N=n,
        SWIZZLE=swizzle_bytes,
        FLIP=across_k,
    )


@triton.jit
def unpack_box(source, out, RANK: tl.constexpr, WIDTH: tl.constexpr):
    if RANK == 2:
        box = source.load([8, 16])
    elif RANK == 3:
        box = source.load([1, 8, 16])
    elif RANK == 4:
        box = source.load([2, 1, 8, 16])
    else:
        box = source.load([1, 2, 1, 8, 16])
    places = tile(out, tl.arange(0, 32), tl.arange(0, WIDTH), 32, WIDTH, False)
    tl.store(places, box.reshape(32, WIDTH))


def bulk_copy(type_name: str, rank: int, width: int) -> Launch:
    """A box that overhangs both edges, which threads then read at addresses of Triton's own."""
    outer = (2, 3, 2)[5 - rank :]
    x = stored_as(type_name, small_numbers((*outer, 30, width + 8), 1, limit=100))
    want = np.pad(x[(1, 2, 1)[5 - rank :]][8:, 16:], ((0, 10), (0, 8)))
    box = [1] * len(outer) + [32, width]
    types = [f"tensordesc<{type_name}{box}>", f"*{type_name}"]
    return compile_launch(
        unpack_box, 90, types, [x, np.ones_like(want)], want, RANK=rank, WIDTH=width
    )


@gluon.jit
def produce(a, b, lefts, rights, full, empty, TURNS: gl.constexpr):
    for turn in range(TURNS):
        stage = turn % 2
        mbarrier.wait(empty.index(stage), turn // 2 % 2 ^ 1)
        mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        tma.async_copy_global_to_shared(a, [0, turn * 64], full.index(stage), lefts.index(stage))
        tma.async_copy_global_to_shared(b, [turn * 64, 0], full.index(stage), rights.index(stage))


@gluon.jit
def consume(out, lefts, rights, full, empty, TURNS: gl.constexpr):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 128, 16])
    sums = gl.zeros((64, 128), gl.float32, layout)
    for turn in range(TURNS):
        stage = turn % 2
        mbarrier.wait(full.index(stage), turn // 2 % 2)
        sums = hopper.warpgroup_mma(lefts.index(stage), rights.index(stage), sums)
        mbarrier.arrive(empty.index(stage))
    rows = gl.arange(0, 64, gl.SliceLayout(1, layout))
    columns = gl.arange(0, 128, gl.SliceLayout(0, layout))
    gl.store(out + rows[:, None] * 128 + columns[None, :], sums)


@gluon.jit
def specialized(a, b, out, TURNS: gl.constexpr):
    lefts = gl.allocate_shared_memory(a.dtype, [2, 64, 64], a.layout)
    rights = gl.allocate_shared_memory(b.dtype, [2, 64, 128], b.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(2):
        mbarrier.init(full.index(stage), 1)
        mbarrier.init(empty.index(stage), 1)
    hopper.fence_async_shared()
    gl.warp_specialize(
        [
            (consume, (out, lefts, rights, full, empty, TURNS)),
            (produce, (a, b, lefts, rights, full, empty, TURNS)),
        ],
        [1],
        [24],
    )


def producer_and_consumer() -> Launch:
    a, b = small_numbers((64, 304), 1), small_numbers((304, 128), 2)
    layout = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16)
    types = [f"tensordesc<bf16[64, {n}],{layout!r}>" for n in (64, 128)]
    arrays = [stored_as("bf16", a), stored_as("bf16", b), np.zeros((64, 128), np.float32)]
    return compile_launch(specialized, 90, [*types, "*fp32"], arrays, a @ b, TURNS=5)


def witnesses() -> Witnesses:
    launches = [
        partial(pipelined_product, 80, "bf16", 64, 32, 32, False, False),
        partial(pipelined_product, 80, "fp16", 64, 32, 32, True, True),
        partial(pipelined_product, 80, "fp32", 64, 32, 32, False, True),
        partial(pipelined_product, 80, "i8", 64, 32, 64, False, True),
        partial(chained_products, 80, "bf16", 32, 32, False),
        partial(pipelined_product, 90, "bf16", 128, 128, 64, False, False),
        partial(pipelined_product, 90, "bf16", 64, 256, 32, True, False),
        partial(pipelined_product, 90, "bf16", 64, 32, 32, False, True),
        partial(pipelined_product, 90, "fp16", 128, 256, 64, True, True),
        partial(pipelined_product, 90, "fp32", 64, 64, 32, False, True),
        partial(chained_products, 90, "bf16", 128, 64, False),
        partial(chained_products, 90, "bf16", 32, 128, False),
        partial(chained_products, 90, "bf16", 16, 32, False),
        partial(chained_products, 90, "fp16", 64, 128, True),
        partial(chained_products, 90, "fp16", 32, 16, False),
        partial(chained_products, 90, "fp32", 32, 64, True),
        *(
            partial(swizzled_product, type_name, n, swizzle_bytes, across_k)
            for type_name, n, swizzle_bytes in (
                ("bf16", 64, 32),
                ("fp16", 64, 64),
                ("bf16", 64, 128),
                ("fp16", 16, 32),
            )
            for across_k in (False, True)
        ),
        partial(swizzled_product, "fp32", 128, 128, False),
        partial(swizzled_product, "fp32", 256, 64, False),
        partial(bulk_copy, "bf16", 2, 64),
        partial(bulk_copy, "fp16", 2, 16),
        partial(bulk_copy, "bf16", 3, 32),
        partial(bulk_copy, "fp16", 4, 64),
        partial(bulk_copy, "fp32", 5, 32),
        partial(producer_and_consumer),
    ]
    return {f"{x.func.__name__}{x.args}": x for x in launches}
