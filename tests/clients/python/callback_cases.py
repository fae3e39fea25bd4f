"""Python callbacks, as tests that take the `jit` to try them under."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def test_a_pure_callback_takes_and_gives_trees(jit):
    def on_host(tree):
        return {"sum": np.asarray(tree[0]).sum(0), "same": tree[1], "turned": np.asarray(tree[0]).T}

    def f(x):
        empty = jnp.zeros((0, 2), jnp.int32)
        shapes = {"sum": like(x[:, 0]), "same": like(empty), "turned": like(x)}
        out = jax.pure_callback(on_host, shapes, (2 * x.T, empty))
        return out["sum"] + 1, out["same"], out["turned"]

    compiled = jit(f)
    for x in (X, X + 1, X + 2):
        total, same, turned = compiled(x)
        assert total.tolist() == (2 * x.sum(1) + 1).tolist()
        assert same.shape == (0, 2)
        assert turned.tolist() == (2 * x).tolist()


@pytest.mark.parametrize(
    "name",
    ["bool", "int4", "uint2", "int8", "bfloat16", "float4_e2m1fn", "float8_e5m2", "complex64"],
)
def test_every_kind_of_element_passes_both_ways(jit, name):
    dtype = jnp.dtype(name)
    given = np.float32([0, 1, 3] if name == "uint2" else [0, 1, -3])
    seen = []

    def reverse(x):
        seen.append(np.asarray(x))
        return np.asarray(x)[::-1]

    def f(x):
        x = x.astype(dtype)
        return jax.pure_callback(reverse, like(x), x).real.astype(np.float32)

    wanted = given.astype(dtype)
    assert jit(f)(given).tolist() == wanted[::-1].real.astype(np.float32).tolist()
    assert (seen[0].dtype, seen[0].tolist()) == (dtype, wanted.tolist())


@pytest.mark.parametrize("ordered", [False, True])
def test_prints_in_loops_and_branches_keep_their_order(jit, capsys, ordered):
    def say(text, value):
        jax.debug.print(text + " {}", value, ordered=ordered)

    def step(total, i):
        say("same", 7)
        say("same", 7)
        jax.lax.cond(i == 1, lambda: say("odd", i), lambda: None)
        return total + i, None

    def test(i):
        say("test", i)
        return i < 2

    def f(n):
        say("first", n)
        jax.lax.scan(step, n, jnp.arange(2))
        jax.lax.while_loop(test, lambda i: i + 1, 0)
        say("last", n)

    compiled = jit(f)
    for n in range(3):
        compiled(n)
        if not ordered:
            jax.effects_barrier()
    jax.effects_barrier()
    middle = 4 * ["same 7"] + ["odd 1", "test 0", "test 1", "test 2"]
    wanted = [line for n in range(3) for line in (f"first {n}", *middle, f"last {n}")]
    assert capsys.readouterr().out.splitlines() == wanted


def test_an_io_callback_runs_each_time_though_its_operands_stay(jit):
    tickets = iter(range(100))

    def draw():
        return io_callback(lambda: np.int32(next(tickets)), like(np.int32(0)), ordered=True)

    def f():
        draw()
        return jax.lax.scan(lambda c, _: (c, draw()), 0, length=3)[1]

    compiled = jit(f)
    assert [compiled().tolist() for _ in range(3)] == [[1, 2, 3], [5, 6, 7], [9, 10, 11]]


def fail(x):
    raise ValueError(f"no good: {x}")


def test_a_pure_callback_runs_only_where_the_program_reaches_it(jit):
    def f(x, n):
        def failing(y):
            return jax.pure_callback(fail, like(y), y)

        x = jax.lax.cond(n > 0, failing, lambda y: y, x)
        x = jax.lax.fori_loop(0, n, lambda _, y: y + failing(x), x)
        # Nothing reads the second element.
        return jax.lax.while_loop(lambda s: s[0] < 5, lambda s: (s[0] + 1, failing(s[1])), (x, x))[
            0
        ]

    assert jit(f)(np.float32(3), 0) == 5


def test_an_exception_reaches_the_caller_and_the_program_runs_again(jit):
    def check(x):
        return fail(x) if x < 0 else x

    compiled = jit(lambda x: jax.pure_callback(check, like(x), x + 1) * 2)
    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: no good: -4"):
        compiled(np.int32(-5)).block_until_ready()
    assert compiled(np.int32(5)) == 12


def test_programs_that_differ_in_their_callbacks_call_their_own(jit):
    def adding(first, second):
        def f(x):
            x = jax.pure_callback(lambda y: y + first, like(x), x) * 10
            return jax.pure_callback(lambda y: y + second, like(x), x)

        return jit(f)

    programs = [adding(1, 2), adding(2, 1), adding(3, 4)]
    assert [int(f(np.int32(0))) for f in programs] == [12, 21, 34]


def test_a_callback_may_free_arrays_and_programs(jit):
    doomed = [jit(lambda x: x + 1)]
    doomed.append(doomed[0](X).block_until_ready())

    def free(x):
        doomed.clear()
        gc.collect()
        return x

    assert jit(lambda x: jax.pure_callback(free, like(x), x))(X).tolist() == X.tolist()
    assert not doomed
