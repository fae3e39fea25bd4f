"""Finds hlod's programs and libraries: in $HLOD_BIN, in this package, or on the PATH."""

import os
import shutil
import sys
from pathlib import Path

from hlod._errors import UnavailableError

_CARRIED = Path(__file__).parent / "native" / "bin"
_HINT = "install hlod, or set HLOD_BIN to the folder of its programs, such as build/bin"


def _programs() -> Path:
    if named := os.environ.get("HLOD_BIN"):
        return Path(named).resolve()
    if _CARRIED.is_dir():
        return _CARRIED
    if installed := shutil.which("hlod"):
        return Path(installed).resolve().parent
    raise UnavailableError("this package does not carry hlod, and none is on the PATH", _HINT)


def program(name: str) -> Path:
    path = _programs() / name
    if not os.access(path, os.X_OK):
        raise UnavailableError(f"there is no program {path}", _HINT)
    return path


def runtime_library() -> Path:
    return _library("libhlod.so.1")


def plugin_library() -> Path:
    return _library("libhlod_pjrt.so")


def _library(name: str) -> Path:
    """The one that was installed with the daemon, so that it reads the daemon's artifacts."""
    prefix = _programs().parent
    for folder in ("lib", "lib64", "lib/*-linux-gnu"):
        for path in prefix.glob(f"{folder}/{name}"):
            return path
    raise UnavailableError(f"there is no {name} in {prefix / 'lib'}", _HINT)


def toolkit_wheels() -> Path | None:
    """Where this Python has NVIDIA's wheels, which can stand in for a CUDA Toolkit."""
    places = (Path(folder).absolute() / "nvidia" / "cu13" for folder in sys.path if folder)
    return next((place for place in places if (place / "nvvm").is_dir()), None)


def daemon_environment() -> dict[str, str]:
    """Ours, with those wheels unless a toolkit is named."""
    environment = dict(os.environ)
    if wheels := toolkit_wheels():
        environment.setdefault("CUDA_PATH", str(wheels))
    return environment
