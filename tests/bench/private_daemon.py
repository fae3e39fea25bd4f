"""A daemon with a socket and a cache of its own, and the ways to time and weigh it."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Connection:
    """A JSON-RPC client, for timings that starting a process would drown."""

    def __init__(self, path: Path) -> None:
        with socket.socket(socket.AF_UNIX) as endpoint:
            endpoint.connect(str(path))
            self._stream = endpoint.makefile("rwb")

    def close(self) -> None:
        self._stream.close()

    def send(self, method: str, **params: object) -> None:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self._stream.write(json.dumps(request).encode() + b"\n")
        self._stream.flush()

    def receive(self) -> Json:
        response = json.loads(self._stream.readline())
        if "error" in response:
            raise RuntimeError(response["error"]["message"])
        return dict(response["result"])

    def call(self, method: str, **params: object) -> Json:
        self.send(method, **params)
        return self.receive()

    def timed(self, method: str, expect: str | None = None, **params: object) -> float:
        """Microseconds for a call whose `cache` must be `expect`."""
        start = time.perf_counter()
        result = self.call(method, **params)
        elapsed = (time.perf_counter() - start) * 1e6
        if result.get("cache") != expect:
            raise RuntimeError(f"expected a {expect}, got {result.get('cache')}")
        return elapsed


@dataclass(frozen=True)
class Daemon:
    binaries: Path
    home: Path
    pid: int

    def connect(self) -> contextlib.closing[Connection]:
        return contextlib.closing(Connection(self.home / "socket"))

    def command(self, *arguments: str | Path) -> list[str | Path]:
        return [self.binaries / "hloc", "--socket", self.home / "socket", *arguments]

    def hloc(self, *arguments: str | Path) -> tuple[float, str]:
        """Milliseconds for the whole process, and its output."""
        start = time.perf_counter()
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, check=False)
        elapsed = (time.perf_counter() - start) * 1e3
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip() or done.stdout.strip())
        return elapsed, done.stdout

    def workers(self) -> list[int]:
        lists = Path(f"/proc/{self.pid}/task").glob("*/children")
        return [int(child) for path in lists for child in path.read_text().split()]

    def processor_ms(self) -> float:
        """What it and its workers have used so far, which other load hardly changes."""
        # Linux numbers a process's clock so, and Python has no clock_getcpuclockid.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in [self.pid, *self.workers()]) * 1e3


def megabytes(pid: int, file: str, field: str) -> float:
    """A figure from /proc, such as Pss in smaps_rollup."""
    text = Path(f"/proc/{pid}/{file}").read_text()
    return int(re.findall(rf"^{field}:\s*(\d+) kB", text, re.MULTILINE)[0]) * 1024 / 1e6


@contextlib.contextmanager
def private_daemon(binaries: Path, *flags: str, cache: Path | None = None) -> Iterator[Daemon]:
    # For its clients too, which would otherwise warn of another setup.
    os.environ["HLOD_CONFIG"] = str(Path(__file__).resolve().with_name("hlod.toml"))
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        home = Path(scratch)
        places = ["--socket", f"{home}/socket", "--cache-dir", str(cache or home / "cache")]
        # The developer's own remote cache would answer for the compiler.
        alone = os.environ | {"HLOD_REMOTE": "none", "no_proxy": "*"}
        process = subprocess.Popen([binaries / "hlod", *places, *flags], stderr=log, env=alone)
        try:
            deadline = time.monotonic() + 30
            while not (home / "socket").exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"hlod did not start: {log.read()}")
                time.sleep(0.01)
            yield Daemon(binaries, home, process.pid)
        finally:
            process.terminate()
            process.wait()
