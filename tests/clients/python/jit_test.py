"""hlod.jit and hlod.precompile as a caller sees them, with jax.jit as the reference."""

import collections
import dataclasses
import functools
import gc
import logging
import os
import re
import subprocess
import sys
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hlod
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import assert_same, check, random_array
from hlod import _dlpack, _jit, _runtime
from jax.experimental.buffer_callback import ExecutionContext

X = np.arange(6, dtype=np.float32).reshape(2, 3)
Pair = collections.namedtuple("Pair", "left right")


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Scaled:
    value: jax.Array
    scale: int = dataclasses.field(metadata={"static": True})


def with_kernel(x):
    return jax.ffi.ffi_call("mine", x)(x)


@pytest.fixture
def compiles(caplog):
    """Lists the compiles so far."""
    caplog.set_level(logging.INFO, "hlod")
    return lambda: [record.args[1] for record in caplog.records if record.name == "hlod"]


def test_pytrees_and_keywords():
    def fun(tree, *rest, scaled, nothing=None):
        pair = Pair(tree["b"][0] - tree["a"], rest[1] * 2)
        return {"pair": pair, "none": None}, Scaled(scaled.value * scaled.scale, 7), ()

    check(fun, {"b": [X, None], "a": X[0]}, X + 1, X + 2, scaled=Scaled(X + 3, 5), nothing=None)


@pytest.mark.parametrize(
    ("fun", "args"),
    [
        pytest.param(lambda unused, x, also: x + 1, (X[0], X, 3), id="unused arguments"),
        pytest.param(lambda x: (x, x, x + 1, x + 1), (X,), id="repeated results"),
        pytest.param(lambda: (jnp.arange(4), 2.5), (), id="no arguments"),
        pytest.param(lambda x: None, (X,), id="no results"),
        pytest.param(lambda x, y: (x + 1, y[:0], x.sum()), (X[:, :0], X), id="empty arrays"),
        pytest.param(lambda x: (x.T, x[None].transpose(2, 0, 1)), (X,), id="transposed results"),
        pytest.param(lambda x: x * 2, (np.asfortranarray(X),), id="column-major argument"),
        pytest.param(
            lambda a, b, c, d: (a + 1, b * 2, ~c, d * d), (1, 2.5, True, 1j), id="scalars"
        ),
        pytest.param(lambda x, a: (x * a, a * 2), (X.astype(jnp.bfloat16), 0.5), id="weak types"),
        pytest.param(lambda x: x * 2, (X.astype(np.float64),), id="f64 without x64"),
        pytest.param(
            jax.grad(lambda x, n: (x * n).sum(), (0, 1), allow_int=True), (X, 3), id="float0"
        ),
    ],
)
def test_signatures(fun, args):
    check(fun, *args)


def test_stablehlo_that_hlod_cannot_read_goes_as_a_proto(monkeypatch):
    monkeypatch.setattr(jax.stages.Lowered, "as_text", lambda self: "module { from the future }")
    key = jax.random.split(jax.random.key(0), (2, 3))
    check(lambda x, key: (x.T, x[None].transpose(2, 0, 1), key.T, x.sum()), X, key)


def test_element_types():
    names = "bool int8 uint8 int16 uint16 int32 uint32 float16 bfloat16 complex64 float8_e4m3fn"
    names += " float8_e5m2 float4_e2m1fn int4 uint4 int2"
    values = np.array([[-2, -1, 0], [1, 1, 0], [0, -2, 1]], np.int8)
    arrays = [values.astype(jnp.dtype(name)) for name in names.split()]
    check(lambda arrays: [(x.T, x.real.astype(np.float32)) for x in arrays], arrays)


def test_x64():
    def third(x, n):
        return x / 3, n << 20, jnp.arange(2)

    jitted = hlod.jit(third, strict=True)
    assert [leaf.dtype.itemsize for leaf in jitted(1.0, 3)] == [4, 4, 4]
    with jax.enable_x64():
        assert_same(jitted(1.0, 2**40), jax.jit(third)(1.0, 2**40))
        assert [leaf.dtype.itemsize for leaf in jitted(1.0, 3)] == [8, 8, 8]


def test_prng_keys():
    def draw(key, keys, raw):
        key, used = jax.random.split(key)
        bits = jax.random.bits(used, (5,)), jax.random.randint(raw, (3,), 0, 100)
        return key, keys.T, jax.vmap(jax.random.uniform)(keys[0]), bits

    key = jax.random.key(1)
    check(draw, key, jax.random.split(key, (2, 3)), jax.random.PRNGKey(2))
    check(lambda key: jax.random.fold_in(key, 4), jax.random.key(1, impl="rbg"))


def test_closed_over_constants():
    on_host, on_device = random_array(40, 3), jnp.asarray(random_array(3, 50))
    check(lambda x: (on_host * x[0], on_device * x[1, :, None], on_device), X)


def test_constants_that_jax_makes_parameters():
    code = """
import hlod, jax, numpy as np
table = jax.numpy.arange(1000)
print(hlod.jit(lambda x: table[x] * 2, strict=True)(np.array([3, 999])))
"""
    environment = {**os.environ, "JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS": "1"}
    environment["PYTHONPATH"] = str(Path(hlod.__file__).parent.parent)
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed == "[   6 1998]\n"


def test_static_arguments(compiles):
    @hlod.jit(static_argnums=1, strict=True)
    def reduce(x, how, axis=0):
        return getattr(x, how[0])(how[1]) + axis

    assert reduce(X, ("sum", 0)).tolist() == [3, 5, 7]
    assert reduce(X, how=("max", 1), axis=1).tolist() == [3, 6]
    assert reduce(X + 1, ("sum", 0)).tolist() == [5, 7, 9]
    assert len(compiles()) == 2
    with pytest.raises(ValueError, match="Non-hashable static arguments"):
        reduce(X, ["sum", 0])


def test_methods_partials_and_names():
    class Doubler:
        @hlod.jit(static_argnums=0, strict=True)
        def apply(self, x):
            """Doubles."""
            return 2 * x

    assert Doubler().apply(4) == 8
    assert (Doubler.apply.__name__, Doubler.apply.__doc__) == ("apply", "Doubles.")
    check(functools.partial(jnp.sum, axis=1), X)
    check(jnp.negative, X)
    with pytest.raises(TypeError, match="no option 'in_shardings'"):
        hlod.jit(abs, in_shardings=None)


def test_a_repeated_call_neither_traces_nor_needs_the_daemon(site):
    traces = []

    @hlod.jit(strict=True)
    def double(x):
        traces.append(x.shape)
        return 2 * x

    double(X)
    hlod.Client().stop()
    assert double(X + 1).tolist() == (2 * X + 2).tolist()
    assert double(jnp.asarray(X)).tolist() == (2 * X).tolist()
    assert traces == [(2, 3)]
    assert not (site / "hlod.sock").exists()

    assert double(X[0]).tolist() == [0, 2, 4]
    assert traces == [(2, 3), (3,)]


def test_a_donated_argument_is_updated_in_place():
    step = hlod.jit(lambda state, x: {"a": state["a"] + x, "b": state["b"].T}, donate_argnums=0)
    state = {"a": jnp.ones((2, 3)), "b": jnp.arange(4).reshape(2, 2)}
    x = jnp.asarray(X)
    addresses = jax.tree.map(lambda leaf: leaf.unsafe_buffer_pointer(), state)
    for _ in range(5):
        before, state = state, step(state, x)
        assert all(leaf.is_deleted() for leaf in before.values())
    assert jax.tree.map(lambda leaf: leaf.unsafe_buffer_pointer(), state) == addresses
    assert state["a"].tolist() == (1 + 5 * X).tolist()
    assert state["b"].tolist() == [[0, 2], [1, 3]]
    assert x.tolist() == X.tolist()
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        step(before, x)


@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
@pytest.mark.parametrize(
    "fun",
    [
        pytest.param(lambda x, y: (y, x), id="swapped"),
        pytest.param(lambda x, y: (x[::-1] + y, x, x), id="read after it is replaced"),
        pytest.param(lambda x, y: (x.T + 1, y.astype(np.int32)), id="another shape or type"),
        pytest.param(lambda x, y: x.sum(), id="no result fits"),
    ],
)
def test_donation_never_changes_a_result_or_the_callers_numpy_array(fun):
    x, y = X.copy(), X + 10
    assert_same(hlod.jit(fun, donate_argnames=("x", "y"), strict=True)(x, y), jax.jit(fun)(x, y))
    assert (x.tolist(), y.tolist()) == (X.tolist(), (X + 10).tolist())


def test_results_outlive_later_calls_and_their_function(monkeypatch):
    programs, load = [], _runtime.Program.__init__

    def watch(self, *args):
        load(self, *args)
        programs.append(weakref.ref(self))

    monkeypatch.setattr(_runtime.Program, "__init__", watch)
    add = hlod.jit(lambda x, n: x + n, donate_argnums=0, strict=True)
    results = [add(jnp.zeros(1000), float(n)) for n in range(20)]
    del add
    jax.block_until_ready(results)
    jax.clear_caches()
    gc.collect()
    assert [program() for program in programs] == [None]
    clutter = [jnp.full(1000, -1.0) for _ in range(20)]
    assert [set(result.tolist()) for result in results] == [{n} for n in range(20)]
    del clutter


def test_runs_are_ordered_among_jaxs_own_work():
    """Nothing waits, and every array is dropped while the work on it may still be queued."""
    size = 1 << 22 if jax.default_backend() == "gpu" else 64
    slow = jax.jit(lambda x: jnp.sort(x[::-1]) + 1)
    ours = hlod.jit(lambda x: x[::-1] + 2, strict=True)
    in_place = hlod.jit(lambda x: x + 4, donate_argnums=0, strict=True)
    x = jnp.arange(size)
    for _ in range(30):
        x = in_place(ours(slow(x)))
    np.testing.assert_array_equal(x, np.arange(size)[::-1] + 30 * 7)


def test_a_gpu_gets_jaxs_own_memory_and_stream(monkeypatch):
    """Takes the CPU's arrays for a GPU's, and stops at the runtime library."""
    emulator, runs = _runtime.open_device(None), []
    assert isinstance(ExecutionContext.stream, property)
    monkeypatch.setattr(ExecutionContext, "stream", property(lambda self: 0x5EA))
    monkeypatch.setattr(_dlpack, "gpu_of", lambda array: 3)
    monkeypatch.setattr(_runtime, "open_device", {None: emulator, 0: emulator, 3: emulator}.get)
    monkeypatch.setattr(_runtime.Program, "run", lambda self, *args: runs.append(args))

    state, x = (jax.device_put(jnp.ones(100) * n, jax.devices("cpu")[0]) for n in (1, 2))
    arguments = [state.unsafe_buffer_pointer(), x.unsafe_buffer_pointer()]
    step = hlod.jit(lambda state, x: (state + x, x[:7]), donate_argnums=0, strict=True)
    results = [array.block_until_ready().unsafe_buffer_pointer() for array in step(state, x)]
    ((addresses, scratch, stream),) = runs
    assert (addresses, scratch % 256, stream) == (arguments + results, 0, 0x5EA)
    assert results[0] == arguments[0]


def test_subnormal_numbers_survive_on_xlas_threads():
    tiny = np.full(10_000, 1e-40, np.float32)
    doubled = hlod.jit(lambda x: x + x, strict=True)(tiny)
    assert np.asarray(doubled).tobytes() == (tiny + tiny).tobytes()


def test_threads_share_a_function():
    square = hlod.jit(lambda x: (x * x).sum(), strict=True)
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda n: int(square(np.full(n % 2 + 1, n))), range(40)))
    assert sums == [(n % 2 + 1) * n * n for n in range(40)]


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(jax.grad, id="grad"),
        pytest.param(jax.vmap, id="vmap"),
        pytest.param(jax.jit, id="jit"),
        pytest.param(lambda f: lambda x: jax.lax.map(f, x), id="scan"),
        pytest.param(lambda f: jax.disable_jit()(f), id="disable_jit"),
    ],
)
def test_transformations_trace_through(transform, compiles):
    def cubes(x):
        return (x**3).sum()

    assert_same(transform(hlod.jit(cubes, strict=True))(X), transform(jax.jit(cubes))(X))
    assert compiles() == []


def test_a_closed_over_tracer_is_traced_through():
    assert jax.grad(lambda a: hlod.jit(lambda x: a * x, strict=True)(3.0))(2.0) == 3


def test_nested_functions_make_one_program(compiles):
    inner = hlod.jit(lambda x: (x * x).sum(), strict=True)
    assert hlod.jit(jax.grad(inner), strict=True)(X).tolist() == (2 * X).tolist()
    assert len(compiles()) == 1


def test_a_custom_call_that_only_jax_has_falls_back_with_one_warning():
    def factor(x):
        results = x, jax.ShapeDtypeStruct((), np.int32)
        call = jax.ffi.ffi_call("lapack_spotrf_ffi", results, input_output_aliases={0: 0})
        return call(x, uplo=np.uint8(ord("L")))[0]

    x = jax.device_put(np.float32([[9]]), jax.devices("cpu")[0])
    jnp.linalg.cholesky(x)  # This has JAX load LAPACK.
    jitted = hlod.jit(factor)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for matrix in (x, x, x[None]):
            assert jitted(matrix).ravel().tolist() == [3]
    assert [warning.category for warning in caught] == [hlod.FallbackWarning]
    assert re.fullmatch(
        r"(?s)factor:.* the custom call `lapack_spotrf_ffi` .*\n  it runs under jax.jit instead",
        str(caught[0].message),
    )


def test_strict_raises_the_diagnostic_with_the_line_of_python():
    fun = with_kernel
    for job in (hlod.jit(fun, strict=True), functools.partial(hlod.precompile, fun)):
        with pytest.raises(hlod.UnimplementedError, match="custom call `mine`") as caught:
            job(X)
        assert caught.value.code == "unimplemented"
        assert f"jit_test.py:{fun.__code__.co_firstlineno + 1}" in caught.value.message


def test_effects_on_a_ref_are_not_lost():
    counter = jax.new_ref(jnp.int32(0))

    def count(n):
        counter[...] += n

    def add_to(reference, n):
        reference[...] += n

    with pytest.warns(hlod.FallbackWarning, match="state beside its arguments"):
        hlod.jit(count)(2)
    with pytest.warns(hlod.FallbackWarning, match="not an array"):
        hlod.jit(add_to)(counter, 3)
    assert counter[...] == 5


def test_arrays_stay_on_their_device():
    check(lambda x: x + 1, jax.device_put(X, jax.devices("cpu")[1]))
    check(lambda x: x + 1, jax.device_put(X, jax.devices()[0]))


def test_a_sharded_array_falls_back():
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "rows")
    x = jax.device_put(X, jax.NamedSharding(mesh, jax.P("rows")))
    with pytest.warns(hlod.FallbackWarning, match="spread over 2 devices"):
        result = hlod.jit(lambda x: x + 1)(x)
    assert (result.tolist(), result.sharding) == ((X + 1).tolist(), x.sharding)


def test_other_errors_are_raised_and_not_remembered(site):
    jitted = hlod.jit(lambda x: x + 1, client=hlod.Client(start=False))
    with pytest.raises(hlod.UnavailableError, match="no daemon is listening"):
        jitted(1)
    hlod.Client().call("ping")
    assert jitted(1) == 2
    with pytest.raises(hlod.InvalidArgumentError, match="unknown target `sm_1`"):
        hlod.jit(lambda x: x + 1, target="sm_1")(1)
    with pytest.raises(TypeError, match="incompatible shapes"):
        hlod.jit(lambda x: x + x.T)(X)


def test_debug_nans_finds_the_operation():
    with jax.debug_nans(), pytest.raises(FloatingPointError, match="encountered in log"):
        hlod.jit(lambda x: jnp.log(x - 1) + 1, strict=True)(jnp.asarray(X))


def test_options_reach_the_compiler():
    shape = jax.ShapeDtypeStruct((256, 256), np.float32)
    choices = [{}, {"precision": "highest"}, {"libraries": False}, {"target": "sm_75"}]
    results = [hlod.precompile(hlod.jit(jnp.matmul, **each), shape, shape) for each in choices]
    assert len({result.key for result in results}) == len(choices)
    assert results[-1].target == "sm_75"


def test_the_target_is_that_of_jaxs_gpu(monkeypatch):
    daemons_choice = hlod.Client().compile("f32[] constant(1)").target
    for capability, target in (("8.9", "sm_89"), ("12.0", "sm_120"), ("99.9", daemons_choice)):
        gpu = types.SimpleNamespace(compute_capability=capability)
        monkeypatch.setattr(_jit, "_default_gpu", lambda gpu=gpu: gpu)
        assert hlod.precompile(jnp.negative, X).target == target


def test_precompile_makes_the_first_call_a_hit(compiles):
    def make():
        def step(state, key, rate, *, steps):
            return {"w": state["w"] + rate * steps * jax.random.uniform(key, (7, 3))}

        return hlod.jit(step, static_argnames="steps", donate_argnums=0, strict=True)

    key = jax.random.key(0)
    shapes = {"w": jax.ShapeDtypeStruct((7, 3), np.float32)}, jax.ShapeDtypeStruct((), key.dtype)
    ahead = hlod.precompile(make(), *shapes, 0.1, steps=3)
    make()({"w": jax.device_put(np.zeros((7, 3), np.float32), jax.devices()[0])}, key, 0.5, steps=3)
    assert [(each.cache, each.key) for each in compiles()] == [
        ("miss", ahead.key),
        ("hit", ahead.key),
    ]


def test_a_precompiled_artifact_runs_without_python(tmp_path):
    shape = jax.ShapeDtypeStruct(X.shape, X.dtype)
    compilation = hlod.precompile(lambda x: (x.T, x.sum()), shape, target="sm_120")
    assert compilation.target == "sm_120"
    compilation.save(tmp_path / "f.hlox")
    np.save(tmp_path / "arg0.npy", X)
    command = [Path(os.environ["HLOD_BIN"], "hlo-run"), tmp_path / "f.hlox", "--device=emulator"]
    subprocess.run([*command, "--inputs", tmp_path, "--outputs", tmp_path], check=True)
    assert [np.load(tmp_path / f"out{n}.npy").tolist() for n in range(2)] == [X.T.tolist(), 15]
