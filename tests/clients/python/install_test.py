"""Builds the wheel with pip, and uses it away from the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import hlod

PACKAGE = Path(hlod.__file__).parent.parent


def output_of(*command, **options):
    return subprocess.check_output([sys.executable, *command], text=True, **options)


def pip(*arguments):
    output_of(
        "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments, "--no-index", "--no-deps"
    )


def test_the_wheel_runs_the_example_by_itself(site):
    pip("wheel", "--no-build-isolation", "--wheel-dir", site, PACKAGE)
    (wheel,) = site.glob("hlod-*-py3-none-linux_*.whl")
    assert "hlod/py.typed" in zipfile.ZipFile(wheel).namelist()
    pip("install", "--target", site / "packages", wheel)

    environment = {**os.environ, "PYTHONPATH": str(site / "packages"), "HLOD_BIN": ""}
    (site / "example.py").write_text((PACKAGE / "example.py").read_text())
    losses = re.findall(r"loss (\S+)", output_of("example.py", cwd=site, env=environment))
    assert float(losses[-1]) < float(losses[0]) / 10

    daemon = hlod.Client(start=False).call("ping")
    assert Path(f"/proc/{daemon['pid']}/exe").resolve().is_relative_to(site / "packages")
    assert wheel.name.startswith(f"hlod-{daemon['version']}-")
    assert '"misses":1' in output_of("-m", "hlod", "stats", "--json", cwd=site, env=environment)
    for command in ("hloc", "hlo-run"):
        printed = output_of(site / "packages/bin" / command, "--version", env=environment)
        assert printed.startswith(f"{command} {daemon['version']}\n")

    environment |= {"JAX_PLATFORMS": "hlod", "HLOD_DEVICE": "emulator"}
    total = "import jax; x = jax.numpy.arange(4).sum(); print(x, x.device.device_kind)"
    assert output_of("-c", total, cwd=site, env=environment) == "6 emulator\n"
