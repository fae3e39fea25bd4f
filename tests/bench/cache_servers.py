"""redis-server, and nginx with WebDAV, on loopback: for the benchmark and tests."""

import contextlib
import http.server
import os
import shutil
import signal
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

HOST = "127.0.0.1"
PATIENCE = 60

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log access.log;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  client_max_body_size 0;
  server {
    listen %s;
    root data;
    %s
    %s
  }
}
"""


WEBDAV = "dav_methods PUT; create_full_put_path on;"
# For an nginx without that module, such as conda-forge's.
FORWARD_PUT = "location / { if ($request_method = PUT) { proxy_pass http://unix:%s; } }"


def find_program(name: str) -> str:
    program = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        raise RuntimeError(f"{name} is not installed; `./dev test` installs it")
    return program


@contextlib.contextmanager
def storing_uploads(path: Path, root: Path) -> Iterator[None]:
    """Serves PUT on the Unix socket `path`, into the folder `root`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self) -> None:
            file = root / self.path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = root / "upload"
            draft.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            draft.replace(file)
            self.send_response_only(http.HTTPStatus.CREATED)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with socketserver.UnixStreamServer(str(path), Handler, bind_and_activate=False) as server:
        server.request_queue_size = socket.SOMAXCONN
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield
        finally:
            server.shutdown()


class Server(ABC):
    """Its port stays reserved while it is down, so that nothing else is ever asked in its place."""

    scheme: str
    path = ""

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        reservation = self._cleanup.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((HOST, 0))
        self.port: int = reservation.getsockname()[1]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self.kill()

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def entries(self) -> dict[str, bytes]:
        """All that it holds, by key or path."""

    @abstractmethod
    def write(self, name: str, value: bytes) -> None: ...

    @abstractmethod
    def remove(self, name: str) -> None: ...

    def url(self, credentials: str = "", port: int | None = None) -> str:
        at = f"{credentials}@" if credentials else ""
        return f"{self.scheme}://{at}{HOST}:{port or self.port}{self.path}"

    def start(self) -> None:
        name, *arguments = self.command()
        program = find_program(name)
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [program, *arguments], cwd=self.folder, stdout=output, stderr=output
            )
        deadline = time.monotonic() + PATIENCE
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection((HOST, self.port)):
                return
            time.sleep(0.01)
        self.kill()
        raise RuntimeError(f"{name} did not start: {log.read_text()}")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """The kernel goes on accepting connections, and nothing answers them."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


class Redis(Server):
    scheme = "redis"

    def __init__(self, *flags: str) -> None:
        super().__init__()
        self._flags = flags

    def command(self) -> list[str]:
        place = ["--bind", HOST, "--port", str(self.port)]
        return ["redis-server", *place, "--save", "", *self._flags]

    def call(self, *words: str | bytes) -> Any:
        parts = [word.encode() if isinstance(word, str) else word for word in words]
        request = b"".join(b"$%d\r\n%b\r\n" % (len(part), part) for part in parts)

        def reply() -> Any:
            kind, rest = replies.read(1), replies.readline().strip()
            if kind == b"-":
                raise RuntimeError(rest.decode())
            if kind == b"*":
                return [reply() for _ in range(int(rest))]
            return replies.read(int(rest) + 2)[:-2] if kind == b"$" else rest

        with socket.create_connection((HOST, self.port)) as link, link.makefile("rb") as replies:
            link.sendall(b"*%d\r\n%b" % (len(parts), request))
            return reply()

    def entries(self) -> dict[str, bytes]:
        return {key.decode(): self.call("GET", key) for key in sorted(self.call("KEYS", "*"))}

    def write(self, name: str, value: bytes) -> None:
        self.call("SET", name, value)

    def remove(self, name: str) -> None:
        self.call("DEL", name)


class Nginx(Server):
    path = "/cache"

    def __init__(self, *directives: str, tls: bool = False) -> None:
        super().__init__()
        self.scheme = "https" if tls else "http"
        self._data = self.folder / "data/cache"
        self._data.mkdir(parents=True)
        self._directives: Sequence[str] = directives
        self._uploads = WEBDAV
        built = subprocess.run([find_program("nginx"), "-V"], capture_output=True, check=True)
        if b"http_dav_module" not in built.stderr:
            self._uploads = FORWARD_PUT % (self.folder / "put")
            self._cleanup.enter_context(storing_uploads(self.folder / "put", self._data.parent))

    def command(self) -> list[str]:
        listen = f"{HOST}:{self.port}{' ssl' if self.scheme == 'https' else ''}"
        config = NGINX_CONFIG % (listen, self._uploads, "\n".join(self._directives))
        (self.folder / "nginx.conf").write_text(config)
        return ["nginx", "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"]

    def entries(self) -> dict[str, bytes]:
        files = sorted(self._data.glob("*/*"))
        return {str(file.relative_to(self._data)): file.read_bytes() for file in files}

    def write(self, name: str, value: bytes) -> None:
        (self._data / name).parent.mkdir(exist_ok=True)
        (self._data / name).write_bytes(value)

    def remove(self, name: str) -> None:
        (self._data / name).unlink()
