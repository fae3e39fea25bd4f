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

PROGRAMS = ("hlod", "hloc", "hlo-run")
LIBRARIES = ("libhlod.so.1", "libhlod_pjrt.so")


def cmake(*arguments: str | Path) -> None:
    compilers = {"CC": "clang-22", "CXX": "clang++-22"} if shutil.which("clang++-22") else {}
    try:
        subprocess.run(["cmake", *arguments], env={**compilers, **os.environ}, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(
            f"cannot build hlod: {error}\n"
            "  hint: run `./dev build` in a checkout, which installs what it needs, and install\n"
            "  that checkout's clients/python; or install hlod itself first"
        ) from error


def programs_to_carry(checkout: Path) -> Path | None:
    if named := os.environ.get("HLOD_BIN"):
        return Path(named).resolve()
    build = checkout / "build"
    if not (build / "CMakeCache.txt").exists():
        if shutil.which("hlod") or not (checkout / "CMakeLists.txt").exists():
            return None
        build = checkout / "build-wheel"
        cmake("-S", checkout, "-B", build, "-G", "Ninja", "-DHLOD_TESTS=OFF")
    cmake("--build", build, "--target", "installable")
    return build / "bin"


class CarryPrograms(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.stripped = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        programs = programs_to_carry(Path(self.root).resolve().parent.parent)
        if programs is None:
            return
        files = {f"bin/{name}": programs / name for name in PROGRAMS}
        files |= {f"lib/{name}": programs.parent / "lib" / name for name in LIBRARIES}
        for place, source in files.items():
            copy = Path(self.stripped.name, source.name)
            subprocess.run(["strip", "--strip-unneeded", "-o", copy, source], check=True)
            build_data["force_include"][str(copy)] = f"hlod/native/{place}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stripped.cleanup()
