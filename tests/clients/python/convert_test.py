"""MLIR bytecode and serialised exports, given to hloc and to `python -m hlod`."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from conftest import ROOT

BIN = Path(os.environ["HLOD_BIN"])
X = np.float32([1, 2, 3])


def run(*command):
    return subprocess.run(command, text=True, capture_output=True, cwd=ROOT / "clients" / "python")


def python_hlod(*arguments):
    return run(sys.executable, "-m", "hlod", *arguments)


def export(fun, *arguments, platforms=("cuda",)):
    return jax.export.export(jax.jit(fun), platforms=platforms)(*arguments)


def compile_and_run(module, *arguments):
    folder = module.parent
    compiled = python_hlod("compile", module, "--target", "sm_90", "-o", f"{folder}/")
    assert compiled.returncode == 0, compiled.stderr
    for i, argument in enumerate(arguments):
        np.save(folder / f"arg{i}.npy", argument)
    artifact = module.with_suffix(".hlox")
    ran = run(
        BIN / "hlo-run", artifact, "--device=emulator", "--inputs", folder, "--outputs", folder
    )
    assert ran.returncode == 0, ran.stderr
    return np.load(folder / "out0.npy").tolist()


@pytest.mark.parametrize("platforms", [("cuda",), ("cpu",), ("cpu", "cuda")])
def test_an_export_takes_all_its_arguments_and_no_others(tmp_path, platforms):
    wide = np.float64([2**-40])
    with jax.enable_x64(True):
        exported = export(lambda _, x, y: x + y, X, X, wide, platforms=platforms)
    (module := tmp_path / "model.jax").write_bytes(exported.serialize())
    assert compile_and_run(module, -X, X, wide) == (X + wide).tolist()


@pytest.mark.parametrize("portable", [True, False])
def test_bytecode(tmp_path, portable):
    with (module := tmp_path / "model.mlirbc").open("wb") as file:
        if portable:
            file.write(export(lambda x: x * x, X).mlir_module_serialized)
        else:
            jax.jit(lambda x: x * x).lower(X).compiler_ir().operation.write_bytecode(file)
    assert compile_and_run(module, X) == [1, 4, 9]


def test_hloc_says_what_an_export_is_and_its_advice_works(tmp_path):
    (module := tmp_path / "model.jax").write_bytes(export(lambda x: x * x, X).serialize())
    refused = run(BIN / "hloc", "check", module)
    assert "this is a serialised jax.export" in refused.stderr
    assert "python -m hlod compile" in refused.stderr
    advice = refused.stderr.partition("run in Python: ")[2].replace("PATH", repr(str(module)))
    (text := tmp_path / "model.mlir").write_text(run(sys.executable, "-c", advice).stdout)
    assert compile_and_run(text, X) == [1, 4, 9]


def test_what_cannot_be_converted_is_an_error_with_a_next_step(tmp_path):
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    whole = export(lambda x: x * x, X)
    for data, words in [
        (export(lambda x: x * x, symbolic).serialize(), "hlod.precompile(exported.call"),
        (whole.serialize()[:-200], "JAX cannot read"),
        (whole.mlir_module_serialized[:-20], "JAX cannot read"),
    ]:
        (module := tmp_path / "model.jax").write_bytes(data)
        refused = python_hlod("compile", module)
        assert refused.returncode == 1
        assert words in refused.stderr
        assert "Traceback" not in refused.stderr
