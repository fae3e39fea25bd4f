"""The shared applications at their small size and the default precision, beside XLA."""

import hlod
import jax
import pytest
from shared_applications import judge_by_xla, programs

NEED_OUTSIDE_CODE = {"pallas_softmax"}


@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
@pytest.mark.parametrize("name", sorted(programs.PROGRAMS.keys() - NEED_OUTSIDE_CODE))
def test_gives_xlas_answer(name):
    entry = programs.PROGRAMS[name]
    with jax.enable_x64(entry.x64):
        program = entry.build(False)
        arguments = jax.jit(program.arguments)()
        judge = judge_by_xla(program.function, arguments)
        for libraries in (True, False):
            options = {"donate_argnums": program.donate, "libraries": libraries}
            jitted = hlod.jit(program.function, strict=True, **options)
            judge(jitted(*jax.tree.map(lambda leaf: leaf.copy(), arguments)))
