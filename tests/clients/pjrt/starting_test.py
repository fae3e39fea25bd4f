"""How the plug-in is chosen and set up, each time in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

MOCK = {"HLOD_DEVICE": "gpu", "LD_LIBRARY_PATH": str(ROOT / "build/tests/mock_cuda")}
VERSION = "print(jax.devices()[0].client.platform_version)"
# It stands for XLA's plug-in: it takes the key `cuda`, and must never be started.
RIVAL = """
from jax.extend.backend import register_backend_factory
def initialize():
    register_backend_factory("cuda", lambda: 1 / 0, priority=500, fail_quietly=False)
"""


def run(code, succeeds=True, **variables):
    """Gives all that it printed."""
    command = [sys.executable, "-B", "-c", f"import jax, sys\n{code}"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == (0 if succeeds else 1), done.stderr
    return done.stdout + done.stderr


def test_a_program_that_does_not_ask_is_left_alone():
    said = run("print(jax.default_backend(), 'hlod' in sys.modules)", JAX_PLATFORMS="")
    assert said.startswith("cpu False")


@pytest.mark.parametrize("step", [1, -1])
def test_it_takes_the_place_of_another_plugin_in_either_order(tmp_path, step):
    (tmp_path / "rival.py").write_text(RIVAL)
    code = f"""
import jax_plugins.hlod_pjrt as ours, rival
from jax._src import xla_bridge
plugins = [ours, rival][::{step}]
xla_bridge.discover_pjrt_plugins = lambda: [plugin.initialize() for plugin in plugins]
{VERSION}"""
    assert "hlod 0." in run(code, PYTHONPATH=f"{tmp_path}:{os.environ['PYTHONPATH']}")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            {"HLOD_DEVICE": "", "LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": ""},
            r"hlod finds no GPU: .*\n  hint: HLOD_DEVICE=emulator",
        ),
        (MOCK | {"HLOD_MOCK_PLANT": "full-gpu"}, "cannot use GPU 0: .*OUT_OF_MEMORY"),
        ({"HLOD_DEVICE": "cpu"}, "HLOD_DEVICE is `gpu` or `emulator`, not `cpu`"),
        ({"HLOD_BIN": "/nowhere"}, "there is no program /nowhere/hlod"),
    ],
    ids=["no GPU", "full GPU", "unknown device", "no daemon"],
)
def test_it_says_why_it_cannot_start(variables, message):
    assert re.search(message, run(VERSION, succeeds=False, **variables))


def test_a_jax_that_lacks_a_private_name_gives_one_error():
    code = f"del jax._src.xla_bridge.register_plugin_callbacks\n{VERSION}"
    last = run(code, succeeds=False).strip().rpartition("RuntimeError: ")[2]
    assert re.search(r"hlod does not work with JAX .*register_plugin_callbacks", last)


def test_a_kernels_fault_is_an_error_of_its_result():
    said = run(
        "(jax.numpy.ones(3) + 1).block_until_ready()", False, **MOCK, HLOD_MOCK_PLANT="fault"
    )
    assert re.search("JaxRuntimeError: .*CUDA_ERROR_ILLEGAL_ADDRESS", said)


def test_the_pool_starts_empty_and_makes_room_for_loading_a_program():
    code = """
import numpy as np
pooled = lambda: jax.devices()[0].memory_stats()["pool_bytes"] >> 20
print(pooled())
jax.device_put(np.zeros(8 << 20, np.uint8)).delete()
print(pooled(), jax.jit(lambda: jax.numpy.int32(12345))(), pooled())"""
    assert run(code, **MOCK, HLOD_MOCK_MEMORY=str(8 << 20)).split() == ["0", "8", "12345", "0"]


def test_a_hit_needs_no_text_and_a_miss_is_explained(tmp_path):
    code = """
import os
from hlod import _bytecode
if "FORBID" in os.environ: _bytecode._reader = None
def scale(x): return x * int(os.environ["FACTOR"])
print(jax.jit(scale)(2))"""
    first = run(code, FACTOR="1234", HLOD_LOG="1", HLOD_DUMP=str(tmp_path / "dump"))
    assert re.fullmatch(
        r"2468\nhlod: jit_scale: miss in [\d.]+ ms, 1 of 1 kernels compiled: .*\n", first
    )
    assert re.fullmatch(
        r"2468\nhlod: jit_scale: hit in [\d.]+ ms\n",
        run(code, FACTOR="1234", HLOD_LOG="1", FORBID=""),
    )
    assert re.search("is jit_scale, .*constant", run(code, FACTOR="1235", HLOD_LOG="1"))

    artifact, module = sorted((tmp_path / "dump").iterdir())
    hloc = Path(os.environ["HLOD_BIN"], "hloc")
    assert "kernel" in subprocess.check_output([hloc, "inspect", artifact], text=True)
    explained = subprocess.check_output([hloc, "explain", module, "--target=sm_90"], text=True)
    assert re.search("hit for|but the toolchain differs", explained)  # The emulator has no cubins.
