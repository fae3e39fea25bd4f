"""Handlers of jax.ffi under the plug-in."""

import ctypes
import gc
import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.mlir import ir
from jax.interpreters import mlir

X = np.zeros((2, 3), np.float32)
SCALAR = jax.ShapeDtypeStruct((), np.float32)
STAGES = ("instantiate", "prepare", "initialize", "execute")


@pytest.fixture(scope="module", autouse=True)
def handlers(tmp_path_factory):
    built = tmp_path_factory.mktemp("ffi") / "handlers.so"
    source = Path(__file__).with_name("ffi_handlers.cpp")
    flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    subprocess.run(["clang++-22", *flags, source, "-o", built], check=True)
    library = ctypes.CDLL(str(built))

    def capsule(name):
        return jax.ffi.pycapsule(getattr(library, name))

    def pointer_from(function):
        function.restype = ctypes.c_void_p
        return jax.ffi.pycapsule(ctypes.c_void_p(function()))

    counter = {
        "type_id": pointer_from(library.CounterId),
        "type_info": pointer_from(library.CounterInfo),
    }
    jax.ffi.register_ffi_type("counter", counter, platform="CUDA")
    jax.ffi.register_ffi_target("count", {stage: capsule(stage) for stage in STAGES}, "CUDA")
    for name in ("ramp", "describe", "fail_later"):
        jax.ffi.register_ffi_target(name, capsule(name), platform="CUDA")
    jax.ffi.register_ffi_target("untyped", capsule("ramp"), platform="CUDA", api_version=0)
    return library


def ramp(x, step=1, in_place=False, **options):
    aliases = {0: 0} if in_place else {}
    call = jax.ffi.ffi_call("ramp", x, input_output_aliases=aliases, **options)
    return call(x, step=np.float32(step), in_place=in_place)


def test_a_handler_runs_between_kernels_and_in_loops():
    @jax.jit
    def f(x, n):
        return jax.lax.fori_loop(0, n, lambda _, y: 2 * ramp(y + 1), x)

    for n in (0, 1, 2, 2):
        wanted = (2 ** (n + 1) - 2) * (np.arange(6) + 1)
        assert f(X, n).ravel().tolist() == wanted.tolist()


def test_attributes_are_part_of_the_key():
    assert [float(ramp(X, step)[0, 1]) for step in (1, 2, 1)] == [1, 2, 1]


def test_arrays_lie_as_the_call_asks():
    column_major = (1, 0)
    y = ramp(X, input_layouts=[column_major], output_layouts=column_major)
    assert y.tolist() == [[0, 2, 4], [1, 3, 5]]


def test_an_aliased_operand_is_updated_in_place_and_its_array_is_kept():
    x = jnp.ones((2, 3))
    y, doubled = jax.jit(lambda x: (ramp(x, in_place=True), 2 * x))(x)
    assert y.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert x.tolist() == (X + 1).tolist()
    assert doubled.tolist() == (X + 2).tolist()


def test_a_handler_reads_each_kind_of_attribute_and_operand_and_may_fail():
    listed = jax.extend.core.Primitive("describe")
    listed.def_abstract_eval(lambda *_: jax.typeof(np.float32(0)))

    def lower(context, *operands):
        return jax.ffi.ffi_lowering("describe")(
            context,
            *operands,
            **{"odd name": 'a "b"\n'},
            flag=True,
            small=np.int8(-3),
            huge=np.uint64(2**63 - 1),
            whole=7,
            infinite=np.float32("-inf"),
            real=0.1,
            inner={"n": np.int32(5)},
            some=np.int32([1, 2, 3]),
            same=np.float32([0.5, 0.5]),
            none=np.int32([]),
            many=np.arange(500, dtype=np.int32),
            listed=ir.DenseI64ArrayAttr.get([4, -5]),
        )

    mlir.register_lowering(listed, lower)
    wanted = (
        'OUT_OF_RANGE: in the custom call `describe`: 1 -3 9223372036854775807 7 -inf 0.1 a "b"\n 5'
        " [1;2;3;] [0.5;0.5;] [] [4;-5;] 499 11 [2;3;] 17 [] 1 [0;]"
    )
    with pytest.raises(jax.errors.JaxRuntimeError, match=re.escape(wanted)):
        jax.jit(lambda x: listed.bind(x, jax.lax.create_token(), jnp.zeros(0, bool)))(X)


def test_each_call_has_a_state_that_lasts_as_long_as_its_executable(handlers):
    def count(start):
        return jax.ffi.ffi_call("count", SCALAR, has_side_effect=True)(start=np.float32(start))

    f = jax.jit(lambda: (count(0), jax.lax.scan(lambda c, _: (c, count(1000)), 0, length=2)[1]))
    # Preparing adds 100 and initialising 10, once in each run. Executing adds 1.
    assert jax.tree.map(lambda x: x.tolist(), f()) == (111, [1111, 1112])
    assert jax.tree.map(lambda x: x.tolist(), f()) == (222, [1223, 1224])
    assert handlers.CountersAlive() == 2
    del f
    jax.clear_caches()
    gc.collect()
    assert handlers.CountersAlive() == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: jax.ffi.ffi_call("fail_later", SCALAR)(), "`fail_later`: too late"),
        (lambda: jax.ffi.ffi_call("ramp", X)(X, step=1.5, in_place=False), "Failed to decode"),
        (lambda: jax.ffi.ffi_call("ramp", X)(X, step=(1, 2)), "`step` is a list"),
        (lambda: jax.ffi.ffi_call("ramp", X)(X.astype(jnp.int4)), "an array of s4"),
        (lambda: jax.ffi.ffi_call("untyped", X)(X), "XLA's untyped interface"),
        (lambda: jax.ffi.ffi_call("absent", X)(X), "`absent` needs code from outside"),
    ],
)
def test_what_goes_wrong_is_an_error_that_names_the_call(call, words):
    with pytest.raises(jax.errors.JaxRuntimeError, match=words):
        call()
    assert ramp(X)[0, 1] == 1
