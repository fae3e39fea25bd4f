"""The tests run on JAX's default device: the GPU if JAX has one, and else the emulator."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
sys.path.insert(0, str(ROOT / "clients" / "python"))
os.environ.setdefault("HLOD_BIN", str(ROOT / "build" / "bin"))
os.environ["HLOD_VERIFY"] = "1"
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import hlod  # noqa: E402

pytest.register_assert_rewrite("callback_cases", "comparing")


@contextlib.contextmanager
def private_site():
    """Points the environment at a socket and a cache in a new folder, where no daemon runs yet."""
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        (folder / "hlod.toml").write_text("workers = 2\nworker_niceness = 0\n")
        patch.setenv("HLOD_SOCKET", str(folder / "hlod.sock"))
        patch.setenv("HLOD_CACHE_DIR", str(folder / "cache"))
        patch.setenv("HLOD_CONFIG", str(folder / "hlod.toml"))
        client = hlod.Client()
        try:
            yield folder
        finally:
            with contextlib.suppress(hlod.UnavailableError):
                client.stop()


@pytest.fixture(scope="session", autouse=True)
def shared_site():
    with private_site() as folder:
        yield folder


@pytest.fixture
def site():
    with private_site() as folder:
        yield folder
