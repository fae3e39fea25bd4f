"""CUDA C++ of our own, for which NVIDIA's compiler and headers choose the instructions."""

import ctypes
import sysconfig
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from witness import Array, Launch, Witnesses, small_numbers, stored_as

CUDA = Path(sysconfig.get_path("purelib"), "nvidia/cu13")
THREADS = 64
T = np.arange(THREADS)


def to_ptx(source: str, options: Sequence[str]) -> str:
    ctypes.CDLL(str(next(CUDA.glob("lib/libnvrtc-builtins.so*"))))
    nvrtc = ctypes.CDLL(str(next(CUDA.glob("lib/libnvrtc.so*"))))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"witness.cu", 0, None, None)

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    flags = ["-arch=compute_90", f"-I{CUDA}/include", f"-I{CUDA}/include/cccl", *options]
    array = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
    if nvrtc.nvrtcCompileProgram(program, len(flags), array) != 0:
        raise AssertionError(fetch("ProgramLog"))
    return fetch("PTX")


def table(
    c_type: str,
    x: Array,
    rows: dict[str, Any],
    headers: Sequence[str] = (),
    before: str = "",
    options: Sequence[str] = (),
    tolerance: float = 0,
) -> Launch:
    """Each row is an expression of thread t's element v of x, and what it is in every thread."""
    stores = "".join(f"out[{i * THREADS} + t] = {text};\n" for i, text in enumerate(rows))
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += f"""extern "C" __global__ void k(const {c_type}* x, {c_type}* out) {{
        const int t = threadIdx.x;
        const {c_type} v = x[t];
        {before}
        {stores}
    }}"""
    want = np.stack([np.broadcast_to(row, THREADS).astype(x.dtype) for row in rows.values()])
    arrays = [x, np.zeros_like(want)]
    ptx = to_ptx(source, options)
    return Launch(ptx, THREADS, arrays, {1: want}, {0: 0, 1: 1}, tolerance=tolerance)


def across_warps() -> Launch:
    x = small_numbers([THREADS], 1, limit=20).astype(np.int32)

    def by_warp(values: Array, combine: Callable[..., Array]) -> Array:
        return np.repeat(combine(values.reshape(-1, 32), axis=1), 32)

    def ballot(conditions: Array) -> Array:
        return by_warp(conditions.astype(np.int64) << T % 32, np.sum)

    rows = {
        "__shfl_xor_sync(~0, v, 5)": x[T ^ 5],
        "__shfl_xor_sync(~0, v, 2, 4)": x[T ^ 2],
        "__shfl_up_sync(~0, v, 3)": x[np.where(T % 32 < 3, T, T - 3)],
        "__shfl_up_sync(~0, v, 2, 8)": x[np.where(T % 8 < 2, T, T - 2)],
        "__shfl_down_sync(~0, v, 3)": x[np.where(T % 32 > 28, T, T + 3)],
        "__shfl_sync(~0, v, 7 * t)": x[T // 32 * 32 + 7 * T % 32],
        "__shfl_sync(~0, v, 11, 8)": x[T // 8 * 8 + 3],
        "__ballot_sync(~0, v > 2)": ballot(x > 2),
        "__any_sync(~0, t == 40)": T >= 32,
        "__all_sync(~0, t != 40)": T < 32,
        "__match_any_sync(~0, v)": [ballot(x == x[t])[t] for t in T],
        "__reduce_min_sync(~0, v)": by_warp(x, np.min),
        "__reduce_max_sync(~0, v)": by_warp(x, np.max),
        "__reduce_add_sync(~0, v)": by_warp(x, np.sum),
        "__syncthreads_or(t == 40) != 0": 1,
        "__syncthreads_or(v > 20) != 0": 0,
        "(__syncwarp(), box[t ^ 1])": x[T ^ 1],
    }
    return table("int", x, rows, before="__shared__ int box[64]; box[t] = v; __syncwarp();")


def approximations(fast_math: bool) -> Launch:
    x = np.linspace(0.3, 3, THREADS, dtype=np.float32)
    rows = {
        "exp2f(v)": np.exp2(x),
        "__log2f(v)": np.log2(x),
        "__tanhf(v)": np.tanh(x),
        "rsqrtf(v)": x**-0.5,
        "sqrtf(v)": x**0.5,
        "1 / v": 1 / x,
        "x[5] / v": x[5] / x,
    }
    options = ["--use_fast_math"] if fast_math else ["--prec-div=false", "--prec-sqrt=false"]
    return table("float", x, rows, options=options, tolerance=1e-3)


def roundings() -> Launch:
    x = np.random.default_rng(1).normal(size=THREADS).astype(np.float32)
    # Ties, for each format.
    x[:6] = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, -1 - 2**-11, 0]
    bits = x.view(np.uint32)
    brain = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    rows = {
        "__floats2bfloat162_rn(v, x[9]).x": brain,
        "__floats2bfloat162_rn(x[9], v).y": brain,
        "__floats2half2_rn(v, x[9]).x": x.astype(np.float16),
        "__floats2half2_rn(x[9], v).y": x.astype(np.float16),
        "nvcuda::wmma::__float_to_tf32(v)": ((bits + 0x1000) & 0xFFFFE000).view(np.float32),
    }
    return table("float", x, rows, ["cuda_bf16.h", "cuda_fp16.h", "mma.h"])


def async_copies() -> Launch:
    """The last number is how many of the bytes become zero."""
    x = np.arange(1, 4 * THREADS + 1, dtype=np.int32)
    before = """__shared__ __align__(16) int box[4][256];
        __pipeline_memcpy_async(&box[0][t], x + 63 - t, 4);
        __pipeline_memcpy_async(&box[1][2 * t], x + 2 * t, 8);
        __pipeline_commit();
        __pipeline_memcpy_async(&box[2][4 * t], x + 4 * t, 16, 8);
        __pipeline_memcpy_async(&box[3][t], x + t, 4, 4);
        __pipeline_commit();
        __pipeline_wait_prior(1);"""
    rows = {
        "box[0][t]": x[63 - T],
        "box[1][2 * t + 1]": x[2 * T + 1],
        "(__pipeline_wait_prior(0), box[2][4 * t + 1])": x[4 * T + 1],
        "box[2][4 * t + 2]": 0,
        "box[3][t]": 0,
    }
    return table("int", x, rows, ["cuda_pipeline_primitives.h"], before)


def atomics(c_type: str, dtype: Any, updates: dict[str, Callable[[Array], Any]]) -> Launch:
    """Two blocks update each word at p, which starts as 5, with every thread's v.

    Each also does all of that in shared memory, and the first puts those words after the others.
    """
    x = small_numbers([2 * THREADS], 1, limit=2)
    x = x.astype(np.int64).astype(dtype)
    want = np.array([update(np.append(x, dtype(5))) for update in updates.values()], dtype)
    want = np.tile(want, 2)
    arrays = [x, np.full_like(want, 5)]
    if "bfloat" in c_type:
        want, *arrays = (stored_as("bf16", array) for array in (want, *arrays))
    headers = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>" if "__" in c_type else ""
    source = f"""{headers}
        using T = {c_type};
        __device__ __forceinline__ void update(T* p, T v) {{ {"; ++p;".join(updates)}; }}
        extern "C" __global__ void k(const T* x, T* p) {{
            constexpr int n = {len(updates)};
            __shared__ T own[n];
            const int t = threadIdx.x;
            update(p, x[blockIdx.x * blockDim.x + t]);
            if (t < n) own[t] = 5;
            __syncthreads();
            update(own, x[t]);
            update(own, x[blockDim.x + t]);
            __syncthreads();
            if (t < n && blockIdx.x == 0) p[n + t] = own[t];
        }}"""
    return Launch(to_ptx(source, ()), THREADS, arrays, {1: want}, {0: 0, 1: 1}, blocks=2)


def signed_atomics(c_type: str, dtype: Any) -> Launch:
    return atomics(c_type, dtype, {"atomicMin(p, v)": np.min, "atomicMax(p, v + 4)": lambda _: 6})


def unsigned_atomics(c_type: str, dtype: Any) -> Launch:
    swap = "for (T old = 0, seen; (seen = atomicCAS(p, old, old + v)) != old;) old = seen"
    updates = {
        "atomicAdd(p, v)": partial(np.sum, dtype=dtype),
        "atomicMin(p, v)": np.min,
        "atomicMax(p, v)": np.max,
        "atomicAnd(p, v | 4)": lambda x: np.bitwise_and.reduce(x | 4),
        "atomicOr(p, v & 2)": lambda x: 5 | np.bitwise_or.reduce(x & 2),
        "atomicXor(p, v)": np.bitwise_xor.reduce,
        swap: partial(np.sum, dtype=dtype),
    }
    return atomics(c_type, dtype, updates)


def float_atomics(c_type: str, dtype: Any) -> Launch:
    return atomics(c_type, dtype, {"atomicAdd(p, v)": np.sum})


def vector_atomics(c_type: str, lanes: int, dtype: Any) -> Launch:
    x = small_numbers([THREADS, lanes], 1, limit=2).astype(dtype)
    arrays, want = [x, np.full(lanes, 5, dtype)], (5 + x.sum(0)).astype(dtype)
    if "bfloat" in c_type:
        want, *arrays = (stored_as("bf16", array) for array in (want, *arrays))
    source = f"""#include <cuda_bf16.h>
        #include <cuda_fp16.h>
        extern "C" __global__ void k(const {c_type}* x, {c_type}* p) {{
            atomicAdd(p, x[threadIdx.x]);
        }}"""
    return Launch(to_ptx(source, ()), THREADS, arrays, {1: want}, {0: 0, 1: 1})


def exchange() -> Launch:
    x = small_numbers([THREADS], 1).astype(np.int32)
    before = "out[t] = v; const int old = atomicExch(&out[t], 9), now = atomicExch(&out[t], 0);"
    return table("int", x, {"old": x, "now": 9}, (), before)


def shared_atomics() -> Launch:
    x = small_numbers([THREADS], 1).astype(np.int32)
    before = """__shared__ int sum, places[64], taken[64];
        if (t == 0) sum = 0;
        places[t] = v;
        __syncthreads();
        atomicAdd(&sum, v);
        taken[t] = atomicAdd(&places[t ^ 1], 7);
        __syncthreads();"""
    return table("int", x, {"sum": x.sum(), "places[t]": x + 7, "taken[t]": x[T ^ 1]}, (), before)


def witnesses() -> Witnesses:
    launches = [
        partial(across_warps),
        partial(approximations, False),
        partial(approximations, True),
        partial(roundings),
        partial(async_copies),
        partial(signed_atomics, "int", np.int32),
        partial(signed_atomics, "long long", np.int64),
        partial(unsigned_atomics, "unsigned", np.uint32),
        partial(unsigned_atomics, "unsigned long long", np.uint64),
        partial(float_atomics, "float", np.float32),
        partial(float_atomics, "double", np.float64),
        partial(float_atomics, "__half", np.float16),
        partial(float_atomics, "__nv_bfloat16", np.float32),
        partial(vector_atomics, "float2", 2, np.float32),
        partial(vector_atomics, "float4", 4, np.float32),
        partial(vector_atomics, "__half2", 2, np.float16),
        partial(vector_atomics, "__nv_bfloat162", 2, np.float32),
        partial(exchange),
        partial(shared_atomics),
    ]
    return {f"{x.func.__name__}{x.args[:1]}": x for x in launches}
