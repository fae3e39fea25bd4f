"""A client for the daemon."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import math
import os
import secrets
import stat
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from socket import socket as Connection
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from hlod import _endpoint, _rpc
from hlod._errors import DeadlineExceededError, Error, LimitExceededError, UnavailableError

# Text, the bytes of a file in any format that hlod reads, or such a file.
Module = str | bytes | os.PathLike[str]
Precision = Literal["default", "highest"]
# From the number of a leaf to its dimensions, the minor one first.
Layouts = Mapping[int, Sequence[int]]

_SMALL_MODULE = 4 << 10  # Below this, sending it is quicker than risking a second round trip.
_LARGE_MODULE = 16 << 20  # Above this, the daemon is first asked for its limit.
_ABOUT_ANY_DAEMON = {"stats", "stop"}
_FOR_A_PRIVATE_DAEMON = {"compile", "evaluate", "check", "dump", "ping"}  # These need no cache.
_MAX_LOST_DAEMONS = 10
_DEFAULT_DEADLINE = 600.0
_GRACE_SECONDS = 5.0  # The daemon enforces a deadline. This much later, the client does.
_PATIENCE_SECONDS = 20.0  # After this much silence the daemon is asked whether it still lives.


@dataclasses.dataclass(frozen=True)
class Compilation:
    """An artifact, and the figures of `hloc compile --json`."""

    artifact: bytes = dataclasses.field(repr=False)
    target: str
    key: str
    cache: str
    kernels: int
    kernels_compiled: int
    launches: int
    bytes_moved: int
    temp_bytes: int
    estimated_us: float
    ms: float

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the artifact as a .hlox file, which appears whole or not at all."""
        target = Path(os.path.realpath(path))
        if os.path.exists(path) and not target.is_file():  # A device or a pipe.
            Path(path).write_bytes(self.artifact)
            return
        partial = Path(f"{target}.{secrets.token_hex(4)}.tmp")
        try:
            # Nobody may read it who could not read the file that it replaces.
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666
            with open(partial, "xb", opener=functools.partial(os.open, mode=mode)) as file:
                file.write(self.artifact)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


class Client:
    """Talks to the daemon on `socket`, by default hloc's.

    With `start`, it gets a daemon with its own build and settings as hloc does, and starts one if
    none answers. Without, it takes the one that is there.

    Each call has a connection of its own, so threads and forked processes may share a client, and
    an interrupted call cancels its job.
    """

    def __init__(self, socket: str | os.PathLike[str] | None = None, *, start: bool = True) -> None:
        self.socket = Path(os.path.expanduser(socket or _endpoint.default_socket())).absolute()
        self._start = start

    def compile(
        self,
        module: Module,
        *,
        name: str | None = None,
        target: str | None = None,
        precision: Precision = "default",
        libraries: bool = True,
        parameter_layouts: Layouts | None = None,
        result_layouts: Layouts | None = None,
        replicas: int = 1,
        seed: int = 0,
        profile: bool = False,
        hybrid_result: bool = False,
        handlers: Sequence[str] = (),
        deadline: float | None = None,
    ) -> Compilation:
        """Compiles a module. The options are those of `hloc compile`; `name` is for messages."""
        result = self._call_with_module(
            "compile",
            module,
            name,
            emit="artifact",
            target=target,
            precision=precision,
            no_libraries=not libraries,
            parameter_layout=_layouts_param(parameter_layouts),
            result_layout=_layouts_param(result_layouts),
            replicas=replicas,
            seed=str(seed),
            profile=profile,
            hybrid_result=hybrid_result,
            handler=list(handlers) or None,
            deadline=deadline,
        )
        fields = dataclasses.fields(Compilation)
        return Compilation(**{field.name: result[field.name] for field in fields})

    def evaluate(
        self,
        module: Module,
        inputs: Sequence[npt.ArrayLike] | None = None,
        *,
        name: str | None = None,
        seed: int = 0,
        deadline: float | None = None,
    ) -> list[npt.NDArray[Any]]:
        """Evaluates a module on the CPU. There is an array for each leaf, in and out."""
        result = self._call_with_module(
            "evaluate",
            module,
            name,
            emit="npy",
            inputs=None if inputs is None else [_to_npy(array) for array in inputs],
            seed=str(seed),
            deadline=deadline,
        )
        return [np.load(io.BytesIO(output)) for output in result["outputs"]]

    def stats(self) -> dict[str, Any]:
        """The counters of `hloc stats --json`. This never starts a daemon."""
        return Client(self.socket, start=False).call("stats")

    def stop(self) -> None:
        """Stops the daemon, and waits until it has finished its jobs and gone."""
        with _endpoint.connect(self.socket) as connection:
            _rpc.send(connection, "stop", {})
            _rpc.receive(connection)
            connection.recv(1)

    def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Calls any method of docs/protocol.md but `import` and `export`, which take several calls.

        Binary params and payloads are `bytes`. The request is repeated if the daemon is busy or is
        lost.
        """
        deadline = params.get("deadline")
        give_up = time.monotonic() + (deadline or _DEFAULT_DEADLINE)
        lost, pause = 0, 0.005
        while True:
            try:
                return self._call_once(method, params)
            except ConnectionError as error:
                lost += 1
                if lost == _MAX_LOST_DAEMONS:
                    raise UnavailableError(f"gave up after {lost} tries: {error}") from error
            except Error as error:
                if error.code != "busy":
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 1.0)
            if (left := give_up - time.monotonic()) <= 0:
                raise DeadlineExceededError("the deadline passed while the daemon was busy")
            if deadline:
                params["deadline"] = left

    def _call_once(self, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        if not self._start:
            return self._exchange(self.socket, method, params)
        setup = None if method in _ABOUT_ANY_DAEMON else _endpoint.setup()
        try:
            return self._exchange(self.socket, method, {**params, "setup": setup})
        except _endpoint.NoDaemonError:
            pass
        except Error as error:
            if error.code == "other_setup":
                warnings.warn(str(error), RuntimeWarning, stacklevel=1)
                with contextlib.suppress(_endpoint.NoDaemonError):
                    return self._exchange(self.socket, method, params)
            elif not _is_for_hloc_to_solve(error, method):
                raise
        with _endpoint.attach(self.socket) as address:
            if address != self.socket and method not in _FOR_A_PRIVATE_DAEMON:
                raise UnavailableError(f"the daemon on {self.socket} cannot serve this client")
            try:
                return self._exchange(address, method, params)
            except _endpoint.NoDaemonError as error:
                raise ConnectionError(str(error)) from None

    def _exchange(self, address: Path, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        with _endpoint.connect(address) as connection:
            connection.settimeout(_PATIENCE_SECONDS)
            try:
                _rpc.send(connection, method, params)
                self._await_answer(connection, params.get("deadline") or math.inf)
                return _rpc.receive(connection, params.get("file"))
            except TimeoutError:
                raise UnavailableError(f"the daemon on {self.socket} does not respond") from None

    def _await_answer(self, connection: Connection, deadline: float) -> None:
        """Waits for as long as the daemon answers others. Raises TimeoutError once it does not."""
        give_up = time.monotonic() + deadline + _GRACE_SECONDS
        while not _rpc.has_answer(connection, min(give_up - time.monotonic(), _PATIENCE_SECONDS)):
            if time.monotonic() >= give_up:
                raise DeadlineExceededError("no answer came within the deadline")
            # A daemon that is draining has no socket any more, and ends of itself.
            with (
                contextlib.suppress(Error, ConnectionError),
                _endpoint.connect(self.socket) as probe,
            ):
                probe.settimeout(_PATIENCE_SECONDS)
                _rpc.send(probe, "ping", {})
                _rpc.receive(probe)

    def _call_with_module(
        self, method: str, module: Module, name: str | None, **params: Any
    ) -> dict[str, Any]:
        if isinstance(module, os.PathLike):
            name = name or os.fspath(module)
            self._check_size(os.stat(module).st_size, name)
            module = Path(module).read_bytes()
        else:
            self._check_size(len(module), name)
            module = module.encode() if isinstance(module, str) else module
        if len(module) > _SMALL_MODULE and not params.get("inputs"):
            digest = hashlib.sha256(module).hexdigest()
            try:
                return self.call(method, sha256=digest, file=name, **params)
            except Error as error:
                if error.code != "not_found":
                    raise
        return self.call(method, module=module, file=name, **params)

    def _check_size(self, size: int, name: str | None) -> None:
        if size > _LARGE_MODULE and size > (
            limit := self.call("ping").get("max_module_size", size)
        ):
            error = LimitExceededError(
                f"the module is larger than the limit of {limit} bytes",
                "pass large constants as parameters, or raise the daemon's `max_module_size`",
            )
            error.file = name
            raise error


def _is_for_hloc_to_solve(error: Error, method: str) -> bool:
    """It replaces a daemon that is too old for setups, and works around one that is in use."""
    if error.code == "in_use":
        return method in _FOR_A_PRIVATE_DAEMON
    return error.code == "invalid_params" and "`setup`" in error.message


def _layouts_param(layouts: Layouts | None) -> dict[str, list[int]] | None:
    return {str(leaf): list(order) for leaf, order in layouts.items()} if layouts else None


def _to_npy(array: npt.ArrayLike) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()
