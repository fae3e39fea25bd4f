"""The section on programs that were written with other people's libraries."""

import statistics
from pathlib import Path

from private_daemon import Daemon, Json
from sections import Bench, Rows

APPLICATIONS = Path(__file__).resolve().parents[3] / "shared/applications"
# These need Pallas, several devices or sizes that a call supplies.
NOT_FOR_BOTH = ("pallas_softmax", "shard_map_step", "exported_symbolic_batch")


def cost(bench: Bench, daemon: Daemon, file: Path) -> Json:
    daemon.hloc("clear")
    before = daemon.processor_ms()
    report = bench.compile(daemon, file, "miss")
    return report | {"processor_ms": daemon.processor_ms() - before}


def applications(bench: Bench) -> Rows:
    """A cold compile beside XLA's, by the clock and in processor time"""
    files = [file for file in sorted(APPLICATIONS.glob("*.mlir")) if file.stem not in NOT_FOR_BOTH]
    if not files:
        return [{"name": f"skipped: there is no {APPLICATIONS}"}]
    answers = bench.programs.ask("modules", *files)
    rows = []
    with bench.daemon() as daemon:
        for file in files:
            xla, ours = answers[str(file)], bench.median(cost, bench, daemon, file)
            rows.append(
                {
                    "name": file.stem,
                    "xla_ms": xla["compile_ms"],
                    "cold_ms": ours["ms"],
                    "speedup": xla["compile_ms"] / ours["ms"],
                    "processor_speedup": xla["processor_ms"] / ours["processor_ms"],
                    "kernels": ours["kernels"],
                }
            )
    columns = ("speedup", "processor_speedup")
    means = {key: statistics.geometric_mean(row[key] for row in rows) for key in columns}
    return [*rows, {"name": f"geomean of {len(rows)}", **means}]
