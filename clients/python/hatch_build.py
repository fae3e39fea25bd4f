"""Puts hlod's programs and libraries into the wheel, so that it needs no other installation.

They come from $HLOD_BIN, or else from the checkout's build. Without either, the package uses the
hlod on the PATH; if there is none, the checkout is built now.
"""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CARRIED = ("bin/hlod", "bin/hloc", "bin/hlo-run", "lib/libhlod.so.1", "lib/libhlod_pjrt.so")
PRIVATE_LIBRARIES = "lib/hlod/*"
# Not entry points, which a package that carries nothing would put in place of the real programs.
COMMANDS = {"hloc": "main", "hlo-run": "hlo_run"}
SCRIPT = "#!python\nfrom hlod.__main__ import {0}\n\n{0}()\n"


def run(*command: str | Path) -> None:
    # pip's isolation is meant for this hook, and would break the Pythons that the build starts.
    isolation = ("PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER")
    environment = {name: text for name, text in os.environ.items() if name not in isolation}
    if subprocess.call(command, env=environment | {"HLOD_NO_APT": "1"}) != 0:
        raise SystemExit("cannot build hlod, for the reason above")


def cmake_of(build: Path) -> str | None:
    """The CMake that made it, which need not be on the PATH; nothing if it is no build folder."""
    cache = build / "CMakeCache.txt"
    lines = cache.read_text().splitlines() if cache.exists() else []
    return next((line.partition("=")[2] for line in lines if "CMAKE_COMMAND:" in line), None)


def prefix_to_carry(checkout: Path, scratch: Path) -> Path | None:
    if named := os.environ.get("HLOD_BIN"):
        build = Path(named).resolve().parent
    else:
        build = checkout / "build"
        if not cmake_of(build) and (shutil.which("hlod") or not (checkout / "dev").exists()):
            return None
        run(checkout / "dev", "build", "installable")
    if not (cmake := cmake_of(build)):
        return build
    run(cmake, "--install", build, "--prefix", scratch, "--strip")
    return scratch


class CarryPrograms(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        scratch = Path(self.scratch.name)
        prefix = prefix_to_carry(Path(self.root).resolve().parent.parent, scratch / "prefix")
        if prefix is None:
            return
        for file in (*(prefix / place for place in CARRIED), *prefix.glob(PRIVATE_LIBRARIES)):
            build_data["force_include"][str(file)] = f"hlod/native/{file.relative_to(prefix)}"
        for command, function in COMMANDS.items():
            (scratch / command).write_text(SCRIPT.format(function))
            (scratch / command).chmod(0o755)
            build_data["shared_scripts"][str(scratch / command)] = command
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
