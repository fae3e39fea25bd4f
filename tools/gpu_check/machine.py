"""Sets up the environment that the stages inherit, and says what the machine has."""

import contextlib
import importlib.metadata
import os
import platform
import re
import sys
from pathlib import Path

from gpu_check.common import BIN, ROOT, run

GPU_FACTS = "name,compute_cap,driver_version,memory.total,memory.used,clocks.max.sm,power.limit"
# In a process of its own, since a driver in trouble may never return.
ASK_DRIVER = """
import ctypes
cuda, major, minor = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
cuda.cuInit(0)
cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, 0)
cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0)
print(f"sm_{major.value}{minor.value}")
"""


def daemon_settings() -> str:
    """The daemon learns the target from the driver's management library, which may be absent."""
    target = run([sys.executable, "-c", ASK_DRIVER], 20)[1].strip()
    is_known = target in run([BIN / "hloc", "--version"])[1].split()
    return f'default_target = "{target}"\n' if is_known else ""


def extend_path(variable: str, *folders: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [os.getenv(variable), *map(str, folders)]))


def lend_toolkit(scratch: Path, wheels: list[Path]) -> None:
    """NVIDIA's wheels as PyTorch brings them have an assembler, and no libdevice."""
    if re.search("FAIL +toolkit", run([BIN / "hloc", "--no-daemon", "doctor"], 30)[1]):
        assemblers = [path for folder in wheels for path in folder.glob("libnvJitLink.so.1[23]")]
        if assemblers:
            (scratch / "cuda").mkdir()
            (scratch / "cuda/nvvm").symlink_to(ROOT / "nvvm")
            (scratch / "cuda/lib").symlink_to(max(assemblers, key=lambda path: path.name).parent)
            os.environ["HLOD_CUDA_DIR"] = str(scratch / "cuda")


def prepare(scratch: Path) -> None:
    """The daemon is a private one with an empty cache, and the first client starts it."""
    (scratch / "hlod.toml").write_text("warm_after = inf\n" + daemon_settings())
    os.environ.update(
        HLOD_BIN=str(BIN),
        HLOD_SOCKET=str(scratch / "hlod.sock"),
        HLOD_CACHE_DIR=str(scratch / "cache"),
        HLOD_CONFIG=str(scratch / "hlod.toml"),
        HLOD_REMOTE="none",
        PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")])),
    )
    wheels = [
        folder for place in sys.path for folder in Path(place).absolute().glob("nvidia/*/lib")
    ]
    if wheels:
        extend_path("LD_LIBRARY_PATH", *wheels)
    lend_toolkit(scratch, wheels)
    # While no process has the GPU open, the driver may set it up anew for each, in seconds.
    for device in Path("/dev").glob("nvidia[0-9]*"):
        with contextlib.suppress(OSError):
            os.open(device, os.O_RDWR)


def describe() -> dict[str, str]:
    packages = (f"{each.name} {each.version}" for each in importlib.metadata.distributions())
    return {
        "build": (ROOT / "BUILD").read_text(),
        "host": f"{platform.platform()}, {os.cpu_count()} cores, Python {sys.version}",
        "nvidia-smi": run(["nvidia-smi", f"--query-gpu={GPU_FACTS}", "--format=csv"], 20)[1],
        "hloc doctor": run([BIN / "hloc", "doctor"], 30)[1],
        "packages": "\n".join(sorted(p for p in packages if re.match("nvidia|jax|numpy ", p))),
    }
