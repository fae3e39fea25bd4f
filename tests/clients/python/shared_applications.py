"""The shared applications, and how near to XLA's answers theirs must be."""

import importlib.util
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from comparing import values_of

SOURCE = Path(__file__).resolve().parents[4] / "shared/applications/programs.py"
if not SOURCE.exists():
    pytest.skip("there is no ../shared", allow_module_level=True)
specification = importlib.util.spec_from_file_location("programs", SOURCE)
programs = sys.modules["programs"] = importlib.util.module_from_spec(specification)
# It turns off the source locations that other tests look for.
SETTING = "jax_traceback_in_locations_limit"
before = jax.config.values[SETTING]
specification.loader.exec_module(programs)
jax.config.update(SETTING, before)

# Twenty of TF32's roundings, as a share of a result's norm.
TOLERANCE = 20 * 2.0**-11


def rounded_to_tf32(leaf):
    return jax.lax.reduce_precision(leaf, 8, 10) if leaf.dtype == np.float32 else leaf


def judge_by_xla(function, arguments):
    """Runs it with jax.jit, and gives a function that holds another result against that."""
    xla = jax.jit(function)
    wanted = xla(*arguments)
    # A sum that cancels magnifies a rounding. This shows by how much.
    moved = xla(*jax.tree.map(rounded_to_tf32, arguments))
    tolerance = 1e-9 if jax.config.jax_enable_x64 else TOLERANCE

    def judge(got):
        assert jax.tree.structure(got) == jax.tree.structure(wanted)
        for leaves in zip(*map(jax.tree.leaves, (got, wanted, moved)), strict=True):
            assert len({(leaf.shape, leaf.dtype) for leaf in leaves}) == 1
            ours, theirs, nearby = map(values_of, leaves)
            if theirs.dtype.kind == "f":
                allowed = tolerance * np.linalg.norm(theirs) + np.linalg.norm(nearby - theirs)
                assert np.linalg.norm(ours - theirs) <= allowed
            else:
                np.testing.assert_array_equal(ours, theirs)

    return judge
