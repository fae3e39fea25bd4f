"""The tests run under the plug-in: on the emulator, or with HLOD_DEVICE=gpu on whatever driver the
process finds. `./dev pytest` gives it the mock, whose work lags as far as it may."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
PACKAGE = str(ROOT / "clients" / "python")
sys.path.insert(0, PACKAGE)
sys.path.append(str(ROOT / "tests" / "clients" / "python"))
FOLDER = tempfile.TemporaryDirectory()
Path(FOLDER.name, "hlod.toml").write_text("workers = 2\nworker_niceness = 0\n")
os.environ.setdefault("HLOD_BIN", str(ROOT / "build" / "bin"))
os.environ.setdefault("HLOD_DEVICE", "emulator")
os.environ.update(
    JAX_PLATFORMS="hlod",
    PYTHONPATH=PACKAGE,
    HLOD_VERIFY="1",
    EQX_ON_ERROR="raise",  # Its default, which the shared applications would change.
    HLOD_SOCKET=f"{FOLDER.name}/hlod.sock",
    HLOD_CACHE_DIR=f"{FOLDER.name}/cache",
    HLOD_CONFIG=f"{FOLDER.name}/hlod.toml",
)

import hlod  # noqa: E402

pytest.register_assert_rewrite("comparing", "callback_cases", "shared_applications")


@pytest.fixture(scope="session", autouse=True)
def daemon():
    with FOLDER:
        yield
        with contextlib.suppress(hlod.UnavailableError):
            hlod.Client().stop()
