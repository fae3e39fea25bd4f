"""The section on how a cold compile grows with its module."""

import runpy
from collections.abc import Callable
from pathlib import Path

from private_daemon import Daemon, Json
from sections import Bench, Rows, peak_worker_mb

SHAPES = Path(__file__).resolve().parents[3] / "shared/growth/shapes.py"
FACTOR = 10

Family = tuple[Callable[[int], str], int]  # From a size to a module's text, and the usual size.


def cost(bench: Bench, daemon: Daemon, file: Path) -> Json:
    daemon.hloc("clear")
    before = daemon.processor_ms()
    report = bench.compile(daemon, file, "miss")
    return report | {"ms": daemon.processor_ms() - before, "mb": peak_worker_mb(daemon)}


def measure(bench: Bench, family: Family) -> Json:
    make, usual = family
    reports = []
    # A peak cannot be reset, so each family has a worker of its own.
    with bench.daemon("--workers", "1") as daemon:
        file = daemon.home / "grown.txt"
        for size in (usual, FACTOR * usual):
            file.write_text(make(size))
            reports.append(bench.median(cost, bench, daemon, file))
    small, large = reports
    return {
        "size": usual,
        "ms": small["ms"],
        "tenfold_ms": large["ms"],
        "time_ratio": large["ms"] / small["ms"],
        "tenfold_mb": large["mb"],
        "memory_ratio": large["mb"] / small["mb"],
        "launches": small["launches"],
        "tenfold_launches": large["launches"],
    }


def growth(bench: Bench) -> Rows:
    """Processor time and a worker's peak in a cold compile, at a usual size and ten times that"""
    if not SHAPES.exists():
        return [{"name": f"skipped: there is no {SHAPES}"}]
    rows = []
    for name, family in runpy.run_path(str(SHAPES))["FAMILIES"].items():
        try:
            rows.append({"name": name, **measure(bench, family)})
        except RuntimeError as error:
            rows.append({"name": name, "error": str(error)})
    return rows
