"""Gives each of JAX's files a process, and starts it again after a test that crashes or hangs."""

import collections
import dataclasses
import multiprocessing
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from worker import Outcome, work

# Importing a file may take long, since it makes all of its tests.
IMPORT_SECONDS = 300
# A process that has imported JAX, and not yet started it, is quick to copy.
FORK = multiprocessing.get_context("fork")


@dataclasses.dataclass
class Job:
    file: Path
    left: list[str] | None  # None while it lists the tests.
    process: Any
    deadline: float


def outcomes(
    wanted: Mapping[Path, Sequence[str] | None], jobs: int, seconds: float, log: Path
) -> Iterator[tuple[Path, Outcome]]:
    """As `work` sends them, and with the statuses `crashed` and `timed out`."""
    waiting = collections.deque(wanted.items())
    running: dict[Any, Job] = {}

    def start(file: Path, names: Sequence[str] | None) -> None:
        ours, theirs = FORK.Pipe(duplex=False)
        process = FORK.Process(target=work, args=(file, names, theirs, log))
        process.start()
        theirs.close()
        left = None if names is None else list(names)
        running[ours] = Job(file, left, process, time.monotonic() + IMPORT_SECONDS)

    def end(pipe: Connection) -> None:
        job = running.pop(pipe)
        job.process.kill()
        job.process.join()
        pipe.close()
        if job.left:
            waiting.appendleft((job.file, job.left))

    def lost(pipe: Connection, status: str) -> Outcome:
        job = running[pipe]
        job.process.join(timeout=1)
        crash = f"the process ended with status {job.process.exitcode}"
        cause = crash if status == "crashed" else f"it takes over {seconds:g} s"
        subject: Outcome = {"name": job.left.pop(0)} if job.left else {"tests": []}
        end(pipe)
        return {"status": status, "cause": cause, **subject}

    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                start(*waiting.popleft())
            ready = wait(list(running), timeout=1)
            for pipe, job in list(running.items()):
                if pipe not in ready:
                    if time.monotonic() > job.deadline:
                        yield job.file, lost(pipe, "timed out")
                    continue
                try:
                    outcome = pipe.recv()
                except EOFError:
                    yield job.file, lost(pipe, "crashed")
                    continue
                job.deadline = time.monotonic() + seconds
                if outcome.get("status") == "started":
                    continue
                if job.left:
                    job.left.remove(outcome["name"])
                if not job.left:
                    end(pipe)
                yield job.file, outcome
    finally:
        for pipe in list(running):
            end(pipe)
