"""The shared applications at their small size, as they are, beside XLA on the CPU."""

import functools

import jax
import pytest
from shared_applications import judge_by_xla, programs

BUILDERS = {name: (entry.build, entry.x64) for name, entry in programs.PROGRAMS.items()}
del BUILDERS["pallas_softmax"]
# As Diffrax is by default: it raises its errors from a callback.
BUILDERS["diffrax_that_throws"] = (functools.partial(programs.diffrax_node_grad, throw=True), False)


@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
@pytest.mark.parametrize("name", sorted(BUILDERS))
def test_gives_xlas_answer(name):
    build, x64 = BUILDERS[name]
    cpu, ours = jax.devices("cpu")[0], jax.devices("hlod")[0]
    with jax.enable_x64(x64):
        with jax.default_device(cpu):
            program = build(False)
            arguments = jax.jit(program.arguments)()
            judge = judge_by_xla(program.function, arguments)
        program = build(False)
        jitted = jax.jit(program.function, donate_argnums=program.donate)
        got = jitted(*jax.device_put(arguments, ours))
        assert {leaf.device for leaf in jax.tree.leaves(got)} == {ours}
        judge(got)
