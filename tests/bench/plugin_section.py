"""The section on the JAX plug-in."""

import json
import os
import subprocess
from pathlib import Path

from private_daemon import Json
from programs import SOURCES
from sections import TARGET, Bench, Rows

PACKAGE = Path(__file__).resolve().parents[2] / "clients/python"


def measure(bench: Bench, command: str, **variables: str) -> Json:
    python = bench.programs.python
    # XLA's own ptxas is beside its Python.
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "PATH": f"{python.parent}:{os.environ['PATH']}",
    }
    words: list[str | Path] = [python, "-B", SOURCES / "eager.py", *command.split()]
    done = subprocess.run(words, env=environment | variables, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"eager.py failed:\n{done.stderr[-2000:]}")
    return dict(json.loads(done.stdout))


def plugin(bench: Bench) -> Rows:
    """The plug-in's compiles beside XLA:GPU's, and the host's time in a call beside XLA:CPU's"""
    rows = []

    def add(name: str, unit: str, xla: float, hlod: float) -> None:
        rows.append({"name": name, "unit": unit, "xla": xla, "hlod": hlod, "speedup": xla / hlod})

    with bench.daemon() as daemon:
        emulator = {
            "JAX_PLATFORMS": "hlod",
            "HLOD_DEVICE": "emulator",
            "HLOD_BIN": str(bench.binaries),
            "HLOD_SOCKET": str(daemon.home / "socket"),
            "PYTHONPATH": str(PACKAGE),
        }
        # With a driver, it compiles cubins and records an event for each call.
        drivers = str(bench.binaries.parent / "tests/mock_cuda")
        mock = emulator | {"HLOD_DEVICE": "gpu", "LD_LIBRARY_PATH": drivers}
        xla = measure(bench, "absent")
        for state in ("cold", "in a second process"):
            name = f"{xla['operations']} eager operations, {state}"
            add(name, "ms", xla["ms"], measure(bench, "compile", **mock)["ms"])
        daemon.hloc("clear")
        daemon.hloc("warm", "--target", TARGET)
        name = f"{xla['operations']} eager operations, after `hloc warm`"
        add(name, "ms", xla["ms"], measure(bench, "compile", **mock)["ms"])
        daemon.hloc("clear")
        for program, state in (("gpt2_train", "cold"), ("gpt2_train_edited", "after an edit")):
            peer = measure(bench, f"wait {program} absent")
            ours = measure(bench, f"wait {program}", **mock)
            add(f"gpt2_train {state}, with tracing and lowering", "ms", peer["ms"], ours["ms"])
            add("of which those two", "ms", peer["jax_ms"], ours["jax_ms"])
        on_cpu = measure(bench, "calls")
        for device, variables in (("emulator", emulator), ("mock driver", mock)):
            for count, us in measure(bench, "calls", **variables).items():
                add(f"a call with {count} on the {device}", "µs", on_cpu[count], us)
    return rows
