"""The six stages, and the process in which each runs.

stages.py NUMBER SETTINGS    runs one, and prints a line of JSON for each finding
"""

import contextlib
import dataclasses
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from gpu_check import comparison, constants, plugin, selftest, shared_cases
from gpu_check.common import Settings, parse_row
from gpu_check.report import Report, StageReport

SECONDS_BETWEEN_WRITES = 1


@dataclasses.dataclass(frozen=True)
class Stage:
    title: str
    seconds: float  # Its share of the time. It also gets what earlier stages leave.
    work: Callable[[Settings], None]
    may_run_out: bool = False


STAGES = {
    1: Stage("Schedules and library calls", 90, selftest.check_kernels),
    2: Stage("Ways of launching", 40, selftest.check_launches),
    3: Stage("Beside XLA", 215, comparison.compare_with_xla, may_run_out=True),
    4: Stage("Shared cases and compute-sanitizer", 75, shared_cases.check_shared_cases),
    5: Stage("The model of time's constants", 40, constants.measure_constants),
    6: Stage("JAX's plug-in", 90, plugin.check_plugin),
}


def end_session(session: int) -> None:
    """Ends what a stage has started, in whichever process group. The daemon has its own session."""
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(entry.name)) == session:
                os.kill(int(entry.name), signal.SIGKILL)


def collect(pipe: int, stage: StageReport, report: Report, seconds: float) -> bool:
    """Adds rows to the report as they come. Returns whether they ended in time."""
    start = written = time.monotonic()
    unread = b""
    while stage.seconds < seconds:
        if select.select([pipe], [], [], min(SECONDS_BETWEEN_WRITES, seconds - stage.seconds))[0]:
            if not (piece := os.read(pipe, 1 << 16)):
                return True
            *lines, unread = (unread + piece).split(b"\n")
            stage.rows += (row for row in map(parse_row, lines) if row and "status" in row)
        stage.seconds = time.monotonic() - start
        if time.monotonic() - written >= SECONDS_BETWEEN_WRITES:
            report.write()
            written = time.monotonic()
    return False


def supervise(stage: StageReport, report: Report, settings: Settings, seconds: float) -> None:
    settings.scratch.mkdir()
    text = json.dumps(vars(settings), default=str)
    command = [sys.executable, "-m", "gpu_check.stages", str(stage.number), text]
    stage.state = "running"
    with (report.folder / "log.txt").open("a") as log:
        print(f"== Stage {stage.number}", file=log, flush=True)
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=settings.scratch,
            start_new_session=True,
        )
    assert process.stdout
    try:
        has_ended = collect(process.stdout.fileno(), stage, report, seconds)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5 if has_ended else 0)
        status = process.returncode
    finally:
        end_session(process.pid)
    stage.state = "out of time" if status is None else "crashed" if status else "finished"
    report.write()


if __name__ == "__main__":
    given = json.loads(sys.argv[2])
    STAGES[int(sys.argv[1])].work(Settings(**given | {"scratch": Path(given["scratch"])}))
